"""Rows for a pool of contacts: the normal, two tangents, then torsion and two of rolling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry import frame_from_normal
from jaxrobot.physics.collision import POINTS, Bodies, Pool, Slots, mixed_friction
from jaxrobot.physics.constraints.source import (
    RECOVERY_SPEED,
    Located,
    Scene,
    Source,
    foot_impulse,
    positive,
)
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.solvers.laws import contact_law
from jaxrobot.solvers.rows import Rows, fold, sweep


class Memory(NamedTuple):
    """Floats only, so that it packs with the rest. A fixed pool needs no keys."""

    impulse: jax.Array  # in the world's frame, since a contact's own may flip between steps
    key: jax.Array | None
    used: jax.Array | None


class Motion(NamedTuple):
    """How contact points move with the coordinates that their rows act on."""

    linear: jax.Array  # (n, 3, coordinates)
    angular: jax.Array
    response: Callable[[jax.Array], jax.Array]  # as `Scene.response`
    # A turning joint leaves the straight path that a step assumes, and must get back at once.
    swerve: jax.Array  # (n,): a bound on that acceleration


def expected_bodies(dynamics: Dynamics, scene: Scene) -> Bodies:
    """With Jacobi's estimate of the velocities that the smooth forces would give in this step."""
    qvel = scene.data.qvel + scene.impulse / jnp.diag(scene.inertia)
    return dynamics.bodies(scene.data.replace(cvel=(dynamics.moved_by * qvel) @ scene.data.cdof))


class ContactSource(Source):
    def __init__(self, dynamics: Dynamics, pool: Pool, stiffness: float) -> None:
        self._compliance = 1 / (stiffness * dynamics.timestep**2)
        self._dynamics, self.pool, model = dynamics, pool, dynamics.model
        self.shape = pool.size, pool.rows
        bodies = np.unique(pool.bodies, axis=0)
        acts = (dynamics.moved_by[bodies[:, 0]] ^ dynamics.moved_by[bodies[:, 1]]).astype(int)
        self.coupled = acts.T @ acts > 0
        self._turns = dynamics.turns
        moves = model.body_treeid[pool.bodies] >= 0
        self._weights = np.where(moves, foot_impulse(model)[pool.bodies], np.inf).min(1)
        self._energies = self._weights**2 * model.body_invweight0[pool.bodies, 0].sum(1)
        # A mocap body has no velocity: it pushes by overlapping, as fast as it is moved.
        self._pushed = (model.body_mocapid[model.body_rootid[pool.bodies]] >= 0).any(1)
        self._owners = None
        if pool.is_fixed and pool.rows == 3 and not moves[:, 0].any():
            is_crowded = pool.size >= 3 * len(bodies) and acts.sum(1).max() > 9
            self._owners = pool.bodies[pool.keys // POINTS, 1] if is_crowded else None

    def blank(self) -> Memory:
        impulse = jnp.zeros((self.pool.size, 3 if self.pool.rows <= 3 else 6))
        if self.pool.is_fixed:
            return Memory(impulse, None, None)
        return Memory(impulse, jnp.zeros(self.pool.size), jnp.zeros(()))

    def locate(self, scene: Scene, solved: Memory | None = None) -> Located:
        bodies = (
            expected_bodies(self._dynamics, scene)
            if self.pool.is_tight
            else self._dynamics.bodies(scene.data)
        )
        if solved is None or solved.key is None or solved.used is None:
            slots = self.pool.find(bodies, scene.timestep, scene.asleep)
        else:
            slots = self.pool.measure(
                bodies, solved.key.astype(jnp.int32), solved.used.astype(jnp.int32)
            )
        return Located(slots._replace(used=None, overflowed=None), slots.used, slots.overflowed)

    def rows(self, scene: Scene, items: Slots) -> Rows:
        bodies = jnp.asarray(self.pool.bodies)[items.key // POINTS]
        linear, angular = self._dynamics.jacobians(scene.data, items.position, *bodies.T[::-1])
        swerve = jnp.abs(linear).sum(1) @ (self._turns * scene.data.qvel**2)
        return self._rows(scene, items, Motion(linear, angular, scene.response, swerve))

    def _rows(self, scene: Scene, items: Slots, motion: Motion) -> Rows:
        pair, rows, relaxation = items.key // POINTS, self.pool.rows, scene.relaxation

        def of_pair(table: np.ndarray) -> jax.Array:
            return jnp.asarray(table, float if table.dtype.kind == "f" else None)[pair]

        frame = frame_from_normal(items.normal)
        friction = jax.vmap(mixed_friction, (None, 0))(scene.model, of_pair(self.pool.frictions))
        # Scaled rows make the elliptic cone round.
        radii = friction[:, np.array([1, 2, 2]), None] / jnp.maximum(friction[:, :1, None], 1e-5)
        parts = frame @ motion.linear, radii * (frame @ motion.angular)
        jacobian = jnp.concatenate(parts, 1)[:, :rows]
        responses = motion.response(jacobian[:, :3])
        response = positive(responses.mean(1))
        drift = scene.timestep * motion.swerve
        drift += jnp.where(of_pair(self._pushed), scene.mocap_speed, 0)
        # An overlap that no joint can undo is left alone. Pushing on it would lock the joints.
        recovery = jnp.where(responses[:, 0] > 1e-6 * response, RECOVERY_SPEED + drift, 0)
        closing = jnp.maximum(items.gap / scene.timestep, -recovery)
        preload = closing - items.gap / scene.timestep
        closing += relaxation.offset * of_pair(self._weights) * response
        energy = relaxation.amount * of_pair(self._energies)
        tolerance = scene.tolerance(response, energy)
        if not self.pool.is_fixed:  # fades out before the contact is culled
            nearness = jnp.clip(
                1 - jax.lax.stop_gradient(items.gap) / of_pair(self.pool.margins), 1e-3, 1
            )
            energy *= nearness**2 * (3 - 2 * nearness)
        gradient = (
            "signorini" if (relaxation.gradient, rows) == ("cone", 1) else relaxation.gradient
        )
        law = contact_law(
            gradient, response, tolerance, friction[:, 0], energy, self._compliance, preload
        )
        return Rows(law, jacobian, jnp.pad(closing[:, None], ((0, 0), (0, rows - 1))))

    def stiffness(
        self, scene: Scene, items: Slots, jacobian: jax.Array, gain: jax.Array
    ) -> jax.Array:
        """Several contacts at the end of a long limb add up as the inertias of a composite body."""
        if self._owners is None:
            return super().stiffness(scene, items, jacobian, gain)
        dynamics, motions = self._dynamics, scene.data.cdof
        arms = items.position - scene.data.subtree_com[dynamics.model.body_rootid[self._owners]]
        frame = frame_from_normal(items.normal)
        wrenches = jnp.concatenate([jnp.cross(arms[:, None], frame), frame], -1)
        composite = jnp.einsum(
            "ni,nab->iab", 1.0 * dynamics.moved_by[self._owners], wrenches.mT @ (gain @ wrenches)
        )
        is_above = dynamics.moved_by[dynamics.model.dof_bodyid].T
        columns, rows = (
            jnp.einsum("iab,ib->ia", composite, motions),
            jnp.einsum("iab,ia->ib", composite, motions),
        )
        return jnp.where(is_above, motions @ columns.T, rows @ motions.T)

    def _to_local(self, world: jax.Array, items: Slots) -> jax.Array:
        local = world.reshape(len(world), -1, 3) @ frame_from_normal(items.normal).mT
        return local.reshape(world.shape)[:, : self.pool.rows]

    def _to_world(self, impulse: jax.Array, items: Slots) -> jax.Array:
        local = jnp.pad(impulse, ((0, 0), (0, -self.pool.rows % 3)))
        world = local.reshape(len(local), -1, 3) @ frame_from_normal(items.normal)
        return world.reshape(local.shape)

    def recall(self, scene: Scene, memory: Memory, located: Located) -> jax.Array:
        def in_frame(items: Slots, _: None) -> tuple[jax.Array, None]:
            world = memory.impulse if memory.key is None else _matching(memory, items.key[0])
            return self._to_local(world, items), None

        return sweep(located.used, in_frame, located.items)[0]

    def remember(self, scene: Scene, impulse: jax.Array, located: Located, old: Any) -> Memory:
        def in_world(inputs: Any, _: None) -> tuple[Any, None]:
            return (self._to_world(*inputs), inputs[1].key.astype(float)), None

        world, key = fold(located.used, in_world, (impulse, located.items))[0]
        if located.used is None:
            return Memory(world, None, None)
        return Memory(world, key, jnp.asarray(located.used, float))


def _matching(memory: Any, key: jax.Array) -> jax.Array:
    """(1, n): the last impulse of the contact with this key, or zero for a new one."""

    def match(inputs: Any, found: jax.Array) -> tuple[None, jax.Array]:
        return None, jnp.where(inputs[0][:, None] == key, inputs[1], found)

    nothing = jnp.zeros_like(memory.impulse[:1])
    return sweep(memory.used.astype(jnp.int32), match, (memory.key, memory.impulse), nothing)[1]
