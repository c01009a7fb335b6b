"""What a policy knows of the robot: its sizes, its observation and its action."""

import enum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

DT = 0.1  # s, of one action
FOOTPRINTS = np.array([0.7, 0.9])  # m: the disc that holds the robot, empty and with a cup
MARGIN = 0.05  # m, on each side of it
TRAVEL_POINTS = np.array([[0.24, 0, 0.72], [0.35, 0, 0.72]])  # of the tool, likewise
MAX_SPEED, MAX_TURN_RATE, MAX_TOOL_SPEED = 1.0, 0.8, 0.4  # m/s, rad/s and m/s
ACTION_SIZE = 9
COLOURS = ("red", "blue", "green", "white")
OPEN, KEEP, CLOSE = -1.0, 0.0, 1.0


class Ending(enum.IntEnum):
    """What the robot reports. Any but the first ends the episode."""

    NONE = 0
    DONE = enum.auto()
    NO_MATCH = enum.auto()
    AMBIGUOUS = enum.auto()
    NEEDS_VIEWPOINT = enum.auto()
    DOOR_CLOSED = enum.auto()
    TOO_NARROW = enum.auto()
    NO_ROUTE = enum.auto()
    HAND_FULL = enum.auto()
    DROPPED = enum.auto()
    UNKNOWN = enum.auto()  # it put the cup down, and could not confirm that
    GAVE_UP = enum.auto()


class Feedback(NamedTuple):
    """The latest that arrived from the sensors. All but `pose` is in the base's frame."""

    time: Any
    pose: Any  # x, y and yaw on the map
    sigma: Any  # of its noise, in m and rad
    velocity: Any  # forwards, to the left, and turning
    tool: Any
    tool_goal: Any
    wrist: Any  # the goal of the hand's yaw
    width: Any  # between the fingers
    is_gripping: Any
    cups: Any  # (3, 4): the camera's detections as x, y, z and yaw. They have no IDs
    colours: Any  # for each, an index into `COLOURS`, or −1 for an empty row
    closed_door: Any  # the index of a closed door nearby, or −1


class Observation(NamedTuple):
    now: Any
    steps_left: Any
    task: Any  # rises with each new goal
    instruction: Any  # an index into the world's `instructions`
    feedback: Feedback


class Action(NamedTuple):
    """In the base's frame. The default moves nothing."""

    base: Any = np.zeros(3)  # velocity: forwards, to the left, and turning
    tool: Any = np.zeros(3)  # the velocity of the tool's goal
    wrist: Any = 0.0  # and of the hand's yaw
    grip: Any = KEEP
    ending: Any = Ending.NONE

    def encode(self) -> jax.Array:
        return jnp.concatenate([self.base, self.tool, jnp.array(self[2:], float)])

    @classmethod
    def decode(cls, action: jax.Array) -> "Action":
        ending = jnp.clip(jnp.round(action[8]), 0, max(Ending).value).astype(jnp.int32)
        return cls(action[:3], action[3:6], action[6], action[7], ending)


def turned(vector: Any, angle: Any) -> jax.Array:
    """About the vertical. Further coordinates stay as they are."""
    cos, sin, (x, y) = jnp.cos(angle), jnp.sin(angle), vector[:2]
    return jnp.concatenate([jnp.stack([cos * x - sin * y, sin * x + cos * y]), vector[2:]])


def shortest(angle: Any, period: float = 2 * np.pi) -> jax.Array:
    return (angle + period / 2) % period - period / 2


def limited(vector: jax.Array, most: Any) -> jax.Array:
    return vector * most / jnp.maximum(jnp.linalg.norm(vector), most)
