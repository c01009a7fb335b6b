"""Convex solids: their extreme points and their faces."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrobot.geometry import fields
from jaxrobot.geometry.hulls import Hulls, best_in
from jaxrobot.geometry.vectors import normalise

_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
_UPRIGHT = 1e-4  # a smaller tilt does not decide which way a cylinder's rim points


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
            number = self.hulls.vertex_skeleton.furthest(self.ranges[0], fixed)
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
            number = self.hulls.normal_skeleton.furthest(self.ranges[1], fixed)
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
            planes = jnp.asarray(self.hulls.planes, float)
            plane = planes[best_in(self.ranges[1], lambda number: planes[number] @ fixed)[1]]
            distance = jnp.where(self._is_mesh, plane[:3] @ point + plane[3], distance)
            normal = jnp.where(self._is_mesh, plane[:3], normal)
        return distance, normal
