"""What the MPC makes of a reading: the state, the goal, and the force that pulls on the trunk."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.locomotion import Quadruped
from jaxrobot.geometry import norm, quaternion
from jaxrobot.physics import State
from jaxrobot.physics.constraints.source import GRAVITY
from jaxrobot.policies.mpc.model import KNOT_SECONDS, LeggedModel
from jaxrobot.policies.mpc.tuning import Tuning, Tunings
from jaxrobot.trees import choose

_YAW_LEASH = 0.5  # rad
_ABSURD = 1e4  # a reading beyond this is a fault. Positions that far have lost their millimetres


class MpcStatus(enum.IntFlag):
    """The bits of `info["status"]`. Zero means that all went well."""

    BAD_READING = 1  # not finite, or absurd: the last good plan goes on
    SOLVER_FAILED = 2  # a rollout or a backward pass was not finite: likewise
    INFEASIBLE_COMMAND = 4  # not finite, or faster than legs can go: the last good one holds


class Reading(NamedTuple):
    """What the MPC observes."""

    qpos: Any
    qvel: Any
    torques: Any  # the motors' means since the last update
    command: Any  # m/s forward, m/s to the left, rad/s


class Goal(NamedTuple):
    """A point and a heading that move as commanded."""

    place: jax.Array
    yaw: jax.Array
    command: jax.Array

    def after(self, seconds: Any) -> "Goal":
        moved = self.place + seconds * self.velocity()
        return Goal(moved, self.yaw + seconds * self.command[2], self.command)

    def rotation(self) -> jax.Array:
        return quaternion.from_rotation_vector(np.array([0, 0, 1]) * self.yaw)

    def velocity(self) -> jax.Array:
        return quaternion.rotate(self.rotation(), jnp.append(self.command[:2], 0))[:2]

    def near(self, qpos: jax.Array, leash: Any, yaw_leash: Any) -> "Goal":
        """Drawn to within the leashes of the trunk."""
        offset, ahead = self.place - qpos[:2], quaternion.rotate(qpos[3:7], jnp.array([1.0, 0, 0]))
        yaw = jnp.arctan2(ahead[1], ahead[0])
        turn = (self.yaw - yaw + np.pi) % (2 * np.pi) - np.pi
        place = qpos[:2] + offset * jnp.minimum(1, leash / (norm(offset) + 1e-9))
        return Goal(place, yaw + jnp.clip(turn, -yaw_leash, yaw_leash), self.command)


class Belief(NamedTuple):
    state: State
    pull: jax.Array  # the horizontal force that explains the trunk's motion
    goal: Goal
    is_current: jax.Array  # whether `state` was read at the last update


def fastest_command(robot: Quadruped) -> np.ndarray:
    speed = 1.5 * np.sqrt(GRAVITY * robot.height)  # a gallop
    return np.array([speed, speed / 2, speed / robot.height])


def _observe(model: LeggedModel, old: Belief, obs: Reading, gain: Any) -> tuple[State, jax.Array]:
    """The state, and the pull moved towards the one that explains the change of momentum."""
    expected = model.step(old.state, obs.torques, old.pull)
    warm = jnp.where(jnp.isfinite(expected.warm), expected.warm, 0)
    state = expected.replace(qpos=obs.qpos, qvel=obs.qvel, warm=warm)
    surprise = model.sim.mass_matrix(state)[:2] @ (obs.qvel - expected.qvel) / KNOT_SECONDS
    surprise = jnp.where(old.is_current & jnp.isfinite(surprise), surprise, 0)
    most = 2 * model.mass * GRAVITY
    return state, jnp.clip(old.pull + gain * surprise, -most, most)


def updated_belief(
    model: LeggedModel, tunings: Tunings, old: Belief, obs: Reading
) -> tuple[Belief, Tuning, jax.Array]:
    """The belief after a reading, the tuning for its command, and `MpcStatus` bits."""
    is_feasible = jnp.all(jnp.abs(obs.command) <= fastest_command(model.robot))
    is_sound = jnp.all(jnp.abs(jnp.hstack([obs.qpos, obs.qvel, obs.torques])) < _ABSURD)
    is_sound &= jnp.abs(norm(obs.qpos[3:7]) - 1) < 0.1
    goal = old.goal._replace(command=jnp.where(is_feasible, obs.command, old.goal.command))
    tuning = choose(jnp.any(goal.command != 0), tunings.walking, tunings.standing).scaled(model)
    leashes = old.is_current * jnp.array([tuning.leash, _YAW_LEASH])
    goal = goal.after(KNOT_SECONDS).near(obs.qpos, *leashes)
    state, pull = _observe(model, old, obs, tuning.observer)
    state = model.ahead(state, tuning.lead)
    belief = choose(
        is_sound, Belief(state, pull, goal, is_sound), old._replace(is_current=is_sound)
    )
    status = ~is_sound * MpcStatus.BAD_READING.value
    return belief, tuning, status + ~is_feasible * MpcStatus.INFEASIBLE_COMMAND.value
