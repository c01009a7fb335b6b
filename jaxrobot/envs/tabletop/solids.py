"""The pieces that the catalogue's models are made of. Lengths are in metres."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

Span = tuple[float, float]


class Solid(NamedTuple):
    """A box or an upright cylinder, with MuJoCo's sizes."""

    centre: Any
    size: Any
    turn: Any = (1.0, 0.0, 0.0, 0.0)
    is_round: bool = False

    @property
    def volume(self) -> float:
        return (
            2 * np.pi * self.size[0] ** 2 * self.size[1]
            if self.is_round
            else 8 * np.prod(self.size)
        )


def block(x: Span | float, y: Span | float, z: Span | float, tilt: float = 0.0) -> Solid:
    """From its bounds along each axis, where a number n means ±n. It is then tilted about x."""
    low, high = np.array([(-s, s) if isinstance(s, float) else s for s in (x, y, z)]).T
    return Solid((low + high) / 2, (high - low) / 2, (np.cos(tilt / 2), np.sin(tilt / 2), 0, 0))


def cylinder(radius: float, z: Span, y: float = 0.0) -> Solid:
    return Solid((0, y, np.mean(z)), (radius, np.ptp(z) / 2, 0), is_round=True)


def vessel(foot: float, lip: float, z: Span, wall: float, y: float = 0.0) -> list[Solid]:
    """A square base, and eight walls whose middles lean from the radius `foot` out to `lip`."""
    low, rise = z[0] + wall, z[1] - z[0] - 1.5 * wall
    lean, length = np.arctan2(lip - foot, rise), np.hypot(lip - foot, rise)
    size = wall / 2, 0.38 * lip, length / 2
    walls = []
    for yaw in np.arange(8) * np.pi / 4:
        centre = (foot + lip) / 2 * np.array([np.cos(yaw), np.sin(yaw), 0]) + [0, y, low + rise / 2]
        turn = np.zeros(4)
        mujoco.mju_euler2Quat(turn, np.array([yaw, lean, 0]), "zyx")
        walls.append(Solid(centre, size, turn))
    return [block(0.85 * foot, (y - 0.85 * foot, y + 0.85 * foot), (z[0], low)), *walls]


def crate(x: Span, y: Span, z: Span, wall: float, without: str = "+z") -> list[Solid]:
    """A hollow box with these outer bounds, less some of its six sides."""
    sides = []
    for axis, name in enumerate("xyz"):
        low, high = (x, y, z)[axis]
        for sign, span in (("-", (low, low + wall)), ("+", (high - wall, high))):
            if sign + name not in without:
                sides.append(block(**{"x": x, "y": y, "z": z, name: span}))  # type: ignore[arg-type]
    return sides


def loop_handle(y: Span, z: Span, width: float) -> list[Solid]:
    """Two stubs from a wall at `y[0]` to an upright bar at `y[1]`."""
    bar = sorted((y[1], y[1] - np.sign(y[1] - y[0]) * 0.009))
    stubs = [
        block(width / 2, (min(y), max(y)), s) for s in ((z[0], z[0] + 0.008), (z[1] - 0.008, z[1]))
    ]
    return [*stubs, block(width / 2, (bar[0], bar[1]), z)]
