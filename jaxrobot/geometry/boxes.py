"""Two boxes need no search: one of fifteen axes separates them best."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.separation import Separation
from jaxrobot.geometry.simplex import pick

_PARALLEL = 1e-4  # the squared sine below which two edges give no axis


def _face_distances(a: Convex, b: Convex, halves: tuple[jax.Array, jax.Array]) -> jax.Array:
    """(6,): along the axes of `a`, and then of `b`."""
    between, overlap = b.position - a.position, jnp.abs(a.rotation.T @ b.rotation)
    along_a = jnp.abs(between @ a.rotation) - halves[0] - overlap @ halves[1]
    return jnp.concatenate(
        [along_a, jnp.abs(between @ b.rotation) - halves[1] - halves[0] @ overlap]
    )


def least_distance(a: Convex, b: Convex) -> jax.Array:
    """A quick lower bound for any two primitives, from the boxes around them."""
    first, second = (solid.half + solid.disc * np.array([1, 1, 0]) for solid in (a, b))
    return _face_distances(a, b, (first, second)).max() - a.rounding - b.rounding


def _nearest(box: Convex, point: jax.Array) -> jax.Array:
    return box.to_outer(jnp.clip(box.to_local(point), -box.half, box.half))


def separate(a: Convex, b: Convex, size: jax.Array) -> Separation:
    """Where only corners and edges face each other, the distance is a lower bound."""
    turn, between = a.rotation.T @ b.rotation, a.to_local(b.position)
    crossed = jnp.cross(np.eye(3)[:, None], turn.T).reshape(9, 3)  # in the frame of `a`
    squares = jnp.sum(crossed**2, 1)
    crossed *= jax.lax.rsqrt(jnp.maximum(squares, _PARALLEL))[:, None]
    # About an edge of `a`, the axes of `b` weigh as the other two entries of that row of `turn`.
    spans = jnp.abs(jnp.cross(np.eye(3), turn[:, None]).reshape(9, 3)) @ b.half
    spans *= jax.lax.rsqrt(jnp.maximum(squares, _PARALLEL))
    across = jnp.abs(crossed @ between) - jnp.abs(crossed) @ a.half - spans
    distances = jnp.concatenate([_face_distances(a, b, (a.half, b.half)), across])
    # A face that does as well wins, so that resting boxes keep their normal.
    bonus = size * jnp.finfo(size.dtype).eps ** 0.5 * np.repeat([1, 0.9, 0], [3, 3, 9])
    usable = jnp.concatenate([np.ones(6, bool), squares > _PARALLEL])
    axes = jnp.concatenate([np.eye(3), turn.T, crossed])
    axis, distance = pick((axes, distances), jnp.where(usable, -distances - bonus, jnp.inf))
    normal = a.rotation @ jnp.where(axis @ between < 0, -axis, axis)
    witness = _nearest(a, _nearest(b, _nearest(a, b.support(-normal))))
    return Separation(normal, distance, witness)
