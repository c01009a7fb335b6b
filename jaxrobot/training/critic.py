"""SHAC's learned value of the state in which a window ends."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxrobot.policies.network import Layers
from jaxrobot.trees import choose

DISCOUNT = 0.97
_TRACE_DECAY = 0.95
_TARGET_RATE = 0.2
_FITTING_STEPS = 2
_LAYERS = Layers((64, 64), 1)
_OPTIMISER = optax.adam(3e-3)


class Critic(NamedTuple):
    """The weights are flat vectors. `target` trails `weights`, and gives the values."""

    weights: jax.Array
    target: jax.Array
    optimiser: Any


def init(key: jax.Array, features: jax.Array) -> Critic:
    weights = ravel_pytree(_LAYERS.init(key, features))[0]
    return Critic(weights, weights, _OPTIMISER.init(weights))


def _mean_reward(weights: jax.Array, features: jax.Array) -> jax.Array:
    like = jax.eval_shape(_LAYERS.init, jax.random.key(0), features)
    unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, like))[1]
    return jnp.asarray(_LAYERS.apply(unravel(weights), features))[..., 0]


def value(critic: Critic, features: jax.Array) -> jax.Array:
    return _mean_reward(critic.target, features) / (1 - DISCOUNT)


def lambda_returns(rewards: jax.Array, values: jax.Array, stops: jax.Array) -> jax.Array:
    """TD(λ) targets for the state before each step. `values` are those of the state after it."""

    def back(later: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
        reward, value, stop = step
        mixed = jnp.where(stop, value, value + _TRACE_DECAY * (later - value))
        return (reward + DISCOUNT * mixed,) * 2

    return jax.lax.scan(back, values[-1], (rewards, values, stops), reverse=True)[1]


def fit(critic: Critic, features: jax.Array, returns: jax.Array, counted: jax.Array) -> Critic:
    def loss(weights: jax.Array) -> jax.Array:
        errors = _mean_reward(weights, features) - (1 - DISCOUNT) * returns
        return jnp.mean(jnp.where(counted, errors, 0) ** 2)

    def step(_: int, old: Any) -> Any:
        gradient = jax.grad(loss)(old[0])
        change, optimiser = _OPTIMISER.update(gradient, old[1])
        return choose(jnp.isfinite(gradient @ gradient), (old[0] + change, optimiser), old)

    weights, optimiser = jax.lax.fori_loop(
        0, _FITTING_STEPS, step, (critic.weights, critic.optimiser)
    )
    return Critic(weights, critic.target + _TARGET_RATE * (weights - critic.target), optimiser)
