"""How well a recorded walk follows its command, and whether it steps or skates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry import quaternion
from jaxrobot.kernels import fuse
from jaxrobot.planning.trials import Recording
from jaxrobot.policies.mpc import KNOT_SECONDS, LeggedModel

_SETTLING_STEPS = round(1 / KNOT_SECONDS)
_TOUCHING = 0.005  # m


class Motion(NamedTuple):
    """A row for each update."""

    velocity: Any  # as a command: forward, left and turning, in the trunk's frame
    heights: Any  # of the feet
    foot_speeds: Any  # along the floor


def motion(model: LeggedModel, recording: Recording) -> Motion:
    def measure(qpos: jax.Array, qvel: jax.Array) -> Motion:
        heights, velocities = model.feet(model.sim.init(qpos, qvel))
        velocity = quaternion.rotate(quaternion.inverse(qpos[3:7]), qvel[:3])
        return Motion(velocity.at[2].set(qvel[5]), heights, jnp.linalg.norm(velocities, axis=1))

    return jax.device_get(jax.vmap(fuse(measure))(recording.qpos, recording.qvel))


def summary(motion: Motion, command: np.ndarray) -> dict[str, Any]:
    """Without the first second, if there is more. The feet count as the one that does least."""
    first = _SETTLING_STEPS if len(motion.heights) > _SETTLING_STEPS else 0
    velocity, heights, speeds = (x[first:] for x in motion)
    down = heights < _TOUCHING
    return {
        "mean_speed": float(np.linalg.norm(velocity[:, :2].mean(0))),
        "mean_velocity": velocity.mean(0).tolist(),
        "tracking_error": float(np.linalg.norm((velocity - command)[:, :2], axis=1).mean()),
        "footfalls": int((down[1:] & ~down[:-1]).sum(0).min()),
        "foot_lift": float(np.quantile(heights, 0.95, axis=0).min()),
        "slip_speed": float((speeds * down).sum() / max(down.sum(), 1)),
        "diagonal_share": float((down[:, :2] == down[:, :1:-1]).all(1).mean()),
    }
