"""The environment: assemble a piece of furniture through FurnitureBench's interface."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.arm import Arm, Goal
from jaxrobot.envs.furniture import fit, interface, layout, pictures, scene
from jaxrobot.envs.furniture.catalogue import ONE_LEG, TABLE_HEIGHT, Furniture, Joint
from jaxrobot.envs.protocol import EnvState
from jaxrobot.errors import InputError, check_choice, check_positive, check_shape
from jaxrobot.geometry import Transform, norm, quaternion
from jaxrobot.kernels import fuse
from jaxrobot.physics import State
from jaxrobot.runs import Section
from jaxrobot.trees import Label

ENGINES = ("hard", "mujoco")
MAX_STEPS = 1500
_ARM = 9  # coordinates
_FALLEN = TABLE_HEIGHT - 0.1
_LEANING = np.radians(15)


class World(NamedTuple):
    physics: State
    ctrl: jax.Array  # still in force for the first tick of the next action
    assembled: jax.Array  # for each joint, latched
    steps: jax.Array


class Assembly:
    """One action is 0.05 s. The reward is 1 for each pair of parts, when it is first assembled.

    Args:
        furniture: its parts, and which of them go together.
        randomness: "low" or "medium".
        engine: "hard", or "mujoco" for C MuJoCo with threads of capsules.
        max_steps: the limit of an episode.
        gradient: this and `relaxation` are the simulator's.
    """

    action_size = 8
    dt = interface.CONTROLLER.hold * scene.TIMESTEP

    def __init__(
        self,
        furniture: Furniture = ONE_LEG,
        randomness: str = "low",
        engine: str = "hard",
        max_steps: int = MAX_STEPS,
        gradient: str = "cone",
        relaxation: float | None = None,
    ) -> None:
        check_choice("randomness", randomness, layout.RANDOMNESS)
        check_choice("engine for furniture", engine, ENGINES)
        check_positive(max_steps=max_steps)
        self.furniture, self.randomness, self.max_steps = furniture, randomness, max_steps
        self.sim = scene.simulator(furniture, engine, gradient=gradient, relaxation=relaxation)
        self._arm = Arm(self.sim)
        self._reset = fuse(self._begin)
        self._step = (fuse if engine == "hard" else jax.jit)(self._step_unless_ended)

    def reset(self, key: jax.Array) -> EnvState:
        return self._reset(key)

    def step(self, state: EnvState, action: jax.Array) -> EnvState:
        """An episode that has ended stays as it is, at no cost."""
        check_shape("action", jnp.shape(action), (self.action_size,))
        return self._step(state, jnp.asarray(action, float), min(self.max_steps, 2**31 - 1))

    def _begin(self, key: jax.Array) -> EnvState:
        placed = layout.draw(self.furniture, self.randomness, key)
        nominal = self.sim.model.qpos0[_ARM:].reshape(-1, 7)
        turns = quaternion.from_rotation_vector(placed[:, 2:] * np.array([0, 0, 1]))
        parts = jnp.hstack(
            [placed[:, :2], nominal[:, 2:3], quaternion.multiply(turns, nominal[:, 3:])]
        )
        arm = np.append(interface.RESET_JOINTS, [self.furniture.gripper_width / 2] * 2)
        ctrl = jnp.zeros(_ARM).at[7:].set(interface.GRIP_FORCE)
        world = World(
            self.sim.init(jnp.append(arm, parts)),
            ctrl,
            jnp.zeros(len(self.furniture.joints), bool),
            jnp.int32(0),
        )
        return self._judge(world, MAX_STEPS)

    def _step_unless_ended(self, state: EnvState, action: jax.Array, limit: int) -> EnvState:
        has_ended, world = jnp.logical_or(state.terminated, state.truncated), state.world

        def advance() -> EnvState:
            goal = fuse(self._goal)(world, action)
            physics, ctrl = interface.CONTROLLER.drive(self._arm, world.physics, world.ctrl, goal)
            return fuse(self._judge)(World(physics, ctrl, world.assembled, world.steps + 1), limit)

        return jax.lax.cond(has_ended, lambda: state.replace(reward=jnp.zeros(())), advance)

    def _goal(self, world: World, action: jax.Array) -> Goal:
        return interface.goal_of(action, self._arm.read(world.physics), world.ctrl[-1])

    def _judge(self, world: World, limit: int) -> EnvState:
        furniture, poses = self.furniture, world.physics.qpos[_ARM:].reshape(-1, 7)
        parts = _frames(poses)
        now, home = (
            jnp.array([test(furniture, joint, parts) for joint in furniture.joints])
            for test in (fit.is_assembled, fit.is_home)
        )
        assembled = world.assembled | now
        return EnvState(
            world=world._replace(assembled=assembled),
            obs=interface.observe(self._arm.read(world.physics), poses),
            reward=jnp.sum(now & ~world.assembled, dtype=float),
            terminated=assembled.all() | self._has_lost(parts),
            truncated=world.steps >= limit,
            success=assembled.all(),
            metrics={"strict_success": (assembled & home).all()},
            status=world.physics.status,
        )

    def _has_lost(self, parts: Transform) -> jax.Array:
        """Whether a part that is needed has fallen off the table, out of the arm's reach."""
        needed = [
            self.furniture.index(name) for joint in self.furniture.joints for name in joint[:2]
        ]
        return (parts.position[np.array(needed), 2] < _FALLEN).any()

    def outcome(self, state: EnvState) -> dict[str, Any]:
        """Where the first part that is not assembled has ended up."""
        sight, furniture = interface.decode(state.obs), self.furniture

        def situations(joint: Joint) -> dict[str, Any]:
            screw = fit.nearest_fit(furniture, joint, sight.parts) or fit.Fit(*jnp.full(4, np.inf))
            is_inside = (screw.offset < furniture.thread.bore) & (screw.depth > 0)
            reach = norm(sight.parts.position[furniture.index(joint.child)] - sight.tool.position)
            return {
                "assembled": state.success,
                "fell off the table": self._has_lost(sight.parts),
                "leaning in the socket": is_inside & (screw.tilt > _LEANING),
                "in the socket, not screwed home": is_inside,
                "in the hand": (reach < 0.04) & (sight.width < 0.05),
                "lying loose": True,
            }

        each = [situations(joint) for joint in furniture.joints]
        causes = jnp.array([jnp.array(list(holds.values())).argmax() for holds in each])
        return {"cause": Label(causes[state.world.assembled.argmin()], tuple(each[0]))}

    def effort(self, state: EnvState) -> jax.Array:
        return self.sim.searched_contacts(state.world.physics)

    def recipe(self, algorithm: str) -> dict[str, Any]:
        if algorithm != "ppo":
            raise InputError(f"An assembly's reward has no gradient for {algorithm}. Use ppo.")
        return {}

    def illustrate(self, states: EnvState) -> list[Section]:
        """Report sections for one episode, whose states are stacked in time."""

        def screw(qpos: jax.Array) -> fit.Fit | None:
            parts = _frames(qpos[_ARM:].reshape(-1, 7))
            return fit.nearest_fit(self.furniture, self.furniture.joints[0], parts)

        qpos = np.asarray(states.world.physics.qpos)
        return pictures.episode(self.furniture, qpos, jax.jit(jax.vmap(screw))(qpos))

    def film(self, states: EnvState, width: int, height: int) -> Iterator[np.ndarray]:
        return pictures.film(self.furniture, np.asarray(states.world.physics.qpos), width, height)


def _frames(poses: jax.Array) -> Transform:
    return Transform(poses[:, :3], quaternion.to_matrix(poses[:, 3:]))
