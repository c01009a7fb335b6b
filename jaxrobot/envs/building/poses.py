"""Poses that carry their frame and time. Kinds and frames are checked while JAX traces."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct

from jaxrobot.errors import InputError
from jaxrobot.geometry import quaternion


@struct.dataclass
class BasePose:
    """The base on the floor, in m and rad. `time` is when it was observed or set, in s."""

    x: Any
    y: Any
    yaw: Any
    time: Any = 0.0
    frame: str = struct.field(pytree_node=False, default="map")


@struct.dataclass
class _SpatialPose:
    position: Any
    orientation: Any = (1.0, 0.0, 0.0, 0.0)  # w, x, y, z
    time: Any = 0.0
    frame: str = struct.field(pytree_node=False, default="map")


@struct.dataclass
class ToolPose(_SpatialPose):
    """The gripper's centre point."""


@struct.dataclass
class ObjectPose(_SpatialPose):
    """Something that was seen."""


Spatial = TypeVar("Spatial", ToolPose, ObjectPose)


def check_pose(what: str, pose: Any, kind: Any, frame: str | None = None) -> None:
    if not isinstance(pose, kind):
        raise InputError(f"{what} has the type {type(pose).__name__}, and not {kind.__name__}.")
    if frame not in (None, pose.frame):
        raise InputError(f"{what} is in the frame {pose.frame!r}, but must be in {frame!r}.")


def from_base(pose: Spatial, base: BasePose) -> Spatial:
    """A pose in the frame "base", moved into the base's own frame. It is as old as the older."""
    check_pose("base", base, BasePose)
    check_pose("pose", pose, ToolPose if isinstance(pose, ToolPose) else ObjectPose, "base")
    turn = quaternion.from_rotation_vector(jnp.array([0.0, 0.0, base.yaw]))
    return type(pose)(
        jnp.array([base.x, base.y, 0.0]) + quaternion.rotate(turn, jnp.asarray(pose.position)),
        quaternion.multiply(turn, jnp.asarray(pose.orientation)),
        jnp.minimum(pose.time, base.time),
        base.frame,
    )


def is_fresh(time: Any, now: Any, max_age: Any) -> jax.Array:
    """A time that is NaN, or in the future, comes from no clock that can be trusted."""
    return jnp.asarray((now - time <= max_age) & (time <= now))
