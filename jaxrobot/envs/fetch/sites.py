"""The built-in building, and a user's building with tables and doors added."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxrobot.envs.building import Building
from jaxrobot.envs.building.clearance import measure_widths
from jaxrobot.envs.building.planner import listing
from jaxrobot.envs.fetch.interface import FOOTPRINTS, MARGIN
from jaxrobot.envs.fetch.site import (
    DOOR_HALF,
    TABLE_HALF,
    Site,
    Table,
    axes,
    cell_centres,
    distance_to_box,
    table_pose,
)
from jaxrobot.errors import InputError
from jaxrobot.formats.graph import Edge, Graph, Node
from jaxrobot.formats.occupancy import FREE, OCCUPIED, Grid

_CUPS = (("red", "blue", "green"), ("blue", "blue", "white"))
_RESOLUTION = 0.05
_NORTH, _SOUTH = np.pi / 2, -np.pi / 2
_ROOM = FOOTPRINTS[1] / 2 + MARGIN  # around the centre of a loaded robot
_TABLES_APART = 2.0  # m between their centres, so that none stands in another's dock
_MAX_GRAPH, _MAX_CELLS, _MAX_DOORS = 2000, 4_000_000, 64
_MAX_COORDINATE = 250.0  # m: further out, float32 is too coarse for a grasp

_NODES = (
    Node(0, 2.225, 1.7, "kitchen", ("주방",)),
    Node(1, 7.0, 1.6, "office", ("사무실",)),
    Node(2, 2.225, 5.3, "west hall", ("서쪽 복도",)),
    Node(3, 7.0, 5.3, "east hall", ("동쪽 복도",)),
    Node(4, 7.6, 5.3),
    Node(5, 2.225, 7.6, "lab A", ("lab", "실험실", "실험실 A")),
    Node(6, 7.6, 7.8, "lab B", ("lab", "실험실", "실험실 B")),
)
_LANES = ((0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (2, 5), (4, 6), (5, 6))
_FLOORS = (  # from x, to x, from y, to y
    (0.1, 4.45, 0.1, 3.0),  # the kitchen
    (4.55, 9.1, 0.1, 3.0),  # the office
    (4.45, 4.55, 0.95, 2.35),  # the arch between them
    (1.8, 2.65, 3.0, 4.5),  # the narrow corridor
    (6.35, 7.65, 3.0, 4.5),  # the wide one
    (0.1, 9.1, 4.5, 6.05),  # the hall
    (0.1, 4.45, 6.15, 9.3),  # the labs
    (4.55, 9.1, 6.15, 9.3),
    (1.6, 2.85, 6.05, 6.15),  # their three doorways
    (7.0, 8.2, 6.05, 6.15),
    (4.45, 4.55, 7.05, 8.3),
)
_DOORS = (
    (2.225, 3.75, _NORTH),
    (7.0, 3.75, _NORTH),
    (2.225, 6.1, _NORTH),
    (7.6, 6.1, _NORTH),
    (4.5, 7.675, 0.0),
)


def built_in() -> Site:
    """Two labs, a hall, a kitchen and an office. A loaded robot does not fit the short way back."""
    cells = np.full((188, 184), OCCUPIED, np.int8)
    for left, right, bottom, top in np.rint(np.array(_FLOORS) / _RESOLUTION).astype(int):
        cells[bottom:top, left:right] = FREE
    lanes = [ends for lane in _LANES for ends in (lane, lane[::-1])]
    tables = (
        Table(5, _NORTH, ("lab A", "실험실 A"), _CUPS[0]),
        Table(6, _NORTH, ("lab B", "실험실 B"), _CUPS[1]),
        Table(0, _SOUTH, ("the kitchen", "주방")),
        Table(1, _SOUTH, ("the office", "사무실")),
    )
    graph = Graph(_NODES, [Edge(number, *ends) for number, ends in enumerate(lanes)])
    return Site(graph, Grid(cells, _RESOLUTION), tables, _DOORS)


def furnish(building: Building, places: Sequence[str] = ()) -> Site:
    """With a table at each of `places`, of which the first is for deliveries.

    By default there are up to three, as far apart as there is room for. Without a grid, the walls
    are those of the graph.
    """
    graph = building.graph
    if len(graph.nodes) + len(graph.edges) > _MAX_GRAPH:
        raise InputError(f"fetch takes a graph of at most {_MAX_GRAPH:,} nodes and edges.")
    if np.abs(building.positions).max() > _MAX_COORDINATE:
        raise InputError(f"fetch takes nodes within {_MAX_COORDINATE:.0f} m of the map's origin.")
    walls = building.grid or _drawn_walls(graph)
    _check_size(walls.cells.shape)
    building = Building(graph, walls)
    headings = _table_headings(building, walls)
    nodes = [_node(building, name, headings) for name in places] or _spread(building, headings)
    if len(set(nodes)) < max(len(nodes), 2):
        raise InputError(
            "fetch needs tables at two or more different places, with a way between them. "
            "There is room for one at: "
            f"{_labels(building, headings)}."
        )
    tables = [
        Table(node, headings[node], (f"id:{graph.nodes[node].id}",) * 2, colours)
        for node, colours in zip(nodes, itertools.chain([()], itertools.cycle(_CUPS)), strict=False)
    ]
    poses = [table_pose(graph, table.node, table.heading) for table in tables]
    for (a, first), (b, second) in itertools.combinations(zip(nodes, poses, strict=True), 2):
        if np.linalg.norm(first[:2] - second[:2]) < _TABLES_APART:
            raise InputError(f"The tables at {_labels(building, [a, b])} would be too close.")
    return Site(graph, walls, tables, _doors(building, poses))


def _check_size(shape: Sequence[int]) -> None:
    if np.prod(shape) > _MAX_CELLS:
        raise InputError(f"fetch takes a map of at most {_MAX_CELLS:,} cells.")


def _labels(building: Building, nodes: Sequence[int] | dict[int, float]) -> str:
    return listing([building.graph.nodes[node].label for node in nodes]) or "(none)"


def _along(segments: np.ndarray, spacing: float) -> np.ndarray:
    """Points on all the segments."""
    counts = (np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1) / spacing).astype(int) + 2
    return np.vstack(
        [
            np.zeros((0, 2)),
            *(np.linspace(a, b, n) for (a, b), n in zip(segments, counts, strict=True)),
        ]
    )


def _drawn_walls(graph: Graph) -> Grid:
    segments = np.reshape(graph.walls, (-1, 2, 2))
    corners = np.vstack([graph.positions(), *segments])
    low, high = corners.min(0) - 2, corners.max(0) + 2
    shape = np.ceil((high - low) / _RESOLUTION).astype(int)[::-1]
    _check_size(shape)
    grid = Grid(np.full(shape, FREE, np.int8), _RESOLUTION, (low[0], low[1], 0.0))
    columns, rows = grid.to_cells(_along(segments, _RESOLUTION / 2)).astype(int).T
    grid.cells[rows, columns] = OCCUPIED
    return grid


def _table_headings(building: Building, walls: Grid) -> dict[int, float]:
    """The nodes that the robot can leave, and beside which a table blocks no lane."""
    router, found = building.router, {}
    lanes = _along(building.positions[router.ends], 0.1)
    solid = cell_centres(walls)[walls.cells != FREE]
    for node in np.unique(
        router.ends[router.obstructions(False, FOOTPRINTS[0], MARGIN) == 0, 0]
    ).tolist():
        start = building.positions[node]
        near = solid[np.abs(solid - start).max(1) < 2]
        for heading in (_NORTH, _SOUTH, 0.0, np.pi):
            pose = table_pose(building.graph, node, heading)
            docks = start + np.array([[0.6, 0.45], [0.6, 0], [0.6, -0.45]]) @ axes(heading)
            ways = np.array([[start, dock] for dock in docks])
            if (
                distance_to_box(lanes, pose, TABLE_HALF).min() > _ROOM + walls.resolution
                and distance_to_box(near, pose, TABLE_HALF).min(initial=1) > walls.resolution
                and _is_clear(near, ways)
            ):
                found[node] = heading
                break
    tables = [table_pose(building.graph, *pair)[:2] for pair in found.items()]
    is_on_map = measure_widths(walls, np.reshape([[t, t] for t in tables], (-1, 2, 2))) > 0.5
    return dict(itertools.compress(found.items(), is_on_map))


def _is_clear(solid: np.ndarray, ways: np.ndarray) -> bool:
    return np.linalg.norm(_along(ways, 0.1)[:, None] - solid, axis=2).min(initial=1) > _ROOM


def _node(building: Building, name: str, headings: dict[int, float]) -> int:
    nodes = building.registry.nodes[building.registry.matches(name)].tolist()
    if len(nodes) != 1 or nodes[0] not in headings:
        raise InputError(
            f"{name!r} is not the name of one node with room for a table. "
            f"Choose from: {_labels(building, headings)}."
        )
    return nodes[0]


def _spread(building: Building, headings: dict[int, float]) -> list[int]:
    """Among the most nodes between which a loaded robot can drive both ways."""
    from scipy.sparse import coo_array, csgraph

    if not headings:
        return []
    router, nodes = building.router, np.array(list(headings))
    ends = router.ends[router.obstructions(building.closed(), FOOTPRINTS[1], MARGIN) == 0]
    lanes = coo_array((np.ones(len(ends)), ends.T), (router.size, router.size))
    parts = csgraph.connected_components(lanes, connection="strong")[1][nodes]
    nodes = nodes[parts == np.bincount(parts).argmax()]
    points = np.array([table_pose(building.graph, node, headings[node])[:2] for node in nodes])
    chosen = [0]
    while len(chosen) < 3:
        gaps = np.linalg.norm(points[:, None] - points[chosen], axis=2).min(1)
        if gaps.max() < _TABLES_APART:
            break
        chosen.append(int(gaps.argmax()))
    return nodes[chosen].tolist()


def _doors(building: Building, tables: Sequence[np.ndarray]) -> np.ndarray:
    """Across the middle of the lanes that have doors, or of any lanes if none has."""
    has_door = np.array([bool(edge.doors) for edge in building.graph.edges])
    ends = np.unique(np.sort(building.router.ends[has_door | ~has_door.any()]), axis=0)
    first, second = building.positions[ends.T]
    doors = np.column_stack([(first + second) / 2, np.arctan2(*(second - first).T[::-1])])
    docks = np.array([pose[:2] - 0.5 * axes(pose[2])[0] for pose in tables])
    is_free = [
        distance_to_box(building.positions, door, DOOR_HALF).min() > _ROOM + MARGIN
        and distance_to_box(docks, door, DOOR_HALF).min() > 2 * _ROOM
        for door in doors
    ]
    return doors[is_free][:: -(-max(sum(is_free), 1) // _MAX_DOORS)]
