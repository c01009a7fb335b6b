"""The direction that best separates two convex solids, whether they are apart or overlap.

Gilbert, Johnson and Keerthi's method needs a gap. So the second solid is first pulled clear along
the best direction so far, which the method then improves. No simplex ever holds the origin.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.simplex import nearest_in_triangle, pick
from jaxrobot.geometry.vectors import normalise
from jaxrobot.trees import choose

_ROUNDS = 4
_STEPS = 16
_CLEARANCE = 0.02  # of the smaller solid's size
_SUBSETS = np.array([[3, 0, 1], [3, 1, 2], [3, 2, 0]], np.int32)


class Separation(NamedTuple):
    normal: jax.Array  # from the first core to the second
    distance: jax.Array
    witness: jax.Array  # the first core's point that is nearest to the second


def _difference(a: Convex, b: Convex, normal: jax.Array) -> jax.Array:
    return b.support(-normal) - a.support(normal)


def _distance_along(a: Convex, b: Convex, normal: jax.Array) -> jax.Array:
    return _difference(a, b, normal) @ normal


def first_guess(a: Convex, b: Convex) -> tuple[jax.Array, jax.Array]:
    """The best of the solids' own axes and the line of centres. Its distance is a lower bound."""
    between = b.position - a.position
    axes = jnp.concatenate([a.rotation.T, b.rotation.T])
    axes = jnp.vstack(
        [jnp.where((axes @ between < 0)[:, None], -axes, axes), normalise(between + 1e-9)]
    )
    distances = jax.vmap(_distance_along, (None, None, 0))(a, b, axes)
    return pick(axes, -distances), distances.max()


def _descend(
    a: Convex, b: Convex, normal: jax.Array, shift: jax.Array, tolerance: jax.Array
) -> Any:
    """The directions of the three supports that span the nearest point, and that point."""

    def step(carry: Any) -> Any:
        directions, corners, nearest, _, count = carry
        direction = normalise(nearest)
        corner = _difference(a, b, direction) + shift
        options = (
            jnp.vstack([directions, direction])[_SUBSETS],
            jnp.vstack([corners, corner])[_SUBSETS],
        )
        points = jax.vmap(nearest_in_triangle)(options[1]).point
        found = pick((*options, points), jnp.sum(points * points, 1))
        improves = ((nearest - corner) @ direction > tolerance) & (
            found[2] @ found[2] < nearest @ nearest
        )
        kept = choose(improves, found, (directions, corners, nearest))
        return *kept, improves, count + 1

    corner = _difference(a, b, normal) + shift
    start = jnp.tile(normal, (3, 1)), jnp.tile(corner, (3, 1)), corner, True, 0
    directions, _, nearest, _, _ = jax.lax.while_loop(lambda c: c[3] & (c[4] < _STEPS), step, start)
    return directions, nearest


def _search(a: Convex, b: Convex, size: jax.Array) -> tuple[jax.Array, jax.Array]:
    clearance, tolerance = _CLEARANCE * size, 10 * jnp.finfo(size.dtype).eps * size

    def improve(carry: Any) -> Any:
        normal, distance, _, _, count = carry
        shift = jnp.maximum(clearance - distance, 0) * normal
        directions, nearest = _descend(a, b, normal, shift, tolerance)
        gain = _distance_along(a, b, normalise(nearest)) - distance
        normal = jnp.where(gain > 0, normalise(nearest), normal)
        again = (gain > 10 * tolerance) & (distance < clearance)
        return normal, distance + jnp.maximum(gain, 0), directions, again, count + 1

    start = *first_guess(a, b), jnp.zeros((3, 3), size.dtype), True, 0
    normal, _, directions, _, _ = jax.lax.while_loop(
        lambda c: c[3] & (c[4] < _ROUNDS), improve, start
    )
    return normal, directions


def separate(a: Convex, b: Convex, size: jax.Array) -> Separation:
    """The search is not differentiated. Its result is derived again from the features it found."""
    found, directions = _search(*jax.lax.stop_gradient((a, b, size)))

    def as_capsule_on_its_side(solid: Convex) -> Convex:
        """The side's curvature then comes from the distance to the axis."""
        return solid.replace(
            disc=jnp.where(jnp.abs(found @ solid.rotation[:, 2]) < 0.02, 0, solid.disc)
        )

    thin_a, thin_b = as_capsule_on_its_side(a), as_capsule_on_its_side(b)
    corners = jax.vmap(_difference, (None, None, 0))(thin_a, thin_b, directions)
    shift = jax.lax.stop_gradient(
        jnp.maximum(_CLEARANCE * size - (corners @ found).min(), 0) * found
    )
    nearest = nearest_in_triangle(corners + shift)
    derived = normalise(nearest.point)

    # A flat face that does as well is exact, in value and in derivative.
    faces = a.face(found), b.face(-found)
    normals = jnp.stack([faces[0].normal, -faces[1].normal, derived, found])
    distances = jax.vmap(_distance_along, (None, None, 0))(a, b, normals)
    bonus = size * jnp.finfo(size.dtype).eps ** 0.5 * np.array([1, 0.9, 0.5, 0])
    usable = jnp.array([faces[0].is_flat, faces[1].is_flat, derived @ found > 0.9, True])
    normal, distance = pick((normals, distances), jnp.where(usable, -distances - bonus, jnp.inf))
    witness = (
        nearest.weights @ jax.vmap(thin_a.support)(directions) + (a.disc - thin_a.disc) * normal
    )
    return Separation(normal, distance, witness)
