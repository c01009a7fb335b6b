"""Rows for the limits and the dry friction of joints and tendons."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.geometry import norm, normalise, quaternion
from jaxrobot.physics.constraints.source import (
    LEVER,
    RECOVERY_SPEED,
    Located,
    Scene,
    Source,
    foot_impulse,
    positive,
)
from jaxrobot.physics.dynamics import Dynamics, Joint
from jaxrobot.physics.model import is_enabled
from jaxrobot.solvers.laws import Bounded
from jaxrobot.solvers.rows import Rows

_UNLIMITED = 1e6


def tendon_freedoms(model: mujoco.MjModel) -> np.ndarray:
    """(tendons, nv): the freedoms that can change a tendon's length."""
    acts = np.ones((model.ntendon, model.nv), bool)
    for tendon, (start, count) in enumerate(zip(model.tendon_adr, model.tendon_num, strict=True)):
        if model.wrap_type[start] == mujoco.mjtWrap.mjWRAP_JOINT:
            acts[tendon] = np.isin(model.dof_jntid, model.wrap_objid[start : start + count])
    return acts


class JointSource(Source):
    """It has a coordinate for each freedom, each tendon and each ball joint's angle.

    Only those with a limit or with friction become rows, but all have a place in the memory,
    since an episode's parameters can give friction to any freedom.
    """

    def __init__(self, dynamics: Dynamics, max_speeds: np.ndarray) -> None:
        model = self._model = dynamics.model
        self._balls = np.flatnonzero(model.jnt_type == Joint.mjJNT_BALL)
        kinds, balls = model.jnt_type[model.dof_jntid], self._balls
        is_scalar = np.isin(kinds, (Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE))
        limited = np.concatenate(
            [
                model.jnt_limited[model.dof_jntid] & is_scalar,
                model.tendon_limited,
                model.jnt_limited[balls],
            ]
        )
        self._limited = limited.astype(bool) & is_enabled(model, "limit", "constraint")
        ranges = np.vstack(
            [
                model.jnt_range[model.dof_jntid],
                model.tendon_range,
                model.jnt_range[balls] - [_UNLIMITED, 0],
            ]
        )
        margins = np.r_[
            model.jnt_margin[model.dof_jntid], model.tendon_margin, model.jnt_margin[balls]
        ]
        ranges += np.outer(margins, [1, -1])
        self._ranges = np.where(self._limited[:, None], ranges, [-_UNLIMITED, _UNLIMITED])
        self._speeds = np.pad(max_speeds, (0, len(ranges) - model.nv), constant_values=np.inf)
        self._limited |= self._speeds < np.inf
        acts = np.vstack(
            [np.eye(model.nv), tendon_freedoms(model), model.dof_jntid == balls[:, None]]
        )
        dry = np.r_[np.ones(model.nv), model.tendon_frictionloss, 0 * balls] > 0
        self.coupled = acts[self._limited | dry].T @ acts[self._limited | dry] > 0
        self.shape = len(acts), 1
        first = acts.argmax(1)
        self._lengths = np.where(kinds[first] == Joint.mjJNT_SLIDE, 1, LEVER)
        energies = foot_impulse(model) ** 2 * model.body_invweight0[:, 0]
        # A wheel's centre does not move, so its scale comes from its rotation.
        turning = (foot_impulse(model) * 0.01) ** 2 * model.body_invweight0[:, 1]
        self._energies = np.maximum(energies, turning)[model.dof_bodyid[first]]

    def _dry(self, scene: Scene) -> np.ndarray:
        model = self._model
        own = (model.dof_frictionloss > 0) | ("dof_frictionloss" in scene.varied)
        dry = np.r_[own, model.tendon_frictionloss > 0, np.zeros(len(self._balls), bool)]
        return dry & is_enabled(model, "frictionloss", "constraint")

    def _used(self, scene: Scene) -> np.ndarray:
        return np.flatnonzero(self._limited | self._dry(scene))

    def _coordinates(self, data: Any) -> tuple[jax.Array, jax.Array]:
        model, balls, unit = self._model, self._balls, np.eye(self._model.nv)
        turns = quaternion.to_rotation_vector(
            data.qpos[model.jnt_qposadr[balls, None] + np.arange(4)]
        )
        axes = jnp.einsum(
            "bi,biv->bv", normalise(turns), unit[model.jnt_dofadr[balls, None] + np.arange(3)]
        )
        values = [data.qpos[model.jnt_qposadr[model.dof_jntid]], data.ten_length, norm(turns)]
        return jnp.concatenate(values), jnp.vstack([unit, data._impl.ten_J, axes])

    def rows(self, scene: Scene, items: Any) -> Rows:
        used, step, gradient = self._used(scene), scene.timestep, scene.relaxation.gradient
        values, jacobian = (x[used] for x in self._coordinates(scene.data))
        friction = lowest = highest = None
        if self._dry(scene).any():
            losses = [
                scene.model.dof_frictionloss,
                scene.model.tendon_frictionloss,
                0.0 * self._balls,
            ]
            friction = step * jnp.concatenate(losses)[used]
        if self._limited.any():
            recovery, room = (
                RECOVERY_SPEED / self._lengths[used],
                (self._ranges[used].T - values) / step,
            )
            lowest, highest = jnp.minimum(room[0], recovery), jnp.maximum(room[1], -recovery)
            speeds = self._speeds[used]
            lowest, highest = (jnp.clip(bound, -speeds, speeds) for bound in (lowest, highest))
        response, energy = (
            positive(scene.response(jacobian)),
            scene.relaxation.amount * self._energies[used],
        )
        law = Bounded(
            response,
            scene.tolerance(response, energy, self._lengths[used]),
            friction,
            lowest,
            highest,
            friction_relaxation=energy if gradient == "cone" else None,
            limit_relaxation=None if gradient == "exact" else energy,
        )
        return Rows(law, jacobian[:, None], jnp.zeros((len(used), 1)))

    def recall(self, scene: Scene, memory: jax.Array, located: Located) -> jax.Array:
        return memory[self._used(scene)]

    def remember(self, scene: Scene, impulse: jax.Array, located: Located, old: Any) -> jax.Array:
        return self.blank().at[self._used(scene)].set(impulse)
