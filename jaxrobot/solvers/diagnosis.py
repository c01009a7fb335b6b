"""How often each way of finding the central path fails, for the gradient ablation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.solvers import newton
from jaxrobot.solvers.contact import solve_law
from jaxrobot.solvers.laws import CentralCone

METHODS = ("unguarded", "inside the cones", "+ regularised", "+ annealed")
_TOLERANCE = 1e-2  # of the speed over which the relaxed law is smooth
_ITERATIONS = 100


class Outcome(NamedTuple):
    failed: jax.Array  # Newton's method did not converge
    spurious: jax.Array  # it converged to a root outside the cones


def _cone_vectors(A: jax.Array, b: jax.Array, law: CentralCone, impulse: jax.Array) -> Any:
    """x and z of the central path x∘z = ρe, in units of √ρ."""
    assert law.relaxation is not None
    smoothing = jnp.sqrt(law.relaxation * law.response)[:, None]
    lam = impulse.reshape(-1, 3) * law.response[:, None] / smoothing
    sigma, mu = (A @ impulse + b).reshape(-1, 3) / smoothing, law.friction[:, None]
    slip = jnp.sqrt(jnp.sum((mu * sigma[:, 1:]) ** 2, 1, keepdims=True) + 1) - 1
    return jnp.hstack([lam[:, :1], lam[:, 1:] / mu]), jnp.hstack(
        [sigma[:, :1] + slip, mu * sigma[:, 1:]]
    )


def _unguarded(A: jax.Array, b: jax.Array, law: CentralCone, start: jax.Array) -> Outcome:
    """Newton's method on x∘z = ρe itself, with nothing to keep x and z in their cones."""

    def residual(impulse: jax.Array) -> jax.Array:
        x, z = _cone_vectors(A, b, law, impulse)
        return jnp.column_stack(
            [jnp.sum(x * z, 1) - 1, x[:, :1] * z[:, 1:] + z[:, :1] * x[:, 1:]]
        ).ravel()

    def step(carry: Any) -> Any:
        impulse, count = carry
        return impulse - jnp.linalg.solve(
            jax.jacfwd(residual)(impulse), residual(impulse)
        ), count + 1

    def error(impulse: jax.Array) -> jax.Array:
        return jnp.abs(residual(impulse)).max()

    root, _ = jax.lax.while_loop(
        lambda c: (error(c[0]) > _TOLERANCE) & (c[1] < _ITERATIONS), step, (start, 0)
    )
    converged = error(root) <= _TOLERANCE
    return Outcome(~converged, converged & ~_is_inside(*_cone_vectors(A, b, law, root)))


def _is_inside(x: jax.Array, z: jax.Array) -> jax.Array:
    vectors = jnp.vstack([x, z])
    return (vectors[:, 0] > jnp.linalg.norm(vectors[:, 1:], axis=1) - 10 * _TOLERANCE).all()


def diagnose(
    A: jax.Array, b: jax.Array, mu: jax.Array, hard: jax.Array, energy: jax.Array
) -> Outcome:
    """The outcome of each of `METHODS`, started at the hard impulses, for the energy ρ."""
    response = jnp.diag(A).reshape(-1, 3).mean(1)
    law = CentralCone(
        response, _TOLERANCE * jnp.sqrt(energy * response), mu, jnp.full_like(mu, energy)
    )
    outcomes = [_unguarded(A, b, law, hard)]
    for safeguards in ((False, False), (True, False), (True, True)):
        found = solve_law(law, A, b, hard, newton.Safeguards(*safeguards))
        converged = found.residual <= 1
        outcomes.append(
            Outcome(~converged, converged & ~_is_inside(*_cone_vectors(A, b, law, found.unknowns)))
        )
    return Outcome(*map(jnp.stack, zip(*outcomes, strict=True)))
