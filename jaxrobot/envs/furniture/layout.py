"""Where the parts lie at the start of an episode."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture.catalogue import OBSTACLES, Furniture

RANDOMNESS = {"low": (0.015, np.radians(15)), "medium": (0.05, np.radians(45))}
_AREA = np.array([[0.3715, -0.21], [0.6715, 0.21]])  # of the parts' centres
_CLEARANCE = 0.01
_MAX_DRAWS = 100_000
# Upstream's layouts take the front obstacle to be 2 cm nearer than it is.
_OBSTACLE_CENTRES = np.array([o.pose.position[:2] for o in OBSTACLES]) - [[0.02, 0], [0, 0], [0, 0]]
_OBSTACLE_HALVES = np.array([obstacle.size[:2] for obstacle in OBSTACLES])


def is_clear(furniture: Furniture, layout: Any) -> jax.Array:
    """Whether the upright boxes around the turned footprints are apart."""
    halves = np.array([part.footprint for part in furniture.parts]) / 2
    turned = halves * jnp.abs(jnp.cos(layout[:, 2:])) + halves[:, ::-1] * jnp.abs(
        jnp.sin(layout[:, 2:])
    )
    centres, turned = (
        jnp.vstack([layout[:, :2], _OBSTACLE_CENTRES]),
        jnp.vstack([turned, _OBSTACLE_HALVES]),
    )
    first, second = np.triu_indices(len(halves), 1, len(centres))
    gaps = jnp.abs(centres[first] - centres[second]) - turned[first] - turned[second]
    return (gaps > _CLEARANCE).any(1).all()


def draw(furniture: Furniture, randomness: str, key: jax.Array) -> jax.Array:
    """(parts, 3): each one's x, y and turn from its nominal pose. NaN if no layout is clear.

    Upstream also draws centres outside the area and rejects them, which gives the same odds.
    """
    shift, turn = RANDOMNESS[randomness]
    nominal = np.array([part.start.position[:2] for part in furniture.parts])
    low, high = (
        np.column_stack([np.clip(nominal + sign * shift, *_AREA), [sign * turn] * len(nominal)])
        for sign in (-1, 1)
    )

    def again(carry: Any) -> Any:
        layout = jax.random.uniform(jax.random.fold_in(key, carry[0]), low.shape, float, low, high)
        return carry[0] + 1, layout, is_clear(furniture, layout)

    _, layout, is_found = jax.lax.while_loop(
        lambda carry: ~carry[2] & (carry[0] < _MAX_DRAWS), again, (0, jnp.zeros(low.shape), False)
    )
    return jnp.where(is_found, layout, jnp.nan)
