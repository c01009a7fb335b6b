"""Running measures of a gait. They score an episode, and never shape its reward."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

TOUCHING = 0.005  # m: a foot that is lower than this is on the ground


class Tally(NamedTuple):
    steps: jax.Array
    speed_error: jax.Array
    diagonal_steps: jax.Array
    strides: jax.Array
    peaks: jax.Array  # (4,), in the current stride
    summed_peaks: jax.Array  # (4,), over the finished strides

    @classmethod
    def empty(cls) -> "Tally":
        return cls(*jnp.zeros(4), *jnp.zeros((2, 4)))

    def add(self, speed_error: jax.Array, heights: jax.Array, stride_ends: jax.Array) -> "Tally":
        """Count a step. The feet are front right, front left, rear right, rear left."""
        down, peaks = heights < TOUCHING, jnp.maximum(self.peaks, heights)
        return Tally(
            self.steps + 1,
            self.speed_error + speed_error,
            self.diagonal_steps + ((down[0] == down[3]) & (down[1] == down[2])),
            self.strides + stride_ends,
            jnp.where(stride_ends, 0, peaks),
            self.summed_peaks + jnp.where(stride_ends, peaks, 0),
        )

    def metrics(self) -> dict[str, jax.Array]:
        steps = jnp.maximum(self.steps, 1)
        return {
            "tracking_error": self.speed_error / steps,
            "foot_lift": self.summed_peaks.min() / jnp.maximum(self.strides, 1),
            "diagonal_share": self.diagonal_steps / steps,
        }
