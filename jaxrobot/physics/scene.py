"""A trajectory of a model, as shapes that a report can draw."""

import mujoco
import numpy as np

from jaxrobot.runs import Animation, Shape

_KINDS = {
    mujoco.mjtGeom.mjGEOM_SPHERE: "sphere",
    mujoco.mjtGeom.mjGEOM_CAPSULE: "capsule",
    mujoco.mjtGeom.mjGEOM_CYLINDER: "cylinder",
    mujoco.mjtGeom.mjGEOM_BOX: "box",
}


def animation(
    title: str, model: mujoco.MjModel, qpos: np.ndarray, dt: float, caption: str
) -> Animation:
    """The model's primitive shapes at each row of `qpos`, in the order of its geoms."""
    data, positions, rotations = mujoco.MjData(model), [], []
    for row in qpos:
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        positions.append(data.geom_xpos.copy())
        rotations.append(data.geom_xmat.copy())
    shapes = [
        Shape(_KINDS.get(mujoco.mjtGeom(kind), "none"), size.tolist(), colour[:3].tolist())
        for kind, size, colour in zip(
            model.geom_type, model.geom_size, model.geom_rgba, strict=True
        )
    ]
    return Animation(title, caption, shapes, np.array(positions), np.array(rotations), dt)
