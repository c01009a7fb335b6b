"""A building with tables, cups and doors that can close."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrobot.envs.building import Building, Item, ObjectPose, Place
from jaxrobot.formats.graph import Graph
from jaxrobot.formats.occupancy import OCCUPIED, Grid

TABLE_AHEAD = 1.05  # m, from a table's node to its centre
TABLE_HALF = np.array([0.25, 0.5])  # along the robot's heading, and across it
TABLE_HEIGHT = 0.5
CUP_HALF = np.array([0.025, 0.025, 0.045])
CUP_SLOTS = np.array([0.28, 0, -0.28])  # to the left of the centre, for a robot that faces it
DOOR_HALF = np.array([0.02, 0.7])  # along the lane, and across it


class Table(NamedTuple):
    """It stands ahead of a robot that is at `node` with this heading."""

    node: int
    heading: float
    names: tuple[str, str]  # of its place, in English and in Korean
    colours: tuple[str, ...] = ()  # of its three cups from the left, if it has cups


class Cup(NamedTuple):
    id: str
    table: int
    slot: int
    colour: str
    position: np.ndarray


def axes(heading: float) -> np.ndarray:
    """Rows: ahead, and to the left."""
    cos, sin = np.cos(heading), np.sin(heading)
    return np.array([[cos, sin], [-sin, cos]])


def distance_to_box(points: Any, pose: Any, half: Any, xp: Any = np) -> Any:
    """To a rectangle at x, y and yaw, and zero inside it. `xp` is NumPy or its JAX twin."""
    x, y = points[..., 0] - pose[0], points[..., 1] - pose[1]
    cos, sin = xp.cos(pose[2]), xp.sin(pose[2])
    along, across = abs(cos * x + sin * y) - half[0], abs(cos * y - sin * x) - half[1]
    return xp.sqrt(xp.maximum(along, 0) ** 2 + xp.maximum(across, 0) ** 2)


def cell_centres(grid: Grid) -> np.ndarray:
    """(rows, columns, 2), on the map."""
    cells = np.moveaxis(np.indices(grid.cells.shape)[::-1], 0, -1) + 0.5
    return grid.origin[:2] + grid.resolution * cells @ axes(grid.origin[2])


def table_pose(graph: Graph, node: int, heading: float) -> np.ndarray:
    return np.append(graph.positions()[node] + TABLE_AHEAD * axes(heading)[0], heading)


class Site:
    """Cups go to the first table that has none, unless an instruction names another.

    Args:
        graph: the lanes on which the robot drives.
        walls: everything that is not free is a wall.
        tables: they are added to the `building`'s grid and registry.
        doors: a row of x, y and the lane's heading for each.
    """

    def __init__(self, graph: Graph, walls: Grid, tables: Sequence[Table], doors: Any) -> None:
        self.walls, self.tables = walls, tuple(tables)
        self.doors = np.reshape(np.asarray(doors, float), (-1, 3))
        self.table_poses = np.array([table_pose(graph, t.node, t.heading) for t in tables])
        self.free_tables = [number for number, table in enumerate(tables) if not table.colours]
        self.cups: list[Cup] = []
        entries: list[Place | Item] = []
        cells, centres = walls.cells.copy(), cell_centres(walls)
        for number, (table, pose) in enumerate(zip(tables, self.table_poses, strict=True)):
            cells[distance_to_box(centres, pose, TABLE_HALF) == 0] = OCCUPIED
            room = str(graph.nodes[table.node].id)
            name = f"table_{room}"
            entries.append(Place(name, ("table", "작업대", "탁자"), within=room, node=table.node))
            for slot, colour in enumerate(table.colours):
                position = pose[:2] + CUP_SLOTS[slot] * axes(table.heading)[1]
                cup = Cup(f"cup_{len(self.cups) + 1}", number, slot, colour, position)
                seen = ObjectPose((*position, TABLE_HEIGHT + CUP_HALF[2]), frame=graph.frame)
                entries.append(
                    Item(cup.id, ("cup", "컵"), attributes=(colour,), within=name, pose=seen)
                )
                self.cups.append(cup)
        self.building = Building(graph, dataclasses.replace(walls, cells=cells), entries)

    def table_at(self, node: int | None) -> int | None:
        return next((n for n, table in enumerate(self.tables) if table.node == node), None)
