"""The few points that stand for the contact between two convex solids."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry.convex import Convex, Face
from jaxrobot.geometry.separation import Separation
from jaxrobot.geometry.simplex import pick
from jaxrobot.geometry.vectors import frame_from_normal

_SKEW = np.array([0.61, 0.52, 0.6])  # along no edge, so that one corner is clearly the first


class Points(NamedTuple):
    """Contact candidates. A normal points from the first solid to the second."""

    gap: jax.Array  # (n,)
    position: jax.Array  # (n, 3)
    normal: jax.Array  # (n, 3)
    valid: jax.Array  # (n,)


def _cross(a: jax.Array, b: jax.Array) -> jax.Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _heights(
    solid: Convex, face: Face, frame: jax.Array, points: jax.Array, slack: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """How far a face is from each point along the normal, and whether it lies over the point."""
    normal, start = frame[0], face.corners[0]
    slope = jnp.where(face.is_flat, face.normal @ normal, 1)
    to_plane = (start - points) @ face.normal / slope
    hits = jax.lax.stop_gradient(solid.to_local(points + to_plane[:, None] * normal))
    on_plane = jax.vmap(solid.local_field)(hits)[0] < slack

    line, offsets = frame @ (face.corners[2] - start), (points - start) @ frame.T
    along = jnp.clip(offsets[:, 1:] @ line[1:] / (line[1:] @ line[1:] + slack**2), 0, 1)
    misses = along[:, None] * line - offsets
    on_line = jnp.sum(misses[:, 1:] ** 2, 1) < (20 * slack) ** 2
    return jnp.where(face.is_flat, to_plane, misses[:, 0]), jnp.where(
        face.is_flat, on_plane, on_line
    )


def _crossings(first: jax.Array, second: jax.Array, frame: jax.Array) -> tuple[jax.Array, ...]:
    """Where the edges of two faces cross when seen along the normal: points, gaps and validity."""
    edges = jnp.roll(first, -1, 0) - first
    e, f = (edges @ frame.T)[:, None], ((jnp.roll(second, -1, 0) - second) @ frame.T)[None]
    offsets = (second @ frame.T)[None] - (first @ frame.T)[:, None]
    turn = _cross(e[..., 1:], f[..., 1:])
    meets = turn**2 > 1e-5 * jnp.sum(e * e, -1) * jnp.sum(f * f, -1) + 1e-18
    s, t = (_cross(offsets[..., 1:], edge[..., 1:]) / jnp.where(meets, turn, 1) for edge in (f, e))
    points = first[:, None] + s[..., None] * edges[:, None]
    gaps = offsets[..., 0] + t * f[..., 0] - s * e[..., 0]
    valid = meets & (s >= 0) & (s <= 1) & (t >= 0) & (t <= 1)
    return points.reshape(-1, 3), gaps.ravel(), valid.ravel()


def between(a: Convex, b: Convex, apart: Separation, size: jax.Array) -> Points:
    """Up to four points that span the overlap of the facing faces, and the deepest if it is deeper.

    Each keeps its place in the result while the solids rest, so it can keep its impulse too.
    `size` is that of the smaller solid.
    """
    normal, distance, witness = apart
    frame, slack = frame_from_normal(normal), 1e-3 * size
    near, far = a.face(normal), b.face(-normal)
    up, under_b = _heights(b, far, frame, near.corners, slack)
    down, over_a = _heights(a, near, frame, far.corners, slack)
    own = near.corners, up, under_b
    other = far.corners + down[:, None] * normal, -down, over_a
    parts = zip(own, other, _crossings(near.corners, far.corners, frame), strict=True)
    points, gaps, valid = map(jnp.concatenate, parts)

    def extreme(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
        return pick((points, gaps), jnp.where(valid, -scores, jnp.inf))

    first = extreme(points @ (a.rotation @ _SKEW))
    second = extreme(jnp.sum((points - first[0]) ** 2, 1))
    diagonal = second[0] - first[0]
    sides = (points - first[0]) @ jnp.cross(normal, diagonal)
    spanning = [first, second, extreme(sides), extreme(-sides)]
    least = 10 * slack
    distinct = [True, diagonal @ diagonal > least**2]
    distinct += [
        ((p - first[0]) @ jnp.cross(normal, diagonal)) ** 2 > least**2 * (diagonal @ diagonal)
        for p, _ in spanning[2:]
    ]
    kept = jnp.array(distinct) & valid.any() & jnp.array([True, True, distinct[1], distinct[1]])

    deepest = extreme(-gaps)
    is_missed = ~valid.any() | (deepest[1] > distance + slack)
    deepest = jnp.where(is_missed, witness, deepest[0]), jnp.where(is_missed, distance, deepest[1])
    points, gaps = map(jnp.stack, zip(*spanning, deepest, strict=True))
    kept = jnp.append(kept, gaps[4] < jnp.where(kept, gaps[:4], jnp.inf).min() - slack)
    gaps -= a.rounding + b.rounding
    return Points(
        gaps, points + (a.rounding + gaps[:, None] / 2) * normal, jnp.tile(normal, (5, 1)), kept
    )
