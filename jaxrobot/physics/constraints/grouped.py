"""Contacts sorted by their pair of bodies, for the forward pass among many loose bodies.

A contact's rows then act on the pair's relative twist, so its cost does not depend on the number
of freedoms. The derivative reads the same memory as `ContactSource`, and uses its dense rows.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.physics.collision import POINTS, Pool, Slots
from jaxrobot.physics.collision.broad_phase import when
from jaxrobot.physics.constraints.contacts import ContactSource, Memory, Motion
from jaxrobot.physics.constraints.source import Located, Scene
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.solvers.blocks import SIZE, Blocks, at, each, put
from jaxrobot.solvers.rows import Groups, Rows, Span, sweep, unfilled

_KEYS_AT_ONCE, _NOWHERE = 16, 2**30
_MAX_ROOM = 3000  # slots, beyond which the groups are packed


def loose_blocks(model: mujoco.MjModel, coupled: np.ndarray) -> Blocks:
    """A block for each free body, last ones first, and then the other freedoms by sixes."""
    trees = [np.flatnonzero(model.dof_treeid == tree) for tree in range(model.ntree)]
    loose = [tree for tree in reversed(trees) if len(tree) == SIZE]
    rest = np.array([dof for tree in trees if len(tree) != SIZE for dof in tree], int)
    return Blocks([*loose, *(rest[k : k + SIZE] for k in range(0, len(rest), SIZE))], coupled)


class _Pair(NamedTuple):
    """A group's twist, about an origin near its contacts, since float32 needs short arms."""

    origin: jax.Array
    mobility: jax.Array  # (6, 6): Jacobi's estimate of the inverse inertia
    swerve: jax.Array  # of the origin, and per metre from it


class GroupedContacts(ContactSource):
    def __init__(self, dynamics: Dynamics, pool: Pool, stiffness: float, blocks: Blocks) -> None:
        super().__init__(dynamics, pool, stiffness)
        model, self._blocks = dynamics.model, blocks
        welded = model.body_weldid[pool.bodies]
        pairs, self._group_of = np.unique(np.sort(welded), axis=0, return_inverse=True)
        self._signs = np.where(welded[:, 0] < welded[:, 1], 1.0, -1.0)
        extent = np.zeros(model.nbody)
        reach = np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound
        np.maximum.at(extent, model.body_weldid[model.geom_bodyid], reach)
        extent[model.body_treeid < 0] = np.inf
        self._origins = pairs[np.arange(len(pairs)), extent[pairs].argmin(1)].astype(np.int32)
        acts = 1.0 * dynamics.moved_by[pairs[:, 1]] - dynamics.moved_by[pairs[:, 0]]
        members = [blocks.touched(row != 0) for row in acts]
        self._bounds = np.cumsum([0, *map(len, members)], dtype=np.int32)
        self._members = np.concatenate(members, dtype=np.int32)
        owners = np.repeat(np.arange(len(pairs)), np.diff(self._bounds))
        self._acts = np.pad(acts, ((0, 0), (0, 1)))[owners[:, None], blocks.slots[self._members]]
        # With room of its own for each group, the lanes of a CPU read their contacts together.
        room = np.minimum(np.bincount(self._group_of, pool.candidates), pool.size).astype(np.int32)
        is_packed = jax.default_backend() != "cpu" or room.sum() > _MAX_ROOM
        self._starts = None if is_packed else np.cumsum(room, dtype=np.int32) - room
        self._room = pool.size if is_packed else int(room.sum())

    def locate(self, scene: Scene, solved: Memory | None = None) -> Located:
        found = super().locate(scene)
        slots, zeros = found.items, jnp.zeros(len(self._origins), jnp.int32)

        def rank(slot: Slots, counts: jax.Array) -> Any:
            group = at(self._group_of.astype(np.int32), slot.key[0] // POINTS)
            return (group[None], at(counts, group)[None]), put(counts, group, at(counts, group) + 1)

        (group_of, ranks), counts = sweep(found.used, rank, slots, zeros)
        starts = jnp.cumsum(counts) - counts if self._starts is None else self._starts

        def enter(slot: jax.Array, order: jax.Array) -> jax.Array:
            return put(order, at(starts, at(group_of, slot)) + at(ranks, slot), slot)

        order = jax.lax.empty((self._room,), jnp.int32)
        order = jax.lax.fori_loop(jnp.int32(0), found.used, enter, order)
        groups = Groups(starts, counts, self._blocks, self._bounds, self._members, None)

        def fetch(slot: jax.Array, _: None) -> tuple[Slots, None]:
            return jax.tree.map(lambda x: at(x, slot[0])[None], slots), None

        groups, pairs = self._with_twists(scene, groups)
        return Located((sweep(groups, fetch, order)[0], pairs), groups, found.overflowed)

    def _with_twists(self, scene: Scene, groups: Groups) -> tuple[Groups, _Pair]:
        data, model = scene.data, self._dynamics.model
        centres = data.subtree_com[model.body_rootid[model.dof_bodyid]]
        freedoms = data.cdof, centres, 1 / jnp.diag(scene.inertia), self._turns * data.qvel**2
        freedoms = jax.tree.map(self._blocks.split, freedoms)

        def add_group(group: jax.Array, _: Span, carry: Any) -> Any:
            def add_entry(entry: jax.Array, block: jax.Array, carry: Any) -> Any:
                (bases, pair), signs = carry, at(self._acts, entry)
                motions, centres, lightness, spins = (at(x, block) for x in freedoms)
                linear = motions[:, 3:] + jnp.cross(motions[:, :3], pair.origin - centres)
                basis = signs * jnp.hstack([linear, motions[:, :3]]).T
                mobility = pair.mobility + (basis * lightness) @ basis.T
                swerve = pair.swerve + jnp.abs(basis).reshape(2, 3, SIZE).sum(1) @ spins
                return put(bases, entry, basis), _Pair(pair.origin, mobility, swerve)

            first = _Pair(at(data.xpos, at(self._origins, group)), jnp.zeros((6, 6)), jnp.zeros(2))
            bases, pair = groups.over_entries(group, add_entry, (carry[0], first))
            return bases, jax.tree.map(lambda x, new: put(x, group, new), carry[1], pair)

        def empty(*shape: int) -> jax.Array:
            return jax.lax.empty(shape, data.qvel.dtype)

        count = len(self._origins)
        room = _Pair(empty(count, 3), empty(count, 6, 6), empty(count, 2))
        bases, pairs = groups.visit(add_group, (empty(len(self._members), 6, SIZE), room))
        return dataclasses.replace(groups, bases=bases), pairs

    def _twist_rows(self, scene: Scene, pair: _Pair, items: Slots) -> Rows:
        arm, sign = items.position[0] - pair.origin, at(self._signs, items.key[0] // POINTS)
        unit = np.eye(3)
        linear, angular = jnp.hstack([unit, jnp.cross(unit, arm).T]), np.hstack([0 * unit, unit])
        motion = Motion(
            sign * linear[None],
            sign * angular[None],
            lambda jacobian: jnp.sum((jacobian @ pair.mobility) * jacobian, -1),
            pair.swerve[:1] + pair.swerve[1] * jnp.abs(arm).sum(),
        )
        return self._rows(scene, items, motion)

    def all_rows(self, scene: Scene, located: Located) -> Rows:
        (slots, pairs), groups = located.items, located.used
        assert isinstance(groups, Groups)

        def rows_of(group: Any) -> Any:
            pair = jax.tree.map(lambda x: at(x, group), pairs)
            return lambda items, *_: (self._twist_rows(scene, pair, items), None)

        return groups.visit(
            lambda group, span, rows: sweep(span, rows_of(group), slots, into=rows)[0],
            unfilled(rows_of(0), slots),
        )

    def recall(self, scene: Scene, memory: Any, located: Located) -> jax.Array:
        used, numbers = memory.used.astype(jnp.int32), np.arange(_KEYS_AT_ONCE, dtype=np.int32)
        keys = jnp.pad(memory.key, (0, -self.pool.size % _KEYS_AT_ONCE)).reshape(-1, _KEYS_AT_ONCE)

        def in_frame(items: Slots, _: None) -> tuple[jax.Array, None]:
            def search(row: jax.Array, slot: jax.Array) -> jax.Array:
                found = jnp.where(at(keys, row) == items.key[0], numbers, _NOWHERE).min()
                return jnp.minimum(slot, row * _KEYS_AT_ONCE + found)

            rows = jax.lax.div(used + _KEYS_AT_ONCE - 1, jnp.int32(_KEYS_AT_ONCE))
            slot = jax.lax.fori_loop(jnp.int32(0), rows, search, jnp.int32(_NOWHERE))
            world = jnp.where(slot < used, at(memory.impulse, slot), 0)
            return self._to_local(world[None], items), None

        return sweep(located.used, in_frame, located.items[0])[0]

    def remember(self, scene: Scene, impulse: jax.Array, located: Located, old: Any) -> Memory:
        def add(kept: Any, world: jax.Array, key: jax.Array) -> Any:
            worlds, keys, used = kept
            return put(worlds, used, world), put(keys, used, key.astype(float)), used + 1

        def append(inputs: Any, kept: Any) -> Any:
            return None, add(kept, self._to_world(*inputs)[0], inputs[1].key[0])

        def sleeps(slot: jax.Array) -> jax.Array:
            bodies = at(self.pool.bodies, at(old.key, slot).astype(jnp.int32) // POINTS)
            return jnp.asarray(scene.asleep)[bodies].any()

        def keep(slot: jax.Array, kept: Any) -> Any:
            has_room = kept[2] < self.pool.size
            return when(
                has_room, lambda kept: add(kept, at(old.impulse, slot), at(old.key, slot)), kept
            )

        blank = *self.blank()[:2], jnp.int32(0)
        kept = sweep(located.used, append, (impulse, located.items[0]), blank)[1]
        if scene.asleep is not None:
            kept = each(0, old.used, sleeps, keep, kept)
        worlds, keys, used = kept
        return Memory(worlds, keys, used.astype(float))
