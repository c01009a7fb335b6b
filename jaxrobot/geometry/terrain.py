"""Height fields: the distance to them, and the peaks that reach into a solid."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry.fields import FAR, Distance
from jaxrobot.geometry.manifold import Points
from jaxrobot.geometry.simplex import nearest_in_triangle
from jaxrobot.geometry.vectors import norm, normalise

_MAX_CELLS = 4  # that a sphere is tested against, on each side of its centre
_MAX_SAMPLES = 64  # across a solid; a finer grid is thinned out
_SECTORS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class HeightField:
    """Heights on a grid of rows along y and columns along x, triangulated as MuJoCo does."""

    heights: np.ndarray
    half: np.ndarray  # (2,)
    largest_radius: float  # of the spheres that may touch it

    @property
    def _cells(self) -> np.ndarray:
        return np.array(self.heights.shape[::-1]) - 1

    @property
    def _spacing(self) -> np.ndarray:
        return 2 * self.half / self._cells

    def _triangle(self, cell: jax.Array, upper: jax.Array) -> jax.Array:
        """The corners of a cell's triangle above or below its diagonal, anticlockwise."""
        steps = jnp.where(
            upper, np.array([[0, 0], [1, 1], [0, 1]]), np.array([[0, 0], [1, 0], [1, 1]])
        )
        grid = jnp.clip(cell, 0, self._cells - 1) + steps
        heights = jnp.asarray(self.heights.ravel(), float)[
            grid[:, 1] * self.heights.shape[1] + grid[:, 0]
        ]
        return jnp.column_stack([grid * self._spacing - self.half, heights])

    def _triangle_at(self, place: jax.Array) -> jax.Array:
        """`place` is in cells, from the grid's first corner."""
        cell = jnp.floor(place).astype(jnp.int32)
        return self._triangle(cell, place[1] - cell[1] > place[0] - cell[0])

    def _surface(self, place: jax.Array) -> jax.Array:
        place = jnp.clip(place, 0, self._cells * (1 - 1e-6))
        corners, xy = self._triangle_at(place), place * self._spacing - self.half
        normal = jnp.cross(corners[1] - corners[0], corners[2] - corners[0])
        return jnp.append(xy, corners[0, 2] - normal[:2] @ (xy - corners[0, :2]) / normal[2])

    def height(self, xy: jax.Array) -> jax.Array:
        return self._surface((xy + self.half) / self._spacing)[2]

    def field(self, point: jax.Array) -> Distance:
        fixed = jax.lax.stop_gradient(point)
        place = (fixed[:2] + self.half) / self._spacing
        below = self._triangle_at(place)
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
        spacing = self._spacing.min()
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

    def peaks(
        self,
        field: Callable[[jax.Array], Distance],
        fixed_field: Callable[[jax.Array], Distance],
        centre: jax.Array,
        bound: jax.Array,
    ) -> Points:
        """The deepest point of the surface in each sector around a solid, given by its field.

        Only a peak or a ridge counts. On a flat facet, the solid's own points touch first.
        """
        steps = jnp.exp2(jnp.minimum(jnp.floor(jnp.log2(bound / 4 / self._spacing)), 0))
        steps *= jnp.ceil(2 * bound / (steps * self._spacing * _MAX_SAMPLES))
        places = self._deepest_places(fixed_field, jax.lax.stop_gradient(centre), bound, steps)
        points = jax.vmap(self._surface)(places)
        gaps, outward = jax.vmap(field)(points)
        neighbours = places[:, None] + steps * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        offsets = jax.vmap(jax.vmap(self._surface))(neighbours) - points[:, None]
        rises = -jnp.sum(normalise(offsets) * outward[:, None], -1)
        is_peak = ((rises[:, :2] + rises[:, 2:]).min(1) < -0.01) & (rises.max(1) < 0.2)
        return Points(gaps, points, -outward, is_peak & (outward[:, 2] < 0) & (places[:, 0] >= 0))

    def _deepest_places(
        self,
        field: Callable[[jax.Array], Distance],
        centre: jax.Array,
        bound: jax.Array,
        steps: jax.Array,
    ) -> jax.Array:
        """On a lattice through the grid's vertices. A sector with none gets a negative place."""
        middle, reach = (centre[:2] + self.half) / self._spacing, bound / self._spacing
        first = jnp.ceil(jnp.maximum(middle - reach, 0) / steps)
        counts = (jnp.floor(jnp.minimum(middle + reach, self._cells) / steps) - first + 1).astype(
            jnp.int32
        )
        slopes = [
            np.abs(np.diff(self.heights, axis=1 - k)).max() / self._spacing[k] for k in (0, 1)
        ]
        clearance = centre[2] - jnp.minimum(
            self._surface(middle)[2] + 2 * bound * np.hypot(*slopes), self.heights.max()
        )
        total = jnp.where(clearance < 1.5 * bound, jnp.maximum(counts, 0).prod(dtype=jnp.int32), 0)

        def deeper(number: jax.Array, best: jax.Array) -> jax.Array:
            place = (first + jnp.stack([number % counts[0], number // counts[0]])) * steps
            (x, y), gap = place - middle, field(self._surface(place))[0]
            sector = 4 * (x < 0) + 2 * (y < 0) + (abs(x) < abs(y))
            wins = (np.arange(_SECTORS) == sector) & (gap < best[:, 2])
            return jnp.where(wins[:, None], jnp.append(place, gap), best)

        none = jnp.tile(jnp.array([-1, -1, FAR]), (_SECTORS, 1))
        return jax.lax.fori_loop(jnp.int32(0), total, deeper, none)[:, :2]
