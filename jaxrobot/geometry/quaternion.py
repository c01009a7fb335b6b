"""Unit quaternions (w, x, y, z), along the last axis."""

import jax
import jax.numpy as jnp


def multiply(a: jax.Array, b: jax.Array) -> jax.Array:
    """The rotation `b`, then `a`."""
    (aw, av), (bw, bv) = (a[..., :1], a[..., 1:]), (b[..., :1], b[..., 1:])
    scalar = aw * bw - jnp.sum(av * bv, -1, keepdims=True)
    return jnp.concatenate([scalar, aw * bv + bw * av + jnp.cross(av, bv)], -1)


def inverse(q: jax.Array) -> jax.Array:
    return jnp.concatenate([q[..., :1], -q[..., 1:]], -1)


def rotate(q: jax.Array, vector: jax.Array) -> jax.Array:
    twist = 2 * jnp.cross(q[..., 1:], vector)
    return vector + q[..., :1] * twist + jnp.cross(q[..., 1:], twist)


def _is_small(square: jax.Array) -> jax.Array:
    """Whether two terms of a series in `square` are exact to rounding."""
    return square < jnp.finfo(square.dtype).eps ** 0.5


def from_rotation_vector(vector: jax.Array) -> jax.Array:
    square = jnp.sum(vector * vector, -1, keepdims=True)
    angle = jnp.sqrt(jnp.where(_is_small(square), 1, square))
    scalar = jnp.where(_is_small(square), 1 - square / 8, jnp.cos(angle / 2))
    scale = jnp.where(_is_small(square), 0.5 - square / 48, jnp.sin(angle / 2) / angle)
    return jnp.concatenate([scalar, scale * vector], -1)


def to_rotation_vector(q: jax.Array) -> jax.Array:
    """The shorter of the two rotation vectors of `q`."""
    q = jnp.where(q[..., :1] < 0, -q, q)
    square = jnp.sum(q[..., 1:] ** 2, -1, keepdims=True)
    sine = jnp.sqrt(jnp.where(_is_small(square), 1, square))
    scale = jnp.where(_is_small(square), 2 + square / 3, 2 * jnp.arctan2(sine, q[..., :1]) / sine)
    return scale * q[..., 1:]
