"""FurnitureBench's own script, with its noise and its quirks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture import interface
from jaxrobot.geometry import Transform, quaternion
from jaxrobot.geometry.transform import rotation
from jaxrobot.policies.assembly.script import (
    CLOSE,
    DOWN,
    MM,
    OPEN,
    Script,
    View,
    X,
    Y,
    Z,
    at_height,
    heading,
    wrapped,
    yawed,
)
from jaxrobot.policies.machine import Context, Go, Machine, State, after

_SIN, _COS = np.sin(np.radians(36)), np.cos(np.radians(36))
PUSH = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
PICK = np.array([[_SIN, 0, -_COS], [0, -1, 0], [-_COS, 0, -_SIN]])  # 54° back from the vertical
CARRY = np.array([[_COS, 0, _SIN], [0, -1, 0], [_SIN, 0, -_COS]])  # 36° forward
STROKE = np.radians(95)
_STANDING = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # a leg's rotation
_USUAL_NOISE = (3, 3, 3, 3)  # σ in mm along x, y and z, and in degrees about each

Aim = Callable[[Context], Transform]


class Data(NamedTuple):
    target: Transform = Transform(np.zeros(3), DOWN)
    height: Any = 0.0  # the target's, when the state began
    extra: Any = ()  # for the scripts that build on this one


class Command(NamedTuple):
    target: Transform
    grip: Any
    is_noisy: Any = False


def to_action(view: View, command: Command) -> jax.Array:
    normal_key, uniform_key = jax.random.split(jax.random.fold_in(view.key, 0))
    normal, uniform = jax.random.normal(normal_key, (3, 3)), jax.random.uniform(uniform_key, (4,))
    doubled = 2 * (command.target.position - view.tool.position)
    excess = jnp.sign(doubled) * jnp.maximum(jnp.abs(doubled) - 30 * MM, 0)
    limit = MM * (np.array([110, 110, 70]) + 10 * uniform[:3])
    shift = jnp.clip(doubled + excess * (0.5 + 0.1 * normal[0]), -limit, limit)
    noise = jnp.where(command.is_noisy & (uniform[3] < 0.5), normal[1:], 0)
    turn = view.tool.rotation.T @ command.target.rotation @ rotation(np.radians(5) * noise[1])
    return interface.encode(shift + 5 * MM * noise[0], quaternion.from_matrix(turn), command.grip)


def is_near(c: Context, position_mm: float, turn: float) -> jax.Array:
    """Both errors are sums of absolute differences."""
    position, matrix = (
        jnp.abs(a - b).sum() for a, b in zip(c.data.target, c.view.tool, strict=True)
    )
    return (position < position_mm * MM) & (matrix < turn)


def holding(grip: float, is_noisy: bool = False) -> Callable[[Context], Command]:
    return lambda c: Command(c.data.target, jnp.asarray(grip), jnp.asarray(is_noisy))


def aiming(aim: Aim) -> Callable[[Context], Data]:
    return lambda c: c.data._replace(target=aim(c))


def _perturbed(aim: Aim, noise: Sequence[float], c: Context) -> Transform:
    shift, turn = jax.random.normal(jax.random.fold_in(c.view.key, 1), (2, 3))
    position, matrix = aim(c)
    return Transform(
        position + MM * np.array(noise[:3]) * shift, matrix @ rotation(np.radians(noise[3]) * turn)
    )


def move(
    name: str,
    aim: Aim,
    grip: float,
    tolerance: tuple[float, float],
    then: str,
    *first_exits: Go,
    noise: Sequence[float] = (),
    budget: int = 25,
) -> State:
    """To a target that is set on entry."""
    exits = [*first_exits, Go(then, lambda c: is_near(c, *tolerance)), after(budget, then)]
    enter = aiming(lambda c: _perturbed(aim, noise, c) if noise else aim(c))
    return State(name, holding(grip), exits, enter)


def follow(
    name: str,
    aim: Aim,
    grip: float,
    tolerance: tuple[float, float],
    then: str,
    *first_exits: Go,
    budget: int = 25,
) -> State:
    """To a target that is set anew at each step."""
    exits = [*first_exits, Go(then, lambda c: is_near(c, *tolerance)), after(budget, then)]
    return State(name, holding(grip), exits, _note_height, aiming(aim))


def _note_height(c: Context) -> Data:
    return c.data._replace(height=c.data.target.position[2])


def close(name: str, width_mm: float, then: str) -> State:
    exits = [Go(then, lambda c: c.view.width <= width_mm * MM), after(10, then)]
    return State(name, holding(CLOSE), exits)


def release(name: str, then: str, is_noisy: bool = False) -> State:
    exits = [Go(then, lambda c: c.view.width >= 64 * MM), after(10, then)]
    return State(name, holding(OPEN, is_noisy), exits)


def previous(c: Context, height: Any, turn: Any = None) -> Transform:
    position, matrix = c.data.target
    return Transform(at_height(position, height), matrix if turn is None else turn)


def _over_near_wall(c: Context) -> Transform:
    top = c.view.top
    turn = wrapped(heading(top.rotation[:, 0]), np.pi / 2)
    wall = top.position - 81.25 * MM * rotation(turn * Z) @ X
    return Transform(at_height(wall, c.view.tool.position[2]), yawed(turn, PUSH))


def pushing_the_top(then: str) -> list[State]:
    """It is held by its nearest wall, and pushed into the corner of the obstacle."""

    def lowered(c: Context) -> Transform:
        return previous(c, c.view.top.position[2])

    def in_corner(c: Context) -> Transform:
        return Transform(at_height([0.519, 0.09375, 0], c.view.tool.position[2]), PUSH)

    return [
        move(
            "reach_body_grasp_xy",
            _over_near_wall,
            OPEN,
            (10, 0.2),
            "reach_body_grasp_z",
            noise=_USUAL_NOISE,
        ),
        move("reach_body_grasp_z", lowered, OPEN, (10, 0.2), "pick_body", noise=(10, 10, 1, 3)),
        close("pick_body", 10, "push"),
        move("push", in_corner, CLOSE, (20, 0.5), "release_body", noise=(5, 5, 0, 3)),
        release("release_body", "go_up"),
        move("go_up", lambda c: previous(c, 0.1), OPEN, (10, 0.2), "body_done", noise=_USUAL_NOISE),
        State("body_done", holding(OPEN), [after(1, then)]),
    ]


def leg_at(view: View, height: Any) -> Transform:
    """The tool's pose that stands the leg over the socket, with the nearest face forwards."""
    leg = view.leg
    quarters = jnp.round(jnp.arctan2(-leg.rotation[0, 2], leg.rotation[0, 0]) / (np.pi / 2))
    leg = leg @ Transform(np.zeros(3), rotation(quarters * np.array([0, np.pi / 2, 0])))
    return Transform(at_height(view.socket.position, height), _STANDING) @ leg.inverse() @ view.tool


def carrying(then: str, *exits: Go) -> list[State]:
    """From the grasp to over the socket."""

    def lifted(c: Context) -> Transform:
        return previous(c, c.data.target.position[2] + 0.1, c.view.tool.rotation)

    def centred(c: Context) -> Transform:
        return Transform(np.array([0.5, 0.1, 0.1]), c.data.target.rotation)

    def stood_up(_: Context) -> Transform:
        return Transform(np.array([0.57, 0.1, 0.12]), CARRY)

    stages = [
        ("lift_up", lifted, "move_center"),
        ("move_center", centred, "match_leg_ori"),
        ("match_leg_ori", stood_up, "reach_table_top_xy"),
    ]
    return [
        *(
            move(name, aim, CLOSE, (20, 0.3), on, *exits, noise=_USUAL_NOISE)
            for name, aim, on in stages
        ),
        follow(
            "reach_table_top_xy",
            lambda c: leg_at(c.view, c.data.height),
            CLOSE,
            (15, 0.3),
            then,
            *exits,
        ),
    ]


def over_the_mouth(then: str) -> State:
    return follow("reach_table_top_z", lambda c: leg_at(c.view, 74.4 * MM), CLOSE, (7, 0.15), then)


def blind_insertion(then: str) -> State:
    """Ten steps towards a depth of 4 mm, wherever the leg is."""
    update = aiming(lambda c: leg_at(c.view, 68.4 * MM))
    return State("insert_wait", holding(CLOSE, is_noisy=True), [after(10, then)], update=update)


def _over_leg(c: Context) -> Transform:
    tool = c.view.tool
    return Transform(at_height(c.view.leg.position + 10 * MM * Y, tool.position[2]), tool.rotation)


def _screw() -> State:
    """Upstream lowers its measured position with the target, so it only presses afterwards."""

    def turn(c: Context) -> Command:
        return holding(CLOSE)(c)._replace(target=previous(c, c.view.tool.position[2]))

    return State(
        "screw",
        turn,
        [Go("release", lambda c: is_near(c, 15, 0.3)), after(25, "release")],
        update=aiming(lambda c: Transform(c.view.tool.position - 5 * MM * Z, yawed(-STROKE))),
    )


def _tilted(c: Context) -> Transform:
    return previous(c, c.data.target.position[2] - 20 * MM, PICK)


def script() -> Script:
    machine = Machine(
        *pushing_the_top("reach_leg_floor_xy"),
        move(
            "reach_leg_floor_xy", _over_leg, OPEN, (20, 0.25), "reach_leg_ori", noise=(3, 3, 3, 0)
        ),
        move("reach_leg_ori", _tilted, OPEN, (15, 0.25), "reach_leg_floor_z"),
        move(
            "reach_leg_floor_z",
            lambda c: previous(c, c.view.leg.position[2]),
            OPEN,
            (7, 0.25),
            "pick_leg",
        ),
        close("pick_leg", 31, "lift_up"),
        *carrying("reach_table_top_z"),
        over_the_mouth("insert_wait"),
        blind_insertion("insert_release"),
        release("insert_release", "insert", is_noisy=True),
        State("insert", holding(OPEN, is_noisy=True), [after(1, "pre_grasp")]),
        follow(
            "pre_grasp",
            lambda c: Transform(c.view.leg.position, DOWN),
            OPEN,
            (10, 0.25),
            "screw_grasp",
        ),
        close("screw_grasp", 31, "screw"),
        _screw(),
        release("release", "pre_grasp"),
        eager=False,
    )
    return Script(machine, Data(), to_action)
