"""The rows of a step's contact problem: σ = jacobian·(new qvel) + bias, under a law."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.physics.collision import Collision
from jaxrobot.physics.dynamics import Dynamics, Smooth
from jaxrobot.physics.model import is_enabled
from jaxrobot.solvers.laws import Bounded, Law, contact_law

_GRAVITY = 9.81  # only as a scale
_LEVER = 0.1  # m: converts a speed to an angular one
_RECOVERY_SPEED = 0.2  # m/s: the most that undoes a penetration, so that nothing is launched


class Rows(NamedTuple):
    law: Law
    jacobian: jax.Array  # (blocks, rows, nv)
    bias: jax.Array  # (blocks, rows)

    def velocity(self, qvel: jax.Array) -> jax.Array:
        return self.jacobian @ qvel + self.bias


class Relaxation(NamedTuple):
    gradient: str
    amount: jax.Array | float


HARD = Relaxation("exact", 0.0)


def precision(dtype: Any) -> float:
    """The solver's tolerance, relative to the speed that gravity adds in five steps."""
    return 2e-3 if dtype == jnp.float32 else 1e-9


class Constraints:
    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics, self.model = dynamics, dynamics.model
        self.collision = Collision(self.model)
        model, step = self.model, dynamics.timestep
        self.speed = 5 * _GRAVITY * step
        scalar = np.isin(model.jnt_type, (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE))
        self._limited = (model.jnt_limited & scalar)[model.dof_jntid] & is_enabled(
            model, "limit", "constraint"
        )
        self._dry = (model.dof_frictionloss > 0) & is_enabled(model, "frictionloss", "constraint")
        self.dofs = np.flatnonzero(self._limited | self._dry)
        weight = model.body_subtreemass[model.body_rootid] * _GRAVITY * step / 4
        self._unit = weight**2 * model.body_invweight0[:, 0]

    def rows(self, model: Any, smooth: Smooth, relaxation: Relaxation) -> list[Rows]:
        inverse = 1 / jax.lax.stop_gradient(jnp.diag(smooth.inertia))
        return [
            self._contacts(model, smooth.data, inverse, relaxation),
            self._joints(model, smooth.data, inverse, relaxation),
        ]

    def _tolerance(
        self, response: jax.Array, energy: jax.Array, relaxation: Relaxation, length: Any = 1.0
    ) -> jax.Array:
        hard = jnp.broadcast_to(precision(response.dtype) * self.speed / length, response.shape)
        if relaxation.gradient == "exact":
            return hard
        return jnp.maximum(0.1 * hard, 0.01 * jnp.sqrt(energy * response))

    def _contacts(self, model: Any, data: Any, inverse: jax.Array, relaxation: Relaxation) -> Rows:
        contacts, bodies = self.collision.find(model, data), self.collision.bodies
        first, second = (
            self.dynamics.jacobians(data, contacts.position, side)[0] for side in bodies.T
        )
        jacobian = contacts.frame @ (second - first)
        closing = jnp.maximum(contacts.gap / self.dynamics.timestep, -_RECOVERY_SPEED)
        response = jnp.sum(jax.lax.stop_gradient(jacobian) ** 2, 1) @ inverse / 3
        energy = relaxation.amount * self._unit[bodies[:, 1]]
        tolerance = self._tolerance(response, energy, relaxation)
        law = contact_law(relaxation.gradient, response, tolerance, contacts.friction, energy)
        return Rows(law, jacobian, jnp.pad(closing[:, None], ((0, 0), (0, 2))))

    def _joints(self, model: Any, data: Any, inverse: jax.Array, relaxation: Relaxation) -> Rows:
        dofs, step = self.dofs, self.dynamics.timestep
        joints = self.model.dof_jntid[dofs]
        length = np.where(self.model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE, 1, _LEVER)
        friction = lowest = highest = None
        if self._dry.any():
            friction = step * model.dof_frictionloss[dofs]
        if self._limited.any():
            bounds = jnp.where(
                self._limited[dofs], model.jnt_range[joints].T, np.array([[-1e9], [1e9]])
            )
            lowest, highest = (bounds - data.qpos[self.model.jnt_qposadr[joints]]) / step
            lowest, highest = (
                jnp.minimum(lowest, _RECOVERY_SPEED / length),
                jnp.maximum(highest, -_RECOVERY_SPEED / length),
            )
        energy = relaxation.amount * self._unit[self.model.dof_bodyid[dofs]]
        law = Bounded(
            inverse[dofs],
            self._tolerance(inverse[dofs], energy, relaxation, length),
            friction,
            lowest,
            highest,
            energy if relaxation.gradient == "cone" else None,
            None if relaxation.gradient == "exact" else energy,
        )
        return Rows(law, jnp.eye(self.model.nv)[dofs, None], jnp.zeros((len(dofs), 1)))
