"""One level of an Open-RMF building file, or of a navigation graph generated from one.

Points are complex numbers here, so that one product turns and scales a drawing.
"""

import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrobot.formats.documents import Field, read_yaml
from jaxrobot.formats.graph import Edge, Graph, Node

MAX_DOORS = 2000  # on one level: each is tested against every lane
MAX_FIDUCIALS = 1000  # on one level: every pair of them counts


def read_rmf(
    file: str | pathlib.Path, level: str | None = None, graph_index: int | None = None
) -> Graph:
    """`level`, and the lanes' `graph_index`, may be left out where there is only one."""
    building = read_yaml(pathlib.Path(file))
    levels = building["levels"]
    if not levels.keys():
        levels.expect("the levels of an Open-RMF building or graph")
    if (len(levels.keys()) > 1) if level is None else not levels[level]:
        _refuse_choice(levels, "level", level, levels.keys())
    floor = levels[level or levels.keys()[0]]
    # A generated vertex is [x, y, parameters], and a drawn one is [x, y, z, name, ...].
    is_generated = len(floor["vertices"].items(1)[0].items(3)) == 3
    if is_generated and graph_index is not None:
        floor.refuse("is one generated graph, so it takes no graph index")
    return _generated(building, floor) if is_generated else _drawn(building, floor, graph_index)


def _refuse_choice(field: Field, what: str, given: object, choices: Sequence[object]) -> None:
    cause = f"needs a choice of {what}" if given is None else f"has no {what} {given!r}"
    field.refuse(f"{cause}. Choose from: {', '.join(map(str, choices))}")


def _points(rows: Sequence[Field]) -> np.ndarray:
    return np.array([complex(*(x.number() for x in row.items(2)[:2])) for row in rows], complex)


def _link(row: Field, vertices: int) -> tuple[int, int, Field]:
    """The two vertices and the parameters of a lane, a wall, a door or a measurement."""
    start, end, *rest = row.items(2, 3)
    for field in (start, end):
        if field.index() >= vertices:
            field.refuse(f"dangles: it is {field.index()}, and the last vertex is {vertices - 1}")
    return start.index(), end.index(), rest[0] if rest else Field(None, row.file, f"{row.place}[2]")


def _untyped(parameter: Field) -> Field:
    """A building file writes each parameter as [type, value]."""
    return parameter.items(2, 2)[1] if parameter else parameter


def _generated(building: Field, floor: Field) -> Graph:
    vertices = floor["vertices"].items()
    nodes = [
        Node(number, point.real, point.imag, row.items(3, 3)[2]["name"].text())
        for number, (row, point) in enumerate(
            zip(vertices, _points(vertices).tolist(), strict=True)
        )
    ]
    edges = []
    for number, lane in enumerate(floor["lanes"].items(1)):
        start, end, parameters = _link(lane, len(nodes))
        door = parameters["door_name"].text()
        edges.append(Edge(number, start, end, doors=(door,) if door else ()))
    widths = {}
    for name in {name for edge in edges for name in edge.doors}:
        if endpoints := building["doors"][name]["endpoints"]:
            hinge, latch = _points(endpoints.items(2, 2))
            widths[name] = float(abs(latch - hinge))
    return Graph(nodes, edges, doors=widths)


def _drawn(building: Field, floor: Field, graph_index: int | None) -> Graph:
    vertices = floor["vertices"].items()
    points = _in_metres(building, floor, _points(vertices))
    lanes = _lanes(floor["lanes"], len(points), graph_index)
    ends = np.array([lane[:2] for lane in lanes.values()])
    used = np.unique(ends).tolist()  # the other vertices belong to walls and floors
    nodes = [
        Node(i, float(points[i].real), float(points[i].imag), vertices[i].items(4)[3].text())
        for i in used
    ]
    widths, doors = _doors(floor["doors"], points, points[ends])
    edges = []
    for (number, (_, _, parameters)), (start, end), crossed in zip(
        lanes.items(), np.searchsorted(used, ends).tolist(), doors, strict=True
    ):
        edges.append(Edge(number, start, end, doors=crossed))
        if _untyped(parameters["bidirectional"]).flag():
            edges.append(Edge(number, end, start, doors=crossed))
    walls: list[Any] = [
        tuple((points[i].real, points[i].imag) for i in _link(wall, len(points))[:2])
        for wall in floor["walls"].items()
    ]
    return Graph(nodes, edges, doors=widths, walls=walls)


def _lanes(field: Field, vertices: int, chosen: int | None) -> dict[int, tuple[int, int, Field]]:
    """The lanes of one graph, by their numbers. Each graph is for another fleet."""
    graphs: dict[int, dict[int, tuple[int, int, Field]]] = {}
    for number, row in enumerate(field.items(1)):
        lane = _link(row, vertices)
        index = _untyped(lane[2]["graph_idx"])
        graphs.setdefault(index.index() if index else 0, {})[number] = lane
    if (len(graphs) > 1) if chosen is None else chosen not in graphs:
        _refuse_choice(field, "graph index", chosen, sorted(graphs))
    return graphs[min(graphs) if chosen is None else chosen]


def _doors(
    field: Field, points: np.ndarray, lanes: np.ndarray
) -> tuple[dict[str, float], list[tuple[str, ...]]]:
    """Each door's width, and the doors that each lane crosses."""

    def straddles(a: Any, b: Any, start: Any, end: Any) -> Any:
        sides = [np.sign(((point - start) * np.conj(end - start)).imag) for point in (a, b)]
        return sides[0] != sides[1]

    widths: dict[str, float] = {}
    crossed: list[list[str]] = [[] for _ in lanes]
    for number, row in enumerate(field.items(most=MAX_DOORS)):
        start, end, parameters = _link(row, len(points))
        door, name = points[[start, end]], _untyped(parameters["name"]).text() or f"door {number}"
        widths[name] = min(float(abs(door[1] - door[0])), widths.get(name, np.inf))
        for lane in np.flatnonzero(straddles(*door, *lanes.T) & straddles(*lanes.T, *door)):
            crossed[lane].append(name)
    return widths, list(map(tuple, crossed))


def _in_metres(building: Field, floor: Field, points: np.ndarray) -> np.ndarray:
    """A drawing's pixels have y downwards, and fiducials align them with the reference level."""
    system = building["coordinate_system"].choice("reference_image", "cartesian_meters")
    if system == "cartesian_meters":
        return points
    levels, named = building["levels"], building["reference_level_name"]
    reference = levels[named.text() or levels.keys()[0]]
    if not reference:
        named.expect(f"one of {', '.join(levels.keys())}")
    own, target = _fiducials(floor), _fiducials(reference)
    shared = [name for name in own if name in target]
    if floor.value is reference.value or len(shared) < 2:
        return np.conj(points) * _scale(floor)
    here, there = (np.array([marks[name] for name in shared]) for marks in (own, target))
    first, second = np.triu_indices(len(shared), 1)
    spans = np.array([marks[first] - marks[second] for marks in (here, there)])
    if np.abs(spans).min() < 1e-6:
        floor["fiducials"].refuse("cannot align the level: two lie on one point")
    ratios = spans[0] / spans[1]
    ratio = np.abs(ratios).mean() * np.exp(1j * np.angle(np.sign(ratios).sum()))
    return np.conj((points - here.mean()) / ratio + there.mean()) * _scale(reference)


def _fiducials(floor: Field) -> dict[str, complex]:
    rows = floor["fiducials"].items(most=MAX_FIDUCIALS)
    return dict(zip((row.items(3)[2].text() for row in rows), _points(rows), strict=True))


def _scale(floor: Field) -> float:
    """Metres for each pixel."""
    points, scales = _points(floor["vertices"].items()), []
    for row in floor["measurements"].items():
        start, end, parameters = _link(row, len(points))
        if abs(points[end] - points[start]) < 1e-6:
            row.refuse("has no length")
        distance = _untyped(parameters["distance"]).number(1e-6)
        scales.append(distance / abs(points[end] - points[start]))
    if not scales:
        floor["measurements"].refuse("is missing, so the drawing's pixels have no scale")
    return float(np.mean(scales))
