"""The errand's skills. Their arguments are the leg, and for `report` the ending."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrobot.envs.fetch import Ending, Site
from jaxrobot.policies.errand import handling, motions
from jaxrobot.policies.errand.belief import View, to_base
from jaxrobot.policies.errand.driving import Driver
from jaxrobot.policies.errand.intent import BACK, OUT
from jaxrobot.policies.harness import Attempt, Grounding, Reason, Skill
from jaxrobot.policies.harness.contract import first_reason

_WAIT_STEPS, _ARM_STEPS = 25, 60  # with room for a gap in the feedback


def _resolve(_params: Any, view: View, _attempt: Attempt) -> Grounding:
    refusal = first_reason(
        (view.intent.ending == Ending.NO_MATCH, Reason.NOT_UNDERSTOOD),
        (view.intent.ending != Ending.DONE, Reason.AMBIGUOUS),
        (view.holds, Reason.PRECONDITION),
    )
    return Grounding(Ending.NONE, 1, refusal)


def _wait(_params: Any, _view: View, attempt: Attempt) -> Grounding:
    return Grounding(attempt.arguments[0], _WAIT_STEPS)


def _verify(_params: Any, view: View, _attempt: Attempt) -> Grounding:
    """The cup that was seen is the one, and this is the dock from which the arm reaches it."""
    refusal = first_reason(
        (~view.has_seen_cup, Reason.MISSED),
        (~view.is_docked(view.dock(OUT), motions.STOPPED), Reason.UNREACHABLE),
    )
    return Grounding(Ending.NONE, 1, refusal)


def _may_grasp(_params: Any, view: View, _attempt: Attempt) -> jax.Array:
    return view.holds | view.has_seen_cup & view.is_docked(view.dock(OUT), motions.DOCKED)


def _grasp(_params: Any, view: View, _attempt: Attempt) -> Grounding:
    return Grounding(handling.Reach(view.cup, view.dock(OUT)), _ARM_STEPS)


def _may_place(_params: Any, view: View, _attempt: Attempt) -> jax.Array:
    return view.is_docked(view.dock(BACK), motions.DOCKED)


def _place(_params: Any, view: View, _attempt: Attempt) -> Grounding:
    spot = jnp.append(to_base(view.belief.pose, view.intent.tables[BACK, :2]), 0)
    return Grounding(handling.Reach(spot, view.dock(BACK)), _ARM_STEPS)


def _report(_params: Any, _view: View, attempt: Attempt) -> Grounding:
    return Grounding(attempt.arguments[1], 1)


def _holds(_params: Any, view: View, _attempt: Attempt) -> jax.Array:
    return view.holds


def library(site: Site) -> tuple[Skill, ...]:
    driver = Driver(site)
    return (
        Skill("resolve", _resolve, motions.SAY),
        Skill("route", driver.check, motions.SAY),
        Skill("drive", driver.drive, driver.motion),
        Skill("dock", driver.dock, driver.motion),
        Skill("stop", _wait, motions.STOP),
        Skill("observe", _wait, motions.OBSERVE),
        Skill("verify", _verify, motions.SAY),
        Skill("grasp", _grasp, handling.GRASP, _may_grasp),
        Skill("carry", driver.drive, driver.motion, _holds),
        Skill("place", _place, handling.PLACE, _may_place),
        Skill("confirm", _wait, motions.CONFIRM),
        Skill("report", _report, motions.SAY),
    )
