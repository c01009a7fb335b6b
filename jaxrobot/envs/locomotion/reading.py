"""What a task reads off the physics, and what of that a policy observes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.locomotion.robot import Quadruped
from jaxrobot.geometry import quaternion
from jaxrobot.geometry.terrain import HeightField
from jaxrobot.physics import Simulator, State

LIFT_SECONDS = 0.27  # what "recent" means for a foot's mean height


class Reading(NamedTuple):
    up: jax.Array  # this and the next two are in the trunk's frame
    velocity: jax.Array
    turn_rate: jax.Array
    joint_angles: jax.Array
    joint_speeds: jax.Array
    height: jax.Array  # of the trunk above the ground, less its standing height
    foot_heights: jax.Array  # (4,), above the ground
    sole_velocities: jax.Array  # (4, 2), of the points that touch the ground


def read(sim: Simulator, robot: Quadruped, ground: HeightField | None, physics: State) -> Reading:
    tips = jax.tree.map(
        lambda x: x[np.array([sim.model.site(name).id for name in robot.tips])], sim.sites(physics)
    )
    floor = jnp.zeros(4) if ground is None else jax.vmap(ground.height)(tips.position[:, :2])
    floor = jax.lax.stop_gradient(floor)  # a blind robot cannot choose its footholds
    soles = tips.linear_velocity + jnp.cross(
        tips.angular_velocity, np.outer(robot.tip_heights, [0, 0, -1])
    )
    to_trunk = quaternion.inverse(physics.qpos[3:7])
    return Reading(
        quaternion.rotate(to_trunk, jnp.array([0.0, 0, 1])),
        quaternion.rotate(to_trunk, physics.qvel[:3]),
        physics.qvel[3:6],
        physics.qpos[robot.qpos_index],
        physics.qvel[robot.qvel_index],
        physics.qpos[2] - floor.mean() - robot.qpos[2],
        tips.position[:, 2] - floor - robot.tip_heights,
        soles[:, :2],
    )


class Channel(NamedTuple):
    """A part of the observation: `(value − offset) * scale`. Its sensor errs by up to `noise`."""

    name: str
    meaning: str
    offset: np.ndarray
    scale: np.ndarray | float = 1.0
    noise: float = 0.0


def channels(robot: Quadruped, has_clock: bool, sensors_only: bool) -> list[Channel]:
    """The observation's layout. With `sensors_only`, it has nothing that must be estimated."""
    tempo, none, joints = robot.tempo, np.zeros(3), np.zeros(len(robot.joints))
    frame, commanded = "in the trunk's frame", "m/s forward, m/s to the left, rad/s to the left"
    lifts = (
        "The height of each foot's tip above the lowest, in m, from the joints' angles and `up`,"
        f" through a first-order filter of {LIFT_SECONDS * tempo:.4f} s that starts at zero"
    )
    layout = [
        Channel("up", f"The world's up direction {frame}", none, noise=0.05),
        Channel("velocity", f"The trunk's velocity {frame}, in m/s", none, 1 / tempo),
        Channel("turn_rate", f"The angular velocity {frame}, in rad/s", none, 0.25 * tempo, 0.2),
        Channel("joint_angles", "In rad", robot.stance, noise=0.03),
        Channel("joint_speeds", "In rad/s", joints, 0.05 * tempo, 1.5 / tempo),
        Channel("command", commanded, none, np.array([1 / tempo, 1 / tempo, tempo])),
        Channel("clock", "The sine and cosine of 2π·step/stride_steps, from step 0", np.zeros(2)),
        Channel("lifts", lifts, np.zeros(4), 30 / robot.size, 0.003 * robot.size),
        Channel("action", "The previous action, and zero at the start", joints),
    ]
    absent = {"velocity" if sensors_only else "action", "lifts" if has_clock else "clock"}
    return [channel for channel in layout if channel.name not in absent]


def observe(
    layout: list[Channel], values: dict[str, jax.Array], key: jax.Array | None
) -> jax.Array:
    """With a key, the sensors are noisy."""
    clean = jnp.concatenate([(values[c.name] - c.offset) * c.scale for c in layout])
    if key is None:
        return clean
    noise = np.concatenate([np.full(len(c.offset), c.noise) * c.scale for c in layout])
    return clean + noise * jax.random.uniform(key, clean.shape, minval=-1)
