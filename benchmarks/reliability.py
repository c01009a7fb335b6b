"""How often a float32 gradient fails: python benchmarks/reliability.py [MODEL].

Without a model, the built-in quadruped walks under a trained policy. Any robot is also dropped
from random poses, left to rest, and kicked off the ground, under random controls. Every
transition's gradient is taken, and a sample of the Jacobians is compared with float64's.
"""

import dataclasses
import functools
import pathlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tyro
from step import load

import jaxrobot as jr
from jaxrobot.envs.locomotion import QUADRUPED, TASKS, Walk
from jaxrobot.training.gradients import record_walks

STEPS = 1000
PHASES = {"falling": slice(0, 300), "resting": slice(300, 700), "lifting off": slice(700, STEPS)}


@dataclasses.dataclass(frozen=True)
class Settings:
    model: tyro.conf.Positional[pathlib.Path] = QUADRUPED
    transitions: int = 1_000_000
    sample: int = 500
    """Transitions of each kind whose Jacobian is checked."""


def tumble(sim: jr.Simulator, key: jax.Array) -> tuple[jr.State, jax.Array]:
    """Controls are random, except at rest. Half of the robots start at any orientation."""
    model, keys = sim.model, jax.random.split(key, 4)
    qpos, ctrl = (model.key_qpos[0], model.key_ctrl[0]) if model.nkey else (model.qpos0, 0)
    turn = jax.random.normal(keys[0], (3,)) * jnp.where(jax.random.bernoulli(keys[1]), 2, 0.1)
    start = sim.displace(
        sim.init(qpos), jnp.zeros(2 * model.nv + model.na).at[2].set(0.3).at[3:6].set(turn)
    )
    noise = (
        jax.random.normal(keys[2], (STEPS // 10, model.nu))
        .repeat(10, 0)
        .at[PHASES["resting"]]
        .set(0)
    )
    kicks = np.arange(STEPS) % 100 == 0
    kicks = jax.random.uniform(keys[3], (STEPS,)) * (kicks & (np.arange(STEPS) >= 700))

    def step(state: jr.State, inputs: Any) -> Any:
        state = state.replace(qvel=state.qvel.at[2].add(inputs[1]))
        return sim.step(state, inputs[0]), (state, inputs[0])

    return jax.lax.scan(step, start, (ctrl + 0.3 * noise, kicks))[1]


def check(sim: jr.Simulator, state: jr.State, ctrl: jax.Array) -> tuple[jax.Array, jax.Array]:
    def total(qpos: jax.Array, qvel: jax.Array, ctrl: jax.Array) -> jax.Array:
        return sim.step(state.replace(qpos=qpos, qvel=qvel), ctrl).qvel.sum()

    gradient = jnp.concatenate(jax.grad(total, (0, 1, 2))(state.qpos, state.qvel, ctrl))
    return sim.gradient_status(state, ctrl), jnp.isfinite(gradient).all()


def gains(sim: jr.Simulator, states: jr.State, ctrl: jax.Array) -> np.ndarray:
    """d(new qvel)/d(qvel), which is the identity less what the contacts' gain takes away."""
    nv = sim.model.nv
    jacobians = jax.lax.map(lambda x: sim.jacobians(*x)[0], (states, ctrl))
    return np.asarray(jacobians)[:, nv : 2 * nv, nv : 2 * nv]


def main(settings: Settings) -> None:
    model, rng = load(settings.model), np.random.default_rng(0)
    sim, kinds = jr.Simulator(model), {}
    keys = jax.random.split(jax.random.key(0), settings.transitions // STEPS)
    tumbles = jax.device_get(jax.jit(jax.vmap(functools.partial(tumble, sim)))(keys))
    for name, steps in PHASES.items():
        kinds[name] = jax.tree.map(lambda x, steps=steps: x[:, steps], tumbles)
    if settings.model == QUADRUPED:
        run = jr.train(env := Walk(TASKS["trot"]))
        kinds["walking"] = tuple(
            record_walks(env, run.policy, run.params, settings.transitions // 400, 1)
        )
    checked = jax.jit(
        lambda batch: jax.lax.map(lambda x: jax.vmap(functools.partial(check, sim))(*x), batch)
    )
    with jax.enable_x64():
        precise = jr.Simulator(model)
    for name, transitions in kinds.items():
        status, finite = map(np.asarray, checked(transitions))
        counts = ", ".join(f"{bit.name} {np.count_nonzero(status & bit)}" for bit in jr.Status)
        at = np.unravel_index(
            rng.choice(np.flatnonzero(status == 0), settings.sample), status.shape
        )
        sample = jax.tree.map(lambda x, at=at: x[at], transitions)
        single = gains(sim, *sample)
        with jax.enable_x64():
            double = gains(
                precise,
                *jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, sample),
            )
        errors = np.linalg.norm(single - double, axis=(1, 2)) / np.linalg.norm(double, axis=(1, 2))
        print(
            f"{name}: {status.size:,} transitions, {np.sum(~finite)} gradients not finite; {counts}"
        )
        median, close = np.median(errors), np.mean(errors < 0.01)
        print(f"  against float64: median {median:.3%}, within 1% on {close:.1%}")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
