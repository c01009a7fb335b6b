"""What a step reads and what it gives."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct


class Status(enum.IntFlag):
    """The bits of `State.status`, about the latest step. Zero means that all went well."""

    NON_FINITE = 1
    NOT_CONVERGED = 2


def status_of(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    finite = jnp.isfinite(qpos.sum() + qvel.sum())
    return jnp.where(finite, 0, Status.NON_FINITE.value).astype(jnp.int32)


@struct.dataclass
class State:
    """One episode's physics. The first fields have MuJoCo's meaning.

    Attributes:
        status: `Status` bits, as an int32.
        residual: the speed in m/s by which the latest step missed the contact laws.
        warm: the engine's own memory, from which it starts the next solve.
    """

    qpos: jax.Array
    qvel: jax.Array
    act: jax.Array
    status: jax.Array
    residual: jax.Array
    warm: Any


@struct.dataclass
class Inputs:
    """Everything else that a step depends on."""

    ctrl: jax.Array
    params: dict[str, jax.Array]
    qfrc_applied: jax.Array | None = None
    xfrc_applied: jax.Array | None = None
