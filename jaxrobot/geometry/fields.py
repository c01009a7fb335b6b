"""Signed distances. Each function gives a point's distance and the unit direction away."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrobot.geometry.simplex import nearest_in_triangle
from jaxrobot.geometry.vectors import norm, normalise

FAR = 1e3
Distance = tuple[jax.Array, jax.Array]
_MAX_CELLS = 4  # that a sphere is tested against, on each side of its centre


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """A shape of the user's, in the frame of the geom that it replaces.

    Attributes:
        distance: plain JAX from a point, (3,), to its signed distance. It is negative inside.
        bound: the radius of a sphere about the origin that holds the whole shape.
        points: (n, 3) feature points, which are tested against other geoms. Without them, only
            the other geoms' points are tested against `distance`.
        radius: makes each feature point a sphere.
    """

    distance: Callable[[jax.Array], jax.Array]
    bound: float
    points: ArrayLike | None = None
    radius: float = 0.0

    def field(self, point: jax.Array) -> Distance:
        distance, gradient = jax.value_and_grad(self.distance)(point)
        return distance, _or_up(normalise(gradient))


def _or_up(direction: jax.Array) -> jax.Array:
    """Where no direction is nearest, any will do."""
    return jnp.where(direction @ direction < 0.5, jnp.eye(3, dtype=direction.dtype)[2], direction)


def plane(point: jax.Array) -> Distance:
    return point[2], jnp.eye(3, dtype=point.dtype)[2]


def _outside_corner(excess: jax.Array) -> Distance:
    """Of the region where every coordinate is negative."""
    beyond, deepest = jnp.where(excess > 0, excess, 0), jnp.argmax(excess)
    outside, side = excess.max() > 1e-9, (jnp.arange(len(excess)) == deepest).astype(excess.dtype)
    return jnp.where(outside, norm(beyond), excess @ side), jnp.where(
        outside, normalise(beyond), side
    )


def primitive(half: jax.Array, disc: jax.Array, rounding: jax.Array, point: jax.Array) -> Distance:
    """A box of half-sizes `half` or a cylinder of radius `disc`, grown by `rounding`."""
    signs = jnp.where(point < 0, -1, 1)
    to_box, box_normal = _outside_corner(signs * point - half)
    excess = jnp.stack([norm(point[:2]) - disc, signs[2] * point[2] - half[2]])
    to_cylinder, (radial, axial) = _outside_corner(excess)
    cylinder_normal = _or_up(jnp.append(radial * normalise(point[:2]), axial * signs[2]))
    distance = jnp.where(disc > 0, to_cylinder, to_box) - rounding
    return distance, jnp.where(disc > 0, cylinder_normal, signs * box_normal)


@dataclasses.dataclass(frozen=True, eq=False)
class HeightField:
    """Heights on a grid of rows along y and columns along x, triangulated as MuJoCo does."""

    heights: np.ndarray
    half: np.ndarray  # (2,)
    largest_radius: float  # of the spheres that may touch it

    @property
    def _cells(self) -> np.ndarray:
        return np.array(self.heights.shape[::-1]) - 1

    def _triangle(self, cell: jax.Array, upper: jax.Array) -> jax.Array:
        """The corners of a cell's triangle above or below its diagonal, anticlockwise."""
        steps = jnp.where(
            upper, np.array([[0, 0], [1, 1], [0, 1]]), np.array([[0, 0], [1, 0], [1, 1]])
        )
        grid = jnp.clip(cell, 0, self._cells - 1) + steps
        heights = jnp.asarray(self.heights.ravel(), float)[
            grid[:, 1] * self.heights.shape[1] + grid[:, 0]
        ]
        return jnp.column_stack([grid * (2 * self.half / self._cells) - self.half, heights])

    def field(self, point: jax.Array) -> Distance:
        fixed = jax.lax.stop_gradient(point)
        place = (fixed[:2] + self.half) * (self._cells / (2 * self.half))
        cell = jnp.floor(place).astype(jnp.int32)
        below = self._triangle(cell, place[1] - cell[1] > place[0] - cell[0])
        normal = normalise(jnp.cross(below[1] - below[0], below[2] - below[0]))
        distance = (point - below[0]) @ normal
        if self.largest_radius:
            away = -nearest_in_triangle(self._nearest_triangle(fixed, place) - point).point
            above = distance > 1e-5
            distance, normal = (
                jnp.where(above, norm(away), distance),
                jnp.where(above, normalise(away), normal),
            )
        return jnp.where((jnp.abs(point[:2]) <= self.half).all(), distance, FAR), normal

    def _nearest_triangle(self, point: jax.Array, place: jax.Array) -> jax.Array:
        """A sphere may touch a slope or a ridge before its centre is above it."""
        spacing = (2 * self.half / self._cells).min()
        reach = min(math.ceil(self.largest_radius / spacing + 0.5), _MAX_CELLS)
        first = jnp.round(place).astype(jnp.int32) - reach
        offsets = jnp.asarray(np.argwhere(np.ones((2 * reach, 2 * reach, 2))), jnp.int32)

        def closer(best: tuple[jax.Array, jax.Array], offset: jax.Array) -> tuple[tuple, None]:
            corners = self._triangle(first + offset[:2], offset[2] == 1)
            away = nearest_in_triangle(corners - point).point
            is_closer = away @ away < best[0]
            return (
                jnp.where(is_closer, away @ away, best[0]),
                jnp.where(is_closer, corners, best[1]),
            ), None

        start = jnp.array(jnp.inf, point.dtype), jnp.zeros((3, 3), point.dtype)
        return jax.lax.scan(closer, start, offsets)[0][1]
