"""What goes wrong in an errand, and when."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.fetch.interface import DT, turned
from jaxrobot.errors import InputError

MILESTONES = START, AT_CUPS, LIFTED, AT_DESTINATION = range(4)
_MAX_SHIFT = 0.15  # m
_MAX_DROPOUT, _MAX_DELAY, _PUSH_STEPS = round(2 / DT), round(3 / DT), 4
_PUSH_SPEED = 0.5  # m/s


class Disturbances(NamedTuple):
    """The pose's noise in m and rad, and the share of errands that has each of the others."""

    pose_noise: float = 0.02
    door: float = 0.3
    moved_cup: float = 0.3
    dropout: float = 0.2
    push: float = 0.0

    def check(self) -> None:
        if not 0 <= self.pose_noise < math.inf:
            raise InputError(f"pose_noise is {self.pose_noise}, but must be zero or positive.")
        for name, share in zip(self._fields[1:], self[1:], strict=True):
            if not 0 <= share <= 1:
                raise InputError(f"{name} is {share}, but must be a share from 0 to 1.")


class Window(NamedTuple):
    """Some steps, from a delay after a milestone."""

    milestone: Any
    delay: Any
    steps: Any

    def is_open(self, since: jax.Array) -> jax.Array:
        """`since` has the steps since each milestone, or −1."""
        elapsed = since[self.milestone] - self.delay
        return (elapsed >= 0) & (elapsed < self.steps)


class Mishaps(NamedTuple):
    """Those of one errand."""

    pose_noise: Any
    closure: Any  # as the referee numbers them
    shift: Any  # of the cup that is wanted
    dropout: Window
    push: Window
    push_velocity: Any  # in the base's frame


def draw(shares: Disturbances, closures: jax.Array, key: jax.Array) -> Mishaps:
    """`closures` marks those that are on the route."""
    door, which, moved, far, angle, drops, when, delay, long, pushed, late, side = (
        jax.random.uniform(key, (12,))
    )

    def below(count: Any, uniform: jax.Array) -> jax.Array:
        return (uniform * count).astype(jnp.int32)

    closure = jnp.argmax(jnp.cumsum(closures) > below(closures.sum(), which))
    distance = (moved < shares.moved_cup) * far * _MAX_SHIFT
    lost = (drops < shares.dropout) * (1 + below(_MAX_DROPOUT, long))
    # A push comes once the base has had time to dock, from the front or from a side.
    push_delay = round(1.5 / DT) + below(round(4 / DT), late)
    return Mishaps(
        jnp.asarray(shares.pose_noise, float),
        jnp.where(door < shares.door, closure, 0),
        turned(jnp.stack([distance, 0]), 2 * np.pi * angle),
        Window(below(len(MILESTONES), when), 1 + below(_MAX_DELAY, delay), lost),
        Window(jnp.int32(AT_CUPS), push_delay, (pushed < shares.push) * _PUSH_STEPS),
        turned(jnp.array([-_PUSH_SPEED, 0, 0]), np.pi * (side - 0.5)),
    )
