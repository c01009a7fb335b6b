"""Backpropagation through time, over short windows of one continuing episode."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxrobot.envs import Env
from jaxrobot.evaluation import rollout
from jaxrobot.physics import probes
from jaxrobot.policies import Policy
from jaxrobot.trees import choose


@dataclasses.dataclass(frozen=True)
class Settings:
    updates: int
    horizon: int
    learning_rate: float


class Learner(NamedTuple):
    params: Any
    optimiser: Any
    episode: rollout.Episode
    key: jax.Array
    updates: jax.Array


class Update(NamedTuple):
    cost: jax.Array  # minus the mean reward of the window
    skipped_updates: jax.Array  # the gradient was not finite
    unconverged_steps: jax.Array
    overflowed_steps: jax.Array
    newton_failures: jax.Array
    cut_gradients: jax.Array


def _optimiser(settings: Settings) -> optax.GradientTransformation:
    rate = optax.cosine_decay_schedule(settings.learning_rate, settings.updates, 0.02)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate, 0.9, 0.99))


def init(env: Env, policy: Policy, settings: Settings, params: Any, key: jax.Array) -> Learner:
    episode = rollout.start(env, policy, params, jax.random.fold_in(key, 0))
    return Learner(
        params, _optimiser(settings).init(ravel_pytree(params)[0]), episode, key, jnp.int32(0)
    )


def _window(
    env: Env, policy: Policy, horizon: int, episode: rollout.Episode, params: Any, zeros: jax.Array
) -> Any:
    def step(episode: rollout.Episode, _: None) -> Any:
        episode = rollout.advance(env, policy, params, episode)
        state = episode.state
        return episode, (state.reward, rollout.has_ended(state), rollout.status(state))

    episode, (rewards, ended, status) = jax.lax.scan(
        step, probes.attach(episode, zeros), length=horizon
    )
    counted = jnp.cumsum(ended) - ended == 0  # steps after the end teach nothing
    cost = -jnp.sum(jnp.where(counted, rewards, 0)) / counted.sum()
    troubles = rollout.count_troubles(jnp.where(counted, status, 0))
    return cost + probes.counter(episode), (episode, ended.any(), troubles)


def update(
    env: Env, policy: Policy, settings: Settings, learner: Learner
) -> tuple[Learner, Update]:
    """One window and one step of Adam. A gradient that is not finite changes nothing."""
    window = functools.partial(_window, env, policy, settings.horizon, learner.episode)
    differentiate = jax.value_and_grad(window, (0, 1), has_aux=True)
    (cost, (episode, ended, troubles)), (gradient, failures) = differentiate(
        learner.params, jnp.zeros(2)
    )
    # One flat vector makes the optimiser a few loops instead of a few for each layer.
    (flat, unravel), gradient = ravel_pytree(learner.params), ravel_pytree(gradient)[0]
    finite = jnp.isfinite(optax.tree.norm(gradient))
    change, optimiser = _optimiser(settings).update(gradient, learner.optimiser)
    flat, optimiser = choose(finite, (flat + change, optimiser), (flat, learner.optimiser))
    params, updates = unravel(flat), learner.updates + 1
    key = jax.random.fold_in(learner.key, updates)
    episode = jax.lax.cond(ended, lambda: rollout.start(env, policy, params, key), lambda: episode)
    return Learner(params, optimiser, episode, learner.key, updates), Update(
        cost, ~finite, *troubles, *failures
    )
