"""A quadruped's costs, as residuals: a cost is half the sum of their squares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.physics import State
from jaxrobot.policies.mpc.model import LeggedModel


class Weights(NamedTuple):
    """By default, those of the contact-implicit MPC of Kim et al. (arXiv 2312.08961)."""

    position: Any = 20.0
    height: Any = 80.0
    rotation: Any = 10.0
    joints: Any = 1.0
    velocity: Any = 20 / 30
    climb: Any = 80 / 30
    spin: Any = 10 / 30
    joint_speeds: Any = 1 / 30
    final: Any = 10.0  # of the last state's error, over a running one's
    torque: Any = 2e-4
    slip: Any = 1.0  # of a foot's speed along the floor, fading with its height
    fading: Any = 30.0  # 1/m


def state_residuals(model: LeggedModel, weights: Weights, state: State, target: State) -> jax.Array:
    w, counts = weights, np.tile([2, 1, 3, model.sim.model.nv - 6], 2)
    scales = w.position, w.height, w.rotation, w.joints, w.velocity, w.climb, w.spin, w.joint_speeds
    roots = jnp.sqrt(jnp.array(scales))[np.repeat(np.arange(8), counts)]
    return roots * model.sim.difference(state, target)


def final_residuals(model: LeggedModel, weights: Weights, state: State, target: State) -> jax.Array:
    return jnp.sqrt(weights.final) * state_residuals(model, weights, state, target)


def running_residuals(
    model: LeggedModel, weights: Weights, state: State, torques: jax.Array, target: State
) -> list[jax.Array]:
    heights, velocities = model.feet(state)
    # The clip keeps the root's slope finite for a foot that is far above the floor.
    nearness = jax.nn.sigmoid(-jnp.minimum(weights.fading * heights, 30))
    slips = jnp.sqrt(weights.slip * nearness)[:, None] * velocities
    errors = state_residuals(model, weights, state, target)
    return [errors, jnp.sqrt(weights.torque) * torques, slips]
