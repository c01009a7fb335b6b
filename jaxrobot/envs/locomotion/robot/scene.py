"""Put a model file's robot, alone and free, on a level floor."""

import logging

import mujoco
import numpy as np

from jaxrobot.errors import InputError

_log = logging.getLogger("jaxrobot")
Geom = mujoco.mjtGeom
_ALL_BITS = 2**31 - 1


def isolate(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    """Edit `spec`, and give its floor, which keeps the file's contact settings."""
    world = spec.worldbody
    trunk = max(world.bodies, key=lambda body: len(body.find_all("joint")), default=None)
    if trunk is None or not trunk.find_all("joint"):
        raise InputError("The model has no joints.")
    for sensor in spec.sensors:
        spec.delete(sensor)
    grounds = [g for g in world.geoms if g.type in (Geom.mjGEOM_PLANE, Geom.mjGEOM_HFIELD)]
    floor = (
        grounds[0]
        if grounds
        else world.add_geom(contype=_ALL_BITS, conaffinity=_ALL_BITS, condim=3)
    )
    floor.type, floor.hfieldname, floor.size = Geom.mjGEOM_PLANE, "", [0, 0, 1]
    floor.pos, floor.quat = [0, 0, 0], [1, 0, 0, 0]
    floor.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    _remove_scenery(spec, trunk, floor)
    if not trunk.joints:  # as in URDF, where the root is fixed to the world
        trunk.add_freejoint()
    elif trunk.joints[0].type != mujoco.mjtJoint.mjJNT_FREE:
        raise InputError(f"The trunk {trunk.name!r} must have a free joint, or no joint.")
    for kind, elements in (("geom", spec.geoms), ("joint", spec.joints), ("body", spec.bodies)):
        for number, element in enumerate(elements):
            element.name = element.name or f"{kind} {number}"
    return floor


def _remove_scenery(spec: mujoco.MjSpec, trunk: mujoco.MjsBody, floor: mujoco.MjsGeom) -> None:
    world = spec.worldbody
    scenery = [geom for geom in world.geoms if geom is not floor]
    remove_pairs(spec, {geom.name for geom in scenery})
    for element in (*scenery, *(body for body in world.bodies if body is not trunk)):
        spec.delete(element)


def remove_pairs(spec: mujoco.MjSpec, geoms: set[str]) -> None:
    for pair in spec.pairs:
        if {pair.geomname1, pair.geomname2} & geoms:
            spec.delete(pair)


def exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Links whose shapes overlap in `data` are drawn too large to be meant to collide."""
    overlapping = model.geom_bodyid[data.contact.geom[data.contact.dist < 0]]
    for bodies in np.unique(np.sort(overlapping[overlapping.all(1)]), axis=0):
        first, second = (model.body(body).name for body in bodies)
        spec.add_exclude(bodyname1=first, bodyname2=second)
        _log.warning(f"{first!r} and {second!r} overlap when standing, so they will not collide.")


def add_relief(spec: mujoco.MjSpec, floor: str, heights: np.ndarray, half_width: float) -> None:
    """Turn the floor into a square height field, whose lowest height must be zero."""
    rows, columns = heights.shape
    size = [half_width, half_width, heights.max(), 1]
    spec.add_hfield(name="relief", size=size, nrow=rows, ncol=columns, userdata=heights.ravel())
    spec.geom(floor).type, spec.geom(floor).hfieldname = Geom.mjGEOM_HFIELD, "relief"
