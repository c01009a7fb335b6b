"""Draw an episode: an errand, a start and its mishaps, with the report that would be right."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.fetch import disturbances
from jaxrobot.envs.fetch.disturbances import Disturbances, Mishaps
from jaxrobot.envs.fetch.errands import Errand
from jaxrobot.envs.fetch.interface import COLOURS, Ending, turned
from jaxrobot.envs.fetch.referee import Referee
from jaxrobot.envs.fetch.site import CUP_HALF, CUP_SLOTS, TABLE_HEIGHT, Site
from jaxrobot.errors import InputError
from jaxrobot.geometry import quaternion

_CUP_YAW = 0.15  # rad, either way


class Task(NamedTuple):
    """What an instruction truly asks for."""

    instruction: Any
    expected: Any  # the right `Ending`
    cup: Any  # an index into the site's cups, or −1
    goal: Any  # x, y and yaw of the table to put it on, or else of the node to drive to


class Scenario(NamedTuple):
    task: Task
    table: Any  # the pose of the one whose cups are simulated
    cups: Any  # which of the site's cups those are
    colours: Any
    door: Any  # the index of the one that will close, or −1
    door_pose: Any
    closes_late: Any  # on the way back
    mishaps: Mishaps


def upright(yaw: Any) -> jax.Array:
    return quaternion.from_rotation_vector(yaw * np.array([0.0, 0, 1]))


class Scenarios:
    """Its tables stay outside the kernels, so another instruction compiles no physics."""

    def __init__(self, site: Site, errands: Sequence[Errand], shares: np.ndarray) -> None:
        self._site, self._bounds, referee = site, np.cumsum(shares)[:-1], Referee(site)
        if not len(referee.starts):
            raise InputError("No lane of the graph is wide enough for the robot.")
        self._starts = site.building.positions[referee.starts]
        self._endings = np.array([referee.endings(errand) for errand in errands])
        self._closures = np.array([referee.closures(errand) for errand in errands])
        lengths = np.array([referee.length(e) for e in errands if e.ending == Ending.DONE])
        self.longest = float(lengths[np.isfinite(lengths)].max(initial=0))
        tasks = [
            Task(number, int(errand.ending), errand.cup, self._goal(errand))
            for number, errand in enumerate(errands)
        ]
        self._tasks = jax.tree.map(lambda *rows: np.array(rows), *tasks)

    def _goal(self, errand: Errand) -> np.ndarray:
        if errand.cup < 0:
            return np.append(self._site.building.positions[errand.node], 0)
        return self._site.table_poses[errand.destination]

    def task(self, instruction: Any) -> Task:
        return jax.tree.map(lambda rows: jnp.asarray(rows)[instruction], self._tasks)

    def draw(self, shares: Disturbances, key: jax.Array) -> tuple[Scenario, jax.Array, jax.Array]:
        """With the base's pose, and a row of position and quaternion for each cup."""
        site, (own_key, mishap_key) = self._site, jax.random.split(key)
        (errand, where, heading, first), yaws = jnp.split(jax.random.uniform(own_key, (7,)), [4])
        number, start = jnp.sum(errand >= self._bounds), (where * len(self._starts)).astype(int)
        mishaps = disturbances.draw(shares, jnp.asarray(self._closures)[number, start], mishap_key)
        expected = jnp.asarray(self._endings)[number, start, mishaps.closure].astype(jnp.int32)
        task = self.task(number)._replace(expected=expected)
        mishaps = mishaps._replace(shift=mishaps.shift * (task.cup >= 0))
        count = len(CUP_SLOTS)
        slots = (np.arange(count) + (first * count).astype(int)) % count  # no order is a hint
        cups = jnp.maximum(task.cup, 0) // count * count + slots
        table = jnp.asarray(site.table_poses[[cup.table for cup in site.cups]])[cups[0]]
        colours = jnp.array([COLOURS.index(cup.colour) for cup in site.cups])[cups]
        closes_late = mishaps.closure > len(site.doors)
        door = mishaps.closure - 1 - closes_late * len(site.doors)
        door_pose = jnp.asarray(np.vstack([site.doors, np.zeros(3)]))[door]

        def place(cup: jax.Array, slot: jax.Array, yaw: jax.Array) -> jax.Array:
            offset = turned(jnp.stack([0, jnp.asarray(CUP_SLOTS)[slot]]), table[2])
            point = table[:2] + offset + (cup == task.cup) * mishaps.shift
            turn = upright(table[2] + _CUP_YAW * (2 * yaw - 1))
            return jnp.concatenate([point, jnp.full(1, TABLE_HEIGHT + CUP_HALF[2]), turn])

        base = jnp.append(jnp.asarray(self._starts)[start], np.pi * (2 * heading - 1))
        scenario = Scenario(task, table, cups, colours, door, door_pose, closes_late, mishaps)
        return scenario, base, jax.vmap(place)(cups, slots, yaws)
