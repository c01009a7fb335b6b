"""A quadruped follows velocity commands."""

import copy
import enum
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.lax import stop_gradient

from jaxrobot.envs.locomotion import costs, pictures
from jaxrobot.envs.locomotion.ground import START_RANGE, rough_ground
from jaxrobot.envs.locomotion.reading import LIFT_SECONDS, Reading, channels, observe, read
from jaxrobot.envs.locomotion.robot import Quadruped, load_quadruped
from jaxrobot.envs.locomotion.tally import Tally
from jaxrobot.envs.locomotion.tasks import Task
from jaxrobot.envs.locomotion.variation import PUSH_SECONDS, PUSH_SPEED, Variation
from jaxrobot.envs.protocol import EnvState
from jaxrobot.errors import check_shape
from jaxrobot.kernels import fuse
from jaxrobot.physics import Simulator, State
from jaxrobot.physics.collision.pairs import touching_geoms
from jaxrobot.runs import Section

SETTLING_STEPS = 40  # the first second is not scored
_TRAINING_COMMAND_SECONDS = 2.0
_LEAST_UPRIGHTNESS = 0.7  # the cosine of the tilt: about 45°
_DEEPEST_SINKING = 0.47  # of the hips' height
_FALL_COST = 100.0  # or falling would be a way to stop paying


class Progress(NamedTuple):
    steps: jax.Array
    command: jax.Array
    action: jax.Array
    lifts: jax.Array
    variation: Variation | None
    tally: Tally


class World(NamedTuple):
    physics: State
    key: jax.Array
    progress: jax.Array  # in one array, since XLA pays for each one that a kernel takes


class _Stream(enum.IntEnum):
    """Independent random numbers of one episode."""

    COMMAND, VARIATION, PLACE, NOISE, PUSH = range(5)

    def key(self, key: jax.Array, steps: jax.Array | int = 0) -> jax.Array:
        return jax.random.fold_in(key, 2**24 * self.value + jnp.asarray(steps, jnp.int32))


class Walk:
    """Ten seconds of random commands. An action is a target for each joint, about the stance.

    Args:
        robot: "small", "large", a model file, or the result of `load_quadruped`.
        robust: the policy observes only what a robot's sensors give, and is `disturbed`.
        disturbed: the robot varies between episodes, is pushed, and has noisy sensors.
    """

    dt = 0.025
    max_steps = 400

    def __init__(
        self,
        task: Task,
        gradient: str = "cone",
        relaxation: float | None = None,
        engine: str = "hard",
        robot: str | os.PathLike[str] | Quadruped = "small",
        robust: bool = False,
        disturbed: bool | None = None,
    ) -> None:
        self.task, self.disturbed = task, robust if disturbed is None else disturbed
        self.robot = robot if isinstance(robot, Quadruped) else load_quadruped(robot)
        self.action_size, tempo = len(self.robot.joints), self.robot.tempo
        # Soft servos need further targets for the same torque.
        self.action_scale = float(np.clip(round(2 * self.robot.softness) / 4, 0.5, 1))  # rad
        self.layout = channels(self.robot, task.phases is not None, robust)
        self.substeps = self.robot.substeps(self.dt, 10 if engine == "mujoco" else 4)
        self.stride_steps = 2 * self._steps(task.stride_seconds * tempo / 2)
        self.max_command = np.multiply(task.max_command, [tempo, tempo, 1 / tempo])
        self._ground = rough_ground(task.relief, self.robot.size) if task.relief else None
        self._physics = {"gradient": gradient, "relaxation": relaxation, "engine": engine}
        self.sim = self._simulator(feet_only=False)
        self.relaxation = self.sim.relaxation
        self._unpack = ravel_pytree(self._first_progress(jax.random.key(0)))[1]
        self._fuse()

    def _simulator(self, feet_only: bool) -> Simulator:
        ground = self._ground
        relief = None if ground is None else (ground.heights, ground.half[0])
        model = self.robot.model(
            self.dt / self.substeps, feet_only=feet_only, friction=self.task.friction, relief=relief
        )
        return Simulator(model, **self._physics)  # type: ignore[arg-type]

    def _fuse(self) -> None:
        self._fused_start, self._fused_score = fuse(self._start), fuse(self._score)

    def replace(self, **attributes: Any) -> "Walk":
        """A copy with other attributes, such as a traced `relaxation`."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        vars(changed).pop("_for_training", None)
        changed._fuse()
        return changed

    def for_training(self) -> "Walk":
        """Commands change more often, so that one robot meets many, and only the feet collide."""
        return self._for_training

    @functools.cached_property
    def _for_training(self) -> "Walk":
        has_more = len(touching_geoms(self.sim.model)) > len(self.robot.feet)
        return self.replace(
            task=self.task._replace(command_seconds=_TRAINING_COMMAND_SECONDS),
            sim=self._simulator(feet_only=True) if has_more else self.sim,
        )

    def recipe(self, algorithm: str) -> dict[str, Any]:
        return self.task.recipe(algorithm, self.disturbed, self.robot.size)

    @property
    def normalisation(self) -> np.ndarray:
        """(2, n): an observation is the raw readings less the first row, times the second."""
        return np.hstack([np.broadcast_arrays(part.offset, part.scale) for part in self.layout])

    def reset(self, key: jax.Array) -> EnvState:
        return self._fused_start(key)

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        check_shape("action", jnp.shape(action), (self.action_size,))
        physics, key, packed = state.world
        controls, params = jnp.tile(self.targets(action), (self.substeps, 1)), None
        if self.disturbed:
            progress = self._unpack(packed)
            variation = stop_gradient(progress.variation)
            controls = variation.delayed(self.targets(progress.action), controls)
            params = variation.params(self.sim.model, self.task.friction is None)

        def substep(before: State, ctrl: jax.Array) -> tuple[State, None]:
            after = self.sim.step(before, ctrl, params, relaxation=self.relaxation)
            return after.replace(status=after.status | before.status), None

        physics, _ = jax.lax.scan(
            substep, physics.replace(status=jnp.int32(0)), controls, unroll=True
        )
        scored, push = self._fused_score(physics.replace(warm=None), key, packed, action)
        if push is not None:
            physics = physics.replace(qvel=physics.qvel + push)
        return scored.replace(world=World(physics, key, scored.world), status=physics.status)

    def targets(self, action: jax.Array) -> jax.Array:
        """The joint targets that an action stands for."""
        return jnp.add(self.robot.stance, self.action_scale * action)

    def _steps(self, seconds: float) -> int:
        return round(seconds / self.dt)

    def _command(self, key: jax.Array, steps: jax.Array | int) -> jax.Array:
        shares = jax.random.uniform(_Stream.COMMAND.key(key, steps), (3,), minval=-1)
        return shares * self.max_command

    def _first_progress(self, key: jax.Array) -> Progress:
        variation = Variation.draw(_Stream.VARIATION.key(key)) if self.disturbed else None
        command, action = self._command(key, 0), jnp.zeros(self.action_size)
        return Progress(jnp.zeros(()), command, action, jnp.zeros(4), variation, Tally.empty())

    def _start(self, key: jax.Array) -> EnvState:
        qpos = jnp.asarray(self.robot.qpos)
        if self._ground is not None:  # anywhere near the middle, above the highest peaks
            place = START_RANGE * jax.random.uniform(_Stream.PLACE.key(key), (2,), minval=-1)
            qpos = qpos.at[:3].add(self.robot.size * jnp.append(place, self.task.relief))
        physics = self.sim.init(qpos)
        state = self._outcome(self._read(physics), key, self._first_progress(key))
        return state.replace(world=World(physics, key, state.world), status=physics.status)

    def _read(self, physics: State) -> Reading:
        return read(self.sim, self.robot, self._ground, physics)

    def _outcome(
        self, reading: Reading, key: jax.Array, progress: Progress, cost: Any = 0.0
    ) -> EnvState:
        """Its world is the packed progress."""
        angle = 2 * np.pi * progress.steps / self.stride_steps
        clock = jnp.stack([jnp.sin(angle), jnp.cos(angle)])
        values = reading._asdict() | progress._asdict() | {"clock": clock}
        obs, privileged = observe(self.layout, values, None), None
        if progress.variation is not None:
            privileged = jnp.concatenate([obs, reading.velocity, jnp.stack(progress.variation)])
            obs = observe(self.layout, values, _Stream.NOISE.key(key, progress.steps))
        has_sunk = reading.height < -_DEEPEST_SINKING * self.robot.height
        fallen = has_sunk | (reading.up[2] < _LEAST_UPRIGHTNESS)
        return EnvState(
            world=ravel_pytree(progress)[0],
            obs=obs,
            reward=-cost - _FALL_COST * fallen.astype(obs.dtype),
            terminated=fallen,
            truncated=progress.steps >= self.max_steps,
            metrics=progress.tally.metrics(self.dt),
            privileged=privileged,
        )

    def _score(
        self, physics: State, key: jax.Array, packed: jax.Array, action: jax.Array
    ) -> tuple[EnvState, jax.Array | None]:
        """The outcome of a step, and the change of `qvel` by a push that follows it."""
        task, robot, before, reading = (
            self.task,
            self.robot,
            self._unpack(packed),
            self._read(physics),
        )
        steps, command, variation = stop_gradient(
            (before.steps + 1, before.command, before.variation)
        )
        error = jnp.append(reading.velocity[:2], reading.turn_rate[2]) - command
        cost, lifts = (
            costs.body_cost(task.weights, robot, reading, error, action - before.action),
            before.lifts,
        )
        if task.phases is None:
            heights = reading.foot_heights - reading.foot_heights.min()
            lifts += (heights - lifts) * self.dt / (LIFT_SECONDS * robot.tempo)
            cost += costs.gait_free_cost(task.weights, robot, reading, lifts)
        else:
            phases = steps / self.stride_steps + np.array(task.phases)
            cost += costs.scheduled_cost(task.weights, robot, reading, phases)
        tally = jax.tree.map(lambda x: jnp.where(steps == SETTLING_STEPS + 1, 0, x), before.tally)
        stride_ends = (steps.astype(int) - SETTLING_STEPS) % self.stride_steps == 0
        tally = stop_gradient(tally.add(reading, error, stride_ends))
        if task.command_seconds:
            is_kept = steps.astype(int) % self._steps(task.command_seconds)
            command = jnp.where(is_kept, command, self._command(key, steps))
        progress = Progress(steps, command, action, lifts, variation, tally)
        # The root keeps one stumble from swamping a gradient.
        state = self._outcome(reading, key, progress, jnp.sqrt(cost + 0.1))
        if variation is None:
            return state, None
        push = variation.push(_Stream.PUSH.key(key, steps), steps, self._steps(PUSH_SECONDS))
        return state, jnp.pad(PUSH_SPEED * robot.tempo * push, (0, self.sim.model.nv - 2))

    def illustrate(self, states: EnvState) -> list[Section]:
        """Report sections for one episode, whose states are stacked in time."""
        physics, command = states.world.physics, self._unpack(states.world.progress[0]).command
        heights = jax.vmap(fuse(lambda physics: self._read(physics).foot_heights))(physics)
        qpos, heights, command = jax.device_get((physics.qpos, heights, command))
        return pictures.walk(self.sim.model, qpos, heights, command, self.dt)

    def film(self, states: EnvState, width: int, height: int) -> Iterator[np.ndarray]:
        qpos = np.asarray(states.world.physics.qpos)
        return pictures.film(self.sim.model, qpos, self.robot.size, width, height)
