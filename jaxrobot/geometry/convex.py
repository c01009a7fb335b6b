"""Convex solids: their extreme points and their faces."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.spatial
from flax import struct

from jaxrobot.geometry import fields
from jaxrobot.geometry.vectors import normalise

_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_UPRIGHT = 1e-4  # a smaller tilt does not decide which way a cylinder's rim points


@dataclasses.dataclass(frozen=True, eq=False)
class Hulls:
    """The convex hulls of several meshes, end to end."""

    vertices: np.ndarray  # (vertices, 3)
    planes: np.ndarray  # (faces, 4): the outward normal, and the signed distance of the origin
    quads: np.ndarray  # (faces, 4, 3): four corners that span most of each face
    ranges: np.ndarray  # (meshes, 2, 2): where each one's vertices and faces start and end

    @classmethod
    def of(cls, meshes: Sequence[np.ndarray]) -> "Hulls":
        vertices: list[np.ndarray] = []
        planes: list[np.ndarray] = []
        quads, ranges = [], []
        for points in meshes:
            hull, starts = scipy.spatial.ConvexHull(points), (len(vertices), len(planes))
            scale = np.array([1, 1, 1, np.abs(points).max()])
            coplanar = scipy.spatial.KDTree(hull.equations / scale)
            groups = coplanar.query_ball_point(coplanar.data, 1e-4, return_sorted=True)
            for group in dict.fromkeys(map(tuple, groups)):
                planes.append(hull.equations[group[0]])
                quads.append(_quad(points[np.unique(hull.simplices[list(group)])], planes[-1][:3]))
            vertices += list(points[hull.vertices])
            ranges.append(list(zip(starts, (len(vertices), len(planes)), strict=True)))
        return cls(
            np.array(vertices), np.array(planes), np.array(quads), np.array(ranges, np.int32)
        )


def _quad(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The ends of a long diagonal, and the furthest corner on each side of it."""
    first = points[np.argmax(np.sum((points - points.mean(0)) ** 2, 1))]
    third = points[np.argmax(np.sum((points - first) ** 2, 1))]
    side = np.cross(third - first, points - first) @ normal
    return np.array([first, points[side.argmin()], third, points[side.argmax()]])


def _best_row(
    table: np.ndarray, span: jax.Array, score: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """The number of the row in `span` with the highest score."""
    rows = jnp.asarray(table, float)

    def better(number: jax.Array, best: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        value = score(rows[number])
        return jnp.maximum(value, best[0]), jnp.where(value > best[0], number, best[1])

    return jax.lax.fori_loop(span[0], span[1], better, (jnp.array(-jnp.inf, float), span[0]))[1]


class Face(NamedTuple):
    """Four corners in order. A segment repeats its ends, and is not flat."""

    corners: jax.Array
    normal: jax.Array
    is_flat: jax.Array


class Convex(struct.PyTreeNode):
    """A core, grown by `rounding`. The core is a box, a cylinder along z, or a mesh's hull.

    A sphere's box is a point, and a capsule's a segment. One form serves all, so the same code
    does. Methods take and give vectors in the frame that `position` and `rotation` refer to.
    """

    position: jax.Array
    rotation: jax.Array
    half: jax.Array  # (3,); a cylinder has only the last
    disc: jax.Array  # a cylinder's radius
    rounding: jax.Array
    ranges: jax.Array  # (2, 2) into `hulls`, empty for a primitive
    hulls: Hulls | None = struct.field(pytree_node=False, default=None)

    def to_outer(self, points: jax.Array | np.ndarray) -> jax.Array:
        return self.position + points @ self.rotation.T

    def to_local(self, points: jax.Array) -> jax.Array:
        return (points - self.position) @ self.rotation

    @property
    def _is_mesh(self) -> jax.Array:
        return self.ranges[0, 1] > self.ranges[0, 0]

    def support(self, direction: jax.Array) -> jax.Array:
        """The core's furthest point along a direction."""
        local = direction @ self.rotation
        point = jnp.where(local < 0, -self.half, self.half)
        point += self.disc * jnp.append(normalise(local[:2]), 0)
        if self.hulls:
            fixed = jax.lax.stop_gradient(local)
            number = _best_row(self.hulls.vertices, self.ranges[0], lambda vertex: vertex @ fixed)
            point = jnp.where(self._is_mesh, jnp.asarray(self.hulls.vertices, float)[number], point)
        return self.to_outer(point)

    def rim(self, direction: jax.Array) -> jax.Array:
        """(4, 2): a square in the cylinder's circle, with its first corner along a direction."""
        radial = (direction @ self.rotation)[:2]
        x, y = normalise(jnp.where(radial @ radial < _UPRIGHT**2, np.array([1.0, 0.0]), radial))
        return self.disc * jnp.array([[x, y], [-y, x], [-x, -y], [y, -x]])

    def face(self, direction: jax.Array) -> Face:
        """The face or side of the core that best faces a direction."""
        local = direction @ self.rotation
        signs, size = jnp.where(local < 0, -1, 1), jnp.abs(local)
        x_first, y_next = (size[0] >= size[1]) & (size[0] >= size[2]), size[1] >= size[2]
        axis = jnp.stack([x_first, ~x_first & y_next, ~x_first & ~y_next])
        patterns = [np.insert(_SQUARE, k, 0, axis=1) for k in range(3)]
        normal = jnp.where(axis, signs, 0).astype(local.dtype)
        corners = self.half * (
            normal + jnp.where(axis[0], patterns[0], jnp.where(axis[1], patterns[1], patterns[2]))
        )

        rim, is_round = self.rim(direction), self.half[0] == 0
        on_cap = (self.disc > 0) & (size[2] > 0.7)
        cap = jnp.column_stack([rim, jnp.full(4, signs[2] * self.half[2])])
        side = jnp.column_stack([jnp.tile(rim[0], (4, 1)), self.half[2] * np.array([1, 1, -1, -1])])
        corners = jnp.where(is_round, jnp.where(on_cap, cap, side), corners)
        normal, is_flat = jnp.where(on_cap, signs * np.array([0, 0, 1]), normal), on_cap | ~is_round
        if self.hulls:
            fixed = jax.lax.stop_gradient(local)
            number = _best_row(self.hulls.planes, self.ranges[1], lambda plane: plane[:3] @ fixed)
            corners = jnp.where(
                self._is_mesh, jnp.asarray(self.hulls.quads, float)[number], corners
            )
            normal = jnp.where(
                self._is_mesh, jnp.asarray(self.hulls.planes, float)[number, :3], normal
            )
            is_flat |= self._is_mesh
        return Face(self.to_outer(corners), self.rotation @ normal, is_flat)

    def local_field(self, point: jax.Array) -> fields.Distance:
        """The signed distance of a local point. Beyond a mesh's edges it is a lower bound."""
        distance, normal = fields.primitive(self.half, self.disc, self.rounding, point)
        if self.hulls:
            fixed = jnp.append(jax.lax.stop_gradient(point), 1)
            number = _best_row(self.hulls.planes, self.ranges[1], lambda plane: plane @ fixed)
            plane = jnp.asarray(self.hulls.planes, float)[number]
            distance = jnp.where(self._is_mesh, plane[:3] @ point + plane[3], distance)
            normal = jnp.where(self._is_mesh, plane[:3], normal)
        return distance, normal
