"""Rigid transforms with rotation matrices, which may be stacked along leading axes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.geometry import quaternion


class Transform(NamedTuple):
    """A frame's origin and, as columns, its axes. `a @ b` is `b`, given in the frame `a`."""

    position: Any
    rotation: Any

    def __matmul__(self, inner: "Transform") -> "Transform":
        return Transform(self.apply(inner.position), jnp.matmul(self.rotation, inner.rotation))

    def apply(self, point: Any) -> jax.Array:
        return self.position + jnp.einsum("...ij,...j->...i", self.rotation, point)

    def inverse(self) -> "Transform":
        back = jnp.swapaxes(self.rotation, -1, -2)
        return Transform(-jnp.einsum("...ij,...j->...i", back, self.position), back)

    def at(self, index: Any) -> "Transform":
        return Transform(self.position[index], self.rotation[index])


def rotation(vector: Any) -> jax.Array:
    """The matrix of a rotation vector."""
    return quaternion.to_matrix(quaternion.from_rotation_vector(jnp.asarray(vector, float)))


def rotation_vector(matrix: Any) -> jax.Array:
    return quaternion.to_rotation_vector(quaternion.from_matrix(matrix))
