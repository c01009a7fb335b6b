"""A quadruped trots at a commanded velocity."""

import copy
import functools
import pathlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxrobot.envs.locomotion import pictures
from jaxrobot.envs.locomotion.tally import Tally
from jaxrobot.envs.protocol import EnvState
from jaxrobot.errors import check_shape
from jaxrobot.geometry import norm, quaternion
from jaxrobot.kernels import fuse
from jaxrobot.physics import Simulator, State
from jaxrobot.runs import Section

QUADRUPED = pathlib.Path(__file__).with_name("quadruped.xml")

FEET = ("FR", "FL", "RR", "RL")
MAX_COMMAND = np.array([1.0, 0.4, 0.8])  # m/s forward, m/s to the left, rad/s
_CONTROL_PERIOD = 0.025
_EPISODE_STEPS = 400
_SETTLING_STEPS = 40  # the first second is not scored
_STRIDE_STEPS = 14
_PHASES = np.array([0, 0.5, 0.5, 0])
_SWING_HEIGHT = 0.07
_ACTION_SCALE = 0.5  # rad
_LEAST_UPRIGHTNESS = 0.7  # the cosine of the tilt: about 45°
_LEAST_HEIGHT = 0.15


class Task(NamedTuple):
    steps: jax.Array
    command: jax.Array
    action: jax.Array
    tally: Tally


class World(NamedTuple):
    physics: State
    key: jax.Array
    task: jax.Array  # a Task in one array, since XLA pays for each one that a kernel takes


def _squared(x: jax.Array) -> jax.Array:
    return jnp.sum(x * x)


class Trot:
    """Ten seconds at one random command. Falling terminates the episode.

    An action is twelve joint targets about the standing pose, in units of 0.5 rad. An observation
    is the up direction, velocity and turn rate in the trunk's frame, the joints' angles and
    speeds, the command, and a clock.
    """

    dt = _CONTROL_PERIOD

    def __init__(
        self, gradient: str = "cone", relaxation: float | None = None, engine: str = "hard"
    ) -> None:
        self.sim = Simulator(QUADRUPED, gradient, relaxation=relaxation, engine=engine)
        model = self.sim.model
        self.action_size: int = model.nu
        self._home = model.key("home")
        self._feet = np.array([model.site(name).id for name in FEET])
        self._foot_radius = model.geom(FEET[0]).size[0]
        self._substeps = round(_CONTROL_PERIOD / self.sim.timestep)
        self._unpack = ravel_pytree(self._task(jnp.zeros(3)))[1]
        self._set_command_steps(None)

    def _set_command_steps(self, steps: int | None) -> None:
        self._command_steps = steps
        self._fused_start, self._fused_score = fuse(self._start), fuse(self._score)

    def for_training(self) -> "Trot":
        """The same task with a new command every half second, so that one robot meets many."""
        return self._varied

    @functools.cached_property
    def _varied(self) -> "Trot":
        varied = copy.copy(self)
        varied._set_command_steps(20)
        return varied

    def reset(self, key: jax.Array) -> EnvState:
        return self._fused_start(key)

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        check_shape("action", jnp.shape(action), (self.action_size,))
        targets = self.targets(action)

        def substep(physics: State, _: None) -> tuple[State, None]:
            after = self.sim.step(physics, targets)
            return after.replace(status=after.status | physics.status), None

        physics = state.world.physics.replace(status=jnp.int32(0))
        physics, _ = jax.lax.scan(substep, physics, length=self._substeps, unroll=True)
        scored = self._fused_score(
            physics.replace(warm=None), state.world.key, state.world.task, action
        )
        return scored.replace(
            world=World(physics, state.world.key, scored.world), status=physics.status
        )

    def targets(self, action: jax.Array) -> jax.Array:
        """The joint targets that an action stands for."""
        return self._home.ctrl + _ACTION_SCALE * action

    def _task(self, command: jax.Array) -> Task:
        return Task(jnp.zeros(()), command, jnp.zeros(self.action_size), Tally.empty())

    def _command(self, key: jax.Array, steps: jax.Array) -> jax.Array:
        return MAX_COMMAND * jax.random.uniform(
            jax.random.fold_in(key, steps.astype(int)), (3,), minval=-1
        )

    def _start(self, key: jax.Array) -> EnvState:
        physics, task = (
            self.sim.init(self._home.qpos),
            self._task(self._command(key, jnp.zeros(()))),
        )
        world, no = World(physics, key, ravel_pytree(task)[0]), jnp.array(False)
        obs, metrics = self._observe(physics, task), task.tally.metrics()
        return EnvState(world, obs, jnp.zeros(()), no, no, None, metrics, physics.status)

    def _trunk(self, physics: State) -> tuple[jax.Array, jax.Array]:
        """The world's up direction and the trunk's velocity, in the trunk's frame."""
        to_trunk = quaternion.inverse(physics.qpos[3:7])
        return quaternion.rotate(to_trunk, jnp.array([0.0, 0, 1])), quaternion.rotate(
            to_trunk, physics.qvel[:3]
        )

    def _observe(self, physics: State, task: Task) -> jax.Array:
        angle = 2 * np.pi * task.steps / _STRIDE_STEPS
        joints = physics.qpos[7:] - self._home.qpos[7:], 0.05 * physics.qvel[6:]
        clock = jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        return jnp.concatenate(
            [*self._trunk(physics), 0.25 * physics.qvel[3:6], *joints, task.command, clock]
        )

    def foot_heights(self, physics: State) -> jax.Array:
        return self.sim.sites(physics).position[self._feet, 2] - self._foot_radius

    def _score(
        self, physics: State, key: jax.Array, packed: jax.Array, action: jax.Array
    ) -> EnvState:
        """The outcome of a step, with the packed task as its world."""
        task = self._unpack(packed)
        steps, command = jax.lax.stop_gradient((task.steps + 1, task.command))
        (up, velocity), heights = self._trunk(physics), self.foot_heights(physics)
        error = jnp.append(velocity[:2], physics.qvel[5]) - command
        swing = jnp.maximum(jnp.sin(2 * np.pi * (steps / _STRIDE_STEPS + _PHASES)), 0)
        cost = (
            3 * _squared(error * np.array([1, 1, 0.5]))
            + 300 * _squared(heights - _SWING_HEIGHT * swing)
            + 200 * _squared(physics.qpos[2] - self._home.qpos[2])
            + 40 * _squared(up[:2])
            + 0.02 * _squared(physics.qvel[3:5])
            + 0.05 * _squared(physics.qpos[7:] - self._home.qpos[7:])
            + 0.02 * _squared(action - task.action)
        )
        tally = jax.tree.map(lambda x: jnp.where(steps == _SETTLING_STEPS + 1, 0, x), task.tally)
        stride_ends = (steps.astype(int) - _SETTLING_STEPS) % _STRIDE_STEPS == 0
        tally = jax.lax.stop_gradient(tally.add(norm(error[:2]), heights, stride_ends))
        if self._command_steps:
            command = jnp.where(
                steps.astype(int) % self._command_steps, command, self._command(key, steps)
            )
        task = Task(steps, command, action, tally)
        fallen = (up[2] < _LEAST_UPRIGHTNESS) | (physics.qpos[2] < _LEAST_HEIGHT)
        reward = -jnp.sqrt(cost + 0.1)  # the root keeps one stumble from swamping a gradient
        obs, truncated = self._observe(physics, task), steps >= _EPISODE_STEPS
        return EnvState(
            ravel_pytree(task)[0], obs, reward, fallen, truncated, None, tally.metrics()
        )

    def illustrate(self, states: EnvState) -> list[Section]:
        """Report sections for one episode, whose states are stacked in time."""
        qpos, command = (
            np.asarray(states.world.physics.qpos),
            self._unpack(states.world.task[0]).command,
        )
        return pictures.walk(self.sim.model, qpos, FEET, self.dt, np.asarray(command))
