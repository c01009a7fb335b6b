"""Contacts in fixed numbers of slots. A pool holds the contacts that have the same rows."""

import collections
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.geometry import Shape, boxes, fields, norm, separation
from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.manifold import Points
from jaxrobot.physics.collision.broad_phase import Bodies, visit_near, when
from jaxrobot.physics.collision.geoms import POINTS, Geoms
from jaxrobot.physics.collision.pairs import Pair, Test, list_pairs, touching_geoms

_MAX_FIXED = 12  # candidates that are cheaper to keep than to search
_MARGIN = 0.002  # m, beside what 5 g adds in a step; less for a small geom


class Slots(NamedTuple):
    """The first `used` slots hold contacts. A normal points from the first geom to the second."""

    key: jax.Array  # pair·POINTS + feature: a contact's identity from step to step
    gap: jax.Array
    position: jax.Array
    normal: jax.Array
    used: jax.Array | None  # None: all of them, always
    overflowed: Any = False


class Pool:
    """Pairs of geoms with one number of rows.

    A fixed pool has a slot for each candidate, and is unrolled with its sparse Jacobians. Any
    other finds its contacts with a broad phase, and loops over those that it found.
    """

    def __init__(
        self, geoms: Geoms, pairs: Sequence[Pair], slots: int | None, margin: float | None
    ) -> None:
        bodies = geoms.model.geom_bodyid
        self._geoms, self.rows = geoms, pairs[0].rows
        self._pairs = sorted(pairs, key=lambda pair: (pair.test, *bodies[list(pair.geoms)]))
        self.candidates = np.array([pair.test.points for pair in self._pairs])
        self.geoms = np.array([pair.geoms for pair in self._pairs])
        self.bodies = bodies[self.geoms]
        self.frictions = np.array([pair.frictions for pair in self._pairs])
        self.sizes = geoms.bound[self.geoms].min(1)
        self.margins = np.minimum(_MARGIN, self.sizes / 4) + 50 * geoms.model.opt.timestep**2
        self.is_tight = margin is not None
        self.margins = self.margins if margin is None else np.full(len(pairs), margin)
        self._skins = np.array([pair.skin for pair in self._pairs])
        runs = itertools.groupby(range(len(pairs)), lambda number: self._pairs[number].test)
        self._runs = {test: np.array(list(numbers)) for test, numbers in runs}
        keys = [POINTS * run[:, None] + np.arange(test.points) for test, run in self._runs.items()]
        self.keys = np.concatenate([key.ravel() for key in keys])
        self.is_fixed = slots is None
        self.size = len(self.keys) if slots is None else min(slots, len(self.keys))

    def _place(self, test: Test, pair: Any, *owners: Bodies) -> list[Convex]:
        geoms = jnp.asarray(self.geoms)[pair]
        solids = [
            self._geoms.place(geom, body.position, body.rotation, test.has_mesh)
            for geom, body in zip(geoms, owners, strict=True)
        ]
        if test.of_boxes:  # known zeros take the other shapes out of the kernel
            return [solid.replace(disc=jnp.zeros(()), rounding=jnp.zeros(())) for solid in solids]
        return solids

    def _run(self, test: Test, pair: Any, solids: Sequence[Convex]) -> Points:
        part = jnp.asarray([pair.part for pair in self._pairs])[pair]
        size, skin = (jnp.asarray(table, float)[pair] for table in (self.sizes, self._skins))
        points = test.run(self._geoms, solids[0], solids[1], part, size)
        return points._replace(gap=points.gap - skin)

    def _test(self, test: Test, pair: Any, bodies: Bodies) -> Points:
        owners = map(bodies.at, jnp.asarray(self.bodies)[pair])
        return self._run(test, pair, self._place(test, pair, *owners))

    def find(self, bodies: Bodies, timestep: float, asleep: jax.Array | None = None) -> Slots:
        """The contacts within reach. Only a fixed pool's are differentiable: see `measure`."""
        if self.is_fixed:
            found = [
                jax.vmap(functools.partial(self._test, test, bodies=bodies))(run)
                for test, run in self._runs.items()
            ]
            gap, position, normal, valid = (
                jnp.concatenate([jax.lax.collapse(x, 0, 2) for x in column])
                for column in zip(*found, strict=True)
            )
            return Slots(
                jnp.asarray(self.keys), jnp.where(valid, gap, fields.FAR), position, normal, None
            )
        bodies = jax.lax.stop_gradient(bodies)
        table = jnp.zeros((self.size, 8 + self.is_tight)), jnp.int32(0), jnp.array(False)
        for test, run in self._runs.items():
            visit = functools.partial(self._visit, test, int(run[0]), timestep)
            pairs = self._pairs[run[0] : run[-1] + 1]
            table = visit_near(
                self._geoms,
                pairs,
                (self.margins + self._skins)[run],
                bodies,
                timestep,
                visit,
                table,
                asleep,
            )
        rows, count, overflowed = table
        return Slots(
            rows[:, 0].astype(jnp.int32), rows[:, 7], rows[:, 1:4], rows[:, 4:7], count, overflowed
        )

    def _visit(
        self,
        test: Test,
        first: int,
        timestep: float,
        number: jax.Array,
        a: Bodies,
        b: Bodies,
        reach: jax.Array,
        table: Any,
    ) -> Any:
        pair = first + number
        solids = self._place(test, pair, a, b)

        def collect(table: Any) -> Any:
            points = self._run(test, pair, solids)
            keys = POINTS * pair + jnp.arange(len(points.gap))
            columns = [keys, points.position, points.normal, points.gap]
            limit = reach - jnp.asarray(self._skins, float)[pair]
            if self.is_tight:
                closing = a.velocity_at(points.position) - b.velocity_at(points.position)
                approach = timestep * jnp.sum(closing * points.normal, 1)
                # Another contact can turn a part of the sliding towards this one.
                limit = 2 * jnp.maximum(approach, 0) + timestep * norm(closing) / 4
                limit += jnp.asarray(self.margins, float)[pair]
                columns.append(points.gap - jnp.clip(approach, 0, 0.9 * points.gap))
            rows = jnp.column_stack(columns)
            near = points.valid & (points.gap < limit)

            def add_each(table: Any) -> Any:
                def add(k: jax.Array, table: Any) -> Any:
                    return when(near[k], functools.partial(_add, rows[k]), table)

                return jax.lax.fori_loop(0, len(rows), add, table)

            return when(near.any(), add_each, table)

        if not test.is_convex:
            return collect(table)

        def look_closer(table: Any) -> Any:
            at_least = separation.first_guess(*solids)[1] - solids[0].rounding - solids[1].rounding
            return when(at_least < reach, collect, table)

        if test.has_mesh:
            return look_closer(table)
        may_touch = boxes.least_distance(*solids) < reach
        return when(may_touch, collect if test.of_boxes else look_closer, table)

    def measure(self, bodies: Bodies, keys: jax.Array, count: jax.Array) -> Slots:
        """The geometry of known contacts, with its derivative."""
        ends = np.array([run[-1] for run in self._runs.values()])

        def nothing(_key: jax.Array) -> tuple[jax.Array, ...]:
            return jnp.array(fields.FAR), jnp.zeros(3), jnp.eye(3)[2]

        def one(test: Test, key: jax.Array) -> tuple[jax.Array, ...]:
            run = self._runs[test]
            points = self._test(test, jnp.clip(key // POINTS, run[0], run[-1]), bodies)
            chosen = np.arange(len(points.gap)) == key % POINTS
            return tuple(jnp.sum(jnp.where(chosen, x.T, 0), -1) for x in points[:3])

        branches = [nothing, *(jax.checkpoint(functools.partial(one, test)) for test in self._runs)]
        which = jnp.where(
            np.arange(self.size) < count, 1 + jnp.sum(keys[:, None] // POINTS > ends, 1), 0
        )
        gap, position, normal = jax.lax.map(
            lambda row: jax.lax.switch(row[0], branches, row[1]), (which, keys)
        )
        return Slots(keys, gap, position, normal, count)


def _add(row: jax.Array, table: Any) -> Any:
    """Append a contact. In a full table it replaces the furthest by the last column, if any is."""
    rows, count, overflowed = table
    full = count == len(rows)

    def furthest() -> jax.Array:
        def further(slot: jax.Array, worst: Any) -> Any:
            return jnp.maximum(rows[slot, -1], worst[0]), jnp.where(
                rows[slot, -1] > worst[0], slot, worst[1]
            )

        return jax.lax.fori_loop(jnp.int32(0), len(rows), further, (row[-1], count))[1]

    slot = jax.lax.cond(full, furthest, lambda: count)
    return rows.at[slot].set(row, mode="drop"), count + ~full, overflowed | full


class Collision:
    """A model's pools. `slots` is the size of each that is not fixed."""

    def __init__(
        self, model: mujoco.MjModel, shapes: Mapping[str, Shape], slots: int, margin: float | None
    ) -> None:
        self.pools: list[Pool] = []
        touching = touching_geoms(model)
        if not (len(touching) or shapes):
            return
        self.geoms = geoms = Geoms(model, np.unique(touching[:, :2]), shapes)
        grouped = collections.defaultdict(list)
        for pair in list_pairs(geoms, touching):
            on_ground = pair.test.field.name in ("plane", "hfield")
            grouped[pair.rows, on_ground].append(pair)
        searched: dict[int, list[Pair]] = collections.defaultdict(list)
        for (rows, on_ground), pairs in grouped.items():
            if on_ground and (pool := Pool(geoms, pairs, None, margin)).size <= _MAX_FIXED:
                self.pools.append(pool)
            else:
                searched[rows] += pairs
        self.pools += [Pool(geoms, pairs, slots, margin) for pairs in searched.values()]
