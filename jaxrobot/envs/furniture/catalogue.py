"""Furniture as data, with FurnitureBench's dimensions. Lengths are in metres."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

Vector = tuple[float, float, float]
Axes = tuple[Vector, Vector, Vector]  # where a frame's x, y and z point

UPRIGHT: Axes = (1, 0, 0), (0, 1, 0), (0, 0, 1)
ALONG_Y: Axes = (0, 0, 1), (1, 0, 0), (0, 1, 0)


class Pose(NamedTuple):
    position: Vector = (0, 0, 0)
    axes: Axes = UPRIGHT

    @property
    def rotation(self) -> np.ndarray:
        return np.array(self.axes, float).T


class Solid(NamedTuple):
    kind: str  # "box", "cylinder", "capsule" or "sphere"
    size: tuple[float, ...]  # MuJoCo's half-sizes
    pose: Pose = Pose()


@dataclasses.dataclass(frozen=True)
class Thread:
    """A screw and its socket. Each has a round wire along a right-handed helix about z.

    A screw's frame is at its tip, a socket's at its floor, and they coincide when it is home.
    """

    depth: float = 0.025
    core: float = 0.010  # this and the next three are radii
    bore: float = 0.0125
    tube: float = 0.01625
    wire: float = 0.0021875
    female_helix: float = 0.013125  # the male one lies on the core
    male_start: float = 0.00625  # above the tip
    pitch: float = 0.009375
    turns: int = 2


@dataclasses.dataclass(frozen=True)
class Part:
    name: str
    mass: float
    centre: Vector
    inertia: Vector
    solids: tuple[Solid, ...]
    start: Pose  # in the robot's frame, before it is randomised
    footprint: tuple[float, float]  # what a layout keeps clear, along the robot's x and y
    screw: Pose | None = None
    sockets: tuple[Pose, ...] = ()
    colour: Vector = (0.9, 0.9, 0.88)


class Joint(NamedTuple):
    """Two parts are assembled when the child has any of these poses in the parent's frame."""

    parent: str
    child: str
    poses: tuple[Pose, ...]
    is_oriented: bool = True  # or else only the position counts


@dataclasses.dataclass(frozen=True)
class Furniture:
    parts: tuple[Part, ...]
    joints: tuple[Joint, ...]
    thread: Thread = Thread()
    gripper_width: float = 0.065

    def index(self, name: str) -> int:
        return [part.name for part in self.parts].index(name)


def _box(size_mm: Vector, centre_mm: Vector) -> Solid:
    x, y, z = centre_mm
    return Solid("box", tuple(side / 2000 for side in size_mm), Pose((x / 1e3, y / 1e3, z / 1e3)))


TABLE_HEIGHT = -0.015
TABLE = _box((1300, 800, 30), (300, 0, -30))
FLOOR = _box((6000, 6000, 100), (300, 0, -480))
OBSTACLES = (
    _box((20, 350, 30), (681.5, 0, 0)),
    _box((170, 20, 30), (606.5, 175, 0)),
    _box((170, 20, 30), (606.5, -175, 0)),
)

_CORNERS = tuple(itertools.product((-0.05625, 0.05625), repeat=2))
_TOP = Part(
    "top",
    mass=0.151,
    centre=(0, -0.00552, 0),
    inertia=(458e-6, 890e-6, 458e-6),
    solids=(
        _box((162.5, 6.25, 162.5), (0, -12.56, 0)),
        *(_box((6.25, 25, 162.5), (side, 3.065, 0)) for side in (-78.125, 78.125)),
        *(_box((150, 25, 6.25), (0, 3.065, side)) for side in (-78.125, 78.125)),
    ),
    start=Pose((0.5415, 0, 0.000625), ((0, -1, 0), (0, 0, 1), (-1, 0, 0))),
    footprint=(0.1625, 0.1625),
    sockets=tuple(Pose((x, -0.009435, z), ALONG_Y) for x, z in _CORNERS),
)


def _leg(number: int, y: float, off_axis: float, axes: Axes = ALONG_Y) -> Part:
    return Part(
        f"leg{number}",
        mass=0.0231,
        centre=(0, -0.00675, 0),
        inertia=(14e-6, 3e-6, 14e-6),
        solids=(_box((30, 62.5, 30), (0, 0, 0)),),
        start=Pose((0.3715, y, 0), ((0, 0, -1), (1, 0, 0), (0, -1, 0))),
        footprint=(0.0875, 0.05),
        screw=Pose((0, -0.05625, off_axis), axes),
        colour=(0.95, 0.62, 0.25) if number == 4 else Part.colour,
    )


ONE_LEG = Furniture(
    parts=(
        _TOP,
        _leg(1, -0.2, 0.000625, ((0, 0, -1), (-1, 0, 0), (0, 1, 0))),
        _leg(2, -0.12, -0.00044),
        _leg(3, 0.12, 0.000625),
        _leg(4, 0.2, -0.000625),
    ),
    joints=(Joint("top", "leg4", tuple(Pose((x, 0.046875, z)) for x, z in _CORNERS)),),
)
