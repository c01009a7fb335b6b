"""Episodes of an evaluation again, step by step. The same program runs them, to the same bits."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrobot.envs import Env, EnvState
from jaxrobot.evaluation.evaluate import MAX_STEPS
from jaxrobot.evaluation.lanes import Lanes, width
from jaxrobot.evaluation.stream import take
from jaxrobot.policies import Policy
from jaxrobot.policies.evidence import as_columns
from jaxrobot.trees import is_key


class Recording(NamedTuple):
    """An episode of n steps, stacked in time."""

    states: Any  # n + 1, with the one that `reset` gave
    actions: np.ndarray  # n
    outcomes: dict[str, np.ndarray]  # n + 1: the table's columns, had it ended there


def replay(
    env: Env,
    policy: Policy,
    params: Any,
    episodes: Sequence[int],
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    keep: Callable[[EnvState], Any] = lambda state: state,
) -> Iterator[Recording]:
    """Each episode in turn. `keep` picks the part of a state to record."""
    lanes = Lanes(env, policy, params, seed, max_steps)

    def snapshot(count: int) -> Any:
        progress, report = lanes.progress, lanes.report
        values = (
            keep(progress.episode.state),
            progress.action,
            report.row | report.metrics | report.outcome,
        )
        return jax.tree.map(lambda x: np.array(_data(x))[:count].copy(), values)

    for first in range(0, len(episodes), width()):
        batch = np.asarray(episodes[first : first + width()])
        lanes.arrange(batch[:0], batch, 0 * batch)
        lanes.run(0)
        frames = [snapshot(len(batch))]
        while lanes.report.running.any():
            lanes.run(1)
            frames.append(snapshot(len(batch)))
        stacked = jax.tree.map(lambda *steps: np.stack(steps, 1), *frames)
        for lane, steps in enumerate(lanes.report.row["steps"][: len(batch)]):
            states, actions, outcomes = take(stacked, (lane, slice(steps + 1)))
            states = jax.tree.map(_like, states, keep(lanes.progress.episode.state))
            yield Recording(states, actions[1:], as_columns(outcomes))


def _data(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if is_key(x) else x


def _like(data: Any, example: jax.Array) -> Any:
    return jax.random.wrap_key_data(data) if is_key(example) else data


def record(
    env: Env, policy: Policy, params: Any, steps: int, episode: int = 0, seed: int = 0
) -> EnvState:
    """The states of one episode after each of its steps, up to `steps`, stacked in time."""
    return take(next(replay(env, policy, params, [episode], seed, steps)).states, slice(1, None))
