"""The geoms of screws and sockets: exact shapes for hard contact, and capsules for C MuJoCo."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture.catalogue import Thread
from jaxrobot.geometry import Shape, fields, norm, normalise

_PER_TURN = 12
_EDGE_POINTS = 16
_EDGE = 0.0005  # the radius of the capsules that stand for the tip's sharp edge


class Piece(NamedTuple):
    """A geom in a thread's frame. `role` decides what it touches."""

    role: str
    geom: dict[str, Any]  # MJCF attributes
    shape: Shape | None = None


def _helix(thread: Thread, radius: float, start: float, angles: np.ndarray) -> np.ndarray:
    height = start + thread.pitch * angles / (2 * np.pi)
    return np.stack([radius * np.cos(angles), radius * np.sin(angles), height], -1)


def _wire_angles(thread: Thread) -> np.ndarray:
    return np.linspace(0, 2 * np.pi * thread.turns, _PER_TURN * thread.turns + 1)


def _circle(radius: float, height: float, count: int) -> np.ndarray:
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), [height] * count])


def turn_distance(thread: Thread, radius: float, point: jax.Array) -> jax.Array:
    """To one turn of a wire, centred in height, by a step of Newton's method from the azimuth.

    Each turn is a geom of its own, so that a point meets both the turn below and the one above.
    """
    fixed, rise = jax.lax.stop_gradient(point), thread.pitch / (2 * np.pi)
    azimuth, reach = jnp.arctan2(-fixed[1], -fixed[0]), norm(fixed[:2])  # from the turn's middle
    step = rise * (fixed[2] - rise * azimuth) / (reach * radius + rise**2)
    step = jnp.clip(azimuth + step, -np.pi, np.pi) - azimuth
    along = radius * normalise(fixed[:2] + step * jnp.stack([-fixed[1], fixed[0]]))
    nearest = jnp.append(along, rise * (azimuth + step))
    end = jnp.stack([radius, 0, jnp.where(fixed[2] < 0, -0.5, 0.5) * thread.pitch])
    is_end = jnp.sum((fixed - end) ** 2 - (fixed - nearest) ** 2) < 0
    return norm(point - jnp.where(is_end, end, nearest)) - thread.wire


def _tube_distance(thread: Thread, point: jax.Array) -> jax.Array:
    """The tube goes on below its floor, where the part's own solids are."""
    across = jnp.abs(norm(point[:2]) - (thread.tube + thread.bore) / 2)
    excess = jnp.stack([across - (thread.tube - thread.bore) / 2, point[2] - thread.depth / 2])
    return fields.outside_corner(excess)[0]


def _cylinder(radius: float, thread: Thread) -> dict[str, Any]:
    half = thread.depth / 2
    return {"type": "cylinder", "size": [radius, half, 0], "pos": [0, 0, half]}


def _shaped(role: str, height: float, shape: Shape) -> Piece:
    return Piece(
        role, {"type": "sphere", "size": [shape.bound, 0, 0], "pos": [0, 0, height]}, shape
    )


def _spheres(role: str, points: np.ndarray, radius: float) -> Piece:
    middle = points[:, 2].mean()
    centred = points - [0, 0, middle]
    bound = np.linalg.norm(centred, axis=1).max() + radius
    return _shaped(role, middle, Shape(None, bound, centred, radius))


def _wire(role: str, thread: Thread, radius: float, start: float) -> list[Piece]:
    bound = np.hypot(radius, thread.pitch / 2) + thread.wire
    half = np.array([radius, radius, thread.pitch / 2]) + thread.wire
    turn = Shape(functools.partial(turn_distance, thread, radius), bound, half=half)
    return [_shaped(role, start + thread.pitch * (n + 0.5), turn) for n in range(thread.turns)]


# The roles that touch, beside those of the plain solids. One of each pair is only points.
EXACT_PAIRS = (
    ("male spheres", "female wire"),
    ("male spheres", "bore"),
    ("tip edge", "bore"),
    ("female spheres", "core"),
    ("mouth edge", "core"),
    ("female end", "male wire"),
)


def exact(thread: Thread) -> tuple[list[Piece], list[Piece]]:
    """The pieces of a screw and of a socket."""
    angles = _wire_angles(thread)
    male = _helix(thread, thread.core, thread.male_start, angles)
    female = _helix(thread, thread.female_helix, 0, angles)
    bore = Shape(functools.partial(_tube_distance, thread), np.hypot(thread.tube, thread.depth / 2))
    screw = [
        Piece("core", _cylinder(thread.core, thread)),
        _spheres("male spheres", male[:-1], thread.wire),  # the last is inside the shoulder
        _spheres("tip edge", _circle(thread.core, 0, _EDGE_POINTS), 0),
        *_wire("male wire", thread, thread.core, thread.male_start),
    ]
    socket = [
        Piece("tube", _cylinder(thread.tube, thread)),
        _shaped("bore", thread.depth / 2, bore),
        *_wire("female wire", thread, thread.female_helix, 0),
        _spheres("female spheres", female[1:], thread.wire),
        _spheres("mouth edge", _circle(thread.bore, thread.depth, _EDGE_POINTS), 0),
        Piece("female end", {"type": "sphere", "size": [thread.wire, 0, 0], "pos": female[-1]}),
    ]
    return screw, socket


def _chain(points: np.ndarray, radius: float) -> list[dict[str, Any]]:
    return [
        {"type": "capsule", "size": [radius, 0, 0], "fromto": ends}
        for ends in np.hstack([points[:-1], points[1:]])
    ]


def capsules(thread: Thread) -> tuple[list[Piece], list[Piece]]:
    """Likewise, from primitives. A chord's mean radius is that of the curve it stands for."""
    angles, wider = _wire_angles(thread), 2 / (1 + np.cos(np.pi / _PER_TURN))
    edge = _circle(wider * (thread.core - _EDGE), _EDGE, _PER_TURN)
    screw = [
        *_chain(np.array([[0, 0, thread.core], [0, 0, thread.depth]]), thread.core),
        *_chain(np.vstack([edge, edge[0]]), _EDGE),
        *_chain(_helix(thread, wider * thread.core, thread.male_start, angles), thread.wire),
    ]
    half = [
        (thread.tube - thread.bore) / 2,
        thread.tube * np.tan(np.pi / _PER_TURN),
        thread.depth / 2,
    ]
    staves = _circle(thread.bore + half[0], half[2], _PER_TURN)
    socket = [
        *_chain(_helix(thread, wider * thread.female_helix, 0, angles), thread.wire),
        *(
            {"type": "box", "size": half, "pos": centre, "quat": [np.cos(a), 0, 0, np.sin(a)]}
            for centre, a in zip(staves, angles / 2, strict=False)
        ),
    ]
    return [Piece("solid", geom) for geom in screw], [Piece("solid", geom) for geom in socket]
