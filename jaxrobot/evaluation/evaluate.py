"""Run many episodes of a policy, and summarise them."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs import Env, EnvState
from jaxrobot.errors import InputError, check_positive
from jaxrobot.evaluation import rollout
from jaxrobot.evaluation.statistics import wilson_interval
from jaxrobot.evaluation.timing import Stopwatch, compiled_for
from jaxrobot.policies import Policy
from jaxrobot.trees import choose

MAX_STEPS = 100_000  # ends an episode whose environment never does
_ENDINGS = np.array(["diverged", "terminated", "truncated", "step_limit"])
_TROUBLES = ("unconverged_steps", "overflowed_steps")
_COLUMNS = ("episode", "seed", "success", "steps", "ending", "return", *_TROUBLES)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The outcome of `evaluate`. `table` has a row for each episode, as columns."""

    table: dict[str, np.ndarray]
    compile_seconds: float
    run_seconds: float

    @property
    def episodes(self) -> int:
        return len(self.table["success"])

    @property
    def success_rate(self) -> float:
        return float(self.table["success"].mean())

    @property
    def success_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        return wilson_interval(int(self.table["success"].sum()), self.episodes)

    @property
    def metrics(self) -> dict[str, float]:
        """The mean of each of the environment's metrics over all episodes."""
        return {k: float(v.mean(dtype=float)) for k, v in self.table.items() if k not in _COLUMNS}

    @property
    def summary(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "success_rate": self.success_rate,
            "success_interval": list(self.success_interval),
            **self.metrics,
            "mean_return": float(self.table["return"].mean(dtype=float)),
            "endings": dict(collections.Counter(self.table["ending"].tolist())),
            **{name: int(self.table[name].sum()) for name in _TROUBLES},
        }


class _Progress(NamedTuple):
    episode: rollout.Episode  # the last finite one
    steps: jax.Array
    total_reward: jax.Array
    flags: jax.Array
    troubles: jax.Array
    running: jax.Array


def _chunk_width() -> int:
    """It is fixed, because the bits of XLA's matrix products depend on the size of the batch."""
    return 256 if jax.default_backend() == "cpu" else 4096


def _episode_key(seed_key: jax.Array, index: jax.Array | int) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(seed_key, 0), index)  # training folds in 1


def _run_episode(
    env: Env, policy: Policy, params: Any, key: jax.Array, wanted: jax.Array, max_steps: jax.Array
) -> dict[str, jax.Array]:
    def step(old: _Progress) -> _Progress:
        episode = rollout.advance(env, policy, params, old.episode)
        flags, finite = rollout.status(episode.state), ~rollout.has_diverged(episode.state)
        return _Progress(
            choose(finite, episode, old.episode),
            old.steps + 1,
            old.total_reward + jnp.where(finite, episode.state.reward, 0),
            old.flags | flags,
            old.troubles + rollout.count_troubles(flags),
            ~rollout.has_ended(episode.state) & (old.steps + 1 < max_steps),
        )

    zero = jnp.int32(0)
    first = _Progress(
        rollout.start(env, policy, params, key),
        zero,
        jnp.zeros(()),
        zero,
        jnp.zeros(2, jnp.int32),
        wanted,
    )
    last = jax.lax.while_loop(lambda progress: progress.running, step, first)
    state, diverged = last.episode.state, rollout.is_non_finite(last.flags)
    metrics = getattr(state, "metrics", {})
    if clashes := [name for name in metrics if name in _COLUMNS or jnp.ndim(metrics[name])]:
        raise InputError(f"The metric {clashes[0]!r} must be a scalar, and not one of {_COLUMNS}.")
    return {
        "success": rollout.succeeds(state) & ~diverged,
        "steps": last.steps,
        "ending": jnp.argmax(jnp.array([diverged, state.terminated, state.truncated, True], bool)),
        "return": last.total_reward,
        **dict(zip(_TROUBLES, last.troubles, strict=True)),
        **metrics,
    }


def _run_chunk(
    env: Env,
    policy: Policy,
    params: Any,
    key: jax.Array,
    first: jax.Array,
    end: jax.Array,
    max_steps: jax.Array,
) -> dict[str, jax.Array]:
    def run(index: jax.Array) -> dict[str, jax.Array]:
        return _run_episode(env, policy, params, _episode_key(key, index), index < end, max_steps)

    return jax.vmap(run)(first + jnp.arange(_chunk_width(), dtype=jnp.int32))


def evaluate(
    env: Env,
    policy: Policy,
    params: Any = None,
    episodes: int = 1024,
    seed: int = 0,
    *,
    max_steps: int = MAX_STEPS,
    progress: Callable[[int], Any] = lambda done: None,
) -> Evaluation:
    """Run each episode to its end. An episode depends only on `seed` and its index.

    One that diverges counts as a failure, and keeps the metrics of its last finite step.
    `progress` is called with the number of episodes done so far.
    """
    check_positive(episodes=episodes, max_steps=max_steps)
    key, width = rollout.seed_key(seed), _chunk_width()
    limits = np.int32(episodes), np.int32(max_steps)
    with Stopwatch() as compiling:
        run_chunk = compiled_for(_run_chunk, env, policy)(params, key, np.int32(0), *limits)
    chunks = []
    with Stopwatch() as running:
        for first in range(0, episodes, width):
            chunks.append(jax.device_get(run_chunk(params, key, np.int32(first), *limits)))
            progress(min(first + width, episodes))
    columns = {
        name: np.concatenate([chunk[name] for chunk in chunks])[:episodes] for name in chunks[0]
    }
    columns |= {
        "episode": np.arange(episodes),
        "seed": np.full(episodes, seed),
        "ending": _ENDINGS[columns["ending"]],
    }
    table = {name: columns[name] for name in dict.fromkeys((*_COLUMNS, *columns))}
    return Evaluation(table, compiling.seconds, running.seconds)


def record(
    env: Env, policy: Policy, params: Any, steps: int, episode: int = 0, seed: int = 0
) -> EnvState:
    """The first `steps` states of one episode of `evaluate`, stacked in time.

    It runs alone, so a network's products may round differently than they do in the batch.
    """

    @jax.jit
    def run(params: Any, key: jax.Array) -> EnvState:
        def step(current: rollout.Episode, _: None) -> tuple[rollout.Episode, EnvState]:
            following = rollout.advance(env, policy, params, current)
            return following, following.state

        return jax.lax.scan(step, rollout.start(env, policy, params, key), length=steps)[1]

    return run(params, _episode_key(rollout.seed_key(seed), episode))
