"""Which errands can be done, judged from the true walls, tables and doors.

It shares no code with the policy: not the router, the measured widths or the planner.
"""

import functools
from typing import Any

import numpy as np

from jaxrobot.envs.fetch.errands import Errand
from jaxrobot.envs.fetch.interface import FOOTPRINTS, MARGIN, Ending
from jaxrobot.envs.fetch.site import DOOR_HALF, TABLE_HALF, Site, axes, distance_to_box
from jaxrobot.formats.occupancy import FREE, Grid

_SPACING = 0.02  # m, between the points at which a lane is tried
_RADII = FOOTPRINTS / 2 + MARGIN - 1e-6


def solid_corners(grid: Grid) -> np.ndarray:
    """For each corner of a cell, whether it touches a wall. Nothing beyond the grid is free."""
    free = np.pad(grid.cells == FREE, 1)
    return ~(free[1:, 1:] & free[:-1, 1:] & free[1:, :-1] & free[:-1, :-1])


def _outline(grid: Grid) -> Any:
    from scipy.ndimage import binary_erosion
    from scipy.spatial import KDTree

    solid = solid_corners(grid)
    corners = np.argwhere(solid & ~binary_erosion(solid))[:, ::-1]
    return KDTree(grid.origin[:2] + grid.resolution * corners @ axes(grid.origin[2]))


class Referee:
    """A closure is 0 for none, 1 + d for door d on the way out, or that plus the number of doors
    for the way back."""

    def __init__(self, site: Site) -> None:
        self._site, graph, walls = site, site.building.graph, _outline(site.walls)
        self._ends, points = graph.ends(), graph.positions()
        self._lengths = np.linalg.norm(np.subtract(*points[self._ends.T]), axis=1)
        self._is_shut = np.array([edge.closed for edge in graph.edges])
        rooms, door_rooms = [], []
        for edge, length in zip(graph.edges, self._lengths, strict=True):
            lane = np.linspace(points[edge.start], points[edge.end], int(length / _SPACING) + 2)
            stated = [np.inf if edge.width is None else edge.width]
            stated += [graph.doors.get(door, np.inf) for door in edge.doors]
            tables = [distance_to_box(lane, pose, TABLE_HALF).min() for pose in site.table_poses]
            to_wall = walls.query(lane)[0].min() * self._is_on_floor(lane[0])
            rooms.append(min(to_wall, min(stated) / 2, *tables))
            door_rooms.append([distance_to_box(lane, door, DOOR_HALF).min() for door in site.doors])
        self._rooms = np.array(rooms)
        self._door_rooms = np.column_stack([np.array(door_rooms), np.full(len(rooms), np.inf)]).T
        self._search = functools.cache(self._shortest)
        self.starts = np.unique(self._ends[self._rooms >= _RADII[0], 0])

    def _is_on_floor(self, point: np.ndarray) -> bool:
        grid = self._site.walls
        cell = np.floor(grid.to_cells(point)).astype(int)[::-1]
        return ((cell >= 0) & (cell < grid.cells.shape)).all() and grid.cells[tuple(cell)] == FREE

    def _shortest(self, goal: int, load: int, door: int, waived: int = 0) -> tuple[Any, Any]:
        """Each node's distance to `goal`, and the next node. `waived`: 1 doors, 2 widths too."""
        from scipy.sparse import csgraph

        is_open = ~self._is_shut & (self._door_rooms[door] >= _RADII[load]) | (waived > 0)
        usable = is_open & ((self._rooms >= _RADII[load]) | (waived > 1))
        lengths = np.zeros((len(self._site.building.positions),) * 2)
        lengths[tuple(self._ends[usable].T)] = self._lengths[usable] + 1e-6
        return csgraph.dijkstra(lengths.T, indices=goal, return_predecessors=True)

    def _legs(self, errand: Errand) -> list[tuple[Any, int]]:
        """Where each begins, for every start, and where it ends."""
        out = self.starts, errand.node
        if errand.cup < 0:
            return [out]
        return [out, (0 * self.starts + errand.node, self._site.tables[errand.destination].node)]

    def length(self, errand: Errand, doors: tuple[int, int] = (-1, -1), waived: int = 0) -> Any:
        """For each start, with a closed door on each leg. It is infinite if there is no way."""
        return sum(
            self._search(goal, load, doors[load], waived)[0][starts]
            for load, (starts, goal) in enumerate(self._legs(errand))
        )

    def endings(self, errand: Errand) -> np.ndarray:
        """The right report, by start and closure."""
        doors = range(len(self._site.doors))
        closures = [(-1, -1), *((door, door) for door in doors), *((-1, door) for door in doors)]
        is_possible = np.column_stack([self.length(errand, pair) < np.inf for pair in closures])
        fits, is_joined = (self.length(errand, waived=n)[:, None] < np.inf for n in (1, 2))
        return np.select(
            [np.array(errand.ending != Ending.DONE), is_possible, fits, is_joined],
            [errand.ending, Ending.DONE, Ending.DOOR_CLOSED, Ending.TOO_NARROW],
            Ending.NO_ROUTE,
        ).astype(np.int8)

    def closures(self, errand: Errand) -> np.ndarray:
        """By start and closure: whether the shortest way goes through that door."""
        found = np.zeros((len(self.starts), 2, len(self._site.doors)), bool)
        for load, (starts, goal) in enumerate(self._legs(errand) * (errand.ending == Ending.DONE)):
            following = self._search(goal, load, -1)[1]
            is_taken = following[self._ends[:, 0]] == self._ends[:, 1]
            crosses = np.zeros((len(following), len(self._site.doors)), bool)
            crosses[self._ends[is_taken, 0]] = self._door_rooms[:-1, is_taken].T == 0
            nodes = starts
            while (following[nodes] >= 0).any():
                found[:, load] |= crosses[nodes]
                nodes = np.where(following[nodes] >= 0, following[nodes], nodes)
        return np.pad(found.reshape(len(found), -1), ((0, 0), (1, 0)))
