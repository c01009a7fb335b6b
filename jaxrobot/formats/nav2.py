"""Nav2's route graphs, and the goal of its NavigateToPose action."""

import math
import pathlib
from typing import Any

from jaxrobot.formats.documents import Field, read_json
from jaxrobot.formats.graph import Edge, Graph, Node


def read_geojson(file: str | pathlib.Path) -> Graph:
    features = read_json(pathlib.Path(file))["features"]
    points: list[Field] = []
    lines: list[Field] = []
    for feature in features.items(1):
        kind = feature["geometry"]["type"]
        if not kind:
            kind.expect("Point, LineString or MultiLineString")
        is_point = kind.choice("point", "linestring", "multilinestring") == "point"
        (points if is_point else lines).append(feature)
    if not points or not lines:
        features.refuse("must hold at least one node and one edge")
    nodes = list(map(_node, points))
    indices: dict[int, int] = {}
    for index, node in enumerate(nodes):
        if indices.setdefault(node.id, index) != index:
            points[index]["properties"]["id"].refuse(f"is {node.id}, which an earlier node has")
    return Graph(nodes, [_edge(line["properties"], indices) for line in lines], _frame(points))


def _node(feature: Field) -> Node:
    x, y, *_ = feature["geometry"]["coordinates"].items(2, 3)
    properties = feature["properties"]
    name, aliases = properties["metadata"]["name"], properties["metadata"]["aliases"]
    listed = aliases.items() if isinstance(aliases.value, list) else [aliases]
    others = tuple(filter(None, map(Field.text, listed)))
    return Node(properties["id"].index(), x.number(), y.number(), name.text(), others)


def _edge(properties: Field, indices: dict[int, int]) -> Edge:
    number = properties["id"].index()

    def node(field: Field) -> int:
        if (wanted := field.index()) not in indices:
            field.refuse(f"is {wanted}, but no node has that ID, so edge {number} dangles")
        return indices[wanted]

    start, end = node(properties["startid"]), node(properties["endid"])
    width, closed = properties["metadata"]["width"], properties["metadata"]["closed"]
    return Edge(number, start, end, width.number(0) if width else None, closed.flag())


def _frame(points: list[Field]) -> str:
    """Nav2 brings other frames into the map's through TF, which a file does not hold."""
    fields = [point["properties"]["frame"] for point in points]
    stated = [field for field in fields if field.text()]
    frame = stated[0].text() if stated else "map"
    for field in stated:
        if field.text() != frame:
            field.expect(f"{frame!r}, as on the other nodes")
    return frame


def navigate_to_pose(x: float, y: float, yaw: float, frame: str, time: float) -> dict[str, Any]:
    """The action's goal, field by field. To ROS, a time of zero means the latest transform."""
    seconds, nanoseconds = divmod(round(time * 1e9), 10**9)
    return {
        "pose": {
            "header": {"stamp": {"sec": seconds, "nanosec": nanoseconds}, "frame_id": frame},
            "pose": {
                "position": {"x": x, "y": y, "z": 0.0},
                "orientation": {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)},
            },
        },
        "behavior_tree": "",
    }
