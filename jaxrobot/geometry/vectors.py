"""Lengths and directions along the last axis."""

import jax
import jax.numpy as jnp

_NEGLIGIBLE = 1e-24  # a squared length whose inverse powers still fit in float32


def norm(x: jax.Array) -> jax.Array:
    """The Euclidean length. At zero its gradient is zero."""
    square = jnp.sum(x * x, -1)
    return jnp.where(square <= _NEGLIGIBLE, 0, jnp.sqrt(jnp.maximum(square, _NEGLIGIBLE)))


def normalise(x: jax.Array) -> jax.Array:
    """The direction of `x`. Zero stays zero."""
    square = jnp.sum(x * x, -1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.where(square <= _NEGLIGIBLE, 1, square))


def frame_from_normal(normal: jax.Array) -> jax.Array:
    """A right-handed orthonormal frame whose rows are a unit normal and two tangents.

    It is the basis of Duff et al. (2017), and gives the x and y axes for the normal +z.
    """
    x, y, z = jnp.unstack(normal, axis=-1)
    sign = jnp.where(z < 0, -1, 1)
    scale = -1 / (sign + z)
    first = jnp.stack([1 + sign * x * x * scale, sign * x * y * scale, -sign * x], -1)
    second = jnp.stack([x * y * scale, sign + y * y * scale, -y], -1)
    return jnp.stack([normal, first, second], -2)
