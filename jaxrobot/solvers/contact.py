"""Hard frictional contact on a dense matrix, with a choice of derivative."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrobot.errors import InputError, check_choice, check_shape
from jaxrobot.solvers import newton
from jaxrobot.solvers.derivatives import first_order_only
from jaxrobot.solvers.laws import GRADIENTS, Coulomb, apply_gain, contact_law
from jaxrobot.solvers.rows import Rows

DEFAULT_RELAXATION = 0.01
_ALL = newton.Safeguards()
_MAX_ITERATIONS = 200
_RESPONSE_SCALES = (1, 4, 0.3, 20, 0.05)
_ACCEPTED = 30  # times the tolerance that Newton's method aims for, which rounding can deny it


def solve_contact(
    A: ArrayLike,
    b: ArrayLike,
    mu: ArrayLike,
    gradient: str = "cone",
    relaxation: ArrayLike | None = None,
) -> jax.Array:
    """The impulses λ that obey Signorini, Coulomb and maximum dissipation for σ = Aλ + b.

    Args:
        A: (3n, 3n), positive semi-definite. Each contact's rows are normal, tangent, tangent.
        b: (3n,), the velocities without impulses.
        mu: (n,) or a scalar, the friction coefficients.
        gradient: "cone", "signorini" or "exact". It changes the derivative, never the value.
        relaxation: the central path's energy ρ, in units of (1 m/s)² over each contact's mean
            diagonal of A. It may be traced. None means 0.01.

    Returns:
        (3n,) impulses, differentiable with respect to `A`, `b` and `mu`. Where the relaxed law
        could not be solved, the derivative is zero. `contact_residual` tells how exact they are.
    """
    check_choice("gradient", gradient, GRADIENTS)
    dtype = jnp.result_type(jnp.asarray(A), jnp.asarray(b), float)
    A, b, mu = (jnp.asarray(x, dtype) for x in (A, b, mu))
    if b.ndim != 1 or b.size % 3:
        raise InputError(f"b has shape {b.shape}, but must be a vector with three rows a contact.")
    check_shape("A", A.shape, (b.size, b.size))
    mu = jnp.full(b.size // 3, mu) if mu.ndim == 0 else mu
    check_shape("mu", mu.shape, (b.size // 3,))
    relaxation = jnp.asarray(DEFAULT_RELAXATION if relaxation is None else relaxation, dtype)
    return _solve_compiled(gradient, A, b, mu, relaxation) if b.size else b


def contact_residual(A: ArrayLike, b: ArrayLike, mu: ArrayLike, impulse: ArrayLike) -> jax.Array:
    """By how much impulses miss the three laws, relative to the speeds in `b`."""
    A, b, impulse = jnp.asarray(A), jnp.asarray(b), jnp.asarray(impulse)
    law = _law("exact", A, b, jnp.broadcast_to(jnp.asarray(mu), (b.size // 3,)), jnp.zeros(()))
    errors = impulse.reshape(-1, 3) - _projected(law, A, b, impulse)
    return jnp.max(jnp.abs(errors) * law.response[:, None]) / _speed(b)


def _projected(law: Coulomb, A: jax.Array, b: jax.Array, impulse: jax.Array) -> jax.Array:
    """The near impulses that lie exactly in their cones, and are zero where a contact opens."""
    velocity = jnp.sum(A * impulse, 1) + b
    softness = newton.least_softness(b.dtype)
    return law.linearise(impulse.reshape(-1, 3), velocity.reshape(-1, 3), softness).impulse


def _law(
    gradient: str, A: jax.Array, b: jax.Array, mu: jax.Array, relaxation: jax.Array
) -> Coulomb:
    diagonal = jnp.diag(A).reshape(-1, 3).mean(1)
    response = jnp.where(diagonal > 0, diagonal, 1)
    tolerance = jnp.finfo(b.dtype).eps ** 0.7 * _speed(b)
    if gradient != "exact":
        tolerance += 1e-4 * jnp.sqrt(relaxation)
    return contact_law(gradient, response, jnp.full_like(mu, tolerance), mu, relaxation / response)


def _speed(b: jax.Array) -> jax.Array:
    """The size of the problem. A contact that is far from closing does not count."""
    rows = b.reshape(-1, 3)
    return jnp.where(rows[:, :1] < 0, jnp.abs(rows), 0).max() + jnp.finfo(b.dtype).tiny ** 0.25


def _change(A: jax.Array, gain: jax.Array, excess: jax.Array) -> jax.Array:
    """The dλ for which dλ = excess − gain·A·dλ."""
    coupling = (gain @ A.reshape(len(gain), 3, -1)).reshape(A.shape)
    return jnp.linalg.solve(jnp.eye(len(A), dtype=A.dtype) + coupling, excess.ravel())


def solve_law(
    law: Coulomb, A: jax.Array, b: jax.Array, start: jax.Array, safeguards: newton.Safeguards = _ALL
) -> newton.Solution:
    def respond(impulse: jax.Array, lines: Sequence[newton.Line]) -> jax.Array:
        return _change(A, lines[0].gain, lines[0].impulse.ravel() - impulse)

    rows = Rows(law, A.reshape(-1, 3, len(A)), b.reshape(-1, 3))
    point = newton.Point(start.reshape(-1, 3), rows.velocity(start))
    precision = jnp.minimum(law.tolerance[0] / _speed(b), 1e-4)
    return newton.solve(
        [rows], [None], respond, start, [point], precision, _MAX_ITERATIONS, safeguards
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solve(
    gradient: str, A: jax.Array, b: jax.Array, mu: jax.Array, relaxation: jax.Array
) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        law = _law("exact", A, b, mu, relaxation)

        def attempt(carry: Any) -> Any:
            """Another guess at the response takes another path through the contact modes."""
            number, best, residual = carry
            scale = jnp.asarray(_RESPONSE_SCALES, b.dtype)[number]
            found = solve_law(law.replace(response=scale * law.response), A, b, jnp.zeros_like(b))
            best = jnp.where(found.best_residual >= residual, best, found.unknowns)
            return number + 1, best, jnp.minimum(found.best_residual, residual)

        def unsolved(carry: Any) -> jax.Array:
            return (carry[0] < len(_RESPONSE_SCALES)) & (carry[2] > _ACCEPTED)

        start = 0, jnp.zeros_like(b), jnp.array(jnp.inf, b.dtype)
        return _projected(law, A, b, jax.lax.while_loop(unsolved, attempt, start)[1]).ravel()


@_solve.defjvp
def _solve_jvp(gradient: str, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    impulse = _solve(gradient, *primals)
    (A, b, mu, relaxation), hard = first_order_only((primals, impulse))
    dA, db, dmu, _ = tangents
    with jax.default_matmul_precision("highest"):
        law = _law(gradient, A, b, mu, relaxation)
        found = solve_law(law, A, b, hard)
        converged = found.residual < _ACCEPTED
        near, rate = (jnp.where(converged, x, 0) for x in found.points[0])
        point = near, rate, newton.least_softness(b.dtype)
        tangent, moved = jax.jvp(
            lambda mu: law.replace(friction=mu).linearise(*point), (mu,), (dmu,)
        )
        gain = jnp.where(converged, tangent.gain, 0)
        excess = moved.impulse - apply_gain(gain, (dA @ hard + db).reshape(-1, 3) - moved.velocity)
        return impulse, _change(A, gain, jnp.where(converged, excess, 0))


_solve_compiled = jax.jit(_solve, static_argnums=0)
