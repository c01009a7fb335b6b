"""Contacts of spheres and capsules with planes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.errors import InputError
from jaxrobot.geometry import frame_from_normal
from jaxrobot.physics._mjx import geom_pairs
from jaxrobot.physics.model import describe, is_enabled

Geom = mujoco.mjtGeom


class Contacts(NamedTuple):
    gap: jax.Array
    position: jax.Array
    frame: jax.Array
    friction: jax.Array


class Collision:
    def __init__(self, model: mujoco.MjModel) -> None:
        pairs = list(geom_pairs(model)) if is_enabled(model, "contact", "constraint") else []
        for first, second, _ in pairs:
            if (model.geom_type[first], model.geom_type[second]) != (
                Geom.mjGEOM_PLANE,
                Geom.mjGEOM_SPHERE,
            ):
                raise InputError(
                    f"The {describe(model, 'geom', first)} can touch the {describe(model, 'geom', second)},"
                    " but only spheres on planes are supported."
                )
        self.model = model
        self.geoms = np.array(pairs, int).reshape(-1, 3)[:, :2]
        self.bodies = model.geom_bodyid[self.geoms]

    def find(self, model: Any, data: Any) -> Contacts:
        plane, sphere = self.geoms.T
        normal, radius = data.geom_xmat[plane, :, 2], model.geom_size[sphere, :1]
        position = data.geom_xpos[sphere] - radius * normal
        gap = jnp.sum((position - data.geom_xpos[plane]) * normal, -1)
        priority = self.model.geom_priority[self.geoms]
        own = model.geom_friction[self.geoms, 0]
        friction = jnp.where(
            priority == priority.max(1, keepdims=True, initial=-(2**31)), own, 0
        ).max(1)
        return Contacts(gap, position, frame_from_normal(normal), friction)
