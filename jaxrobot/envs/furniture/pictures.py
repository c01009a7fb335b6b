"""An assembly as its two cameras see it, and as a report shows it."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from jaxrobot.envs.furniture import scene
from jaxrobot.envs.furniture.catalogue import Furniture
from jaxrobot.envs.furniture.fit import Fit
from jaxrobot.physics.camera import Camera, View, in_parallel
from jaxrobot.runs import Section, plot

_FRONT = View(np.array([1.05, -0.12, 0.4]), np.array([0.5, 0.06, 0.06]), 0.42)
# In the hand's frame: beside it, looking between the fingers.
_WRIST = View(np.array([0.06, 0, 0.045]), np.array([0, 0, 0.135]), 0.15, np.array([1.0, 0, 0]))
_STILLS = 6


class Cameras:
    """A front camera and one on the wrist, each with its (width, height)."""

    def __init__(
        self, furniture: Furniture, front: tuple[int, int], wrist: tuple[int, int]
    ) -> None:
        self._model, _ = scene.build(furniture, exact=False)
        self._front, self._wrist = Camera(self._model, *front), Camera(self._model, *wrist)
        self._view = _FRONT._replace(span=_FRONT.span * max(front[0] / front[1], 1))

    def front(self, qpos: np.ndarray) -> np.ndarray:
        return self._front.picture(qpos, self._view)

    def wrist(self, qpos: np.ndarray) -> np.ndarray:
        data = mujoco.MjData(self._model)
        data.qpos = qpos
        mujoco.mj_kinematics(self._model, data)
        origin, axes = data.body("hand").xpos, data.body("hand").xmat.reshape(3, 3)
        eye, target, span, up = _WRIST
        return self._wrist.picture(
            qpos, View(origin + axes @ eye, origin + axes @ target, span, axes @ up)
        )


def film(furniture: Furniture, qpos: np.ndarray, width: int, height: int) -> Iterator[np.ndarray]:
    """The front view, with the wrist's in its upper right corner."""
    side = max(min(width, height) * 2 // 5, 1)
    cameras = Cameras(furniture, (width, height), (side, side))

    def picture(qpos: np.ndarray) -> np.ndarray:
        front = cameras.front(qpos).copy()
        front[:side, -side:] = cameras.wrist(qpos)
        return front

    return in_parallel(picture, qpos)


def episode(furniture: Furniture, qpos: np.ndarray, fit: Fit | None) -> list[Section]:
    shown = np.linspace(0, len(qpos) - 1, _STILLS).astype(int)

    def draw_stills(figure: Any) -> None:
        stills = film(furniture, qpos[shown], 300, 200)
        for axes, step, still in zip(figure.subplots(2, 3).flat, shown, stills, strict=True):
            axes.imshow(still, interpolation="none")
            axes.set_title(f"step {step + 1}", size=9)
            axes.axis("off")

    def draw_curves(figure: Any) -> None:
        *tip, wrist = figure.subplots(3 if fit else 1, sharex=True, squeeze=False)[:, 0]
        if fit:
            tip[0].plot(1000 * np.column_stack([fit.depth, fit.offset]), label=["depth", "offset"])
            tip[0].set(ylim=(-15, 30), ylabel="tip (mm)")
            tip[1].plot(np.degrees(np.column_stack([fit.tilt, fit.yaw])), label=["tilt", "yaw"])
            tip[1].set(ylabel="screw (°)")
        wrist.plot(qpos[:, 4:7], label=["joint 5", "joint 6", "joint 7"])
        wrist.set(xlabel="step", ylabel="wrist (rad)")
        for axes in (*tip, wrist):
            axes.legend(loc="upper left", fontsize=8)

    return [
        plot("The episode", draw_stills, "The front camera, with the wrist's inset.", 4.2),
        plot("The screw and the wrist", draw_curves, "Against the nearest socket.", 5),
    ]
