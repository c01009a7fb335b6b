"""The built-in skills, with what each admits and what follows its failures."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxrobot.envs.tabletop.scene import MAX_PARTS, Scene
from jaxrobot.policies.harness.contract import Attempt, Reason, Skill
from jaxrobot.policies.harness.manipulation.goals import Side, destination
from jaxrobot.policies.harness.manipulation.grasping import is_holding
from jaxrobot.policies.harness.manipulation.holds import Mechanism
from jaxrobot.policies.harness.manipulation.mechanisms import WORK, ground_work
from jaxrobot.policies.harness.manipulation.push import PUSH, ground_push
from jaxrobot.policies.harness.manipulation.recovery import (
    WITHDRAW,
    ground_keyframe,
    ground_retreat,
)
from jaxrobot.policies.harness.manipulation.survey import MAX_PLACES, Knowledge
from jaxrobot.policies.harness.manipulation.transfer import TRANSFER, ground_transfer


def _can_move(known: Knowledge, scene: Scene, attempt: Attempt) -> jax.Array:
    """A loose object, and a place that is not on that object."""
    arguments = attempt.arguments
    are_known = (
        (arguments >= 0) & (arguments < jnp.array([MAX_PARTS, MAX_PLACES, len(Side), 3]))
    ).all()
    is_elsewhere = known.survey.places.part[arguments[1]] != arguments[0]
    return are_known & known.survey.shapes.is_free[arguments[0]] & is_elsewhere


def _can_insert(known: Knowledge, scene: Scene, attempt: Attempt) -> jax.Array:
    is_cavity = known.survey.places.may_lie[attempt.arguments[1]]
    return _can_move(known, scene, attempt) & is_cavity


def _can_regrasp(known: Knowledge, scene: Scene, attempt: Attempt) -> jax.Array:
    return _can_move(known, scene, attempt) & ~is_holding(known, scene, attempt.arguments[0])


def _can_reseat(known: Knowledge, scene: Scene, attempt: Attempt) -> jax.Array:
    volume = destination(known, scene, attempt.arguments).volume
    is_near = volume.depth(scene.parts.position[attempt.arguments[0]]) > -0.15
    return _can_move(known, scene, attempt) & is_near


def _can_work(kind: Mechanism, known: Knowledge, _scene: Scene, attempt: Attempt) -> jax.Array:
    part, direction = attempt.arguments[:2]
    is_known = (part >= 0) & (part < MAX_PARTS) & (abs(direction) == 1)
    return is_known & (known.survey.shapes.mechanism[part] == kind)


_STUCK = {
    Reason.STAGNANT: "release_and_retreat",
    Reason.LEASE_EXPIRED: "release_and_retreat",
    Reason.UNREACHABLE: "keyframe_recovery",
}
_CARRYING = _STUCK | {Reason.MISSED: "regrasp", Reason.MISPLACED: "reseat"}
_WORKING = _STUCK | {Reason.MISSED: "release_and_retreat"}


def _carrying(name: str, admits: Any, **others: Any) -> Skill:
    return Skill(name, ground_transfer, TRANSFER, admits, recoveries=_CARRYING, **others)


def _working(name: str, kind: Mechanism) -> Skill:
    return Skill(name, ground_work, WORK, functools.partial(_can_work, kind), recoveries=_WORKING)


SKILLS = (
    _carrying("pick_and_place", _can_move, substitute="push"),
    _carrying("insert", _can_insert),
    Skill("push", ground_push, PUSH, _can_move, substitute="pick_and_place", recoveries=_WORKING),
    _working("slide_drawer", Mechanism.DRAWER),
    _working("swing_door", Mechanism.DOOR),
    _working("turn_knob", Mechanism.KNOB),
    _working("turn_handle", Mechanism.HANDLE),
    _carrying("regrasp", _can_regrasp, kind="recovery"),
    _carrying("reseat", _can_reseat, kind="recovery"),
    Skill("release_and_retreat", ground_retreat, WITHDRAW, kind="recovery", finishes_step=False),
    Skill("keyframe_recovery", ground_keyframe, WITHDRAW, kind="recovery", finishes_step=False),
)
