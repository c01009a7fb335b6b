"""Newton's method for laws coupled by a linear system. Both passes of the contact step use it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.solvers.laws import Softness, apply_gain
from jaxrobot.solvers.rows import Count, Rows, sweep

_QUICK_STEPS = 10
# Falling softness, from several heights. A soft step is like one of Jacobi's: it lets impulses
# build up gradually, where Newton's own step would cycle between contact modes.
_ANNEALING = np.concatenate(
    [
        np.append(np.geomspace(top, 1e-4, steps), [1e-6, 0, 0])
        for top, steps in ((0.3, 12), (3, 20), (30, 50))
    ]
)


class Point(NamedTuple):
    impulse: jax.Array  # (n, d)
    velocity: jax.Array  # (n, d)


class Line(NamedTuple):
    """A law near the current point: λ = impulse − gain·(the change of σ)."""

    impulse: jax.Array  # (n, d)
    gain: jax.Array  # (n, d, d)


class Solution(NamedTuple):
    unknowns: jax.Array
    points: list[Point]
    residual: jax.Array  # the miss of the laws, over their tolerance: at most 1 if converged
    iterations: jax.Array
    best: jax.Array  # the unknowns with the smallest residual, which matter if it did not converge
    best_residual: jax.Array


class Safeguards(NamedTuple):
    """They can be switched off only in order to measure what each is worth."""

    regularise: bool = True
    anneal: bool = True


def least_softness(dtype: Any) -> Softness:
    """It balances the error of the regularisation against the rounding of the stiffer system."""
    return Softness(float(jnp.finfo(dtype).eps) ** 0.5 / 2)


def _linearise(rows: Rows, count: Count, point: Point, softness: Softness) -> Line:
    caution = jnp.clip(softness.extra - 0.1, 0, 0.7)  # Jacobi's full step can overshoot

    def line(inputs: Any, _: None) -> tuple[Line, None]:
        law, (impulse, velocity) = inputs
        tangent = law.linearise(impulse, velocity, softness)
        guess = tangent.at(velocity)
        return Line(guess + caution * (impulse - guess), tangent.gain), None

    return sweep(count, line, (rows.law, point))[0]


def _advance(
    rows: Rows, count: Count, point: Point, line: Line, correction: jax.Array, miss: jax.Array
) -> tuple[Point, jax.Array]:
    """The next point, and `miss` plus the squares by which it misses the law."""

    def advance(inputs: Any, miss: jax.Array, old: Point) -> tuple[Point, jax.Array]:
        law, jacobian, line = inputs
        change = jacobian @ correction
        new = Point(line.impulse - apply_gain(line.gain, change), old.velocity + change)
        errors = new.impulse - law.linearise(*new, least_softness(miss.dtype)).impulse
        return new, miss + jnp.sum(jnp.sum(errors**2, -1) * (law.response / law.tolerance) ** 2)

    return sweep(count, advance, (rows.law, rows.jacobian, line), miss, into=point)


def solve(
    rows: Sequence[Rows],
    counts: Sequence[Count],
    respond: Callable[[jax.Array, Sequence[Line]], jax.Array],
    unknowns: jax.Array,
    points: Sequence[Point],
    precision: jax.Array | float,
    max_iterations: int,
    safeguards: Safeguards = Safeguards(),  # noqa: B008
) -> Solution:
    """Iterate from a guess. Every iterate obeys the linear system.

    `respond(unknowns, lines)` gives the correction after which the system holds under the lines.
    Each step regularises the laws' tangents about the current point, which leaves the solution
    exact and lets constraints be redundant. The softness follows the residual, as in Levenberg's
    method; `precision` is the laws' tolerance relative to the size of the problem. The few
    problems that are still unsolved after ten steps go on with annealed softness.
    """
    dtype = unknowns.dtype
    least = least_softness(dtype) if safeguards.regularise else Softness(0.0)
    quick_steps = _QUICK_STEPS if safeguards.anneal else max_iterations
    annealed = jnp.asarray(np.resize(_ANNEALING, max_iterations), dtype)

    def iterate(carry: Any) -> Any:
        latest, extra = carry
        groups = list(zip(rows, counts, latest.points, strict=True))
        lines = [_linearise(*group, least._replace(extra=extra)) for group in groups]
        correction, points, miss = respond(latest.unknowns, lines), [], jnp.zeros((), dtype)
        for group, line in zip(groups, lines, strict=True):
            point, miss = _advance(*group, line, correction, miss)
            points.append(point)
        count, residual = latest.iterations + 1, jnp.sqrt(miss)
        unknowns, improves = latest.unknowns + correction, ~(residual >= latest.best_residual)
        best = (
            jnp.where(improves, unknowns, latest.best),
            jnp.minimum(residual, latest.best_residual),
        )
        quick = safeguards.regularise * jnp.minimum(0.5 * precision * residual, 0.0025)
        extra = jax.lax.cond(
            count < quick_steps, lambda: quick, lambda: annealed[count - quick_steps]
        )
        return Solution(unknowns, points, residual, count, *best), extra

    def unfinished(carry: Any) -> jax.Array:
        return (carry[0].residual > 1) & (carry[0].iterations < max_iterations)

    unknown = jnp.array(jnp.inf, dtype)
    start = Solution(unknowns, list(points), unknown, jnp.int32(0), unknowns, unknown)
    first = jnp.asarray(safeguards.regularise * precision, dtype)
    return jax.lax.while_loop(unfinished, iterate, (start, first))[0]
