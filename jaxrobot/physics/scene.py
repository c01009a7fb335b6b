"""A trajectory of a model, as shapes that a report can draw."""

import mujoco
import numpy as np

from jaxrobot.runs import Animation, Shape

_KINDS = {
    mujoco.mjtGeom.mjGEOM_SPHERE: "sphere",
    mujoco.mjtGeom.mjGEOM_CAPSULE: "capsule",
    mujoco.mjtGeom.mjGEOM_CYLINDER: "cylinder",
    mujoco.mjtGeom.mjGEOM_BOX: "box",
    mujoco.mjtGeom.mjGEOM_MESH: "box",  # its size is that of its bounding box
}


def shown_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Which to draw. A mesh that does not collide is slow, and left out if its body has more."""
    is_decor = (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH) & (
        (model.geom_contype | model.geom_conaffinity) == 0
    )
    is_solid = ~is_decor & (model.geom_type != mujoco.mjtGeom.mjGEOM_SPHERE)
    links = model.body_weldid[model.geom_bodyid]
    return ~is_decor | ~np.isin(links, links[is_solid])


def animation(
    title: str, model: mujoco.MjModel, qpos: np.ndarray, dt: float, caption: str
) -> Animation:
    """The model's shapes at each row of `qpos`, in the order of its geoms."""
    data, positions, rotations = mujoco.MjData(model), [], []
    for row in qpos:
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        positions.append(data.geom_xpos.copy())
        rotations.append(data.geom_xmat.copy())
    kinds = [_KINDS.get(mujoco.mjtGeom(kind), "none") for kind in model.geom_type]
    geoms = zip(kinds, model.geom_size, model.geom_rgba, shown_geoms(model), strict=True)
    shapes = [
        Shape(kind if shown else "none", size.tolist(), colour[:3].tolist())
        for kind, size, colour, shown in geoms
    ]
    return Animation(title, caption, shapes, np.array(positions), np.array(rotations), dt)
