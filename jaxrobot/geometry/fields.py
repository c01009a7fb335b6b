"""Signed distances. Each function gives a point's distance and the unit direction away."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxrobot.geometry.vectors import norm, normalise

FAR = 1e3
Distance = tuple[jax.Array, jax.Array]


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """A shape of the user's, in the frame of the geom that it replaces.

    Attributes:
        distance: plain JAX from a point, (3,), to its signed distance. It is negative inside.
            With None, the shape is only its points.
        bound: the radius of a sphere about the origin that holds the whole shape.
        points: (n, 3) feature points, which are tested against other geoms. Without them, only
            the other geoms' points are tested against `distance`.
        radius: makes each feature point a sphere.
        half: the half-sizes of a box about the origin that holds it, if that is tighter.
    """

    distance: Callable[[jax.Array], jax.Array] | None
    bound: float
    points: ArrayLike | None = None
    radius: float = 0.0
    half: ArrayLike | None = None

    def field(self, point: jax.Array) -> Distance:
        assert self.distance is not None
        distance, gradient = jax.value_and_grad(self.distance)(point)
        return distance, _or_up(normalise(gradient))


def _or_up(direction: jax.Array) -> jax.Array:
    """Where no direction is nearest, any will do."""
    return jnp.where(direction @ direction < 0.5, jnp.eye(3, dtype=direction.dtype)[2], direction)


def plane(point: jax.Array) -> Distance:
    return point[2], jnp.eye(3, dtype=point.dtype)[2]


def outside_corner(excess: jax.Array) -> Distance:
    """Of the region where every coordinate is negative."""
    beyond, deepest = jnp.where(excess > 0, excess, 0), jnp.argmax(excess)
    outside, side = excess.max() > 1e-9, (jnp.arange(len(excess)) == deepest).astype(excess.dtype)
    return jnp.where(outside, norm(beyond), excess @ side), jnp.where(
        outside, normalise(beyond), side
    )


def primitive(half: jax.Array, disc: jax.Array, rounding: jax.Array, point: jax.Array) -> Distance:
    """A box of half-sizes `half` or a cylinder of radius `disc`, grown by `rounding`."""
    signs = jnp.where(point < 0, -1, 1)
    to_box, box_normal = outside_corner(signs * point - half)
    excess = jnp.stack([norm(point[:2]) - disc, signs[2] * point[2] - half[2]])
    to_cylinder, (radial, axial) = outside_corner(excess)
    cylinder_normal = _or_up(jnp.append(radial * normalise(point[:2]), axial * signs[2]))
    distance = jnp.where(disc > 0, to_cylinder, to_box) - rounding
    return distance, jnp.where(disc > 0, cylinder_normal, signs * box_normal)
