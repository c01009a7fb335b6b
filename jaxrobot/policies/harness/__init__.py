"""The execution harness: one contract for every command that reaches a robot."""

from jaxrobot.policies.harness.contract import (
    NOTHING,
    Advice,
    Attempt,
    Command,
    Embodiment,
    Epochs,
    Grounding,
    Motion,
    Planner,
    Reason,
    Report,
    Request,
    Skill,
    Vitals,
)
from jaxrobot.policies.harness.harness import Harness, Params, Rules

__all__ = [
    "NOTHING",
    "Advice",
    "Attempt",
    "Command",
    "Embodiment",
    "Epochs",
    "Grounding",
    "Harness",
    "Motion",
    "Params",
    "Planner",
    "Reason",
    "Report",
    "Request",
    "Rules",
    "Skill",
    "Vitals",
]
