"""One contact, swept from sticking through sliding to separation."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

from jaxrobot.kernels import fuse
from jaxrobot.solvers import GRADIENTS, solve_contact

FRICTION, SIDEWAYS = 0.5, 0.5  # it sticks below a normal velocity of −1 m/s, and opens above 0
NOISE = 0.2
_SAMPLES = 4096


def _impulse(gradient: str, relaxation: jax.Array, velocity: jax.Array) -> jax.Array:
    return solve_contact(np.eye(3), velocity, FRICTION, gradient, relaxation)


def sweep_one_contact(relaxations: Sequence[float], seed: int) -> dict[str, np.ndarray]:
    """A table of the derivatives of a unit point mass's impulse by its free velocity.

    "smoothing" is the mean of exact derivatives over Gaussian noise on that velocity.
    """
    normal = np.linspace(-2, 1, 301)
    velocities = np.column_stack([normal, np.full_like(normal, SIDEWAYS), 0 * normal])
    slopes = {
        gradient: jax.vmap(fuse(jax.jacfwd(functools.partial(_impulse, gradient), 1)), (None, 0))
        for gradient in GRADIENTS
    }
    noisy = velocities[:, None] + np.random.default_rng(seed).normal(0, NOISE, (_SAMPLES, 3))
    arms = {
        ("smoothing", 0.0): slopes["exact"](0.0, noisy.reshape(-1, 3))
        .reshape(-1, _SAMPLES, 3, 3)
        .mean(1),
        ("exact", 0.0): slopes["exact"](0.0, velocities),
    }
    arms |= {
        (name, amount): slopes[name](amount, velocities)
        for name in ("signorini", "cone")
        for amount in relaxations
    }
    jacobians = np.concatenate(list(arms.values()))
    return {
        "gradient": np.repeat([name for name, _ in arms], len(normal)),
        "relaxation": np.repeat([amount for _, amount in arms], len(normal)),
        "normal_velocity": np.tile(normal, len(arms)),
        "normal_by_normal": jacobians[:, 0, 0],
        "friction_by_normal": jacobians[:, 1, 0],
        "friction_by_sideways": jacobians[:, 1, 1],
    }
