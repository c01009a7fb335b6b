"""What the robot believes, kept up to date from its feedback, and the checks that read it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.building import BaseEstimate, BasePose, Tolerances, check_arrival
from jaxrobot.envs.building.poses import is_fresh
from jaxrobot.envs.fetch.interface import DT, Feedback, Observation, shortest, turned
from jaxrobot.geometry import norm
from jaxrobot.policies.errand.checks import Checks
from jaxrobot.policies.errand.intent import OUT, STANDOFF, Intent

FRAMES = 5  # of a cup, before its position is trusted
_DRIFT, _SLIP = 0.002, 0.03  # of odometry: in each step, and as a share of the motion
_GATE, _LEAD = 0.25, 0.05  # m: from where a cup is expected, and ahead of the next that fits
_AT_NODE = 0.1  # m
_STILL = 0.04  # m/s and rad/s
_MOST_ADVANCE = 0.08  # m past the usual dock, which keeps the base clear of the table
_CUP_WIDTHS = 0.04, 0.072  # m, between fingers that hold one


class Belief(NamedTuple):
    time: Any  # of the latest feedback
    pose: Any
    variance: Any  # of each of its coordinates
    node: Any  # the last one that it passed
    closed: Any  # for each door
    task: Any
    cup: Any  # on the map: where it was last seen, or else registered
    sighting: Any  # its x, y and yaw in the base's frame, averaged while the base stands
    frames: Any  # in that average


class View(NamedTuple):
    """What the planner and the skills are given."""

    obs: Observation
    belief: Belief
    intent: Intent
    checks: Checks
    last_end: Any  # the `Reason` of the latest command or refusal

    @property
    def feedback(self) -> Feedback:
        return self.obs.feedback

    @property
    def is_fresh(self) -> jax.Array:
        return is_fresh(self.feedback.time, self.obs.now, DT / 2) | ~self.checks.freshness

    @property
    def holds(self) -> jax.Array:
        width, (least, most) = self.feedback.width, _CUP_WIDTHS
        return self.feedback.is_gripping & ((width > least) & (width < most) | ~self.checks.hand)

    @property
    def has_seen_cup(self) -> jax.Array:
        return (self.belief.frames >= FRAMES) | ~self.checks.observe

    @property
    def cup(self) -> jax.Array:
        """Its x, y and yaw in the base's frame."""
        registered = jnp.append(to_base(self.belief.pose, self.intent.cup), 0)
        return jnp.where(self.checks.observe, self.belief.sighting, registered)

    def dock(self, leg: Any) -> jax.Array:
        """The base's pose from which the arm reaches the cup, or the middle of its destination."""
        table = self.intent.tables[leg]
        ahead, left = to_base(table, jnp.where(leg == OUT, self.belief.cup, table[:2]))
        offset = jnp.stack([jnp.minimum(ahead, _MOST_ADVANCE) - STANDOFF, left, 0])
        return table + turned(offset, table[2])

    def has_arrived(self, goal: jax.Array, tolerances: Tolerances) -> jax.Array:
        (x, y, yaw), velocity = self.belief.pose, self.feedback.velocity
        time = jnp.where(self.checks.freshness, self.belief.time, self.obs.now)
        sigma = jnp.sqrt(self.belief.variance)
        pose = BasePose(x, y, yaw, time)
        estimate = BaseEstimate(pose, norm(velocity[:2]), velocity[2], sigma, sigma)
        return check_arrival(BasePose(*goal), estimate, self.obs.now, tolerances).arrived

    def is_docked(self, goal: jax.Array, tolerances: Tolerances) -> jax.Array:
        """Whether the arm may move now."""
        return self.has_arrived(goal, tolerances) | ~self.checks.arrival


def to_base(pose: jax.Array, point: jax.Array) -> jax.Array:
    return turned(point - pose[:2], -pose[2])


def find_cup(view: View, expected: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether one detection alone fits a cup that is expected there on the map, and that one."""
    cups, colours = view.feedback.cups, view.feedback.colours
    fits = jnp.where(view.checks.identity, colours == view.intent.colour, colours >= 0)
    distances = jnp.where(fits, norm(cups[:, :2] - to_base(view.belief.pose, expected)), jnp.inf)
    is_alone = (jnp.sum(distances < distances.min() + _LEAD) == 1) | ~view.checks.identity
    return (distances.min() < _GATE) & is_alone, cups[distances.argmin()]


def blank(doors: int) -> Belief:
    none, pose = jnp.int32(-1), jnp.zeros(3)
    never, closed = jnp.asarray(-1.0, float), jnp.zeros(doors, bool)
    return Belief(never, pose, -never, none, closed, none, pose[:2], pose, jnp.int32(0))


def _localised(belief: Belief, feedback: Feedback) -> Belief:
    """A Kalman filter with one variance. After a gap in the feedback, it starts again."""
    motion = DT * turned(feedback.velocity, belief.pose[2] + DT * feedback.velocity[2] / 2)
    variance = belief.variance + _DRIFT**2 + _SLIP**2 * (motion @ motion)
    variance += feedback.time - belief.time > 1.5 * DT
    gain, surprise = variance / (variance + feedback.sigma**2), feedback.pose - belief.pose - motion
    gain = jnp.where(belief.time < 0, 1, gain)
    pose = belief.pose + motion + gain * jnp.append(surprise[:2], shortest(surprise[2]))
    return belief._replace(time=feedback.time, pose=pose, variance=gain * feedback.sigma**2)


def _tracked(view: View) -> Belief:
    belief, (is_found, detection) = view.belief, find_cup(view, view.intent.cup)
    is_still = jnp.abs(view.feedback.velocity).max() < _STILL
    frames = jnp.where(is_found & is_still & view.checks.observe, belief.frames + 1, 0)
    surprise = detection[np.array([0, 1, 3])] - belief.sighting
    sighting = belief.sighting + surprise / jnp.clip(frames, 1, 2 * FRAMES)
    seen = belief.pose[:2] + turned(sighting[:2], belief.pose[2])
    cup = jnp.where(frames >= FRAMES, seen, belief.cup)
    return belief._replace(cup=cup, sighting=sighting, frames=frames)


def updated(view: View, nodes: np.ndarray) -> Belief:
    """Feedback counts once. A new goal forgets the cup, and keeps what is known of the building."""
    old, feedback = view.belief, view.feedback
    is_new_goal = view.obs.task != old.task
    old = old._replace(
        task=view.obs.task,
        cup=jnp.where(is_new_goal, view.intent.cup, old.cup),
        frames=jnp.where(is_new_goal, 0, old.frames),
    )

    def take_in() -> Belief:
        belief = _tracked(view._replace(belief=_localised(old, feedback)))
        distances = norm(nodes - belief.pose[:2])
        is_at_node = (distances.min() < _AT_NODE) | (belief.node < 0)
        is_seen = (np.arange(len(belief.closed)) == feedback.closed_door) & view.checks.doors
        return belief._replace(
            node=jnp.where(is_at_node, distances.argmin().astype(jnp.int32), belief.node),
            closed=belief.closed | is_seen,
        )

    return jax.lax.cond(feedback.time > old.time, take_in, lambda: old)
