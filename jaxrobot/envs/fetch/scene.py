"""The base with its arm, the walls, a door, the tables and three cups as a MuJoCo model."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.envs.arm import SPEED_LIMITS, Arm, Controller, Reading, franka_spec
from jaxrobot.envs.fetch.interface import DT, FOOTPRINTS
from jaxrobot.envs.fetch.referee import solid_corners
from jaxrobot.envs.fetch.site import (
    CUP_HALF,
    CUP_SLOTS,
    DOOR_HALF,
    TABLE_HALF,
    TABLE_HEIGHT,
    Site,
    axes,
)
from jaxrobot.formats.occupancy import Grid
from jaxrobot.geometry import Shape
from jaxrobot.physics import Simulator, State

SUBSTEPS = 5
BASE_RADIUS = FOOTPRINTS[0] / 2
HAND_RADIUS = 0.1  # of the ball in which the hand and its cup meet walls and doors
STOWED = (0.0, -0.89, 0.0, -2.845, 0.0, 1.955, np.pi / 4)
CONTROLLER = Controller((0.0, -0.3, 0.0, -2.3, 0.0, 2.0, np.pi / 4), (200.0,) * 6)
SERVO = np.array([4000.0, 4000.0, 600.0])  # the base's force for each unit of velocity error
ROBOT = 12  # coordinates: the base's three, the arm's seven and the fingers. The cups follow.
CUPBOARD_HALF = TABLE_HALF * [0.5, 1]  # under the far half of a table, so the base can come close
PARKED = np.array([0.0, 0, -5])  # a door that is open
_BOX = mujoco.mjtGeom.mjGEOM_BOX
_MOUNT = np.array([-0.04, 0, 0.4])
_HAND, _CUP, _BASE, _GUARD = 1, 2, 4, 8  # contype
_MAX_SAMPLES = 250_000  # of the walls' distance


class WallField:
    """The signed distance to a grid's walls, interpolated between the corners of its cells."""

    def __init__(self, grid: Grid) -> None:
        from scipy.ndimage import distance_transform_edt

        solid, self._grid = solid_corners(grid), grid
        cells = distance_transform_edt(~solid) - np.maximum(distance_transform_edt(solid) - 1, 0)
        self._stride = int(np.ceil(np.sqrt(cells.size / _MAX_SAMPLES)))
        self._samples = grid.resolution * cells[:: self._stride, :: self._stride]

    def __call__(self, point: jax.Array) -> jax.Array:
        rows, columns = self._samples.shape
        place = self._grid.to_cells(point[:2]) / self._stride  # type: ignore[arg-type]
        cell = jnp.clip(jnp.floor(place), 0, np.array([columns, rows]) - 2).astype(int)
        corners = cell[1] * columns + cell[0] + np.array([[0, 1], [columns, columns + 1]])
        x, y = place - cell
        samples = jnp.asarray(self._samples.ravel(), float)[corners]
        return jnp.stack([1 - y, y]) @ samples @ jnp.stack([1 - x, x])


class MountedArm(Arm):
    """It reads in the base's frame, so that its controller holds the tool still on the base."""

    def read(self, state: State) -> Reading:
        qpos, qvel = (jnp.append(jnp.zeros(3), x[3:]) for x in (state.qpos, state.qvel))
        return super().read(state.replace(qpos=qpos, qvel=qvel))


def cupboard_poses(site: Site) -> np.ndarray:
    return np.array([p + np.append(CUPBOARD_HALF[0] * axes(p[2])[0], 0) for p in site.table_poses])


def add_box(body: Any, pose: Any, half: Any, heights: tuple[float, float], **fields: Any) -> Any:
    """Upright, at x, y and yaw."""
    return body.add_geom(
        type=_BOX,
        pos=[*pose[:2], np.mean(heights)],
        euler=[0, 0, pose[2]],
        size=[*half, np.ptp(heights) / 2],
        **{"contype": 0, "conaffinity": 0} | fields,
    )


def _robot() -> mujoco.MjSpec:
    """The arm's first link gets the base's joints, and its motors follow the arm's."""
    spec = franka_spec()
    mount = spec.body("link0")
    mount.pos, mount.ipos, mount.explicitinertial = _MOUNT, _MOUNT * [-1, 0, -0.5], True
    mount.mass, mount.inertia = 60, [3, 3, 4]
    mount.add_body(name="base", pos=-_MOUNT)
    kinds = [mujoco.mjtJoint.mjJNT_SLIDE] * 2 + [mujoco.mjtJoint.mjJNT_HINGE]
    for name, kind, axis, gain in zip(("x", "y", "yaw"), kinds, np.eye(3), SERVO, strict=True):
        # The damping is the servo's own, which makes it implicit.
        mount.add_joint(name=name, type=kind, axis=axis, pos=-_MOUNT, damping=gain)
        spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    return spec


def build(site: Site) -> mujoco.MjSpec:
    """All but the shapes that only meet walls."""
    spec = _robot()
    spec.option.timestep, world = DT / SUBSTEPS, spec.worldbody
    low, high = site.building.positions.min(0), site.building.positions.max(0)
    floor = [*(low + high) / 2, 0], (high - low) / 2 + 5, (-0.2, 0)
    add_box(world, *floor, conaffinity=_CUP, rgba=[0.86, 0.85, 0.82, 1])
    underside, wood = TABLE_HEIGHT - 0.04, [0.76, 0.6, 0.42, 1]
    for top, cupboard in zip(site.table_poses, cupboard_poses(site), strict=True):
        heights = underside, TABLE_HEIGHT
        add_box(world, top, TABLE_HALF, heights, conaffinity=_HAND | _CUP, rgba=wood)
        add_box(world, cupboard, CUPBOARD_HALF, (0, underside), conaffinity=_BASE, rgba=wood)
    for number in range(len(CUP_SLOTS)):
        cup = world.add_body(name=f"cup{number}", pos=[number, 0, 1])
        cup.add_freejoint()
        touches = {"contype": _CUP, "conaffinity": _HAND | _CUP}
        cup.add_geom(name=f"cup{number}", type=_BOX, size=CUP_HALF, mass=0.15, **touches)
    return spec


def simulator(site: Site, walls: WallField, **options: Any) -> Simulator:
    spec, barrier = build(site), {"contype": 0, "conaffinity": _BASE | _GUARD}
    spec.worldbody.add_geom(name="walls", type=_BOX, size=[1, 1, 1], **barrier)
    door = spec.worldbody.add_body(name="door", mocap=True, pos=PARKED)
    add_box(door, np.zeros(3), DOOR_HALF, (0, 2), **barrier)
    ball = {"type": mujoco.mjtGeom.mjGEOM_SPHERE, "density": 0}
    for body, height, radius, kind in (
        ("base", BASE_RADIUS, BASE_RADIUS, _BASE),
        ("hand", spec.site("tool").pos[2], HAND_RADIUS, _GUARD),
    ):
        spec.body(body).add_geom(
            pos=[0, 0, height], size=[radius, 0, 0], contype=kind, conaffinity=0, **ball
        )
    return Simulator(
        spec.compile(),
        shapes={"walls": Shape(walls, bound=np.abs(site.building.positions).max() * 2 + 100)},
        slots=40,
        margin=0.0005,
        stiffness=1e7,  # a softer wall would yield to the base's servo
        speed_limits=SPEED_LIMITS,
        **options,
    )
