"""Newton's method for laws coupled by a linear system. Both passes of the contact step use it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.solvers.laws import Softness, apply_gain
from jaxrobot.solvers.rows import Count, Rows, sweep

ROUGH = 2e-3  # a step's relative tolerance in float32
_QUICK_STEPS = 12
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
    best_residual: Any = None  # if it did not converge, `unknowns` are those of this iterate


class Safeguards(NamedTuple):
    """They can be switched off only in order to measure what each is worth."""

    regularise: bool = True
    anneal: bool = True


def least_softness(dtype: Any) -> Softness:
    """It balances the error of the regularisation against the rounding of the stiffer system."""
    return Softness(float(jnp.finfo(dtype).eps) ** 0.5 / 2)


def _linearise(
    rows: Rows,
    count: Count,
    point: Point,
    into: Line | None,
    softness: Softness,
    caution: Any,
    kept: Any,
) -> Line:
    def line(inputs: Any, *_: Any) -> tuple[Line, None]:
        law, (impulse, velocity) = inputs
        impulse *= kept
        tangent = law.linearise(impulse, velocity, softness)
        guess = tangent.at(velocity)
        return Line(guess + caution * (impulse - guess), tangent.gain), None

    return sweep(count, line, (rows.law, point), into=into)[0]


def _advance(
    rows: Rows, count: Count, point: Point, line: Line, correction: jax.Array, miss: jax.Array
) -> tuple[Point, jax.Array]:
    """The next point, and `miss` plus the squares by which it misses the law."""

    def advance(correction: jax.Array, inputs: Any, miss: jax.Array, old: Point) -> Any:
        law, jacobian, line = inputs
        change = jacobian @ correction
        new = Point(line.impulse - apply_gain(line.gain, change), old.velocity + change)
        errors = new.impulse - law.linearise(*new, least_softness(miss.dtype)).impulse
        return new, miss + jnp.sum(jnp.sum(errors**2, -1) * (law.response / law.tolerance) ** 2)

    return sweep(count, advance, (rows.law, rows.jacobian, line), miss, point, correction)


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
    problems that are still unsolved after twelve steps go on with annealed softness.
    """
    dtype = unknowns.dtype
    # Far from the solution, float64 needs as much softness as float32. With only its own least,
    # redundant rows that disagree would trade impulses so large that no later step recovers.
    double = dtype == jnp.float64
    least = least_softness(dtype) if safeguards.regularise else Softness(0.0)
    quick_steps = _QUICK_STEPS if safeguards.anneal else max_iterations
    schedule = jnp.asarray(np.resize(_ANNEALING, max_iterations), dtype)
    restarts = jnp.diff(schedule, prepend=0) > 0

    def linearise(
        points: Sequence[Point], into: Any, extra: Any, caution: Any = 0.0, kept: Any = 1.0
    ) -> list[Line]:
        groups = zip(rows, counts, points, into, strict=True)
        return [_linearise(*group, least._replace(extra=extra), caution, kept) for group in groups]

    def step(latest: Solution, lines: Sequence[Line]) -> Solution:
        correction, points, miss = respond(latest.unknowns, lines), [], jnp.zeros((), dtype)
        for group in zip(rows, counts, latest.points, lines, strict=True):
            point, miss = _advance(*group, correction, miss)
            points.append(point)
        return Solution(latest.unknowns + correction, points, jnp.sqrt(miss), latest.iterations + 1)

    def following(latest: Solution) -> jax.Array:
        return safeguards.regularise * jnp.minimum(0.5 * precision * latest.residual, 0.0025)

    def quick(carry: Any) -> Any:
        latest = step(*carry)
        return latest, linearise(latest.points, carry[1], following(latest))

    def annealed(carry: Any) -> Any:
        latest, (best, lowest) = carry
        extra = schedule[latest.iterations - quick_steps]
        if double:
            extra = jnp.maximum(extra, jnp.minimum(following(latest), least_softness("f4").least))
        caution = jnp.clip(extra - 0.1, 0, 0.7)  # Jacobi's full step can overshoot
        # A jam can drive impulses so high that no later step brings them back.
        forgets = restarts[latest.iterations - quick_steps] & ~(precision * latest.residual < 1)
        kept = jnp.where(forgets, 0, 1).astype(dtype)
        latest = step(latest, linearise(latest.points, nothing, extra, caution, kept))
        improves = latest.residual < lowest
        return latest, (
            jnp.where(improves, latest.unknowns, best),
            jnp.where(improves, latest.residual, lowest),
        )

    def unsolved(limit: int) -> Callable[[Any], jax.Array]:
        return lambda carry: (carry[0].residual > 1) & (carry[0].iterations < limit)

    nothing, start = (
        [None] * len(rows),
        Solution(unknowns, list(points), jnp.array(jnp.inf, dtype), jnp.int32(0)),
    )
    lines = linearise(points, nothing, safeguards.regularise * (ROUGH if double else precision))
    latest, _ = jax.lax.while_loop(unsolved(quick_steps), quick, (start, lines))
    latest, (best, lowest) = jax.lax.while_loop(
        unsolved(max_iterations), annealed, (latest, (latest.unknowns, latest.residual))
    )
    return latest._replace(unknowns=best, best_residual=lowest)
