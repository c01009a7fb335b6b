"""The backward pass: the optimal feedback for a linear-quadratic model with bounded controls.

Vectors are ordered (state, 1, control). With that constant, one matrix holds a Hessian, a
gradient and a value, so a knot takes few products, and XLA's cost for each is what counts.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.kernels import fuse

_ACTIVE_SET_STEPS = 10


def _solve(matrix: jax.Array, right: jax.Array) -> jax.Array:
    """NaN unless the matrix is positive definite."""
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), right)


def _free_part(hessian: jax.Array, free: jax.Array) -> jax.Array:
    return jnp.where(free[:, None] & free, hessian, np.eye(len(free)))


def box_minimum(
    hessian: jax.Array, gradient: jax.Array, lower: jax.Array, upper: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The minimum of a convex quadratic in a box around zero, and which entries are off its sides.

    This is the primal-dual active-set method. It usually needs one step, and at a stationary
    point of the trajectory its first guess is right.
    """
    scale = 1 / jnp.abs(jnp.diagonal(hessian))

    def sides(point: jax.Array) -> jax.Array:
        return jnp.sign(point - jnp.clip(point, lower, upper))

    def step(carry: Any) -> Any:
        _, _, side, count = carry
        held = jnp.where(side < 0, lower, jnp.where(side > 0, upper, 0))
        right = jnp.where(side == 0, -gradient - hessian @ held, held)
        point = _solve(_free_part(hessian, side == 0), right)
        slope = jnp.where(side == 0, 0, gradient + hessian @ point)
        return point, side, sides(point - scale * slope), count + 1

    def unsettled(carry: Any) -> jax.Array:
        _, used, wanted, count = carry
        differs = jnp.abs(used - wanted).sum() > 0  # a NaN ends the loop, and so is not lost
        return (count == 0) | (differs & (count < _ACTIVE_SET_STEPS))

    pressed = jnp.where(gradient > 0, lower == 0, upper == 0)
    first = jnp.where(pressed, -jnp.sign(gradient), 0)
    point, side, *_ = jax.lax.while_loop(unsettled, step, (gradient, first, first, jnp.int32(0)))
    return jnp.clip(point, lower, upper), side == 0


def _symmetric(matrix: jax.Array) -> jax.Array:
    """From its upper triangle. A kernel then never computes the lower one."""
    return jnp.where(np.tri(len(matrix), dtype=bool), matrix.T, matrix)


def _minimise(q: jax.Array, room: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The value that is left of a quadratic form under the best control law, and that law."""
    size = len(q) - room.shape[1]
    coupling, gradient = q[: size - 1, size:].T, q[size - 1, size:]
    hessian = _symmetric(q[size:, size:]) + damping * np.eye(len(gradient))
    step, free = box_minimum(hessian, gradient, *room)
    gains = -_solve(_free_part(hessian, free), jnp.where(free[:, None], coupling, 0))
    law = jnp.column_stack([gains, step])
    change = jnp.vstack([coupling.T, 2 * gradient + hessian @ step]) @ law
    return _symmetric(q[:size, :size] + change), law


_fused_minimise = fuse(_minimise)


def backward_pass(
    transitions: jax.Array,
    costs: jax.Array,
    final: jax.Array,
    room: jax.Array,
    damping: jax.Array,
    fused: bool,
) -> tuple[jax.Array, jax.Array]:
    """The value at the first knot, and each knot's law from (state, 1) to the control.

    Args:
        transitions: (knots, n + 1 + m, n + 1). A vector times one is the next (state, 1).
        costs: (knots, n + 1 + m, n + 1 + m), each twice a knot's cost as a quadratic form.
        final: (n + 1, n + 1), the same for the last state.
        room: (knots, 2, m), how far each control may fall and rise.
        damping: it is added to the controls' Hessian.
        fused: whether to minimise in a kernel.
    """
    minimise = _fused_minimise if fused else _minimise

    def step(value: jax.Array, knot: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Under `vmap`, a scan over these arrays themselves would first transpose them all.
        transition, cost = transitions[knot], costs[knot]
        return minimise(cost + transition @ value @ transition.T, room[knot], damping)

    return jax.lax.scan(step, final, jnp.arange(len(room), dtype=jnp.uint32), reverse=True)
