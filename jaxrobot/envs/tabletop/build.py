"""A task's objects and the arm as a MuJoCo model, named as LIBERO names its own."""

import colorsys
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from jaxrobot.envs.arm import franka_spec
from jaxrobot.envs.arm.franka import FINGERS, JOINTS
from jaxrobot.envs.tabletop.catalogue import FIXTURES, OBJECTS, Model
from jaxrobot.envs.tabletop.scene import CONTROL_RATE, Robot

SUBSTEPS = 3  # so safety is checked at 60 Hz
ROBOT = Robot(hand="hand", reach=0.1034, finger_signs=(1, 1))
_HAND, _LOOSE = 1, 2  # collision bits. Fixtures have neither, and so pass through each other.


class Arena(NamedTuple):
    origin: tuple[float, float, float]  # of its regions
    surface: float
    base: tuple[float, float, float]  # of the robot
    zone: float  # the height of the regions' sites


_KITCHEN = Arena((0, 0, 0.9), 0.9, (-0.66, 0, 0.912), 0.9)
ARENAS = {
    "libero_tabletop_manipulation": _KITCHEN._replace(zone=0.895),
    "libero_kitchen_tabletop_manipulation": _KITCHEN,
    "libero_living_room_tabletop_manipulation": Arena((0, 0, 0.41), 0.437, (-0.51, 0, 0.42), 0.41),
    "libero_study_tabletop_manipulation": Arena((-0.2, 0, 0.867), 0.885, (-0.75, 0, 0.912), 0.867),
    "libero_floor_manipulation": Arena((0, 0, -0.035), 0.0, (-0.6, 0, 0), -0.035),
}


def is_table(kind: str) -> bool:
    return kind == "floor" or kind.endswith("table")


def _add_model(body: Any, name: str, model: Model, is_loose: bool) -> None:
    colour = colorsys.hsv_to_rgb(zlib.crc32(name.encode()) / 2**32, 0.5, 0.85)
    for solid in model.solids:
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_CYLINDER if solid.is_round else mujoco.mjtGeom.mjGEOM_BOX,
            pos=solid.centre,
            quat=solid.turn,
            size=solid.size,
            density=model.mass / sum(piece.volume for piece in model.solids),
            friction=[0.95, 0, 0],
            contype=_LOOSE * is_loose,
            conaffinity=_HAND | _LOOSE,
            rgba=[*colour, 1],
        )
    for region, site in model.sites.items():
        box = mujoco.mjtGeom.mjGEOM_BOX
        body.add_site(
            name=f"{name}_{region}",
            type=box,
            pos=site.centre,
            quat=site.turn,
            size=site.size,
            group=4,
        )
    for number, (joint, piece) in enumerate(model.moving):
        child = body.add_body(name=f"{name}_part_{number}")
        child.add_joint(
            type=mujoco.mjtJoint.mjJNT_SLIDE if joint.slides else mujoco.mjtJoint.mjJNT_HINGE,
            axis=joint.axis,
            pos=joint.anchor,
            range=joint.limits,
            damping=joint.damping,
        )
        _add_model(child, name, piece, False)


def _libero_arm(arena: Arena) -> mujoco.MjSpec:
    """The shared arm, with the rotors, motors and pads that LIBERO gives it."""
    spec = franka_spec()
    spec.body("link0").pos = arena.base
    for number, name in enumerate(JOINTS, 1):
        spec.joint(name).armature = 5 / number
        spec.actuator(name).ctrlrange = np.array([-1, 1]) * (80 if number <= 5 else 12)
    for name in FINGERS:
        spec.joint(name).damping[0] = 100
        spec.geom(name.replace("finger", "pad")).friction[0] = 2
    return spec


def build_model(
    arena: Arena, objects: Mapping[str, str], fixtures: Mapping[str, str]
) -> mujoco.MjModel:
    """Fixtures are mocap bodies, so that each episode can place its own."""
    spec = _libero_arm(arena)
    spec.option.timestep = 1 / (CONTROL_RATE * SUBSTEPS)
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        pos=[0, 0, arena.surface],
        size=[1, 1, 0.1],
        friction=[0.6, 0, 0],
        contype=0,
        conaffinity=_HAND | _LOOSE,
        rgba=[0.8, 0.72, 0.6, 1],
    )
    for name, kind in objects.items():
        body = spec.worldbody.add_body(name=f"{name}_main")
        body.add_freejoint()
        _add_model(body, name, OBJECTS[kind], True)
    for name, kind in fixtures.items():
        _add_model(
            spec.worldbody.add_body(name=f"{name}_main", mocap=True), name, FIXTURES[kind], False
        )
    return spec.compile()


def model_fields(model: mujoco.MjModel) -> dict[str, Any]:
    """A model's arrays and names, as `read_layout` takes them."""
    groups = ("body_", "geom_", "site_", "jnt_")
    fields = {name: getattr(model, name) for name in dir(model) if name.startswith(groups)}
    fields["body_name"] = [model.body(number).name for number in range(model.nbody)]
    return fields | {"site_name": [model.site(number).name for number in range(model.nsite)]}
