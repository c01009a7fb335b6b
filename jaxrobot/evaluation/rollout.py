"""One episode of a policy in an environment. Evaluation and training both advance it here."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.envs import Env, EnvState
from jaxrobot.errors import InputError
from jaxrobot.physics.state import Status, flag
from jaxrobot.policies import Policy


class Episode(NamedTuple):
    state: EnvState
    memory: Any


def seed_key(seed: int) -> jax.Array:
    if not 0 <= seed < 2**32:
        raise InputError(f"seed is {seed}, but must be from 0 to {2**32 - 1}.")
    return jax.random.key(jnp.uint32(seed))


def start(env: Env, policy: Policy, params: Any, key: jax.Array) -> Episode:
    """A new episode, in the types that a step gives, so that `reset` may use plain numbers."""
    world_key, policy_key = jax.random.split(key)
    episode = Episode(env.reset(world_key), policy.init(policy_key))
    stepped = jax.eval_shape(lambda episode: advance(env, policy, params, episode), episode)
    shapes = [jax.tree.map(jnp.shape, tree) for tree in (episode, stepped)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"A step must keep the structure and shapes of the state and the memory, but it turns\n"
            f"{shapes[0]}\ninto\n{shapes[1]}"
        )
    return jax.tree.map(
        lambda x, like: x if _is_key(like) else jnp.asarray(x, like.dtype), episode, stepped
    )


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def advance(env: Env, policy: Policy, params: Any, episode: Episode) -> Episode:
    memory, action, _ = policy.act(params, episode.memory, episode.state.obs)
    return Episode(env.step(episode.state, action), memory)


def status(state: EnvState) -> jax.Array:
    """The simulator's status bits, with NON_FINITE also for a bad observation or reward."""
    values = jax.tree.leaves((state.obs, state.reward))
    finite = jnp.array([jnp.isfinite(x).all() for x in values]).all()
    own = getattr(state, "status", None)
    return flag(~finite, Status.NON_FINITE) | (0 if own is None else own)


def count_troubles(statuses: jax.Array) -> jax.Array:
    """How many of these steps did not converge, and how many ran out of contact slots."""
    bits = jnp.array([Status.NOT_CONVERGED.value, Status.OVERFLOW.value])
    return jnp.sum(jnp.reshape(statuses, (-1, 1)) & bits != 0, 0, dtype=jnp.int32)


def has_diverged(state: EnvState) -> jax.Array:
    return status(state) & Status.NON_FINITE.value != 0


def has_ended(state: EnvState) -> jax.Array:
    return jnp.logical_or(state.terminated, state.truncated) | has_diverged(state)
