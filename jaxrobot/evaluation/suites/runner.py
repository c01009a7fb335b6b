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
from jaxrobot.evaluation.suites.worlds import Task, Trouble, Worlds
from jaxrobot.policies.evidence import BURST, as_columns
from jaxrobot.policies.harness import Harness, Params, Rules
from jaxrobot.policies.harness.manipulation import prepare
from jaxrobot.trees import choose

REST_STEPS = 8 + CONTROL_RATE  # the fingers open, and then a second passes
_ENDINGS = np.array(["verdict", "diverged", "contaminated", "gave_up", "step_limit"], object)


@functools.lru_cache(4)
def _programs(harness: Harness) -> tuple[Callable[..., Any], ...]:
    def act_if(params: Params, memory: Any, scene: Scene, is_acting: jax.Array) -> Any:
        # A verdict keeps an idle lane from grounding anything.
        scene = scene._replace(verdict=scene.verdict | ~is_acting)
        after, action, _ = harness.act(params, memory, scene)
        return choose(is_acting, after, memory), action, harness.has_given_up(params, after)

    act = jax.jit(jax.vmap(act_if, (None, 0, 0, 0)))
    return jax.jit(jax.vmap(harness.init)), act, jax.jit(jax.vmap(harness.outcome))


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
        width = self.worlds.width
        lanes, starts, wanted = (
            np.arange(width),
            np.resize(starts, width),
            np.arange(width) < len(starts),
        )
        scene, trouble = self.worlds.reset(task, self.seed, starts, wanted)
        memory, acting = (
            self._init(task.keys(self.seed, starts)),
            wanted & (trouble == Trouble.NONE),
        )
        if acting.any():
            first = take(scene, acting.argmax())
            params = prepare(self.harness, task.problem.language, self.worlds.layout, first, rules)
        steps, resting, seen = np.zeros((3, width), int)
        success, holds, gave_up = np.zeros((3, width), bool)
        evidence = []
        for step in itertools.count():
            if step % BURST == 0 or not (acting | (resting > 0)).any():
                log = jax.device_get(memory.record.log)
                evidence.append(new_rows("evidence", log, seen, lanes))
                seen = log.count
            if not (acting | (resting > 0)).any():
                break
            memory, actions, is_spent = self._act(params, memory, scene, acting)
            wins = acting & np.asarray(scene.verdict) & (step > 0)
            gave_up |= acting & np.asarray(is_spent)
            success, resting = success | wins, np.where(wins, REST_STEPS, resting)
            acting = acting & ~success & ~gave_up & (step < task.max_steps)
            live = acting | (resting > 0)
            scene, now = self.worlds.step(np.where(acting[:, None], actions, RELEASE), live)
            trouble = np.where(live, now, trouble)
            is_sound = trouble == Trouble.NONE
            holds |= (resting == 1) & is_sound & np.asarray(scene.verdict)
            steps, self.actions = steps + acting, self.actions + int(live.sum())
            acting, resting = acting & is_sound, np.maximum(resting - 1, 0) * is_sound
        ending = np.argmax(
            [
                success,
                trouble == Trouble.DIVERGED,
                trouble == Trouble.CONTAMINATED,
                gave_up,
                wanted,
            ],
            0,
        )
        row = {
            "success": success,
            "holds_at_rest": holds,
            "steps": steps,
            "ending": _ENDINGS[ending],
        }
        rows = join(evidence)
        rows = take(rows, np.argsort(rows["job"], kind="stable"))
        table = row | as_columns(jax.device_get(self._outcome(memory)))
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
