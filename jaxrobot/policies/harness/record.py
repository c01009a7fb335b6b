"""The evidence of an episode: a row for each decision, refusal and outcome, and their totals."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.policies.evidence import Log
from jaxrobot.policies.harness.contract import ARGUMENTS, Reason
from jaxrobot.trees import Label


class Event(enum.IntEnum):
    """The first five are the fast brain's decisions."""

    REPLAN = 0
    RECOVER = enum.auto()
    SUBSTITUTE = enum.auto()
    HAND_OVER = enum.auto()
    CONTINUE = enum.auto()
    REFUSAL = enum.auto()
    DISPATCH = enum.auto()
    OUTCOME = enum.auto()


def label(value: Any, choices: type[enum.IntEnum]) -> Label:
    return Label(jnp.int32(value), tuple(choice.name.lower() for choice in choices))


def capability_label(capability: Any, names: Sequence[str]) -> Label:
    is_known = (capability >= 0) & (capability < len(names))
    return Label(jnp.int32(jnp.where(is_known, capability, len(names))), (*names, "none"))


class Record(NamedTuple):
    log: Log
    events: jax.Array  # how many of each
    calls: jax.Array  # by capability
    completions: jax.Array

    @classmethod
    def empty(cls, names: Sequence[str], notes: Mapping[str, Any]) -> "Record":
        row = _row(names, 0, 0, 0, jnp.zeros(ARGUMENTS, jnp.int32), notes)
        none = jnp.zeros(len(names), jnp.int32)
        return cls(Log.empty(row), jnp.zeros(len(Event), jnp.int32), none, none)

    def add(
        self,
        when: Any,
        event: Any,
        reason: Any,
        capability: Any,
        arguments: jax.Array,
        notes: Mapping[str, Any],
    ) -> "Record":
        names = self.log.rows["capability"].names[:-1]
        own = (np.arange(len(names)) == capability) & when
        has_finished = (reason == Reason.COMPLETED) | (reason == Reason.VERDICT)
        return Record(
            self.log.append(_row(names, event, reason, capability, arguments, notes), when),
            self.events + ((np.arange(len(Event)) == event) & when),
            self.calls + (own & (event == Event.DISPATCH)),
            self.completions + (own & (event == Event.OUTCOME) & has_finished),
        )


def _row(
    names: Sequence[str],
    event: Any,
    reason: Any,
    capability: Any,
    arguments: jax.Array,
    notes: Mapping[str, Any],
) -> dict[str, Any]:
    return {
        "event": label(event, Event),
        "capability": capability_label(capability, names),
        "reason": label(reason, Reason),
        **{f"argument_{place}": arguments[place] for place in range(ARGUMENTS)},
        **notes,
    }
