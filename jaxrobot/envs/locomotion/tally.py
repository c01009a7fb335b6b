"""Running measures of a gait. They score an episode, and never shape its reward."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.envs.locomotion.reading import Reading
from jaxrobot.geometry import norm

TOUCHING = 0.005  # m: a foot that is lower than this is on the ground


class Tally(NamedTuple):
    steps: jax.Array
    speed_error: jax.Array
    turn_error: jax.Array
    diagonal_steps: jax.Array
    strides: jax.Array
    travel: jax.Array  # of the feet
    slip: jax.Array  # the part of it on the ground
    air_steps: jax.Array
    lift_offs: jax.Array
    lifted: jax.Array  # (4,), now
    peaks: jax.Array  # (4,), in the current stride
    summed_peaks: jax.Array  # (4,), over the finished strides

    @classmethod
    def empty(cls) -> "Tally":
        return cls(*jnp.zeros(9), *jnp.zeros((3, 4)))

    def add(self, reading: Reading, error: jax.Array, stride_ends: jax.Array) -> "Tally":
        """Count a step. `error` is the velocity less the command."""
        down = reading.foot_heights < TOUCHING
        peaks = jnp.maximum(self.peaks, reading.foot_heights)
        speeds = jax.vmap(norm)(reading.sole_velocities)
        return Tally(
            self.steps + 1,
            self.speed_error + norm(error[:2]),
            self.turn_error + jnp.abs(error[2]),
            self.diagonal_steps + ((down[0] == down[3]) & (down[1] == down[2])),
            self.strides + stride_ends,
            self.travel + speeds.sum(),
            self.slip + jnp.sum(down * speeds),
            self.air_steps + jnp.sum(~down),
            self.lift_offs + jnp.sum(~down * (1 - self.lifted)),
            1.0 - down,
            jnp.where(stride_ends, 0, peaks),
            self.summed_peaks + jnp.where(stride_ends, peaks, 0),
        )

    def metrics(self, dt: float) -> dict[str, jax.Array]:
        steps = jnp.maximum(self.steps, 1)
        return {
            "tracking_error": self.speed_error / steps,
            "turn_error": self.turn_error / steps,
            "foot_lift": self.summed_peaks.min() / jnp.maximum(self.strides, 1),
            "swing_seconds": dt * self.air_steps / jnp.maximum(self.lift_offs, 1),
            "slip_share": self.slip / jnp.maximum(self.travel, 1e-6),
            "diagonal_share": self.diagonal_steps / steps,
        }
