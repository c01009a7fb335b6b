"""How well a recorded walk follows its command, by the metrics of the locomotion tasks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.locomotion.reading import read
from jaxrobot.envs.locomotion.tally import Tally
from jaxrobot.kernels import fuse
from jaxrobot.planning.plant import Plant
from jaxrobot.planning.trials import Recording
from jaxrobot.policies.mpc import KNOT_SECONDS
from jaxrobot.trees import choose

_SECOND = round(1 / KNOT_SECONDS)


class Gait(NamedTuple):
    velocities: np.ndarray  # (updates, 3), as a command: forward, left and turning
    foot_heights: np.ndarray  # (updates, 4)
    metrics: dict[str, Any]  # without the first second, if there is more


def measure_gait(plant: Plant, recording: Recording) -> Gait:
    """The MPC has no clock, so `foot_lift` takes each foot's peak in each second."""

    @fuse
    def add(tally: Tally, row: Any) -> tuple[Tally, Any]:
        step, qpos, qvel = row
        reading = read(plant.sim, plant.robot, None, plant.sim.init(qpos, qvel))
        velocity = jnp.append(reading.velocity[:2], reading.turn_rate[2])
        tally = choose(step == _SECOND, Tally.empty(), tally)
        tally = tally.add(reading, velocity - plant.command, (step + 1) % _SECOND == 0)
        return tally, (velocity, reading.foot_heights)

    rows = np.arange(len(recording.qpos)), recording.qpos, recording.qvel
    tally, (velocities, heights) = jax.device_get(jax.lax.scan(add, Tally.empty(), rows))
    mean = velocities[_SECOND if len(velocities) > _SECOND else 0 :].mean(0)
    metrics = {name: float(value) for name, value in tally.metrics(KNOT_SECONDS).items()}
    speeds = {"mean_speed": float(np.linalg.norm(mean[:2])), "mean_velocity": mean.tolist()}
    return Gait(velocities, heights, speeds | metrics)
