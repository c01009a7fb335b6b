"""Newton's method for laws coupled by a linear system. Both passes of the contact step use it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.solvers.laws import Law, Softness, Tangent, apply_gain

Blocks = Sequence[jax.Array]  # an (n, d) array for each law

# (unknowns, impulses, gains) -> (unknowns, change of the velocities), such that the system holds
# with the impulses λ = impulses − gains·change.
Respond = Callable[[Any, Blocks, Blocks], tuple[Any, Blocks]]

_QUICK_STEPS = 10
# Falling softness, from several heights. A soft step is like one of Jacobi's: it lets impulses
# build up gradually, where Newton's own step would cycle between contact modes.
_ANNEALING = np.concatenate(
    [
        np.append(np.geomspace(top, 1e-4, steps), [1e-6, 0, 0])
        for top, steps in ((0.3, 12), (3, 20), (30, 50))
    ]
)


class Solution(NamedTuple):
    unknowns: Any
    impulses: Blocks
    velocities: Blocks
    residual: jax.Array  # the miss of the laws, over their tolerance: at most 1 if converged
    iterations: jax.Array


def least_softness(dtype: Any) -> Softness:
    """It balances the error of the regularisation against the rounding of the stiffer system."""
    return Softness(float(jnp.finfo(dtype).eps) ** 0.5 / 2)


def linearise(
    laws: Sequence[Law], impulses: Blocks, velocities: Blocks, softness: Softness
) -> list[Tangent]:
    blocks = zip(laws, impulses, velocities, strict=True)
    return [law.linearise(impulse, velocity, softness) for law, impulse, velocity in blocks]


def solve(
    laws: Sequence[Law],
    respond: Respond,
    unknowns: Any,
    impulses: Blocks,
    velocities: Blocks,
    precision: jax.Array | float,
    max_iterations: int,
) -> Solution:
    """Iterate from a guess, and return the best iterate. Every iterate obeys the linear system.

    Each step regularises the laws' tangents about the current point, which leaves the solution
    exact and lets constraints be redundant. The softness follows the residual, as in Levenberg's
    method; `precision` is the laws' tolerance relative to the size of the problem. The few
    problems that are still unsolved after ten steps go on with annealed softness.
    """
    least = least_softness(velocities[0].dtype)

    def model(impulses: Blocks, velocities: Blocks, softness: Softness) -> tuple[Blocks, Blocks]:
        tangents = linearise(laws, impulses, velocities, softness)
        return list(map(Tangent.at, tangents, velocities)), [tangent.gain for tangent in tangents]

    def iterate(carry: Any) -> Any:
        latest, (guesses, gains), best = carry
        unknowns, changes = respond(latest.unknowns, guesses, gains)
        impulses = jax.tree.map(
            lambda c, gain, dv: c - apply_gain(gain, dv), guesses, gains, changes
        )
        velocities = jax.tree.map(jnp.add, latest.velocities, changes)
        projected = [tangent.impulse for tangent in linearise(laws, impulses, velocities, least)]
        residual = jnp.sqrt(sum(map(_squared_miss, laws, impulses, projected)))
        count = latest.iterations + 1
        latest = Solution(unknowns, impulses, velocities, residual, count)
        extra, best = jax.lax.cond(
            count < _QUICK_STEPS,
            lambda: (0 * residual, best),
            lambda: (annealed[count - _QUICK_STEPS], better(latest, best)),
        )
        extra = jnp.where(
            count < _QUICK_STEPS, jnp.minimum(0.3 * precision * residual, 0.003), extra
        )
        guesses, gains = model(impulses, velocities, least._replace(extra=extra))
        caution = jnp.clip(extra - 0.1, 0, 0.7)  # Jacobi's full step can overshoot
        guesses = jax.tree.map(lambda new, old: new + caution * (old - new), guesses, impulses)
        return latest, (guesses, gains), best

    def unfinished(carry: Any) -> jax.Array:
        return (carry[0].residual > 1) & (carry[0].iterations < max_iterations)

    dtype, impulses, velocities = velocities[0].dtype, list(impulses), list(velocities)
    annealed = jnp.asarray(np.resize(_ANNEALING, max_iterations), dtype)
    start = Solution(unknowns, impulses, velocities, jnp.array(jnp.inf, dtype), jnp.int32(0))
    latest, _, best = jax.lax.while_loop(
        unfinished, iterate, (start, model(impulses, velocities, least), start)
    )
    return better(latest, best)._replace(iterations=latest.iterations)


def better(latest: Solution, best: Solution) -> Solution:
    """The one with the smaller residual. NaN is never hidden behind the first guess."""
    keep = (best.residual < jnp.inf) & ~(latest.residual < best.residual)
    return jax.tree.map(lambda old, new: jnp.where(keep, old, new), best, latest)


def _squared_miss(law: Law, impulse: jax.Array, projected: jax.Array) -> jax.Array:
    return jnp.sum(jnp.sum((impulse - projected) ** 2, -1) * (law.response / law.tolerance) ** 2)
