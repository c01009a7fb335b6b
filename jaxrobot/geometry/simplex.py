"""The point of a triangle that is nearest to the origin."""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.trees import choose


class Nearest(NamedTuple):
    point: jax.Array
    weights: jax.Array  # of the three corners


def pick(options: Any, scores: jax.Array) -> Any:
    """The row of a pytree with the lowest score. It selects, so a kernel needs no memory for it."""
    best, lowest = jax.tree.map(lambda x: x[0], options), scores[0]
    for k in range(1, len(scores)):
        lower = scores[k] < lowest
        best = choose(lower, jax.tree.map(operator.itemgetter(k), options), best)
        lowest = jnp.where(lower, scores[k], lowest)
    return best


def _ratio(numerator: jax.Array, denominator: jax.Array, valid: jax.Array) -> jax.Array:
    return jnp.where(valid, numerator, 0) / jnp.where(valid, denominator, 1)


def nearest_in_triangle(corners: jax.Array) -> Nearest:
    """The corners may coincide or lie on a line."""
    eps, unit = jnp.finfo(corners.dtype).eps, jnp.eye(3, dtype=corners.dtype)
    following = jnp.roll(corners, -1, 0)
    edges = following - corners
    lengths, reach = jnp.sum(edges * edges, 1), jnp.sum(corners * corners, 1)
    along = _ratio(-jnp.sum(corners * edges, 1), lengths, lengths > 100 * eps**2 * reach + 1e-18)
    along = jnp.where(along <= 0, 0, jnp.where(along >= 1, 1, along))[:, None]
    points = corners + along * edges
    weights = (1 - along) * unit + along * jnp.roll(unit, -1, 0)
    on_edge = pick(Nearest(points, weights), jnp.sum(points * points, 1))

    normal = jnp.cross(edges[0], edges[1])
    area = normal @ normal
    areas = jnp.roll(jnp.cross(corners, edges) @ normal, -1)
    inside = (area > eps * lengths[0] * lengths[1] + 1e-18) & (areas > 0).all()
    within = Nearest(
        normal * _ratio(normal @ corners[0], area, inside), _ratio(areas, area, inside)
    )
    return choose(inside, within, on_edge)
