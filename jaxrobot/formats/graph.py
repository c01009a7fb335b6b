"""A route graph as plain data, whichever format it came from."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Node(NamedTuple):
    id: int
    x: float
    y: float
    name: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.name or str(self.id)


class Edge(NamedTuple):
    """One direction of a straight passage. Its ID need not be unique."""

    id: int
    start: int  # this and the next are indices of nodes, and not their IDs
    end: int
    width: float | None = None
    closed: bool = False
    doors: tuple[str, ...] = ()


Segment = tuple[tuple[float, float], tuple[float, float]]


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """Positions are in m, in `frame`. `doors` has the width of each door that states one."""

    nodes: Sequence[Node]
    edges: Sequence[Edge]
    frame: str = "map"
    doors: dict[str, float] = dataclasses.field(default_factory=dict)
    walls: Sequence[Segment] = ()  # only for pictures

    def positions(self) -> np.ndarray:
        return np.array([(node.x, node.y) for node in self.nodes], float)

    def ends(self) -> np.ndarray:
        return np.array([(edge.start, edge.end) for edge in self.edges], int)
