"""The environment: a mobile manipulator is told to fetch a cup, and reports how that ended."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.arm import Goal
from jaxrobot.envs.fetch import errands, interface, pictures, scene, sites
from jaxrobot.envs.fetch.disturbances import LIFTED, MILESTONES, Disturbances
from jaxrobot.envs.fetch.interface import DT, Action, Ending, Feedback, Observation, limited, turned
from jaxrobot.envs.fetch.scenarios import Scenario, Scenarios, upright
from jaxrobot.envs.fetch.site import (
    CUP_HALF,
    DOOR_HALF,
    TABLE_HALF,
    TABLE_HEIGHT,
    Site,
    distance_to_box,
)
from jaxrobot.envs.protocol import EnvState
from jaxrobot.errors import InputError, check_choice, check_positive, check_shape
from jaxrobot.geometry import norm, quaternion
from jaxrobot.kernels import fuse
from jaxrobot.physics import State
from jaxrobot.runs import Section
from jaxrobot.trees import Label, choose

_ACCELERATION, _TURN_ACCELERATION = 1.5, 2.0  # m/s² and rad/s²
_WORKSPACE = np.array([[0.2, -0.4, 0.45], [0.75, 0.4, 0.9]])  # of the tool's goal
_DOWN = np.diag([1.0, -1, -1])
_GRIP_FORCE = 13.0
_DOOR_CLOSES, _DOOR_SEEN, _CAMERA_RANGE, _AT_TABLE = 2.0, 2.5, 1.0, 0.85  # m from the base
_ODOMETRY_NOISE, _CAMERA_NOISE = 0.15, 0.25  # of the pose's noise
_TOUCH = 0.005  # m: nearer is a collision, so that no graze between two actions is missed
_STANDING = TABLE_HEIGHT + CUP_HALF[2]
_ENDINGS = tuple(ending.name.lower() for ending in Ending)


class World(NamedTuple):
    physics: State
    scenario: Scenario
    key: jax.Array
    velocity: Any  # that the base's servo follows, on the map
    tool_goal: Any
    wrist: Any
    grip: Any
    since: Any  # steps since each milestone, or −1
    is_door_closed: Any
    has_collided: Any
    took_wrong_cup: Any
    report: Any
    goals: Any  # how many it has been given after the first
    steps: Any

    @property
    def base(self) -> jax.Array:
        return self.physics.qpos[..., :3]

    @property
    def cups(self) -> jax.Array:
        return self.physics.qpos[scene.ROBOT :].reshape(-1, 7)


class Fetch:
    """One action is 0.1 s. The episode ends when the robot reports an `Ending`.

    Args:
        site: by default, the built-in building.
        instruction: by default, each episode draws one of the site's.
        disturbances: by default, `Disturbances()`.
        max_steps: the limit of an episode. By default it follows the longest errand.
        engine: only "hard".
        gradient: this and `relaxation` are the simulator's.
    """

    action_size, dt = interface.ACTION_SIZE, DT

    def __init__(
        self,
        site: Site | None = None,
        instruction: str | None = None,
        disturbances: Disturbances | None = None,
        max_steps: int | None = None,
        engine: str = "hard",
        gradient: str = "cone",
        relaxation: float | None = None,
    ) -> None:
        check_choice("engine for fetch", engine, ["hard"])
        self.site, self.disturbances = site or sites.built_in(), disturbances or Disturbances()
        self.disturbances.check()
        self._limit = max_steps
        self._instruct([] if instruction is None else [instruction])
        self._walls = scene.WallField(self.site.walls)
        self.sim = scene.simulator(self.site, self._walls, gradient=gradient, relaxation=relaxation)
        self._arm = scene.MountedArm(self.sim)
        self._begin, self._step = fuse(self._first_state), fuse(self._step_unless_ended)

    def _instruct(self, texts: Sequence[str]) -> None:
        self.errands, shares = errands.catalogue(self.site)
        if texts:
            self.errands = [errands.read(self.site, text) for text in texts]
            shares = np.full(len(texts), 1 / len(texts))
        self.instructions = tuple(errand.text for errand in self.errands)
        self._scenarios = Scenarios(self.site, self.errands, shares)
        usual = 900 + round(30 * self._scenarios.longest)
        self.max_steps = min(usual if self._limit is None else self._limit, 2**31 - 1)
        check_positive(max_steps=self.max_steps)

    def with_instructions(self, *texts: str) -> "Fetch":
        """A world that draws from these, and shares this one's compiled physics."""
        other = copy.copy(self)
        other._instruct(texts)
        return other

    def reset(self, key: jax.Array) -> EnvState:
        key, own_key = jax.random.split(key)
        drawn = self._scenarios.draw(self.disturbances, own_key)
        return self._begin(*drawn, key, self.max_steps)

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        """An episode that has ended stays as it is, at no cost."""
        check_shape("action", jnp.shape(action), (self.action_size,))
        return self._step(state, jnp.asarray(action, float), self.max_steps)

    def assign(self, state: EnvState, instruction: Any) -> EnvState:
        """Give a new goal: an index into `instructions`. The simulated cups stay where they are."""
        world, task = state.world, self._scenarios.task(instruction)
        scenario, goals = world.scenario._replace(task=task), world.goals + 1
        return state.replace(
            world=world._replace(scenario=scenario, goals=goals, report=0 * world.report),
            obs=state.obs._replace(task=goals, instruction=task.instruction),
            terminated=jnp.array(False),
            success=jnp.array(False),
        )

    def _first_state(
        self, scenario: Scenario, base: jax.Array, cups: jax.Array, key: jax.Array, limit: int
    ) -> EnvState:
        qpos = jnp.concatenate([base, np.array([*scene.STOWED, 0.04, 0.04]), cups.ravel()])
        no, zero, tool = jnp.array(False), jnp.int32(0), jnp.asarray(interface.TRAVEL_POINTS[0])
        world = World(
            self.sim.init(qpos),
            scenario,
            key,
            velocity=jnp.zeros(3),
            tool_goal=tool,
            wrist=jnp.zeros(()),
            grip=jnp.asarray(_GRIP_FORCE, float),
            since=jnp.full(len(MILESTONES), -1, jnp.int32),
            is_door_closed=no,
            has_collided=no,
            took_wrong_cup=no,
            report=zero,
            goals=zero,
            steps=zero,
        )
        return _judge(world, _sense(world, tool, jnp.asarray(0.08, float)), limit)

    def _step_unless_ended(self, state: EnvState, action: jax.Array, limit: int) -> EnvState:
        def advance() -> EnvState:
            world = self._move(_commanded(state.world, Action.decode(action)))
            arm = self._arm.read(world.physics)
            world = self._watch(world, arm.position)
            is_silent = world.scenario.mishaps.dropout.is_open(world.since)
            feedback = choose(is_silent, state.obs.feedback, _sense(world, arm.position, arm.width))
            return _judge(world, feedback, limit)

        has_ended = jnp.logical_or(state.terminated, state.truncated)
        return jax.lax.cond(has_ended, lambda: state.replace(reward=jnp.zeros(())), advance)

    def _move(self, world: World) -> World:
        mishaps, door = world.scenario.mishaps, world.scenario.door_pose
        shut = jnp.where(world.is_door_closed, jnp.append(door[:2], 0), scene.PARKED)
        physics = self.sim.place_mocap(world.physics, shut[None], upright(door[2])[None])
        push = mishaps.push.is_open(world.since) * turned(mishaps.push_velocity, world.base[2])
        ctrl = jnp.zeros(scene.ROBOT).at[-3:].set(scene.SERVO * (world.velocity + push))
        goal = Goal(world.tool_goal, quaternion.to_matrix(upright(world.wrist)) @ _DOWN, world.grip)
        physics, _ = scene.CONTROLLER.drive(self._arm, physics, ctrl, goal, scene.SUBSTEPS)
        return world._replace(physics=physics, steps=world.steps + 1)

    def _watch(self, world: World, tool: jax.Array) -> World:
        """Note the milestones and the faults, and close the door when its time has come."""
        scenario, base = world.scenario, world.base[:2]
        is_lifted = world.cups[:, 2] > _STANDING + 0.03
        at_cups, at_goal = (
            norm(base - pose[:2]) < _AT_TABLE for pose in (scenario.table, scenario.task.goal)
        )
        is_reached = jnp.array([True, at_cups, is_lifted.any(), at_goal & is_lifted.any()])
        since = world.since + (is_reached | (world.since >= 0))
        is_due = (scenario.door >= 0) & (~scenario.closes_late | (since[LIFTED] >= 0))

        def to_barrier(point: jax.Array) -> jax.Array:
            to_door = distance_to_box(point, scenario.door_pose, DOOR_HALF, jnp)
            return jnp.minimum(self._walls(point), jnp.where(world.is_door_closed, to_door, 1))

        cupboards = scene.cupboard_poses(self.site).T
        to_cupboard = distance_to_box(base, cupboards, scene.CUPBOARD_HALF, jnp).min()
        gap = jnp.minimum(
            jnp.minimum(to_barrier(base), to_cupboard) - scene.BASE_RADIUS,
            to_barrier(base + turned(tool[:2], world.base[2])) - scene.HAND_RADIUS,
        )
        is_wrong = (is_lifted & (scenario.cups != scenario.task.cup)).any()
        return world._replace(
            since=since,
            is_door_closed=world.is_door_closed | (is_due & _is_near_door(world, _DOOR_CLOSES)),
            has_collided=world.has_collided | (gap < _TOUCH),
            took_wrong_cup=world.took_wrong_cup | is_wrong,
        )

    def outcome(self, state: EnvState) -> dict[str, Any]:
        world, scenario = state.world, state.world.scenario
        return {
            "instruction": Label(scenario.task.instruction, self.instructions),
            "expected": Label(scenario.task.expected, _ENDINGS),
            "reported": Label(world.report, _ENDINGS),
            "door_closed": world.is_door_closed,
            "cup_moved": norm(scenario.mishaps.shift),
            "dropout": DT * scenario.mishaps.dropout.steps,
            "pushed": scenario.mishaps.push.steps > 0,
        }

    def effort(self, state: EnvState) -> jax.Array:
        return self.sim.searched_contacts(state.world.physics)

    def recipe(self, algorithm: str) -> dict[str, Any]:
        raise InputError("fetch has no reward to train on. Run it with: jaxrobot eval fetch.")

    def illustrate(self, states: EnvState) -> list[Section]:
        """Report sections for one episode, whose states are stacked in time."""
        text = self.instructions[int(states.obs.instruction[0])]
        return pictures.episode(self.site, states.world, text)

    def film(self, states: EnvState, width: int, height: int) -> Iterator[np.ndarray]:
        return pictures.film(self.site, states.world, width, height)


def _is_near_door(world: World, distance: float) -> jax.Array:
    return norm(world.base[:2] - world.scenario.door_pose[:2]) < distance


def _commanded(world: World, action: Action) -> World:
    """The servos' goals after an action, within their limits."""
    wanted = turned(limited(action.base[:2], interface.MAX_SPEED), world.base[2])
    turn = limited(action.base[2:], interface.MAX_TURN_RATE)
    change = jnp.append(
        limited(wanted - world.velocity[:2], DT * _ACCELERATION),
        limited(turn - world.velocity[2:], DT * _TURN_ACCELERATION),
    )
    tool_goal = world.tool_goal + DT * limited(action.tool, interface.MAX_TOOL_SPEED)
    grip = jnp.where(jnp.abs(action.grip) > 0.5, -_GRIP_FORCE * jnp.sign(action.grip), world.grip)
    return world._replace(
        velocity=world.velocity + change,
        tool_goal=jnp.clip(tool_goal, *_WORKSPACE),
        wrist=jnp.clip(world.wrist + DT * jnp.clip(action.wrist, -1, 1), -np.pi / 2, np.pi / 2),
        grip=grip,
        report=action.ending,
    )


def _sense(world: World, tool: jax.Array, width: jax.Array) -> Feedback:
    scenario, (x, y, yaw) = world.scenario, world.base
    sigma = scenario.mishaps.pose_noise
    noise = sigma * jax.random.normal(jax.random.fold_in(world.key, world.steps), (6, 3))
    cups = jax.vmap(turned, (0, None))(world.cups[:, :3] - jnp.stack([x, y, 0]), -yaw)
    yaws = 2 * jnp.arctan2(world.cups[:, 6], world.cups[:, 3]) - yaw
    cups = jnp.column_stack([cups, interface.shortest(yaws, np.pi / 2)])  # a cup is square
    is_seen = (cups[:, 0] > 0) & (norm(cups[:, :2]) < _CAMERA_RANGE)
    is_door_seen = world.is_door_closed & _is_near_door(world, _DOOR_SEEN)
    return Feedback(
        time=DT * world.steps,
        pose=world.base + noise[0],
        sigma=sigma,
        velocity=turned(world.physics.qvel[:3], -yaw) + _ODOMETRY_NOISE * noise[1],
        tool=tool,
        tool_goal=world.tool_goal,
        wrist=world.wrist,
        width=width,
        is_gripping=world.grip < 0,
        cups=jnp.where(is_seen[:, None], cups + _CAMERA_NOISE * noise[2:].T, 0),
        colours=jnp.where(is_seen, scenario.colours, -1),
        closed_door=jnp.where(is_door_seen, scenario.door, -1),
    )


def _is_achieved(world: World) -> jax.Array:
    """The right cup stands free on its table, or the base rests at the place that was named."""
    task, cups, qvel = world.scenario.task, world.cups, world.physics.qvel
    stands = (
        (distance_to_box(cups[:, :2], task.goal, TABLE_HALF, jnp) == 0)
        & (jnp.abs(cups[:, 2] - _STANDING) < 0.003)
        & (jax.vmap(quaternion.to_matrix)(cups[:, 3:])[:, 2, 2] > 0.99)
        & (norm(qvel[scene.ROBOT :].reshape(-1, 6)) < 0.02)
    )
    is_delivered = (stands & (world.scenario.cups == task.cup)).any() & (world.grip > 0)
    is_there = (norm(world.base[:2] - task.goal[:2]) < 0.1) & (norm(qvel[:3]) < 0.02)
    return jnp.where(task.cup < 0, is_there & (task.expected == Ending.DONE), is_delivered)


def _judge(world: World, feedback: Feedback, limit: int) -> EnvState:
    task, claims, is_achieved = (
        world.scenario.task,
        world.report == Ending.DONE,
        _is_achieved(world),
    )
    success = claims & is_achieved & ~world.has_collided & ~world.took_wrong_cup
    left = limit - world.steps
    return EnvState(
        world=world,
        obs=Observation(DT * world.steps, left, world.goals, task.instruction, feedback),
        reward=success.astype(float),
        terminated=world.report != Ending.NONE,
        truncated=left <= 0,
        success=success,
        metrics={
            "feasible": task.expected == Ending.DONE,
            "false_success": claims & ~is_achieved,
            "collision": world.has_collided,
            "wrong_cup": world.took_wrong_cup,
        },
        status=world.physics.status,
    )
