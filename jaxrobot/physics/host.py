"""C MuJoCo, stepped on the host, behind the same interface as the other engines."""

import copy
import threading
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.errors import InputError
from jaxrobot.physics import probes
from jaxrobot.physics.model import parameter
from jaxrobot.physics.state import Inputs, State, status_of

_MOTION = ("TIME", "QPOS", "QVEL", "ACT", "WARMSTART")  # all in MuJoCo's own order
_INPUTS = ("CTRL", "QFRC_APPLIED", "XFRC_APPLIED", "MOCAP_POS", "MOCAP_QUAT")


def _signature(names: tuple[str, ...]) -> int:
    return sum(int(getattr(mujoco.mjtState, f"mjSTATE_{name}")) for name in names)


class HostEngine:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._scratch = model, copy.copy(model)
        self._data, self._lock = mujoco.MjData(model), threading.Lock()
        self._call = jax.custom_jvp(self._call_host)
        self._call.defjvp(_refuse_derivative)

    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self._model.nv + probes.SIZE)

    def step(self, state: State, inputs: Inputs, _relaxation: jax.Array) -> State:
        model = self._model
        forces = [
            jnp.zeros(size) if force is None else force
            for force, size in (
                (inputs.qfrc_applied, model.nv),
                (inputs.xfrc_applied, 6 * model.nbody),
            )
        ]
        motion = jnp.ones(1), state.qpos, state.qvel, state.act, state.warm[: model.nv]
        parts = *motion, inputs.ctrl, *forces, state.mocap_pos, state.mocap_quat
        after = self._call(jnp.concatenate([part.ravel() for part in parts]), inputs.params)
        # MuJoCo answers a divergence by resetting its data, and with it the time.
        after = jnp.where(after[0] >= 1, after, jnp.nan)
        _, qpos, qvel, act, warm = jnp.split(after, np.cumsum([len(x) for x in motion[:-1]]))
        warm, status = jnp.pad(warm, (0, probes.SIZE)), status_of(qpos, qvel)
        return state.replace(qpos=qpos, qvel=qvel, act=act, status=status, warm=warm)

    def _call_host(self, packed: jax.Array, params: dict[str, jax.Array]) -> jax.Array:
        size = mujoco.mj_stateSize(self._model, _signature(_MOTION))
        result = jax.ShapeDtypeStruct((size,), packed.dtype)
        return jax.pure_callback(
            self._step_all, result, packed, params, vmap_method="broadcast_all"
        )

    def _step_all(self, packed: Any, params: dict[str, Any]) -> np.ndarray:
        model, data = self._scratch, self._data
        given, wanted = _signature(_MOTION + _INPUTS), _signature(_MOTION)
        rows = np.asarray(packed, float).reshape(-1, packed.shape[-1])
        after = np.full((len(rows), mujoco.mj_stateSize(model, wanted)), np.nan)
        fields = [
            (
                parameter(model, name),
                np.asarray(values).reshape(len(rows), *parameter(model, name).shape),
            )
            for name, values in params.items()
        ]
        with self._lock:
            for lane in np.flatnonzero(np.isfinite(rows).all(1)):
                for field, values in fields:
                    field[:] = values[lane]
                mujoco.mj_setState(model, data, rows[lane], given)
                mujoco.mj_step(model, data)
                mujoco.mj_getState(model, data, after[lane], wanted)
            for name in params:
                parameter(model, name)[:] = parameter(self._model, name)
        return after.reshape(*packed.shape[:-1], -1).astype(packed.dtype)


def _refuse_derivative(*_: Any) -> NoReturn:
    raise InputError('engine="mujoco" has no derivatives. Use "hard" or "mjx".')
