"""Unit quaternions (w, x, y, z), along the last axis."""

import jax
import jax.numpy as jnp

from jaxrobot.geometry.vectors import normalise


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


def to_matrix(q: jax.Array) -> jax.Array:
    w, x, y, z = jnp.unstack(q, axis=-1)
    rows = (
        (0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        (x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        (x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    )
    return 2 * jnp.stack([entry for row in rows for entry in row], -1).reshape(*w.shape, 3, 3)


def from_matrix(matrix: jax.Array) -> jax.Array:
    """Of one matrix, with w ≥ 0. It takes the longest row of 4·q·qᵀ, so half turns are safe."""
    skew, trace = matrix - matrix.T, jnp.trace(matrix)
    first = jnp.stack([1 + trace, skew[2, 1], skew[0, 2], skew[1, 0]])
    rest = jnp.column_stack([first[1:], matrix + matrix.T + (1 - trace) * jnp.eye(3)])
    outer = jnp.vstack([first, rest])
    q = normalise(jnp.where(jnp.arange(4)[:, None] == jnp.diag(outer).argmax(), outer, 0).sum(0))
    return jnp.where(q[0] < 0, -q, q)
