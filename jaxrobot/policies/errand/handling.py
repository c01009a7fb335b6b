"""Grasp a cup from above, and put it down. Each begins by checking what the hand holds."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.fetch.interface import CLOSE, KEEP, OPEN, TRAVEL_POINTS, Action
from jaxrobot.envs.fetch.site import CUP_HALF, TABLE_HEIGHT
from jaxrobot.policies.errand.intent import BACK, OUT
from jaxrobot.policies.errand.motions import (
    WORKING,
    final,
    going,
    is_at,
    is_tucked,
    motion,
    toward,
    tuck,
)
from jaxrobot.policies.harness import Reason
from jaxrobot.policies.machine import Context, Go, State, after

_ABOVE = TRAVEL_POINTS[0, 2] - 0.02  # the tool's height over the cups
_GRIPPING = TABLE_HEIGHT + 2 * CUP_HALF[2] - 0.03  # near its centre of mass, with the palm clear


class Reach(NamedTuple):
    spot: Any  # the hand's x, y and yaw in the base's frame
    dock: Any  # where the base must stay


_BLANK = Reach(np.zeros(3, np.float32), np.zeros(3, np.float32))


def _holds(context: Context) -> jax.Array:
    return context.view.robot.holds


_PUSHED = Go(
    "precondition", lambda c: ~c.view.robot.is_docked(c.view.command.dock, WORKING), "not docked"
)


def _move(name: str, height: float, grip: float, tolerance: float, then: str) -> State:
    def point(context: Context) -> jax.Array:
        return jnp.append(context.view.command.spot[:2], height)

    exits = [_PUSHED, Go(then, lambda c: is_at(c.view.robot, point(c), tolerance)), after(30, then)]
    return State(
        name, lambda c: toward(c.view.robot, point(c), grip, c.view.command.spot[2]), exits
    )


def _grip(name: str, grip: float, then: str) -> State:
    return State(name, lambda c: going(Action(grip=grip), -0.01 * c.steps), [after(3, then)])


def _tuck(name: str, leg: int, grip: float, *exits: Go) -> State:
    done = Go("completed", lambda c: is_tucked(c.view.robot, leg))
    return State(name, lambda c: tuck(c.view.robot, leg, grip), [*exits, done])


def _feel(if_holding: str, if_empty: str) -> State:
    exits = [Go(if_holding, _holds, "holding"), after(1, if_empty, "empty")]
    return State("feel", lambda _: going(Action()), exits)


GRASP = motion(
    _BLANK,
    _feel("lift", "clear"),
    State(
        "clear",
        lambda c: tuck(c.view.robot, OUT, OPEN),
        [_PUSHED, Go("hover", lambda c: c.view.robot.feedback.tool[2] > _ABOVE - 0.02)],
    ),
    _move("hover", _ABOVE, OPEN, 0.015, "descend"),
    _move("descend", _GRIPPING, OPEN, 0.006, "close"),
    _grip("close", CLOSE, "lift"),
    _tuck("lift", BACK, CLOSE, Go("let_go", lambda c: ~_holds(c), "empty")),
    _grip("let_go", OPEN, "missed"),
    final(Reason.MISSED),
    final(Reason.PRECONDITION),
)
PLACE = motion(
    _BLANK,
    _feel("hover", "release"),
    _move("hover", _ABOVE, KEEP, 0.015, "lower"),
    _move("lower", _GRIPPING, KEEP, 0.004, "release"),
    _grip("release", OPEN, "withdraw"),
    _tuck("withdraw", OUT, OPEN),
    final(Reason.PRECONDITION),
)
