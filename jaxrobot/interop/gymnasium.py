"""Any environment as a Gymnasium `VectorEnv`."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import register, spaces, vector
from gymnasium.error import ResetNeeded
from jax.flatten_util import ravel_pytree

from jaxrobot.envs import Env, EnvState, make, names
from jaxrobot.errors import InputError, check_positive, check_shape
from jaxrobot.evaluation import rollout
from jaxrobot.trees import finite_or_zero


class VectorEnv(vector.VectorEnv):
    """`num_envs` episodes in one compiled step. One that has ended restarts on the next step.

    An observation is one flat array. The infos have the environment's metrics, `success` and
    `diverged`. An episode that diverges is truncated, with zero in place of what is not finite.
    """

    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": vector.AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(self, env: Env, num_envs: int) -> None:
        check_positive(num_envs=num_envs)
        self._env, self.num_envs, self._episodes = env, num_envs, None
        obs = jax.eval_shape(lambda key: ravel_pytree(env.reset(key).obs)[0], jax.random.key(0))
        self.single_observation_space = spaces.Box(-np.inf, np.inf, obs.shape, np.float32)
        self.single_action_space = spaces.Box(-1, 1, (env.action_size,), np.float32)
        self.observation_space = vector.utils.batch_space(self.single_observation_space, num_envs)
        self.action_space = vector.utils.batch_space(self.single_action_space, num_envs)
        self._compiled_reset, self._compiled_step = (
            jax.jit(self._reset),
            jax.jit(self._step, donate_argnums=0),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise InputError(f"reset takes no options, but was given {', '.join(options)}.")
        super().reset(seed=seed)
        key = rollout.seed_key(int(self.np_random.integers(2**32)))
        self._episodes, outcome = self._compiled_reset(key)
        obs, *_, infos = self._to_host(outcome)
        return obs, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._episodes is None:
            raise ResetNeeded("Call reset before step.")
        check_shape("actions", np.shape(actions), (self.num_envs, self._env.action_size))
        self._episodes, outcome = self._compiled_step(
            self._episodes, np.asarray(actions, np.float32)
        )
        return self._to_host(outcome)

    def _reset(self, key: jax.Array) -> Any:
        episodes = jax.vmap(lambda key: rollout.restart(self._env, key))(
            jax.random.split(key, self.num_envs)
        )
        return episodes, jax.vmap(_outcome)(episodes[0])

    def _step(self, episodes: tuple[EnvState, jax.Array], actions: jax.Array) -> Any:
        states, keys = episodes
        ended = jax.vmap(rollout.has_ended)(states)
        episodes = rollout.restart_ended(
            self._env, ended, jax.vmap(self._env.step)(states, actions), keys
        )
        obs, reward, *others = jax.vmap(_outcome)(episodes[0])
        return episodes, (obs, jnp.where(ended, 0, reward), *others)

    def _to_host(self, outcome: Any) -> Any:
        *arrays, infos = jax.tree.map(np.array, outcome)
        return *arrays, infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}


def _outcome(state: EnvState) -> Any:
    diverged = rollout.has_diverged(state)
    obs, reward = finite_or_zero((ravel_pytree(state.obs)[0].astype(jnp.float32), state.reward))
    infos = {
        **getattr(state, "metrics", {}),
        "success": rollout.succeeds(state),
        "diverged": diverged,
    }
    return (
        obs,
        reward,
        jnp.asarray(state.terminated, bool),
        jnp.logical_or(state.truncated, diverged),
        infos,
    )


def _make(num_envs: int = 1, **options: Any) -> VectorEnv:
    return VectorEnv(make(**options), num_envs)


for _name in names():
    register(f"jaxrobot/{_name}-v0", vector_entry_point=_make, kwargs={"name": _name})
