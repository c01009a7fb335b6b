"""The hard-contact step, and its relaxed derivative."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.lax import stop_gradient

from jaxrobot.physics import probes
from jaxrobot.physics.collision import Collision
from jaxrobot.physics.constraints import (
    HARD,
    ContactSource,
    EqualitySource,
    GroupedContacts,
    JointSource,
    Located,
    Relaxation,
    Scene,
    Source,
    loose_blocks,
)
from jaxrobot.physics.constraints.contacts import expected_bodies
from jaxrobot.physics.constraints.joints import tendon_freedoms
from jaxrobot.physics.dynamics import Dynamics, Integrator, Smooth, with_params
from jaxrobot.physics.sleep import Rest, Sleep
from jaxrobot.physics.state import Inputs, State, Status, flag, status_of
from jaxrobot.physics.system import System, generalised
from jaxrobot.solvers import elimination, newton
from jaxrobot.solvers.derivatives import first_order_only, variation
from jaxrobot.solvers.laws import apply_gain
from jaxrobot.solvers.rows import fold
from jaxrobot.trees import choose

_log = logging.getLogger("jaxrobot")
_MANY_TREES = 3
_PERSISTENCE = 0.8  # the share of the last acceleration that the first guess keeps
_USABLE = 10 * newton.ROUGH  # a relaxed solve that misses by more has its gradient cut


class Warm(NamedTuple):
    """The latest step's impulses, for each source of rows, and its change of velocity."""

    memories: list[Any]
    change: jax.Array
    mocap: jax.Array  # their poses, from which their speed follows
    rest: Rest | None
    probes: jax.Array

    def packed(self) -> jax.Array:
        """One array, since XLA pays for each one that a kernel takes."""
        return ravel_pytree(self)[0]


def _mocap_poses(state: State) -> jax.Array:
    return jnp.hstack([state.mocap_pos, state.mocap_quat])


def _grouped(
    dynamics: Dynamics, sources: list[Source], coupled: np.ndarray, stiffness: float
) -> list[Source]:
    """The sources of the forward pass. Among several loose bodies, dense rows would be slow."""
    searched = [s for s in sources if isinstance(s, ContactSource) and not s.pool.is_fixed]
    if dynamics.model.ntree < _MANY_TREES:
        return sources
    always = np.any([coupled, *(s.coupled for s in sources if s not in searched)], 0)
    blocks = loose_blocks(dynamics.model, always)
    replaced = {id(s): GroupedContacts(dynamics, s.pool, stiffness, blocks) for s in searched}
    return [replaced.get(id(source), source) for source in sources]


class HardEngine:
    def __init__(
        self,
        dynamics: Dynamics,
        collision: Collision,
        gradient: str,
        offset: float,
        stiffness: float,
        max_speeds: np.ndarray,
        fuse: Callable[[Any], Any],
    ) -> None:
        if dynamics.model.opt.integrator == Integrator.mjINT_RK4:
            _log.warning("Hard contact steps by semi-implicit Euler, not by this model's RK4.")
        self._dynamics, self._gradient, self._offset = dynamics, gradient, offset
        self.contacts = [ContactSource(dynamics, pool, stiffness) for pool in collision.pools]
        others = JointSource(dynamics, max_speeds), EqualitySource(dynamics)
        self._sources: list[Source] = [
            *self.contacts,
            *(source for source in others if source.shape[0]),
        ]
        tendons = tendon_freedoms(dynamics.model).astype(int)
        own = dynamics.moved_by[dynamics.model.dof_bodyid] | (tendons.T @ tendons > 0)
        self._order = elimination.levels(np.any([own, *(s.coupled for s in self._sources)], 0))
        self._forward_sources = _grouped(dynamics, self._sources, own, stiffness)
        self._sleep = None
        if any(isinstance(source, GroupedContacts) for source in self._forward_sources):
            bound = [
                s.coupled.any(0)
                for s in self._forward_sources
                if not isinstance(s, GroupedContacts | JointSource)
            ]
            is_bound = np.any([*bound, tendons.any(0), dynamics.model.dof_frictionloss > 0], 0)
            self._sleep = Sleep(dynamics.model, collision, is_bound)
        forward, self.relaxed = fuse(self._hard_step), fuse(self._relaxed_step)
        self.step = jax.custom_jvp(lambda state, inputs, _relaxation: forward(state, inputs))

        @self.step.defjvp
        def derivative(primals: Any, tangents: Any) -> tuple[State, State]:
            after = self.step(*primals)
            (state, inputs, amount), fixed = first_order_only((primals, after))
            relaxed = functools.partial(self.relaxed, amount=amount, after=fixed)
            return after, jax.jvp(relaxed, (state, inputs), tangents[:2])[1]

    def initial_memory(self) -> jax.Array:
        return self._blank().packed()

    def at_rest(self, state: State) -> State:
        """The state, as if its mocap bodies had always been where they are."""
        return state.replace(warm=self.unpack(state)._replace(mocap=_mocap_poses(state)).packed())

    def _blank(self) -> Warm:
        memories = [source.blank() for source in self._sources]
        model = self._dynamics.model
        mocap = jnp.hstack([model.body_pos, model.body_quat])[model.body_mocapid >= 0]
        return Warm(
            memories,
            jnp.zeros(model.nv),
            mocap,
            self._sleep.blank() if self._sleep else None,
            jnp.zeros(probes.SIZE),
        )

    def unpack(self, state: State) -> Warm:
        return ravel_pytree(self._blank())[1](state.warm)

    def scene(
        self, state: State, inputs: Inputs, relaxation: Relaxation = HARD
    ) -> tuple[Smooth, Scene]:
        smooth = self._dynamics.smooth(state.replace(warm=None), inputs)
        model, step = with_params(self._dynamics.mjx_model, inputs.params), self._dynamics.timestep
        moves = jnp.abs(_mocap_poses(state) - self.unpack(state).mocap).sum(1)
        speed = stop_gradient(moves.max(initial=0) / step)
        varied = frozenset(inputs.params)
        return smooth, Scene(
            model, smooth.data, smooth.inertia, smooth.impulse, varied, step, relaxation, speed
        )

    def _moved(self, state: State, smooth: Smooth, qvel: jax.Array, warm: Warm) -> State:
        qpos = self._dynamics.integrate(smooth.data.qpos, self._dynamics.timestep * qvel)
        return state.replace(qpos=qpos, qvel=qvel, act=smooth.act, warm=warm.packed())

    def _hard_step(self, state: State, inputs: Inputs) -> State:
        smooth, scene = self.scene(state, inputs)
        warm, sources = self.unpack(state), self._forward_sources
        rest = warm.rest
        if self._sleep and rest:
            bodies = expected_bodies(self._dynamics, scene)
            scene, rest = self._sleep.update(scene, bodies, warm.change, rest)
        located = [source.locate(scene) for source in sources]
        system = System(scene, sources, located, self._order)
        change = _PERSISTENCE * warm.change
        impulses = _recall(scene, sources, warm, located)
        found = system.solve(change, system.points(scene.data.qvel + change, impulses, True))
        memories = _remember(
            scene, sources, [point.impulse for point in found.points], located, warm
        )
        after = self._moved(
            state,
            smooth,
            scene.data.qvel + found.unknowns,
            Warm(memories, found.unknowns, _mocap_poses(state), rest, jnp.zeros(probes.SIZE)),
        )
        status = status_of(after.qpos, after.qvel) | flag(found.residual > 1, Status.NOT_CONVERGED)
        for place in located:
            status |= flag(place.overflowed, Status.OVERFLOW)
        return after.replace(
            status=status, residual=found.best_residual * (scene.precision * scene.speed)
        )

    def _relaxed_step(self, state: State, inputs: Inputs, amount: jax.Array, after: State) -> State:
        """`after`, with the derivative of the momentum balance under the relaxed laws' tangents.

        Its status also tells whether that derivative could be found.
        """
        smooth, scene = self.scene(state, inputs, Relaxation(self._gradient, amount, self._offset))
        solved = self.unpack(after)
        located = [
            s.locate(scene, memory)
            for s, memory in zip(self._sources, solved.memories, strict=True)
        ]
        fixed_scene = scene._replace(
            **{
                name: stop_gradient(getattr(scene, name))
                for name in ("model", "data", "inertia", "impulse")
            }
        )
        fixed_places = [place._replace(items=stop_gradient(place.items)) for place in located]
        system = System(fixed_scene, self._sources, fixed_places, self._order)
        impulses = _recall(fixed_scene, self._sources, solved, fixed_places)
        points, residual = system.points(after.qvel, impulses, False), jnp.zeros(())
        limit = _USABLE / scene.precision
        if self._gradient != "exact":
            found = system.solve(solved.change, points)
            points, residual = choose(found.residual <= limit, found.points, points), found.residual
        failed, cut = ~(residual <= 1), ~(residual <= limit)

        qvel, imbalance, lines = (
            after.qvel + variation(state.qvel),
            smooth.impulse - smooth.inertia @ solved.change,
            [],
        )
        for source, place, impulse, point in zip(
            self._sources, located, impulses, points, strict=True
        ):
            vary = functools.partial(_vary, scene, source, qvel)
            line, imbalance = fold(place.used, vary, (place.items, impulse, point), imbalance)
            lines.append(line)
        correction = system.respond(stop_gradient(lines), variation(imbalance))

        def settle(inputs: Any, _: None) -> tuple[jax.Array, None]:
            line, jacobian = inputs
            return line.impulse - apply_gain(line.gain, jacobian @ correction), None

        groups = zip(system.counts, lines, system.rows, strict=True)
        impulses = [fold(count, settle, (line, rows.jacobian))[0] for count, line, rows in groups]
        warm = solved._replace(memories=_remember(scene, self._sources, impulses, located, solved))
        moved = self._moved(state, smooth, qvel + correction, warm)
        kept = {
            name: jnp.where(cut, getattr(after, name), getattr(moved, name))
            for name in ("qpos", "qvel", "act", "warm")
        }
        kept["warm"] = kept["warm"].at[-probes.SIZE :].set(probes.advance(state.warm, failed, cut))
        status = after.status | flag(failed, Status.NEWTON_FAILED) | flag(cut, Status.GRADIENT_CUT)
        return state.replace(**kept, status=status, residual=after.residual)


def _recall(
    scene: Scene, sources: Sequence[Source], warm: Warm, located: Sequence[Located]
) -> list[jax.Array]:
    groups = zip(sources, warm.memories, located, strict=True)
    return [source.recall(scene, memory, place) for source, memory, place in groups]


def _remember(
    scene: Scene,
    sources: Sequence[Source],
    impulses: Sequence[Any],
    located: Sequence[Located],
    old: Warm,
) -> list[Any]:
    groups = zip(sources, impulses, located, old.memories, strict=True)
    return [source.remember(scene, impulse, place, was) for source, impulse, place, was in groups]


def _vary(
    scene: Scene, source: Source, qvel: jax.Array, inputs: Any, imbalance: jax.Array
) -> tuple[newton.Line, jax.Array]:
    """The hard impulses, moving as the relaxed law's tangent does while the change stays fixed."""
    items, impulse, point = inputs
    rows = source.rows(scene, items)
    tangent = rows.law.linearise(point.impulse, point.velocity, newton.least_softness(qvel.dtype))
    gain = stop_gradient(tangent.gain)
    impulse += variation(tangent.impulse) - apply_gain(
        gain, variation(rows.velocity(qvel) - tangent.velocity)
    )
    return newton.Line(impulse, gain), imbalance + generalised(rows.jacobian, impulse)
