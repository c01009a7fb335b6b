"""FurnitureBench's observation and action, and its controller. Its quaternions are xyzw."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.arm import Controller, Goal, Reading
from jaxrobot.geometry import Transform, quaternion

RESET_JOINTS = (-0.02630888, 0.3758795, 0.12485036, -2.1383357, -0.09431414, 2.49649072, 0.01921718)
GRIP_FORCE = 13.0
HOME = np.array([0.5673, 0.0554, 0.1239])  # the tool's position at the reset joints
HOME_PULL = 0.01  # upstream's ramp restarts at each action, which leaves a pull towards home
_HOME_TURN, _HOME_TURN_PULL = np.array([0.0027, 0.8933, 0.4494, -0.008]), 0.0025
_GRIP_THRESHOLD = 0.019
_TAG = Transform(np.array([0.3015, 0, -0.015]), np.array([[0, 1.0, 0], [1, 0, 0], [0, 0, -1]]))
_TAG_TURN = np.array([0, 0.5**0.5, 0.5**0.5, 0])


@dataclasses.dataclass(frozen=True)
class _Controller(Controller):
    def torque(self, arm: Reading, goal: Goal) -> jax.Array:
        """Upstream helps an outstretched arm to come back."""
        retreats = (arm.position[0] > 0.8) & (goal.position[0] <= arm.position[0] - 0.005)
        return super().torque(arm, goal) - 2 * retreats * np.array([0, 1, 0, 1, 0, 0, 0])


# One torque for each action: three ticks of 1/60 s, of which the first still has the last torque.
CONTROLLER = _Controller(RESET_JOINTS, (90, 90, 90, 70, 60, 80), cutoff=0.05, hold=12, delay=4)


def _xyzw(turn: jax.Array) -> jax.Array:
    return jnp.roll(turn, -1, -1)


def _wxyz(turn: jax.Array) -> jax.Array:
    return jnp.roll(turn, 1, -1)


def observe(arm: Reading, parts: jax.Array) -> dict[str, jax.Array]:
    """`parts` has a row of MuJoCo's position and quaternion for each."""
    turn = _xyzw(quaternion.from_matrix(arm.rotation))
    turns = _xyzw(quaternion.multiply(quaternion.inverse(jnp.asarray(_TAG_TURN)), parts[:, 3:]))
    return {
        "robot_state": jnp.concatenate([arm.position, turn, arm.velocity, arm.width[None]]),
        "parts_poses": jnp.hstack([_TAG.inverse().apply(parts[:, :3]), turns]).ravel(),
        "joint_positions": arm.joints,
        "joint_velocities": arm.speeds,
    }


class Sight(NamedTuple):
    """An observation in the robot's frame."""

    tool: Transform
    velocity: jax.Array  # (6,), linear and then angular
    width: jax.Array
    joints: jax.Array
    parts: Transform  # stacked


def decode(obs: dict[str, jax.Array]) -> Sight:
    robot, parts = obs["robot_state"], obs["parts_poses"].reshape(-1, 7)
    tool = Transform(robot[:3], quaternion.to_matrix(_wxyz(robot[3:7])))
    placed = _TAG @ Transform(parts[:, :3], quaternion.to_matrix(_wxyz(parts[:, 3:])))
    return Sight(tool, robot[7:13], robot[13], obs["joint_positions"], placed)


def encode(shift: jax.Array, turn: jax.Array, grip: jax.Array | float) -> jax.Array:
    """The action for a shift in the robot's axes, and a quaternion in the tool's own frame."""
    return jnp.concatenate([shift, _xyzw(turn), jnp.full(1, grip)])


def goal_of(action: jax.Array, arm: Reading, last_grip: jax.Array) -> Goal:
    action = jnp.clip(action, -1, 1)
    position, turn = arm.position + action[:3], _wxyz(action[3:7])
    size = jnp.linalg.norm(turn)
    turn = jnp.where(size > 1e-6, turn / size, np.array([1.0, 0, 0, 0]))
    turn = quaternion.multiply(quaternion.from_matrix(arm.rotation), turn)
    homewards = quaternion.to_rotation_vector(
        quaternion.multiply(quaternion.inverse(turn), jnp.asarray(_HOME_TURN))
    )
    turn = quaternion.multiply(turn, quaternion.from_rotation_vector(_HOME_TURN_PULL * homewards))
    grip = jnp.where(
        jnp.abs(action[7]) > _GRIP_THRESHOLD, -GRIP_FORCE * jnp.sign(action[7]), last_grip
    )
    return Goal(position + HOME_PULL * (HOME - position), quaternion.to_matrix(turn), grip)
