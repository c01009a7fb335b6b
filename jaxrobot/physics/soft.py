"""MJX's own soft contact, behind the same interface as the hard engine."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco

from jaxrobot.physics import probes
from jaxrobot.physics._mjx import mjx
from jaxrobot.physics.dynamics import put_model, with_params, with_state
from jaxrobot.physics.state import Inputs, State, status_of


class SoftEngine:
    def __init__(self, model: mujoco.MjModel, fuse: Callable[[Any], Any]) -> None:
        self._model, self._blank = put_model(model)
        self._fused = fuse(self._soft_step)

    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self._model.nv + probes.SIZE)

    def step(self, state: State, inputs: Inputs, _relaxation: jax.Array) -> State:
        return self._fused(state, inputs)

    def _soft_step(self, state: State, inputs: Inputs) -> State:
        data = with_state(self._blank, state, inputs).replace(
            qacc_warmstart=state.warm[: -probes.SIZE]
        )
        data = mjx.step(with_params(self._model, inputs.params), data)
        warm = jnp.pad(data.qacc_warmstart, (0, probes.SIZE))
        status = status_of(data.qpos, data.qvel)
        return state.replace(qpos=data.qpos, qvel=data.qvel, act=data.act, status=status, warm=warm)
