"""The second script: stock's carry, with measured grasping, inserting and screwing around it.

Each mechanism has a switch. Without it, the script does as stock does at that point.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.errors import check_choice
from jaxrobot.geometry import Transform, norm
from jaxrobot.geometry.transform import rotation, rotation_vector
from jaxrobot.policies.assembly import stock
from jaxrobot.policies.assembly.script import (
    CLOSE,
    DOWN,
    LEG_HALF_LENGTH,
    MM,
    OPEN,
    WRIST_LIMIT,
    Script,
    View,
    Y,
    at_height,
    heading,
    wrapped,
    yawed,
)
from jaxrobot.policies.assembly.stock import Data, follow, holding, is_near, move, previous
from jaxrobot.policies.machine import Cap, Context, Go, Machine, State, after
from jaxrobot.trees import choose

_DEGREE = np.pi / 180
_STALL_STEPS = 6


class Switches(NamedTuple):
    no_push: bool = True  # leave the top where it lies
    yaw_aware_grasp: bool = True
    grasp_retries: bool = True
    top_down_fallback: bool = True
    empty_hand_checks: bool = True
    tip_alignment: bool = True
    integral_term: bool = True
    tilt_servo: bool = True
    guarded_descent: bool = True
    release_condition: bool = True
    seat_test: bool = True
    rise_before_turning: bool = True
    press_only_cycles: bool = True
    twist_stall_detection: bool = True
    cycle_checks: bool = True
    wrist_guards: bool = True
    recoveries: bool = True

    def without(self, *names: str) -> "Switches":
        for name in names:
            check_choice("mechanism", name, self._fields)
        return self._replace(**dict.fromkeys(names, False))


class _Extra(NamedTuple):
    is_top_down: Any = False
    integral: Any = np.zeros(3)
    tilt: Any = 0.0  # this and the next were the leg's when the state or the cycle began
    depth: Any = 0.0
    idle_cycles: Any = 0
    start: Any = 0.0  # the heading at which a stroke begins
    headings: Any = np.zeros(_STALL_STEPS + 1)  # the tool's latest


def _noting(**fields: Callable[[Context], Any]) -> Callable[[Context], Data]:
    def note(c: Context) -> Data:
        values = {name: measure(c) for name, measure in fields.items()}
        return c.data._replace(extra=c.data.extra._replace(**values))

    return note


def _if(switch: str, guard: Callable[[Context], Any] = lambda c: True) -> Callable[[Context], Any]:
    return lambda c: getattr(c.view.params, switch) & guard(c)


def _unless(switch: str) -> Callable[[Context], Any]:
    return lambda c: ~getattr(c.view.params, switch)


def _hold_still(c: Context) -> Data:
    return c.data._replace(target=c.view.tool)


def _leg_top(view: View) -> jax.Array:
    return view.leg.position[2] + LEG_HALF_LENGTH


_RECOVERIES = Cap("recoveries", 4, then="give_up")


def _recover(guard: Callable[[Context], Any], why: str) -> Go:
    return Go("recover", guard, why)


_LOST = _recover(_if("empty_hand_checks", lambda c: c.view.is_empty), "empty hand")


def _grasping() -> list[State]:
    def grasp(c: Context, height: Any) -> Transform:
        view, is_aware = c.view, c.view.params.yaw_aware_grasp
        yaw = jnp.where(is_aware, heading(view.leg.rotation[:, 1]), 0)
        turn = jnp.where(
            c.data.extra.is_top_down, yawed(wrapped(yaw, np.pi)), yawed(yaw, stock.PICK)
        )
        return Transform(at_height(view.leg.position + ~is_aware * 10 * MM * Y, height), turn)

    def over_leg(c: Context) -> Transform:
        return grasp(c, 0.12)._replace(rotation=c.view.tool.rotation)

    def has_missed(c: Context) -> jax.Array:
        return c.view.is_empty | (c.view.width > 35 * MM)

    def has_closed(c: Context) -> jax.Array:
        return c.steps >= 5

    retry = Go(
        "reach_leg_floor_xy",
        _if("grasp_retries", lambda c: has_closed(c) & has_missed(c)),
        "missed",
        cap=Cap("grasps", 2),
    )
    falls_back = _if(
        "top_down_fallback", lambda c: has_closed(c) & has_missed(c) & ~c.data.extra.is_top_down
    )
    return [
        move("reach_leg_floor_xy", over_leg, OPEN, (20, 0.25), "reach_leg_ori"),
        follow(
            "reach_leg_ori",
            lambda c: grasp(c, 0.1),
            OPEN,
            (15, 0.25),
            "reach_leg_floor_z",
            budget=45,
        ),
        move(
            "reach_leg_floor_z",
            lambda c: grasp(c, c.view.leg.position[2]),
            OPEN,
            (7, 0.25),
            "pick_leg",
        ),
        State(
            "pick_leg",
            holding(CLOSE),
            [
                retry,
                Go("top_down", falls_back, "missed again"),
                Go("lift_level", lambda c: has_closed(c) & c.data.extra.is_top_down),
                Go("lift_up", has_closed),
            ],
        ),
        State(
            "top_down",
            holding(OPEN),
            [after(1, "reach_leg_floor_xy")],
            _noting(is_top_down=lambda c: True),
        ),
        move("lift_level", lambda c: previous(c, 0.16), CLOSE, (20, 0.3), "upright", _LOST),
    ]


def _servo_tip(c: Context, depth: Any) -> Data:
    """The target that brings the tip onto the socket's axis at this depth."""
    view, switches = c.view, c.view.params
    error = view.on_axis(depth) - view.tip.position
    integral = c.data.extra.integral + 0.1 * at_height(error, 0) * (norm(error[:2]) < 5 * MM)
    integral = jnp.where(switches.integral_term, jnp.clip(integral, -3 * MM, 3 * MM), 0)
    turn = c.data.target.rotation
    wanted = rotation_vector(stock.leg_at(view, 0).rotation @ turn.T)
    step = wanted * jnp.minimum(1, 3 * _DEGREE / (norm(wanted) + 1e-9))
    is_at_limit = switches.wrist_guards & (view.joints[5] > 3.6)
    turn = rotation(jnp.where(switches.tilt_servo & ~is_at_limit, step, 0)) @ turn
    target = Transform(view.tool.position + error + integral, turn)
    return c.data._replace(target=target, extra=c.data.extra._replace(integral=integral))


def _inserting() -> list[State]:
    def is_aligned(c: Context) -> jax.Array:
        fit = c.view.fit
        return (fit.offset < 1.5 * MM) & (fit.tilt < 4 * _DEGREE) & (fit.depth > -15 * MM)

    def is_inside(c: Context) -> jax.Array:
        return (c.view.fit.depth > 3 * MM) & (c.view.fit.offset < 4 * MM)

    def is_seated(c: Context) -> jax.Array:
        fit = c.view.fit
        return (fit.depth > 6 * MM) & (fit.offset < 7 * MM) & (fit.tilt < 25 * _DEGREE)

    def lower(c: Context) -> Data:
        return _servo_tip(c, jnp.minimum(c.view.fit.depth + 6 * MM, 5 * MM))

    def dwell(c: Context) -> jax.Array:
        return jnp.where(c.view.params.release_condition, 3, 1)

    leans = Go(
        "upright",
        lambda c: c.view.fit.tilt > 30 * _DEGREE,
        "leans",
        cap=Cap("uprights", 3, "recover"),
    )
    return [
        follow(
            "upright",
            lambda c: stock.leg_at(c.view, 0.15),
            CLOSE,
            (20, 0.3),
            "align",
            _LOST,
            budget=45,
        ),
        State(
            "align",
            holding(CLOSE),
            [
                _LOST,
                Go("reach_table_top_z", _unless("tip_alignment"), "switched off"),
                leans,
                Go("descend", is_aligned, dwell=5),
                after(60, "descend"),
            ],
            _noting(integral=lambda c: np.zeros(3)),
            lambda c: _servo_tip(c, -10 * MM),
        ),
        stock.over_the_mouth("descend"),
        State(
            "descend",
            holding(CLOSE),
            [
                _LOST,
                Go("insert_wait", _unless("guarded_descent"), "switched off"),
                Go("insert_release", is_inside, dwell=dwell),
                after(20, "back_off", "on the rim", Cap("back-offs", 4, "recover")),
            ],
            update=lower,
        ),
        move(
            "back_off",
            lambda c: previous(c, c.view.tool.position[2] + 12 * MM),
            CLOSE,
            (7, 0.3),
            "align",
            budget=8,
        ),
        stock.blind_insertion("insert_release"),
        State(
            "insert_release",
            holding(OPEN),
            [
                _recover(_if("seat_test", lambda c: (c.steps >= 8) & ~is_seated(c)), "not seated"),
                Go("rise", _if("rise_before_turning", lambda c: c.steps >= 8)),
                after(8, "pre_grasp", "switched off"),
            ],
            lambda c: _noting(depth=lambda c: 0, idle_cycles=lambda c: 0)(
                c._replace(data=_hold_still(c))
            ),
        ),
    ]


def _risen(c: Context) -> Transform:
    """Straight up, and 12 mm back along the hand, so that no finger brushes the leg."""
    position, turn = c.view.tool
    return Transform(at_height(position - 12 * MM * turn[:, 2], _leg_top(c.view) + 75 * MM), turn)


def _above(c: Context) -> Transform:
    return Transform(at_height(c.view.leg.position, _leg_top(c.view) + 50 * MM), DOWN)


def _around(c: Context) -> Transform:
    return Transform(c.view.leg.position, yawed(c.data.extra.start))


def _screwing() -> list[State]:
    def tips_over(c: Context) -> jax.Array:
        return c.view.fit.tilt > c.data.extra.tilt + 8 * _DEGREE

    def stroke_start(c: Context) -> jax.Array:
        """A quarter turn earlier, if the stroke would otherwise end at the wrist's limit."""
        wrist = c.view.joints[6] + heading(c.view.tool.rotation[:, 0]) + stock.STROKE
        return jnp.where(c.view.params.wrist_guards & (wrist > WRIST_LIMIT - 0.1), np.pi / 2, 0)

    def pressing(c: Context, turn: Any) -> Data:
        view = c.view
        position = at_height(view.socket.position, view.tool.position[2] - 5 * MM)
        headings = jnp.append(c.data.extra.headings[1:], heading(view.tool.rotation[:, 0]))
        target = Transform(position, yawed(c.data.extra.start + turn))
        return c.data._replace(target=target, extra=c.data.extra._replace(headings=headings))

    def has_stalled(c: Context) -> jax.Array:
        headings = c.data.extra.headings
        return (c.steps > _STALL_STEPS) & (
            jnp.abs(wrapped(headings[-1] - headings[0])) < 2 * _DEGREE
        )

    def is_out(c: Context) -> jax.Array:
        fit = c.view.fit
        return (fit.offset > 8 * MM) | (fit.tilt > 30 * _DEGREE) | (fit.depth < 0)

    def idle_cycles(c: Context) -> jax.Array:
        has_advanced = c.view.fit.depth > c.data.extra.depth + 0.5 * MM
        return jnp.where(has_advanced, 0, c.data.extra.idle_cycles + 1)

    def is_wound(c: Context) -> jax.Array:
        return (c.steps >= 25) & (c.view.joints[6] > WRIST_LIMIT - 0.2)

    def rewound(c: Context) -> Transform:
        return Transform(_above(c).position, yawed(np.pi / 2))

    def has_closed(c: Context) -> jax.Array:
        return c.steps >= 4

    def has_opened(c: Context) -> jax.Array:
        return (c.view.width >= 64 * MM) | (c.steps >= 10)

    retreat = Go(
        "rise", _if("rise_before_turning", tips_over), "tips the leg", cap=Cap("retreats", 3)
    )
    presses = _if("press_only_cycles", lambda c: has_closed(c) & (c.data.extra.tilt > 15 * _DEGREE))
    return [
        move("rise", _risen, OPEN, (15, 0.3), "screw_above"),
        follow(
            "screw_above",
            _above,
            OPEN,
            (10, 0.2),
            "pre_grasp",
            Go("rewind", _if("wrist_guards", is_wound), "wound", cap=Cap("rewinds", 2)),
            budget=45,
        ),
        follow("rewind", rewound, OPEN, (20, 0.3), "screw_above"),
        State(
            "pre_grasp",
            holding(OPEN),
            [
                retreat,
                Go("screw_grasp", lambda c: is_near(c, 10, 0.25)),
                after(30, "screw_grasp"),
            ],
            _noting(tilt=lambda c: c.view.fit.tilt, start=stroke_start),
            stock.aiming(_around),
        ),
        State(
            "screw_grasp",
            holding(CLOSE),
            [_LOST, Go("press", presses, "askew", cap=Cap("presses", 3)), Go("screw", has_closed)],
        ),
        State(
            "press", holding(CLOSE), [_LOST, after(12, "release")], update=lambda c: pressing(c, 0)
        ),
        State(
            "screw",
            holding(CLOSE),
            [
                _LOST,
                Go("release", lambda c: is_near(c, np.inf, 0.3)),
                Go("release", _if("twist_stall_detection", has_stalled), "stalled"),
                after(75, "release"),
            ],
            update=lambda c: pressing(c, -stock.STROKE),
        ),
        State(
            "release",
            holding(OPEN),
            [
                _recover(
                    _if("cycle_checks", lambda c: has_opened(c) & is_out(c)), "left the socket"
                ),
                _recover(
                    _if("cycle_checks", lambda c: has_opened(c) & (c.data.extra.idle_cycles >= 2)),
                    "no progress",
                ),
                Go("pre_grasp", has_opened),
            ],
            _noting(idle_cycles=idle_cycles, depth=lambda c: c.view.fit.depth),
        ),
    ]


def _recovering() -> list[State]:
    def is_held(c: Context) -> jax.Array:
        return (c.view.width < 45 * MM) & ~c.view.is_empty

    def set_down(c: Context) -> Transform:
        """On its side where it began, and not from the air."""
        return Transform(np.array([0.39, 0.2, 0.005]), stock.PICK)

    def is_tipped(c: Context) -> jax.Array:
        return c.view.is_lying

    return [
        State(
            "recover",
            lambda c: holding(CLOSE)(c)._replace(grip=jnp.zeros(())),
            [
                Go("give_up", _unless("recoveries"), "switched off"),
                Go("carry_back", is_held, "holds the leg", cap=_RECOVERIES),
                Go("recover_rise", lambda c: True, cap=_RECOVERIES),
            ],
            _hold_still,
        ),
        move(
            "carry_back",
            lambda c: set_down(c)._replace(position=np.array([0.39, 0.2, 0.12])),
            CLOSE,
            (20, 0.3),
            "set_down",
            budget=45,
        ),
        move("set_down", set_down, CLOSE, (10, 0.3), "recover_rise"),
        State(
            "recover_rise",
            holding(OPEN),
            [
                Go("reach_leg_floor_xy", lambda c: (c.steps >= 20) & is_tipped(c), "lies"),
                after(20, "regrasp_above", "stands"),
            ],
            _noting(is_top_down=lambda c: False),
            stock.aiming(lambda c: choose(c.steps == 4, _risen(c), c.data.target)),
            resets=["grasps", "uprights", "back-offs", "retreats", "presses"],
        ),
        follow(
            "regrasp_above",
            _above,
            OPEN,
            (10, 0.2),
            "regrasp",
            _recover(is_tipped, "fell over"),
            budget=45,
        ),
        follow(
            "regrasp",
            lambda c: Transform(c.view.leg.position, DOWN),
            OPEN,
            (7, 0.25),
            "regrasp_close",
            _recover(is_tipped, "fell over"),
        ),
        State("regrasp_close", holding(CLOSE), [_LOST, after(5, "regrasp_lift")]),
        move("regrasp_lift", lambda c: previous(c, 0.11), CLOSE, (10, 0.3), "upright", _LOST),
        State("give_up", holding(OPEN), enter=_hold_still),
    ]


def script() -> Script:
    start = State(
        "start",
        holding(OPEN),
        [Go("reach_leg_floor_xy", _if("no_push")), after(1, "reach_body_grasp_xy", "switched off")],
        _hold_still,
    )
    machine = Machine(
        start,
        *stock.pushing_the_top("reach_leg_floor_xy"),
        *_grasping(),
        *stock.carrying("align", _LOST),
        *_inserting(),
        *_screwing(),
        *_recovering(),
        eager=False,
    )
    return Script(machine, Data(extra=_Extra()), stock.to_action, Switches())
