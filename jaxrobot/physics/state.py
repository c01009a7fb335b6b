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
    OVERFLOW = 4  # more contacts were near than there are slots, and the furthest were left out
    NEWTON_FAILED = 8  # this and the next come only from `Simulator.gradient_status`
    GRADIENT_CUT = 16


def flag(condition: jax.Array | bool, bit: Status) -> jax.Array:
    return jnp.where(condition, bit.value, 0).astype(jnp.int32)


def status_of(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    return flag(~jnp.isfinite(qpos.sum() + qvel.sum()), Status.NON_FINITE)


class State(struct.PyTreeNode):
    """One episode's physics. The first fields have MuJoCo's meaning.

    Attributes:
        status: `Status` bits, as an int32.
        residual: the speed in m/s by which the latest step missed the contact laws.
        warm: the engine's own memory, from which it starts the next solve.
    """

    qpos: jax.Array
    qvel: jax.Array
    act: jax.Array
    mocap_pos: jax.Array
    mocap_quat: jax.Array
    status: jax.Array
    residual: jax.Array
    warm: Any


class Inputs(struct.PyTreeNode):
    """Everything else that a step depends on."""

    ctrl: jax.Array
    params: dict[str, jax.Array]
    qfrc_applied: jax.Array | None = None
    xfrc_applied: jax.Array | None = None
