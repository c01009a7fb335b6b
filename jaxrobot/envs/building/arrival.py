"""Whether the base has arrived, and so whether the arm may move."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.envs.building.poses import BasePose, check_pose, is_fresh


class Shortfall(enum.IntFlag):
    POSITION = 1
    HEADING = 2
    MOVING = 4
    STALE = 8
    UNCERTAIN = 16


class Tolerances(NamedTuple):
    position: Any = 0.1  # m
    heading: Any = 0.1  # rad
    speed: Any = 0.02  # m/s
    turn_rate: Any = 0.05  # rad/s
    age: Any = 0.5  # s
    position_sigma: Any = 0.05  # m
    heading_sigma: Any = 0.05  # rad


_DEFAULTS = Tolerances()


class BaseEstimate(NamedTuple):
    """What the robot believes of its base. What it does not know is NaN."""

    pose: BasePose
    speed: Any
    turn_rate: Any
    position_sigma: Any
    heading_sigma: Any


class Arrival(NamedTuple):
    position_error: jax.Array
    heading_error: jax.Array
    shortfalls: jax.Array  # a `Shortfall` for each condition that is not met

    @property
    def arrived(self) -> jax.Array:
        return self.shortfalls == 0


def check_arrival(
    goal: BasePose,
    estimate: BaseEstimate,
    now: Any,
    tolerances: Tolerances = _DEFAULTS,
) -> Arrival:
    """Every condition must hold now. Nothing is latched, so a push undoes an arrival."""
    pose = estimate.pose
    check_pose("goal", goal, BasePose)
    check_pose("The estimate's pose", pose, BasePose, goal.frame)
    distance = jnp.hypot(pose.x - goal.x, pose.y - goal.y)
    angle = jnp.abs((pose.yaw - goal.yaw + jnp.pi) % (2 * jnp.pi) - jnp.pi)

    def within(*names: str) -> jax.Array:
        values, limits = (jnp.array([getattr(x, n) for n in names]) for x in (estimate, tolerances))
        return jnp.all(jnp.abs(values) <= limits)

    met = {
        Shortfall.POSITION: distance <= tolerances.position,
        Shortfall.HEADING: angle <= tolerances.heading,
        Shortfall.MOVING: within("speed", "turn_rate"),
        Shortfall.STALE: is_fresh(pose.time, now, tolerances.age),
        Shortfall.UNCERTAIN: within("position_sigma", "heading_sigma"),
    }
    shortfalls = jnp.array([jnp.where(holds, 0, flag.value) for flag, holds in met.items()])
    return Arrival(distance, angle, shortfalls.sum())
