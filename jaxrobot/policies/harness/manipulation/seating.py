"""Where an object would come to rest in a place, in each of the ways that it might be put there."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation

from jaxrobot.envs.tabletop.scene import Box, Pose
from jaxrobot.geometry import norm
from jaxrobot.kernels import fuse
from jaxrobot.policies.harness.manipulation.reach import Obstacles
from jaxrobot.policies.harness.manipulation.survey import Place, Shape

SEATS = 32
_SPINS, _GRID = 16, 8
_SNUG, _ROOMY = 0.001, 0.008  # margins around obstacles


def _attitudes() -> np.ndarray:
    """Standing at each yaw; and then lying along each side, rolled by each eighth of a turn."""
    standing = [(2 * np.pi * n / _SPINS, 0, 0) for n in range(_SPINS)]
    lying = [(np.pi * side / 2, np.pi / 2, np.pi * n / 4) for side in range(4) for n in range(8)]
    return Rotation.from_euler("ZYZ", standing + lying).as_matrix()


class Seats(NamedTuple):
    pose: Pose
    cost: jax.Array


def _landing(points: jax.Array, box: Box, margin: float) -> jax.Array:
    """How far up the points must move to lie on the box, if any is over or under it."""
    start, along = box.pose.inverse().point(points), box.pose.rotation[2]
    slowness = 1 / jnp.where(abs(along) < 1e-6, 1e-6, along)
    middle, reach = -start * slowness, (box.half + margin) * abs(slowness)
    enter, leave = (middle - reach).max(1), (middle + reach).min(1)
    return jnp.where(enter < leave, leave, -9).max() - margin


@fuse
def _drop(obstacles: Obstacles, points: jax.Array, pose: Pose, roof: Any, is_wanted: Any) -> Any:
    """The origin's height at rest: snugly, with room to spare, and on what hangs above the roof."""
    points = pose.point(points)
    low, high = points.min(0) - _ROOMY, points.max(0) + _ROOMY

    def visit(box: Box, rises: jax.Array) -> jax.Array:
        centre, extent = box.pose.position, box.extent()
        is_near = ((centre + extent > low) & (centre - extent < high))[:2].all() & (box.half[0] > 0)

        def land() -> jax.Array:
            snug, roomy = (_landing(points, box, margin) for margin in (_SNUG, _ROOMY))
            hangs = centre[2] - extent[2] > roof
            return jnp.maximum(
                rises, jnp.where(hangs == np.array([0, 0, 1]), jnp.array([snug, roomy, snug]), -9)
            )

        return jax.lax.cond(is_near & is_wanted, land, lambda: rises)

    return pose.position[2] + obstacles.fold(visit, jnp.full(3, -9.0))


def find_seats(obstacles: Obstacles, shape: Shape, now: Pose, place: Place, aim: Any) -> Seats:
    """The best seats, no two in one attitude unless they are far apart. `aim` is a point."""
    volume, attitudes = place.volume, _attitudes()
    ticks = np.linspace(-1, 1, _GRID - 1)
    grid = np.stack([*np.meshgrid(ticks, ticks), np.zeros((len(ticks),) * 2)], -1).reshape(-1, 3)
    fine = np.stack([*np.meshgrid(ticks[1::2], ticks[1::2]), np.zeros((3, 3))], -1).reshape(-1, 3)
    span = jnp.clip(volume.half - 0.006, 0, 0.08)
    spots = jnp.concatenate([volume.pose.point(grid * span), aim + volume.pose.turn(fine * 0.012)])
    rotations = volume.pose.rotation @ attitudes @ shape.bound.pose.rotation.T
    poses = Pose(jnp.tile(spots, (len(attitudes), 1)), rotations.repeat(len(spots), 0))
    lies = (np.arange(len(attitudes)) >= _SPINS).repeat(len(spots))
    is_wanted, is_sideways = place.may_lie | ~lies, abs(place.entry[2]) < 0.5
    top = volume.pose.position[2] + volume.extent()[2]
    roof = jnp.where(is_sideways, volume.pose.position[2], top)
    drop = jax.vmap(_drop, (None, None, 0, None, 0))
    snug, roomy, hanging = drop(obstacles, shape.points, poses, roof, is_wanted).T
    poses = Pose(poses.position.at[:, 2].set(snug), poses.rotation)
    depth, centre = volume.depth(poses.position), poses.point(shape.centre)
    bound = shape.bound.within(poses)
    protrusion = bound.pose.position[:, 2] + bound.extent()[:, 2] - top
    has_roof = is_sideways | (place.closure >= 0)
    sideways_depth = (volume.half - abs(volume.pose.inverse().point(poses.position)))[:, :2].min(1)
    cost = (
        30 * (centre[:, 2] - top)
        + jnp.minimum(40 * (roomy - snug), 1.5)
        + 25 * norm(((centre + poses.position) / 2 - aim)[:, :2])
        + 100 * jnp.maximum(0.012 - sideways_depth, 0)
        + 1.5 * ((hanging > snug) & ~is_sideways)
        + 5 * (has_roof & (protrusion > 0.004))
        + 0.5 * lies
    )
    fits = is_wanted & (depth > 0.001) & ~(is_sideways & (protrusion > 0))
    cost = jnp.where(fits, cost, jnp.inf).reshape(len(attitudes), -1)
    first = cost.argmin(1)
    second = jnp.where(norm(spots[first, None] - spots) > 0.035, cost, jnp.inf).argmin(1)
    picks = (
        jnp.stack([first, second], 1) + len(spots) * np.arange(len(attitudes))[:, None]
    ).ravel()
    cost = cost.ravel()[picks]
    turning = 0.1 * (3 - (poses.rotation[picks] * now.rotation).sum((1, 2)))
    best = jax.lax.top_k(-cost - turning, SEATS)[1]
    return Seats(poses.at(picks[best]), cost[best] - jnp.minimum(cost.min(), 1e3))
