"""C MuJoCo, stepped on the host's threads, behind the same interface as the other engines."""

import functools
import threading
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from mujoco.batch import Batch

from jaxrobot.errors import InputError
from jaxrobot.physics import probes
from jaxrobot.physics.state import Inputs, State, status_of

_MOTION = ("qpos", "qvel", "act", "qacc_warmstart")
_INPUTS = ("ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")


class HostEngine:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._lock = model, threading.Lock()
        self._batch = functools.lru_cache(4)(
            lambda lanes, _fields: Batch(model, lanes, int(lanes == 1))
        )
        self._call = jax.custom_jvp(self._call_host)
        self._call.defjvp(_refuse_derivative)

    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self._model.nv + probes.SIZE)

    def step(self, state: State, inputs: Inputs, _relaxation: jax.Array) -> State:
        model = self._model
        forces = (inputs.qfrc_applied, model.nv), (inputs.xfrc_applied, 6 * model.nbody)
        motion = state.qpos, state.qvel, state.act, state.warm[: model.nv]
        applied = [jnp.zeros(size) if force is None else force for force, size in forces]
        parts = *motion, inputs.ctrl, *applied, state.mocap_pos, state.mocap_quat
        after = self._call(jnp.concatenate([part.ravel() for part in parts]), inputs.params)
        qpos, qvel, act, warm = jnp.split(after, np.cumsum([len(x) for x in motion[:-1]]))
        warm, status = jnp.pad(warm, (0, probes.SIZE)), status_of(qpos, qvel)
        return state.replace(qpos=qpos, qvel=qvel, act=act, status=status, warm=warm)

    def _call_host(self, packed: jax.Array, params: dict[str, jax.Array]) -> jax.Array:
        model = self._model
        result = jax.ShapeDtypeStruct((model.nq + 2 * model.nv + model.na,), packed.dtype)
        if jax.default_backend() != "cpu":
            call = functools.partial(jax.pure_callback, self._step_all, result)
            return call(packed, params, vmap_method="broadcast_all")

        # `pure_callback` copies large arguments on XLA's threads, and hangs if it is on the last.
        def step_into(_context: Any, after: Any, packed: Any, params: dict[str, Any]) -> None:
            np.asarray(after)[...] = self._step_all(np.asarray(packed), params)

        return buffer_callback(step_into, result, vmap_method="broadcast_all")(packed, params)

    def _step_all(self, packed: Any, params: dict[str, Any]) -> np.ndarray:
        rows = np.asarray(packed).reshape(-1, packed.shape[-1])
        with self._lock:
            batch, start = self._batch(len(rows), tuple(params)), 0
            _set_params(batch, params)
            for name in _MOTION + _INPUTS:
                field = batch.bind(name)
                field[:] = rows[:, start : (start := start + field[0].size)].reshape(field.shape)
            # MuJoCo answers a divergence by resetting its data, and with it the time.
            batch.time = is_finite = np.isfinite(rows).all(1)
            batch.step(np.flatnonzero(is_finite))
            after = np.hstack([batch.bind(name) for name in _MOTION], dtype=packed.dtype)
            after[batch.time <= 1] = np.nan
        return after.reshape(*packed.shape[:-1], -1)


def _set_params(batch: Batch, params: dict[str, Any]) -> None:
    has_changed = False
    for name, given in params.items():
        field = batch.expand("opt.gravity" if name == "gravity" else name)
        values = np.asarray(given).reshape(field.shape)
        if not np.array_equal(field, values):
            field[:], has_changed = values, True
    if has_changed:
        batch.set_const()


def _refuse_derivative(*_: Any) -> NoReturn:
    raise InputError('engine="mujoco" has no derivatives. Use "hard" or "mjx".')
