"""A recorded walk, for a report."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jaxrobot.envs.locomotion.tally import TOUCHING
from jaxrobot.physics.scene import animation
from jaxrobot.runs import Section, plot

_SHOWN = (1.0, 3.0)  # s


def walk(
    model: mujoco.MjModel, qpos: np.ndarray, feet: Sequence[str], dt: float, command: np.ndarray
) -> list[Section]:
    forward, sideways, turning = command
    caption = (
        f"Commanded: {forward:+.2f} m/s forward, {sideways:+.2f} m/s left, {turning:+.2f} rad/s."
    )
    film = animation("The walk", model, qpos, dt, caption)
    geoms = [model.geom(name).id for name in feet]
    heights = film.positions[:, geoms, 2] - model.geom_size[geoms, 0]
    times = dt * np.arange(1, len(qpos) + 1)

    def draw(figure: Any) -> None:
        steps, lifts = figure.subplots(2, sharex=True)
        for row, (name, height) in enumerate(zip(feet, heights.T, strict=True)):
            down = [(time - dt / 2, dt) for time in times[height < TOUCHING]]
            steps.broken_barh(down, (row - 0.35, 0.7), color=f"C{row}")
            lifts.plot(times, 100 * height, color=f"C{row}", label=name)
        steps.set_yticks(range(len(feet)), feet)
        steps.invert_yaxis()
        shown = _SHOWN if times[-1] > _SHOWN[1] else (0, times[-1])
        lifts.set(xlim=shown, xlabel="time (s)", ylabel="foot height (cm)")

    return [film, plot("Footfall pattern", draw, "A bar shows that a foot is on the ground.")]
