"""DDP beside Crocoddyl's box-FDDP, on smooth problems whose controls reach their limits.

pip install crocoddyl && taskset -c 0 python benchmarks/ddp.py
"""

import time
from collections.abc import Callable
from typing import Any

import crocoddyl
import jax
import jax.numpy as jnp
import numpy as np

import jaxrobot as jr

KNOTS, PROBLEMS, LIMIT, ITERATIONS = 50, 64, 0.6, 1000
STEP, STATE_WEIGHT, CONTROL_WEIGHT = 0.1, 10.0, 1.0  # those of Crocoddyl's own unicycle


def ours(start: jax.Array, guess: jax.Array) -> jr.solvers.Solution:
    def roll(state: jax.Array, control: jax.Array, _knot: jax.Array) -> jax.Array:
        (speed, turn), heading = control, state[2]
        return state + STEP * jnp.array([speed * jnp.cos(heading), speed * jnp.sin(heading), turn])

    return jr.solvers.ddp(
        roll,
        lambda state, control, _knot: [STATE_WEIGHT * state, CONTROL_WEIGHT * control],
        lambda state: STATE_WEIGHT * state,
        start,
        guess,
        limits=(-LIMIT, LIMIT),
        iterations=ITERATIONS,
    )


def theirs(start: np.ndarray) -> Any:
    model = crocoddyl.ActionModelUnicycle()
    model.costWeights = np.array([STATE_WEIGHT, CONTROL_WEIGHT])
    model.u_lb, model.u_ub = np.full(2, -LIMIT), np.full(2, LIMIT)
    solver = crocoddyl.SolverBoxFDDP(crocoddyl.ShootingProblem(start, [model] * KNOTS, model))
    solver.th_stop = 1e-10
    return solver


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - began


def compare(title: str, costs: np.ndarray, reference: np.ndarray) -> None:
    excess = costs / reference - 1
    print(
        f"{title}: {np.sum(np.abs(excess) < 1e-6)} equal to 1e-6, {np.sum(excess <= -1e-6)} lower,"
        f" {np.sum(excess >= 1e-6)} higher; from {excess.min():.1e} to {excess.max():.1e}."
    )


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    starts = np.random.default_rng(0).uniform(-1, 1, (PROBLEMS, 3))
    solvers, rest = list(map(theirs, starts)), np.zeros((PROBLEMS, KNOTS, 2))

    def solve_theirs() -> None:
        for solver, start, guess in zip(solvers, starts, rest, strict=True):
            solver.solve([start] * (KNOTS + 1), list(guess), ITERATIONS, True)

    one, many = jax.jit(ours), jax.jit(jax.vmap(ours))
    found, _ = jax.block_until_ready((many(starts, rest), one(starts[0], rest[0])))
    times = {
        "Crocoddyl": seconds(solve_theirs),
        "jaxrobot": seconds(lambda: list(map(one, starts, rest))),
        "jaxrobot, as one batch": seconds(lambda: many(starts, rest)),
    }
    reference = np.array([solver.cost for solver in solvers])
    at_limit = np.mean(np.abs(found.controls) == LIMIT)
    print(f"Crocoddyl {crocoddyl.__version__}. {at_limit:.0%} of the controls are at a limit.")
    compare("Our cost from rest", found.cost, reference)
    polished = many(starts, np.array([list(solver.us) for solver in solvers]))
    compare("From Crocoddyl's solution", polished.cost, reference)
    counts = np.mean(found.iterations), np.mean([solver.iter for solver in solvers])
    print("Iterations: {:.0f}, and Crocoddyl {:.0f}.".format(*counts))
    for name, total in times.items():
        print(f"{name:24}{1e3 * total / PROBLEMS:6.1f} ms for each")


if __name__ == "__main__":
    main()
