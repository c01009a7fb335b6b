"""`train`: from an environment to a policy's parameters."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs import Env
from jaxrobot.errors import InputError, check_choice, check_positive
from jaxrobot.evaluation import rollout
from jaxrobot.evaluation.timing import Stopwatch, compiled_for
from jaxrobot.policies import Network, Policy
from jaxrobot.training import bptt

ALGORITHMS = ("bptt",)
_CHUNK = 100  # updates between reports of progress


@dataclasses.dataclass(frozen=True)
class Training:
    """The outcome of `train`. `costs` has minus the mean reward of each update's window.

    `failures` counts updates skipped for a gradient that was not finite, steps whose hard solve
    did not converge or ran out of slots, relaxed solves that failed, and gradients that were cut.
    """

    policy: Policy
    params: Any
    samples: int
    costs: np.ndarray
    failures: dict[str, int]
    compile_seconds: float
    run_seconds: float


def _start(
    env: Env, policy: Any, settings: bptt.Settings, params: Any, key: jax.Array
) -> bptt.Learner:
    params_key, episodes_key = jax.random.split(jax.random.fold_in(key, 1))  # evaluation folds in 0
    if params is None:
        params = policy.init_params(params_key, env.reset(params_key).obs)
    return bptt.init(env, policy, settings, params, episodes_key)


def _run_chunk(
    env: Env, policy: Policy, settings: bptt.Settings, learner: bptt.Learner, count: jax.Array
) -> tuple[bptt.Learner, jax.Array]:
    def step(index: jax.Array, carry: Any) -> Any:
        learner, update = bptt.update(env, policy, settings, carry[0])
        return learner, carry[1].at[index].set(jnp.array(update, float))

    log = jnp.zeros((_CHUNK, len(bptt.Update._fields)))
    return jax.lax.fori_loop(0, count, step, (learner, log))


def train(
    env: Env,
    algorithm: str = "bptt",
    seed: int = 0,
    *,
    policy: Policy | None = None,
    params: Any = None,
    samples: int = 100_000,
    horizon: int = 20,
    learning_rate: float = 3e-3,
    progress: Callable[[int], Any] = lambda done: None,
) -> Training:
    """Maximise the mean reward over windows of `horizon` steps, by its gradient.

    Args:
        env: its `step` must be differentiable.
        algorithm: "bptt".
        seed: decides the first parameters and the episodes, which are never those of `evaluate`.
        policy: by default a `Network` with two hidden layers of 64.
        params: where to start. By default, `policy.init_params(key, obs)`.
        samples: the steps of the environment to use, rounded up to whole windows.
        horizon: the steps in a window.
        learning_rate: Adam's first rate, which decays to 2% along a cosine.
        progress: called with the number of samples used so far.
    """
    check_choice("algorithm", algorithm, ALGORITHMS)
    check_positive(samples=samples, horizon=horizon, learning_rate=learning_rate)
    env = env.for_training() if hasattr(env, "for_training") else env
    policy = Network(env.action_size) if policy is None else policy
    if params is None and not hasattr(policy, "init_params"):
        raise InputError("Give the first `params`, or a policy with `init_params(key, obs)`.")
    settings = bptt.Settings(-(-samples // horizon), horizon, learning_rate)
    with Stopwatch() as compiling:
        arguments = params, rollout.seed_key(seed)
        learner = compiled_for(_start, env, policy, settings)(*arguments)(*arguments)
        run_chunk = compiled_for(_run_chunk, env, policy, settings)(learner, np.int32(0))
    logs = []
    with Stopwatch() as running:
        for done in range(0, settings.updates, _CHUNK):
            count = min(_CHUNK, settings.updates - done)
            learner, log = run_chunk(learner, np.int32(count))
            logs.append(np.asarray(log)[:count])
            progress((done + count) * horizon)
    costs, *counts = np.concatenate(logs).T
    failures = {
        name: int(count.sum()) for name, count in zip(bptt.Update._fields[1:], counts, strict=True)
    }
    used = settings.updates * horizon
    return Training(
        policy, learner.params, used, costs, failures, compiling.seconds, running.seconds
    )
