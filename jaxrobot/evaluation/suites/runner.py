"""Run the harness task by task. It is compiled apart from the physics, and so only once."""

import functools
import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxrobot.envs.tabletop import Scene
from jaxrobot.envs.tabletop.scene import CONTROL_RATE, RELEASE
from jaxrobot.evaluation.stream import Columns, Finished, join, new_rows, take
from jaxrobot.evaluation.suites.worlds import CONTAMINATED, Task, Worlds
from jaxrobot.physics import Status
from jaxrobot.policies.evidence import BURST, as_columns
from jaxrobot.policies.harness import Harness, Params, Rules
from jaxrobot.policies.harness.manipulation import prepare
from jaxrobot.trees import choose

REST_STEPS = 8 + CONTROL_RATE  # the fingers open, and then a second passes
_FAULTS = Status.NON_FINITE.value | CONTAMINATED


@functools.lru_cache(4)
def _programs(harness: Harness) -> tuple[Callable[..., Any], ...]:
    def act_if(params: Params, memory: Any, scene: Scene, is_acting: jax.Array) -> Any:
        # A verdict keeps an idle lane from grounding anything.
        scene = scene._replace(verdict=scene.verdict | ~is_acting)
        after, action, _ = harness.act(params, memory, scene)
        return choose(is_acting, after, memory), action, harness.has_given_up(params, after)

    act = jax.jit(jax.vmap(act_if, (None, 0, 0, 0)))
    return jax.jit(jax.vmap(harness.init)), act, jax.jit(jax.vmap(harness.outcome))


class _Tally:
    """Where each lane of a wave stands: acting, at rest after a success, or over."""

    def __init__(self, wanted: np.ndarray, status: np.ndarray) -> None:
        self.steps, self.resting, self.unconverged, self.overflowed = np.zeros(
            (4, len(wanted)), int
        )
        self.success, self.holds, self.gave_up = np.zeros((3, len(wanted)), bool)
        self.faults = status & _FAULTS
        self.acting = wanted & (self.faults == 0)

    @property
    def live(self) -> np.ndarray:
        return self.acting | (self.resting > 0)

    def judge(self, verdict: np.ndarray, is_spent: np.ndarray, max_steps: int) -> None:
        wins = self.acting & verdict & (self.steps > 0)  # as in LIBERO, only an action can succeed
        self.success, self.resting = self.success | wins, np.where(wins, REST_STEPS, self.resting)
        self.gave_up |= self.acting & is_spent
        self.acting = self.acting & ~wins & ~self.gave_up & (self.steps < max_steps)

    def count(self, verdict: np.ndarray, status: np.ndarray) -> None:
        status = status * self.live
        self.faults |= status & _FAULTS
        self.unconverged += status & Status.NOT_CONVERGED.value > 0
        self.overflowed += status & Status.OVERFLOW.value > 0
        self.steps += self.acting
        is_sound = self.faults == 0
        self.holds |= (self.resting == 1) & is_sound & verdict
        self.acting, self.resting = self.acting & is_sound, (self.resting - 1).clip(0) * is_sound

    def columns(self) -> Columns:
        endings = {
            "verdict": self.success,
            "contaminated": self.faults == CONTAMINATED,
            "diverged": self.faults > 0,
            "gave_up": self.gave_up,
        }
        return {
            "success": self.success,
            "holds_at_rest": self.holds,
            "steps": self.steps,
            "ending": np.select(list(endings.values()), list(endings), "step_limit").astype(object),
            "unconverged_steps": self.unconverged,
            "overflowed_steps": self.overflowed,
        }


class SuiteRunner:
    """`arms` names the rules under which each episode is run."""

    def __init__(
        self, harness: Harness, worlds: Worlds, arms: Mapping[str, Rules], seed: int
    ) -> None:
        self.harness, self.worlds, self.arms, self.seed = harness, worlds, arms, seed
        self.actions = 0  # that the worlds have taken, after settling
        self._init, self._act, self._outcome = _programs(harness)

    def _wave(self, task: Task, rules: Rules, starts: np.ndarray) -> tuple[Columns, Columns]:
        """The rows of the episodes, and of their evidence, whose `job` is the lane."""
        lanes = np.arange(self.worlds.width)
        wanted, starts = lanes < len(starts), np.resize(starts, len(lanes))
        scene, status = self.worlds.reset(task, self.seed, starts, wanted)
        memory, tally = self._init(task.keys(self.seed, starts)), _Tally(wanted, status)
        if tally.live.any():
            first = take(scene, tally.live.argmax())
            params = prepare(self.harness, task.problem.language, self.worlds.layout, first, rules)
        evidence, seen = [], 0 * lanes
        for step in itertools.count():
            if step % BURST == 0 or not tally.live.any():
                log = jax.device_get(memory.record.log)
                evidence.append(new_rows("evidence", log, seen, lanes))
                seen = log.count
            if not tally.live.any():
                break
            memory, actions, is_spent = self._act(params, memory, scene, tally.acting)
            tally.judge(np.asarray(scene.verdict), np.asarray(is_spent), task.max_steps)
            self.actions += int(tally.live.sum())
            actions = np.where(tally.acting[:, None], actions, RELEASE)
            scene, status = self.worlds.step(actions, tally.live)
            tally.count(np.asarray(scene.verdict), status)
        rows = join(evidence)
        rows = take(rows, np.argsort(rows["job"], kind="stable"))
        table = tally.columns() | as_columns(jax.device_get(self._outcome(memory)))
        return take(table, wanted), {"job": rows["job"], **as_columns(rows["rows"])}

    def run(
        self,
        tasks: Sequence[Task],
        episodes: int,
        first_start: int = 0,
        done: Container[tuple[int, str]] = (),
    ) -> Iterator[Finished]:
        """Episode e is of task e mod len(tasks). `done` holds (episode, arm) pairs to leave out."""
        for (place, task), (arm, rules) in itertools.product(enumerate(tasks), self.arms.items()):
            own = np.array([e for e in range(place, episodes, len(tasks)) if (e, arm) not in done])
            for first in range(0, len(own), self.worlds.width):
                numbers = own[first : first + self.worlds.width]
                starts = first_start + numbers // len(tasks)
                table, evidence = self._wave(task, rules, starts)
                labels = {"episode": numbers, "start": starts}
                same = {"seed": self.seed, "rules": arm, "suite": task.suite, "task": task.number}
                labels |= {
                    k: np.full(len(numbers), v, object if isinstance(v, str) else int)
                    for k, v in same.items()
                }
                owners = take(
                    {name: labels[name] for name in ("episode", "rules")}, evidence.pop("job")
                )
                yield Finished(labels | table, {"evidence": owners | evidence})
