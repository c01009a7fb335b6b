"""Train with many relaxations and seeds as one batch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxrobot.envs.locomotion import Walk
from jaxrobot.evaluation import rollout
from jaxrobot.evaluation.timing import Stopwatch
from jaxrobot.policies import Policy
from jaxrobot.training import loop
from jaxrobot.training.settings import Settings
from jaxrobot.training.train import Training


def train_grid(
    env: Walk,
    policy: Policy,
    settings: Settings,
    runs: Sequence[tuple[float, int]],
    progress: Callable[[int], Any],
) -> list[Training]:
    """A training for each (relaxation, seed). Each is charged an equal share of the time."""
    env, (amounts, seeds) = env.for_training(), zip(*runs, strict=True)
    keys, relaxations = jnp.stack([rollout.seed_key(seed) for seed in seeds]), jnp.array(amounts)

    def run_one(relaxation: jax.Array, learner: Any, count: jax.Array) -> Any:
        return loop.run_chunk(env.replace(relaxation=relaxation), policy, settings, learner, count)

    with Stopwatch() as compiling:
        learners = jax.jit(jax.vmap(functools.partial(loop.start, env, policy, settings, None)))(
            keys
        )
        batched = jax.jit(jax.vmap(run_one, (0, 0, None)))
        run_chunk = functools.partial(
            batched.lower(relaxations, learners, jnp.int32(0)).compile(), relaxations
        )
    logs = loop.blank_log(settings, len(runs))
    for after, done in loop.run_chunks(run_chunk, settings, learners, logs, 0):
        learners = after
        progress(done * settings.samples_per_update * len(runs))
    logs[..., -1] /= len(runs)
    return [
        Training(
            policy,
            jax.tree.map(lambda x, n=n: x[n], learners.params),
            settings,
            log,
            compiling.seconds / len(runs),
        )
        for n, log in enumerate(logs)
    ]
