"""What a step of walking costs. Each term is scaled to the small robot."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.locomotion.reading import Reading
from jaxrobot.envs.locomotion.robot import Quadruped
from jaxrobot.envs.locomotion.tasks import Weights

_SWING_HEIGHT = 0.07
_MEAN_LIFT = 0.045
_NEARNESS = 30  # per metre


def _squared(x: jax.Array) -> jax.Array:
    return jnp.sum(x * x)


def body_cost(
    weights: Weights, robot: Quadruped, reading: Reading, error: jax.Array, change: jax.Array
) -> jax.Array:
    """`error` is the velocity less the command, and `change` is that of the action."""
    return (
        weights.velocity * _squared(error[:2] / robot.tempo)
        + weights.turning * _squared(error[2] * robot.tempo)
        + weights.height * _squared(reading.height / robot.size)
        + weights.tilt * _squared(reading.up[:2])
        + weights.rocking * _squared(reading.turn_rate[:2] * robot.tempo)
        + weights.posture * _squared(reading.joint_angles - robot.stance)
        + weights.action_rate * _squared(change * robot.tempo)
    )


def scheduled_cost(
    weights: Weights, robot: Quadruped, reading: Reading, phases: jax.Array
) -> jax.Array:
    """Each foot swings in the first half of its stride."""
    wanted = _SWING_HEIGHT * jnp.maximum(jnp.sin(2 * np.pi * phases), 0)
    return weights.swing * _squared(reading.foot_heights / robot.size - wanted)


def gait_free_cost(
    weights: Weights, robot: Quadruped, reading: Reading, lifts: jax.Array
) -> jax.Array:
    """`lifts` are the feet's recent mean heights above the lowest foot.

    Not all feet can be above the lowest at once, so they must take turns. Nothing says in which
    order, or how often.
    """
    nearness = jax.nn.sigmoid(-_NEARNESS * reading.foot_heights / robot.size)
    slip = nearness @ jnp.sum((reading.sole_velocities / robot.tempo) ** 2, 1)
    return weights.slip * slip + weights.lift * _squared(lifts / robot.size - _MEAN_LIFT)
