"""How two parts lie together: the success test, and a screw's place in its socket."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture.catalogue import Furniture, Joint, Pose
from jaxrobot.geometry import Transform, norm
from jaxrobot.geometry.simplex import pick

_POSITION_TOLERANCE = 0.005
_LEAST_COSINE = 0.94
_HOME = 0.001  # from the socket's floor; a turn earlier, a screw is over 5 mm from it


def transform(pose: Pose) -> Transform:
    return Transform(np.array(pose.position, float), pose.rotation)


class Fit(NamedTuple):
    """A screw in a socket's frame."""

    offset: jax.Array  # of the tip from the axis
    depth: jax.Array  # of the tip below the mouth
    tilt: jax.Array
    yaw: jax.Array  # counter-clockwise from home, in (−π, π]


def screw_in_socket(furniture: Furniture, screw: Transform, socket: Transform) -> Fit:
    tip, turn = socket.inverse() @ screw
    return Fit(
        offset=norm(tip[:2]),
        depth=furniture.thread.depth - tip[2],
        tilt=jnp.arctan2(norm(turn[:2, 2]), turn[2, 2]),
        yaw=jnp.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1]),
    )


def _placed(furniture: Furniture, parts: Transform, name: str) -> tuple[Any, Transform]:
    index = furniture.index(name)
    return furniture.parts[index], parts.at(index)


def nearest_fit(furniture: Furniture, joint: Joint, parts: Transform) -> Fit | None:
    """Of the child's screw in the parent's nearest socket, if the joint has a thread."""
    (parent, below), (child, above) = (_placed(furniture, parts, name) for name in joint[:2])
    if child.screw is None or not parent.sockets:
        return None
    screw = above @ transform(child.screw)
    fits = [screw_in_socket(furniture, screw, below @ transform(pose)) for pose in parent.sockets]
    stacked = Fit(*map(jnp.stack, zip(*fits, strict=True)))
    return pick(stacked, stacked.offset)


def is_assembled(furniture: Furniture, joint: Joint, parts: Transform) -> jax.Array:
    """Upstream's test."""
    parent, child = (_placed(furniture, parts, name)[1] for name in joint[:2])
    position, rotation = parent.inverse() @ child
    matches = [
        (jnp.abs(position - np.array(pose.position)) <= _POSITION_TOLERANCE).all()
        & ((jnp.sum(rotation * pose.rotation, 0) >= _LEAST_COSINE).all() | (not joint.is_oriented))
        for pose in joint.poses
    ]
    return jnp.array(matches).any()


def is_home(furniture: Furniture, joint: Joint, parts: Transform) -> jax.Array:
    """Whether a screw is in the last turn of its thread."""
    fit = nearest_fit(furniture, joint, parts)
    return jnp.array(True) if fit is None else fit.depth >= furniture.thread.depth - _HOME
