"""The arm, the table and a piece of furniture's parts as a MuJoCo model."""

import dataclasses
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from jaxrobot.envs.arm import SPEED_LIMITS, franka_spec
from jaxrobot.envs.arm.franka import FINGERS
from jaxrobot.envs.furniture import threads
from jaxrobot.envs.furniture.catalogue import FLOOR, OBSTACLES, TABLE, Furniture, Part, Pose, Solid
from jaxrobot.geometry import Shape
from jaxrobot.physics import Simulator

TIMESTEP = 1 / 240
_MARGIN = 0.0001  # a wider one would make a contact of every point of a thread
_STIFFNESS = 1e5  # N/m: the grip sinks in by 0.03 mm
_SLOTS = 96
_QUICKEST, _FIRM = [2 * TIMESTEP, 1], [0.999, 0.999, 0.001, 0.5, 2]
# PhysX averages the two frictions. Here the surface of higher priority has that average.
_PART, _TABLE, _ROUGH = (0.15, 0), (0.125, 1), (0.575, 2)
_TOUCHING = (
    *(("hand", role) for role in ("solid", "core", "tube")),
    *(("solid", role) for role in ("solid", "core", "tube")),
    ("core", "core"),
    ("tube", "tube"),
    *threads.EXACT_PAIRS,
)
_ROLES = list(dict.fromkeys(role for pair in _TOUCHING for role in pair))


def _quaternion(pose: Pose) -> np.ndarray:
    return Rotation.from_matrix(pose.rotation).as_quat(scalar_first=True)


def _set_surface(geom: Any, surface: tuple[float, int]) -> None:
    geom.friction[0], geom.priority = surface
    geom.solref, geom.solimp = _QUICKEST, [0.95, 0.99, 0.001, 0.5, 2]


@dataclasses.dataclass
class _Builder:
    spec: mujoco.MjSpec
    screw: list[threads.Piece]
    socket: list[threads.Piece]
    shapes: dict[str, Shape] = dataclasses.field(default_factory=dict)

    def add(
        self, body: Any, pose: Pose, piece: threads.Piece, surface: tuple[float, int], colour: Any
    ) -> None:
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{piece.geom['type'].upper()}")
        others = {a if b == piece.role else b for a, b in _TOUCHING if piece.role in (a, b)}
        geom = body.add_geom(
            **piece.geom | {"type": kind},
            name=f"{body.name} {piece.role} {len(body.geoms)}",
            contype=1 << _ROLES.index(piece.role),
            conaffinity=sum(1 << _ROLES.index(role) for role in others),
            rgba=[*colour, 1],
        )
        geom.set_frame(body.add_frame(pos=pose.position, quat=_quaternion(pose)))
        _set_surface(geom, surface)
        if piece.shape:
            self.shapes[geom.name] = piece.shape

    def add_solid(self, body: Any, solid: Solid, surface: tuple[float, int], colour: Any) -> None:
        geom = {"type": solid.kind, "size": np.pad(solid.size, (0, 3 - len(solid.size)))}
        self.add(body, solid.pose, threads.Piece("solid", geom), surface, colour)

    def add_part(self, part: Part) -> None:
        body = self.spec.worldbody.add_body(
            name=part.name,
            pos=part.start.position,
            quat=_quaternion(part.start),
            mass=part.mass,
            ipos=part.centre,
            inertia=part.inertia,
            explicitinertial=True,
        )
        body.add_freejoint()
        for solid in part.solids:
            self.add_solid(body, solid, _PART, part.colour)
        threaded = [(pose, self.socket) for pose in part.sockets]
        for pose, pieces in threaded + ([(part.screw, self.screw)] if part.screw else []):
            for piece in pieces:
                self.add(body, pose, piece, _PART, part.colour)


def build(furniture: Furniture, exact: bool) -> tuple[mujoco.MjModel, dict[str, Shape]]:
    """The model and its shapes. Without `exact`, threads are capsules, and there are no shapes.

    The arm's nine coordinates come first, and then each part's free joint.
    """
    spec = franka_spec(furniture.gripper_width)
    spec.option.timestep, spec.option.gravity = TIMESTEP, [0, 0, -9.8]
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    for geom in spec.geoms:
        _set_surface(geom, _ROUGH)
    # C MuJoCo's softness follows the masses, and the light fingers would sink in by millimetres.
    for joint in spec.joints:
        joint.solref_limit, joint.solimp_limit = _QUICKEST, _FIRM
    if not exact:  # its constraints do not see the inertia that implicit damping gives
        for name in FINGERS:
            spec.joint(name).armature += 2 * TIMESTEP * spec.joint(name).damping[0]
    for item in (*spec.geoms, *spec.equalities):
        item.solref, item.solimp = _QUICKEST, _FIRM
    builder = _Builder(spec, *(threads.exact if exact else threads.capsules)(furniture.thread))
    builder.add_solid(spec.worldbody, TABLE, _TABLE, (0.3, 0.42, 0.38))
    builder.add_solid(spec.worldbody, FLOOR, _ROUGH, (0.8, 0.8, 0.8))
    for obstacle in OBSTACLES:
        builder.add_solid(spec.worldbody, obstacle, _ROUGH, (0.25, 0.27, 0.33))
    for part in furniture.parts:
        builder.add_part(part)
    return spec.compile(), builder.shapes


def simulator(furniture: Furniture, engine: str = "hard", **options: Any) -> Simulator:
    model, shapes = build(furniture, exact=engine == "hard")
    return Simulator(
        model,
        engine=engine,
        shapes=shapes,
        slots=_SLOTS,
        margin=_MARGIN,
        stiffness=_STIFFNESS,
        speed_limits=SPEED_LIMITS,
        **options,
    )
