"""The errand as a policy: a belief, and the harness that runs the skills on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.fetch import Ending, Site, errands
from jaxrobot.envs.fetch.interface import Observation
from jaxrobot.kernels import fuse
from jaxrobot.policies.errand import belief, skills
from jaxrobot.policies.errand.belief import Belief, View
from jaxrobot.policies.errand.checks import Checks
from jaxrobot.policies.errand.intent import Intent, intent_of
from jaxrobot.policies.errand.motions import REST
from jaxrobot.policies.errand.planner import MOST_RETRIES, Planner
from jaxrobot.policies.evidence import Log
from jaxrobot.policies.harness import Epochs, Harness, Params, Vitals, harness

_PATIENCE = 5  # decisions, which outlast a gap in the feedback


class _Robot:
    rest, summary_names = REST, ("x", "y", "yaw", "width", "age")

    def vitals(self, view: View) -> Vitals:
        return Vitals(view.obs.steps_left, False, jnp.zeros(()), Epochs(0, view.obs.task))

    def summary(self, view: View) -> jax.Array:
        age = view.obs.now - view.feedback.time
        return jnp.append(view.belief.pose, jnp.stack([view.feedback.width, age]))


class Memory(NamedTuple):
    belief: Belief
    harness: harness.Memory


class ErrandPolicy:
    """Its `params` are `Checks`, and None means all of them.

    Args:
        site: the robot's map. It knows where doors are, and where cups were registered.
        instructions: the texts to which an observation's `instruction` points.
    """

    def __init__(self, site: Site, instructions: Sequence[str]) -> None:
        self._site, library = site, skills.library(site)
        self._harness = Harness(_Robot(), Planner([skill.name for skill in library]), library)
        self._rules = self._harness.rules(patience=_PATIENCE, most_failures=2 * MOST_RETRIES)
        read = [errands.read(site, text) for text in instructions]
        guessed = [e if e.ending == Ending.DONE else errands.guess(site, e.text) for e in read]
        intents = [intent_of(site, errand) for errand in guessed + read]
        self._intents = jax.tree.map(lambda *rows: np.array(rows), *intents)
        self._count, self._fused_act = len(read), fuse(self._act)

    def init(self, key: jax.Array) -> Memory:
        return Memory(belief.blank(len(self._site.doors)), self._harness.init(key))

    def act(
        self, params: Checks | None, memory: Memory, obs: Observation
    ) -> tuple[Memory, jax.Array, dict[str, Any]]:
        checks = jax.tree.map(jnp.asarray, params or Checks())
        row = obs.instruction + self._count * checks.clarify
        intent = jax.tree.map(lambda rows: jnp.asarray(rows)[row], self._intents)
        memory, action = self._fused_act(checks, memory, obs, intent)
        return memory, action, {"skill": self.outcome(memory)["last_state"]}

    def _act(
        self, checks: Checks, memory: Memory, obs: Observation, intent: Intent
    ) -> tuple[Memory, jax.Array]:
        view = View(obs, memory.belief, intent, checks, memory.harness.brain.end)
        view = view._replace(belief=belief.updated(view, self._site.building.positions))
        governed, action, _ = self._harness.act(Params(self._rules, (), ()), memory.harness, view)
        return Memory(view.belief, governed), action

    def outcome(self, memory: Memory) -> dict[str, Any]:
        found = self._harness.outcome(memory.harness)
        calls = {name: found[name] for name in ("calls_drive", "calls_dock", "calls_grasp")}
        retries = memory.harness.brain.planner.retries
        return {"last_state": found["last_capability"], "retries": retries, **calls}

    def evidence(self, memory: Memory) -> dict[str, Log]:
        return self._harness.evidence(memory.harness)
