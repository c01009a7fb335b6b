"""Our own script. It avoids what v2 fails by, and has to recover from.

- The hand never lines up with the forearm, where the wrist winds up and the arm flings the leg.
- The leg goes in turned so that it drops to the deepest seat, and is held until it is there.
- Strokes use the wrist's whole range, so two of them are enough.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture import ONE_LEG, interface
from jaxrobot.geometry import Transform, norm, normalise, quaternion
from jaxrobot.geometry.transform import rotation, rotation_vector
from jaxrobot.policies.assembly.script import (
    CLOSE,
    DOWN,
    MM,
    OPEN,
    Script,
    View,
    Z,
    at_height,
    heading,
    wrapped,
)
from jaxrobot.policies.machine import Context, Go, Machine, State, after

_DEGREE = np.pi / 180
_AXIAL_PLAY = 3.2 * MM
_LAG = 2 / np.sqrt(interface.CONTROLLER.kp)  # s: a delta of v·lag moves the tool at the speed v


class Params(NamedTuple):
    """In metres, radians and seconds, as benchmarks/assembly_search.py found them."""

    gain: float = 8.44  # of the servo's speed to its error
    turn_gain: float = 7.85
    speed: float = 0.512
    turn_speed: float = 2.17
    grasp_angle: float = 0.772  # between the hand and the leg
    grasp_shift: float = 0.00887  # along the leg, away from the screw
    entry_yaw: float = 0.502  # from home
    entry_speed: float = 0.0781
    detour: float = 0.575  # how far back the hand points on its way to upright
    regrasp_shift: float = 0.0095
    press: float = 0.0195  # the speed asked for against the thread, which sets the force
    twist_speed: float = 2.51
    wrist_range: float = 2.76


class Command(NamedTuple):
    velocity: jax.Array
    spin: jax.Array
    grip: jax.Array


class Data(NamedTuple):
    anchor: Transform = Transform(np.zeros(3), DOWN)  # the tool's pose when the state began


def to_action(view: View, command: Command) -> jax.Array:
    tool = view.tool
    shift = _LAG[:3] * command.velocity - interface.HOME_PULL * (interface.HOME - tool.position)
    turn = quaternion.from_rotation_vector((_LAG[3:] * command.spin) @ tool.rotation)
    return interface.encode(shift, turn, command.grip)


def _limited(vector: jax.Array, most: Any) -> jax.Array:
    return vector * jnp.minimum(1, most / (norm(vector) + 1e-9))


def _servo(view: View, frame: Transform, goal: Transform, grip: float) -> Command:
    """Bring a frame that moves with the tool to a goal."""
    p, lever = view.params, view.tool.position - frame.position
    spin = _limited(p.turn_gain * rotation_vector(goal.rotation @ frame.rotation.T), p.turn_speed)
    velocity = _limited(p.gain * (goal.position - frame.position), p.speed)
    return Command(velocity + jnp.cross(spin, lever), spin, jnp.asarray(grip))


def _is_at(frame: Transform, goal: Transform, distance: float, angle: float) -> jax.Array:
    cosine = (jnp.sum(frame.rotation * goal.rotation) - 1) / 2
    return (norm(goal.position - frame.position) < distance) & (cosine > np.cos(angle))


def _reach(
    name: str,
    aim: Callable[[Context], Transform],
    grip: float,
    tolerance: tuple[float, float],
    then: str,
    *first_exits: Go,
    frame: str = "tool",
    budget: int = 60,
) -> State:
    """The tool, or the tip of the leg that it holds, to a pose. Tolerances are mm and degrees."""

    def has_arrived(c: Context) -> jax.Array:
        return _is_at(getattr(c.view, frame), aim(c), tolerance[0] * MM, tolerance[1] * _DEGREE)

    def act(c: Context) -> Command:
        return _servo(c.view, getattr(c.view, frame), aim(c), grip)

    exits = [*first_exits, Go(then, has_arrived), after(budget, then)]
    return State(name, act, exits, _anchor)


def _side_grasp(c: Context, back: float = 0.0) -> Transform:
    view, p = c.view, c.view.params
    along = normalise(at_height(view.tip.rotation[:, 2], 0))
    forward = -along * jnp.cos(p.grasp_angle) - Z * jnp.sin(p.grasp_angle)
    position = view.leg.position + p.grasp_shift * along + (4 * MM + back) * Z
    # Of the hand's two ways round, this one leaves the wrist in the middle of its range at entry.
    across = jnp.cross(Z, along)
    return Transform(position, jnp.column_stack([jnp.cross(across, forward), across, forward]))


def _entry(c: Context, depth: Any) -> Transform:
    """The tip's pose on the socket's axis."""
    view = c.view
    return Transform(
        view.on_axis(depth), view.socket.rotation @ rotation(view.params.entry_yaw * Z)
    )


def _insert(c: Context) -> Command:
    view = c.view
    ahead = view.params.entry_speed / view.params.gain
    return _servo(view, view.tip, _entry(c, view.fit.depth + ahead), CLOSE)


def _wrist_turn(c: Context) -> jax.Array:
    """About the leg, to the face-on grasp from which the wrist can turn it furthest."""
    view, wrist = c.view, c.view.joints[6]
    square = wrapped(
        heading(view.tip.rotation[:, 0]) - heading(view.tool.rotation[:, 1]), np.pi / 2
    )
    thread, (_, depth, _, yaw) = ONE_LEG.thread, view.fit
    left = (thread.depth + _AXIAL_PLAY - depth) / thread.pitch * 2 * np.pi
    left += wrapped(yaw - left)
    start = jnp.maximum(view.params.wrist_range - left - np.pi / 2, -view.params.wrist_range)
    return square + np.pi / 2 * jnp.floor((wrist - square - start) / (np.pi / 2))


def _swing(view: View, direction: jax.Array) -> jax.Array:
    """The rotation vector that points the tool in a direction."""
    axis = jnp.cross(view.tool.rotation[:, 2], direction)
    return normalise(axis) * jnp.arctan2(norm(axis), view.tool.rotation[:, 2] @ direction)


def _upright(view: View) -> jax.Array:
    return _swing(view, -view.tip.rotation[:, 2])


def _around_leg(c: Context, height: Any) -> Command:
    view, p = c.view, c.view.params
    axis, away = view.tip.rotation[:, 2], norm(_upright(view))
    # By way of pointing back, since a tool in line with the forearm would wind the wrist up.
    swing = _swing(view, -axis - p.detour * away * normalise(at_height(view.leg.position, 0)))
    twist = jnp.clip(p.turn_gain * _wrist_turn(c), -p.twist_speed, p.twist_speed)
    spin = _limited(p.turn_gain * swing, p.turn_speed) + axis * twist * (away < 15 * _DEGREE)
    error = view.leg.position + height * axis - view.tool.position
    return Command(_limited(p.gain * error, p.speed), spin, jnp.asarray(OPEN))


def _is_around(c: Context, height: Any, distance: float, angle: float) -> jax.Array:
    view = c.view
    error = view.leg.position + height * view.tip.rotation[:, 2] - view.tool.position
    return (norm(error) < distance) & (norm(_upright(view)) < angle)


def _can_regrasp(c: Context) -> jax.Array:
    is_level = _is_around(c, c.view.params.regrasp_shift, 2 * MM, 2 * _DEGREE)
    return is_level & (jnp.abs(_wrist_turn(c)) < 3 * _DEGREE)


def _twist(c: Context) -> Command:
    view, p = c.view, c.view.params
    axis, room = view.socket.rotation[:, 2], p.wrist_range - view.joints[6]
    spin = p.turn_gain * jnp.cross(view.tip.rotation[:, 2], axis)
    spin -= axis * jnp.clip(p.turn_gain * (room + 0.1), 0, p.twist_speed)
    velocity = p.gain * (view.on_axis(view.fit.depth) - view.tip.position) - p.press * axis
    velocity += jnp.cross(spin, view.tool.position - view.tip.position)
    return Command(velocity, spin, jnp.asarray(CLOSE))


def _stay(grip: float) -> Callable[[Context], Command]:
    return lambda c: _servo(c.view, c.view.tool, c.data.anchor, grip)


def _anchor(c: Context) -> Data:
    return Data(c.view.tool)


def _raised(c: Context, height: float) -> Transform:
    return c.data.anchor._replace(position=at_height(c.data.anchor.position, height))


def _is_in_socket(c: Context) -> jax.Array:
    fit = c.view.fit
    return (fit.depth > 3 * MM) & (fit.offset < 8 * MM) & (fit.tilt < 35 * _DEGREE)


def script() -> Script:
    lost = Go("let_go", lambda c: c.view.is_empty, "empty hand")
    left = Go("let_go", lambda c: ~_is_in_socket(c), "left the socket")
    clear = 55 * MM
    machine = Machine(
        _reach("hover", lambda c: _side_grasp(c, 45 * MM), OPEN, (8, 5), "approach"),
        _reach("approach", _side_grasp, OPEN, (2.5, 2), "grasp", budget=25),
        State("grasp", _stay(CLOSE), [after(4, "lift")], _anchor),
        _reach("lift", lambda c: _raised(c, 0.12), CLOSE, (50, 90), "carry", lost),
        _reach("carry", lambda c: _entry(c, -35 * MM), CLOSE, (8, 5), "align", lost, frame="tip"),
        _reach(
            "align",
            lambda c: _entry(c, -4 * MM),
            CLOSE,
            (1, 1.5),
            "insert",
            lost,
            frame="tip",
            budget=25,
        ),
        State(
            "insert",
            _insert,
            [
                lost,
                Go("release", lambda c: (c.view.fit.depth > 16 * MM) & _is_in_socket(c)),
                Go("release", lambda c: (c.steps >= 20) & (c.view.fit.depth > 9 * MM), "stuck"),
                after(20, "carry", "caught"),
            ],
        ),
        State("release", _stay(OPEN), [after(3, "withdraw")], _anchor),
        _reach("withdraw", lambda c: _raised(c, 0.13), OPEN, (35, 90), "stand_over"),
        State(
            "stand_over",
            lambda c: _around_leg(c, clear),
            [
                left,
                Go("wind_back", lambda c: _is_around(c, clear, 6 * MM, 6 * _DEGREE)),
                after(60, "wind_back"),
            ],
        ),
        State(
            "wind_back",
            lambda c: _around_leg(c, c.view.params.regrasp_shift),
            [
                left,
                Go("regrasp", _can_regrasp),
                after(70, "regrasp"),
            ],
        ),
        State("regrasp", _stay(CLOSE), [after(3, "twist")], _anchor),
        State(
            "twist",
            _twist,
            [
                lost,
                left,
                Go("open", lambda c: c.view.joints[6] > c.view.params.wrist_range),
                after(80, "open"),
            ],
        ),
        State("open", _stay(OPEN), [after(3, "wind_back")], _anchor),
        State("let_go", _stay(OPEN), [after(4, "back_off")], _anchor),
        _reach(
            "back_off",
            lambda c: _raised(c, 0.15),
            OPEN,
            (20, 90),
            "hover",
            Go("stand_over", lambda c: _is_in_socket(c) & (c.steps > 10), "stands"),
        ),
    )
    return Script(machine, Data(), to_action, Params())
