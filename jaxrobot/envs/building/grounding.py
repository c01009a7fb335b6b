"""From mentions to one entry, as a pure function of what an episode knows."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.building.instructions import Mention
from jaxrobot.envs.building.poses import BasePose, check_pose, is_fresh
from jaxrobot.envs.building.registry import MAX_DEPTH, Registry, Scene
from jaxrobot.errors import InputError, check_choice
from jaxrobot.trees import choose

MAX_AGE = 5.0  # s, after which an item must be seen again
VIEWPOINTS = ("robot", "map")
_SIDES = {"left": -1, "right": 1}
_ABREAST = 0.02  # m: of two things closer than this from left to right, neither is on a side
_MAX_STEPS = MAX_DEPTH + 2  # a chain of holders, an anchor and the subject


class Verdict(enum.IntEnum):
    RESOLVED = 0
    NO_MATCH = 1
    AMBIGUOUS = 2
    NEEDS_VIEWPOINT = 3
    NEEDS_OBSERVATION = 4


class Query(NamedTuple):
    """A row for each mention, padded so that different queries stack into one batch."""

    matches: Any  # for each entry, whether its words fit
    used: Any
    is_anchor: Any  # of the next row
    side: Any  # −1 for left, 1 for right, or 0
    viewpoint: Any  # an index into `VIEWPOINTS`, or −1


class Resolution(NamedTuple):
    verdict: jax.Array
    entry: jax.Array  # the entry's index, or −1 unless it is resolved
    node: jax.Array  # of the innermost place that is certain, where to go or to look; or −1
    candidates: jax.Array  # for each entry: whether to ask about it, or to observe it
    step: jax.Array  # the row of the query at which the verdict fell


def steps(chain: Sequence[Mention]) -> list[tuple[Mention, bool]]:
    """The mentions in the order in which they are resolved, and whether each is an anchor."""
    pairs = [pair for mention in chain for pair in ((mention.anchor, True), (mention, False))]
    return [(mention, is_anchor) for mention, is_anchor in pairs if mention is not None]


def compile_query(
    registry: Registry, chain: Sequence[Mention], viewpoint: str | None = None
) -> Query:
    rows = steps(chain)
    if not 0 < len(rows) <= _MAX_STEPS:
        raise InputError(f"A description must mention from 1 to {_MAX_STEPS} things.")
    if viewpoint is not None:
        check_choice("viewpoint", viewpoint, VIEWPOINTS)
    matches = np.zeros((_MAX_STEPS, len(registry.entries)), bool)
    anchors, sides = np.zeros(_MAX_STEPS, bool), np.zeros(_MAX_STEPS, np.int32)
    for row, (mention, is_anchor) in enumerate(rows):
        if is_anchor and mention.anchor is not None:
            raise InputError(f"{mention.name!r} is an anchor, so it cannot have one.")
        if mention.side is not None or mention.anchor is not None:
            check_choice("side", mention.side, _SIDES)
            sides[row] = _SIDES[str(mention.side)]
        matches[row], anchors[row] = registry.matches(mention.name, mention.attributes), is_anchor
    view = -1 if viewpoint is None else VIEWPOINTS.index(viewpoint)
    return Query(matches, np.arange(_MAX_STEPS) < len(rows), anchors, sides, np.int32(view))


def resolve(
    registry: Registry,
    query: Query,
    scene: Scene,
    now: Any,
    robot: BasePose | None = None,
    max_age: Any = MAX_AGE,
) -> Resolution:
    """Each mention must fit exactly one entry, within what the mention before it named.

    Seen on the map, right is +x. Seen by the robot, it follows from the heading of `robot`.
    """
    scene, nodes = jax.tree.map(jnp.asarray, (scene, registry.nodes))
    lineage = _lineage(scene.within)
    room = _last(lineage[1:], lineage[1:] >= 0)  # things in different rooms are not side by side
    heading, has_view = _view(registry, query.viewpoint, robot, now, max_age)
    rightward = scene.positions[:, 0] * jnp.sin(heading) - scene.positions[:, 1] * jnp.cos(heading)
    trusted = ~scene.lost & (registry.is_place | is_fresh(scene.seen_at, now, max_age))

    def advance(state: Any, row: Any) -> tuple[Any, None]:
        """Until the last row, `entry` is the holder within which the next name is looked for."""
        (before, anchor), (step, matches, used, is_anchor, side) = state, row
        named = matches & scene.valid & ((before.entry < 0) | (lineage == before.entry).any(0))
        named &= (anchor < 0) | (room == room[anchor])
        held = named & (anchor >= 0) & (lineage[1:] == anchor).any(0)
        candidates = named & ~held & _on_side(side * rightward, named, anchor, side)
        candidates |= held & candidates.any()  # "right of the table" may mean its right half
        doubtful, count = named & ~trusted, candidates.sum()
        verdict, candidates = _first_that_holds(
            (~named.any(), Verdict.NO_MATCH, named),
            ((side != 0) & (query.viewpoint < 0), Verdict.NEEDS_VIEWPOINT, named),
            (doubtful.any() | ((side != 0) & ~has_view), Verdict.NEEDS_OBSERVATION, doubtful),
            (count == 0, Verdict.NO_MATCH, candidates),
            (count > 1, Verdict.AMBIGUOUS, candidates),
            (True, Verdict.RESOLVED, candidates),
        )
        chosen = candidates.argmax().astype(jnp.int32)
        entry = jnp.where((verdict == Verdict.RESOLVED) & ~is_anchor, chosen, before.entry)
        after = Resolution(verdict, entry, before.node, candidates, step)
        goes_on = used & (before.verdict == Verdict.RESOLVED)
        return choose(goes_on, (after, jnp.where(is_anchor, chosen, -1)), state), None

    none, zero = jnp.int32(-1), jnp.int32(0)
    first = Resolution(zero, none, none, jnp.zeros(len(nodes), bool), zero)
    rows = jnp.arange(_MAX_STEPS, dtype=jnp.int32), *query[:4]
    (last, _), _ = jax.lax.scan(advance, (first, none), rows)
    holders = lineage[::-1, last.entry]
    place = _last(holders, (holders >= 0) & (nodes[holders] >= 0))
    node = jnp.where((last.entry >= 0) & (place >= 0), nodes[place], -1)
    entry = jnp.where(last.verdict == Verdict.RESOLVED, last.entry, -1)
    return last._replace(entry=entry, node=node)


def _lineage(within: jax.Array) -> jax.Array:
    """By rows: each entry, what holds it, what holds that, and so on; then −1."""
    rows = [jnp.arange(len(within))]
    for _ in range(MAX_DEPTH):
        rows.append(jnp.where(rows[-1] < 0, -1, within[rows[-1]]))
    return jnp.stack(rows)


def _last(rows: jax.Array, wanted: jax.Array) -> jax.Array:
    """The last wanted value along the first axis, or −1."""
    found = jnp.full_like(rows[0], -1)
    for row, is_wanted in zip(rows, wanted, strict=True):
        found = jnp.where(is_wanted, row, found)
    return found


def _view(
    registry: Registry, viewpoint: Any, robot: BasePose | None, now: Any, max_age: Any
) -> tuple[jax.Array, jax.Array]:
    """The direction in which the viewer looks, and whether that is known."""
    robot = BasePose(0.0, 0.0, jnp.nan, frame=registry.frame) if robot is None else robot
    check_pose("robot", robot, BasePose, registry.frame)
    is_robot = jnp.asarray(viewpoint == VIEWPOINTS.index("robot"))
    is_known = jnp.isfinite(robot.yaw) & is_fresh(robot.time, now, max_age)
    return jnp.where(is_robot & is_known, robot.yaw, jnp.pi / 2), ~is_robot | is_known


def _on_side(offsets: jax.Array, named: jax.Array, anchor: Any, side: Any) -> jax.Array:
    furthest = jnp.where(named, offsets, -jnp.inf).max()
    bar = jnp.where(anchor < 0, furthest - _ABREAST, offsets[anchor] + _ABREAST)
    return (side == 0) | (offsets > bar)


def _first_that_holds(*cases: tuple[Any, Verdict, jax.Array]) -> tuple[jax.Array, jax.Array]:
    conditions, verdicts, candidates = zip(*cases, strict=True)
    first = jnp.array(conditions).argmax()
    return jnp.array(verdicts, jnp.int32)[first], jnp.stack(candidates)[first]
