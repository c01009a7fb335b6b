"""What a controller drives: a quadruped stepped at 1 ms, with a PD loop in each motor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs import EnvState
from jaxrobot.envs.locomotion import Quadruped
from jaxrobot.errors import check_positive, check_shape
from jaxrobot.geometry import norm, quaternion
from jaxrobot.kernels import fuse
from jaxrobot.physics import Simulator, State
from jaxrobot.policies.mpc import KNOT_SECONDS, Reading, on_trunk

TIMESTEP = 0.001
PULLS = ((1.0, 2.0), (4.0, 5.0), (7.0, 8.0))  # s: from, to
_SUBSTEPS = round(KNOT_SECONDS / TIMESTEP)
_MOST_TILT = np.pi / 4
_TOUCHING = 0.001  # m
_LEAST_HEIGHT = 0.25  # of the trunk, over its standing height: for a trunk that cannot collide
_REST_SECONDS, _REST_SPEED, _REST_SPIN = 0.5, 0.1, 0.3  # m/s and rad/s, of the trunk
_FIRST_JOINT_SPEED = 0.05  # rad/s: the noise by which seeds differ


def drive(
    robot: Quadruped,
    sim: Simulator,
    state: State,
    action: jax.Array,
    pull: jax.Array,
    watch: Callable[[State], Any] = lambda state: None,
) -> tuple[State, jax.Array, Any]:
    """One knot of an MPC's action: the state, the mean torques, and `watch` of each state."""
    forward, angles, speeds = action
    forces = on_trunk(sim.model, pull)

    def substep(state: State, time: jax.Array) -> tuple[State, Any]:
        lag = angles + time * speeds - state.qpos[robot.qpos_index]
        torques = forward + robot.kp * lag + robot.kd * (speeds - state.qvel[robot.qvel_index])
        torques = jnp.clip(torques, -robot.torque_limit, robot.torque_limit)
        after = sim.step(state, torques, xfrc_applied=forces)
        return after.replace(status=after.status | state.status), (torques, watch(after))

    state = state.replace(status=jnp.int32(0))
    state, (torques, watched) = jax.lax.scan(substep, state, TIMESTEP * jnp.arange(_SUBSTEPS))
    return state, torques.mean(0), watched


def tilt(qpos: Any) -> jax.Array:
    up = quaternion.rotate(qpos[..., 3:7], jnp.array([0.0, 0, 1]))
    return jnp.arctan2(norm(up[..., :2]), up[..., 2])


class World(NamedTuple):
    physics: State
    pull: jax.Array  # N, in the world's x and y. It is no part of the observation
    steps: jax.Array
    resting_steps: jax.Array


class Plant:
    """An environment for `Mpc`. The robot starts at a stand, and is pulled during `PULLS`.

    An episode is terminated when anything but a foot touches the floor, or the trunk tilts by
    45°. Without a command, success also takes that the robot ends at rest.
    """

    def __init__(
        self,
        robot: Quadruped,
        seconds: float = 10.0,
        command: tuple[float, float, float] = (0.0, 0.0, 0.0),
        *,
        engine: str = "hard",
        friction: float | None = None,
    ) -> None:
        check_positive(seconds=seconds)
        model = robot.model(TIMESTEP, friction=friction, motors=True)
        self.robot, self.sim = robot, Simulator(model, engine=engine)
        self.action_size: int = 3 * model.nu
        self.steps, self.command = max(round(seconds / KNOT_SECONDS), 1), np.array(command, float)
        self._collider = self.sim if engine == "hard" else Simulator(model)
        self._floor = model.geom(robot.floor).id
        self._feet = np.array([model.geom(name).id for name in robot.feet])
        self._has_fallen = fuse(self._is_down)
        self._drive = (fuse if engine == "hard" else jax.jit)(self._knot)

    def _is_down(self, qpos: jax.Array) -> jax.Array:
        near = self._collider.contacts(self._collider.init(qpos))
        is_body = (near.geoms == self._floor).any(1) & ~jnp.isin(near.geoms, self._feet).any(1)
        is_low = qpos[2] < _LEAST_HEIGHT * self.robot.qpos[2]
        return jnp.any(is_body & (near.gap < _TOUCHING)) | is_low | (tilt(qpos) >= _MOST_TILT)

    def _knot(self, physics: State, action: jax.Array, pull: jax.Array) -> tuple[State, Any, Any]:
        physics, torques, fallen = drive(
            self.robot, self.sim, physics, action, pull, lambda state: self._has_fallen(state.qpos)
        )
        return physics, torques, fallen.any()

    def _state(self, world: World, torques: jax.Array, fallen: jax.Array) -> EnvState:
        physics = world.physics
        obs = Reading(physics.qpos, physics.qvel, torques, jnp.asarray(self.command))
        is_done = self.command.any() | (world.resting_steps >= _REST_SECONDS / KNOT_SECONDS)
        truncated, success = world.steps >= self.steps, ~fallen & is_done
        return EnvState(world, obs, jnp.zeros(()), fallen, truncated, success, {}, physics.status)

    def reset(self, key: jax.Array) -> EnvState:
        """A start with no pull: see `with_pull`."""
        speeds = _FIRST_JOINT_SPEED * jax.random.normal(key, (self.sim.model.nv - 6,))
        physics, zero = self.sim.init(self.robot.qpos, jnp.pad(speeds, (6, 0))), jnp.int32(0)
        world = World(physics, jnp.zeros(2), zero, zero)
        return self._state(world, jnp.zeros(self.sim.model.nu), jnp.array(False))

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        check_shape("action", jnp.shape(action), (3, self.sim.model.nu))
        world, (starts, ends) = state.world, np.round(np.transpose(PULLS) / KNOT_SECONDS)
        is_pulled = jnp.any((world.steps >= starts) & (world.steps < ends))
        physics, torques, fallen = self._drive(world.physics, action, is_pulled * world.pull)
        rests = (norm(physics.qvel[:3]) < _REST_SPEED) & (norm(physics.qvel[3:6]) < _REST_SPIN)
        world = World(physics, world.pull, world.steps + 1, rests * (world.resting_steps + 1))
        return self._state(world, torques, fallen)


def with_pull(state: EnvState, pull: Any) -> EnvState:
    return state.replace(world=state.world._replace(pull=jnp.asarray(pull, float)))
