"""The Franka Panda with its gripper, and what its sensors read."""

import pathlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.physics import Simulator, State

JOINTS = tuple(f"joint{number}" for number in range(1, 8))
FINGERS = ("left_finger", "right_finger")
SPEED_LIMITS = dict(zip(JOINTS, [2.175] * 4 + [2.61] * 3, strict=True))  # rad/s


def franka_spec(max_width: float = 0.08) -> mujoco.MjSpec:
    """The arm at the origin, with gravity compensated, to add a world to."""
    spec = mujoco.MjSpec.from_file(str(pathlib.Path(__file__).with_name("franka.xml")))
    for name in FINGERS:
        spec.joint(name).range = [0, max_width / 2]
    return spec


class Reading(NamedTuple):
    """The arm, with its tool point between the pads. Vectors are in the world's frame."""

    joints: jax.Array  # (7,)
    speeds: jax.Array  # (7,)
    position: jax.Array
    rotation: jax.Array  # (3, 3): z points out of the hand, and the fingers slide along y
    velocity: jax.Array  # (6,), linear and then angular
    width: jax.Array
    jacobian: jax.Array  # (6, 7)
    mass: jax.Array  # (7, 7)


class Arm:
    """Where the arm is among a simulator's coordinates."""

    def __init__(self, sim: Simulator) -> None:
        self.sim, model = sim, sim.model
        joints = [model.joint(name).id for name in JOINTS + FINGERS]
        self.qpos, self.qvel = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.ctrl = np.array([model.actuator(name).id for name in JOINTS + FINGERS])
        self._tool = model.site("tool").id

    def read(self, state: State) -> Reading:
        """Inside `fuse`, only the parts that are used cost anything."""
        tool, own = jax.tree.map(lambda x: x[self._tool], self.sim.sites(state)), self.qvel[:7]
        return Reading(
            joints=state.qpos[self.qpos[:7]],
            speeds=state.qvel[own],
            position=tool.position,
            rotation=tool.rotation,
            velocity=jnp.concatenate([tool.linear_velocity, tool.angular_velocity]),
            width=state.qpos[self.qpos[7:]].sum(),
            jacobian=jnp.vstack([tool.linear_jacobian, tool.angular_jacobian])[:, own],
            mass=self.sim.mass_matrix(state)[np.ix_(own, own)],
        )
