"""Kinematics and smooth dynamics, from MJX."""

import copy
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.errors import InputError
from jaxrobot.geometry import quaternion
from jaxrobot.physics._mjx import mjx, next_activation
from jaxrobot.physics.model import is_enabled
from jaxrobot.physics.state import Inputs, State

Joint = mujoco.mjtJoint


class Smooth(NamedTuple):
    """A step without constraints: `inertia·(new qvel − qvel) = impulse`."""

    data: Any
    inertia: jax.Array
    impulse: jax.Array
    act: jax.Array  # after the step


def put_model(model: mujoco.MjModel) -> tuple[Any, Any]:
    """MJX's model and blank data. They stay constants even when this runs under a trace."""
    try:
        with jax.ensure_compile_time_eval():
            return mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")
    except NotImplementedError as error:
        raise InputError(f"The model uses a feature that MJX lacks: {error}") from None


def with_params(model: Any, params: dict[str, jax.Array]) -> Any:
    return model.tree_replace(
        {"opt.gravity" if k == "gravity" else k: v for k, v in params.items()}
    )


def with_state(data: Any, state: State, inputs: Inputs | None = None) -> Any:
    fields = {"qpos": state.qpos, "qvel": state.qvel, "act": state.act}
    if inputs is not None:
        fields |= {name: getattr(inputs, name) for name in ("ctrl", "qfrc_applied", "xfrc_applied")}
    return data.replace(**{name: value for name, value in fields.items() if value is not None})


class Dynamics:
    """The mechanism of a model, without its collisions, constraints and sensors."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.timestep = model, float(model.opt.timestep)
        bare = copy.copy(model)
        bare.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        bare.geom_contype[:] = bare.geom_conaffinity[:] = bare.opt.enableflags = 0
        bare.sensor_type[:] = int(mujoco.mjtSensor.mjSENS_CLOCK)
        bare.opt.jacobian = int(mujoco.mjtJacobian.mjJAC_DENSE)
        bare.opt.integrator = int(mujoco.mjtIntegrator.mjINT_EULER)
        bare.opt.solver = int(mujoco.mjtSolver.mjSOL_NEWTON)
        self.mjx_model, self._blank = put_model(bare)
        # Each is traced once, however many kernels use it.
        self.kinematics, self.smooth = jax.jit(self._kinematics), jax.jit(self._smooth)

    @functools.cached_property
    def moved_by(self) -> np.ndarray:
        """(bodies, freedoms): whether a freedom moves a body."""
        model = self.model
        moved = np.zeros((model.nbody, model.nv), bool)
        for body in range(1, model.nbody):
            moved[body] = moved[model.body_parentid[body]] | (model.dof_bodyid == body)
        return moved

    def _kinematics(self, qpos: jax.Array, params: dict[str, jax.Array]) -> Any:
        model = with_params(self.mjx_model, params)
        return mjx.com_pos(model, mjx.kinematics(model, self._blank.replace(qpos=qpos)))

    def _smooth(self, state: State, inputs: Inputs) -> Smooth:
        model, data = (
            with_params(self.mjx_model, inputs.params),
            self.kinematics(state.qpos, inputs.params),
        )
        data = with_state(data, state.replace(qpos=data.qpos), inputs)
        stages = mjx.tendon, mjx.crb, mjx.tendon_armature, mjx.transmission, mjx.fwd_velocity
        for stage in (*stages, mjx.fwd_actuation):
            data = stage(model, data)
        force = data.qfrc_passive - data.qfrc_bias + data.qfrc_actuator + data.qfrc_applied
        if inputs.xfrc_applied is not None:
            force += mjx.xfrc_accumulate(model, data)
        inertia = mjx.full_m(model, data) + self.timestep * self._implicit_damping(model, data)
        act = next_activation(model, data, data.act_dot)
        return Smooth(data, inertia, self.timestep * force, act)

    def _implicit_damping(self, model: Any, data: Any) -> jax.Array | float:
        """As in MuJoCo: the joints' for Euler, and also the actuators' for the implicit methods."""
        if self.model.opt.integrator in (
            mujoco.mjtIntegrator.mjINT_EULER,
            mujoco.mjtIntegrator.mjINT_RK4,
        ):
            return (
                jnp.diag(model.dof_damping)
                if is_enabled(self.model, "eulerdamp", "damper")
                else 0.0
            )
        derivative = mjx.deriv_smooth_vel(model, data)
        return 0.0 if derivative is None else -derivative

    def jacobians(
        self, data: Any, points: jax.Array, bodies: np.ndarray
    ) -> tuple[jax.Array, jax.Array]:
        """The linear and the angular Jacobian, each (n, 3, nv), of world points fixed to bodies."""
        offsets = points - data.subtree_com[self.model.body_rootid[bodies]]
        axes, moved = data.cdof[:, :3], self.moved_by[bodies][..., None]
        linear = data.cdof[:, 3:] + jnp.cross(axes, offsets[:, None])
        return jnp.where(moved, linear, 0).mT, jnp.where(moved, axes, 0).mT

    def integrate(self, qpos: jax.Array, displacement: jax.Array) -> jax.Array:
        """`qpos` moved by a vector with the layout of `qvel`."""
        model = self.model
        turning = np.isin(model.jnt_type, (Joint.mjJNT_FREE, Joint.mjJNT_BALL))
        skipped = 3 * (model.jnt_type[turning] == Joint.mjJNT_FREE)
        quaternions = (model.jnt_qposadr[turning] + skipped)[:, None] + np.arange(4)
        rotations = (model.jnt_dofadr[turning] + skipped)[:, None] + np.arange(3)
        straight = np.setdiff1d(np.arange(model.nq), quaternions)
        moved = qpos[straight] + displacement[np.setdiff1d(np.arange(model.nv), rotations)]
        turned = quaternion.multiply(
            qpos[quaternions], quaternion.from_rotation_vector(displacement[rotations])
        )
        order = np.argsort(np.concatenate([straight, quaternions.ravel()]))
        return jnp.concatenate([moved, turned.ravel()])[order]
