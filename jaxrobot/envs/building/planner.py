"""The built-in planner: an instruction becomes entries of the registry, or a question."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxrobot.envs.building.grounding import MAX_AGE, Verdict, compile_query, resolve, steps
from jaxrobot.envs.building.instructions import Instruction, Mention, parse_instruction
from jaxrobot.envs.building.poses import BasePose
from jaxrobot.envs.building.registry import Entry, Registry, Scene
from jaxrobot.errors import InputError

_MAX_LISTED = 20
_QUESTIONS = {
    Verdict.NO_MATCH: "Nothing that is known and valid there fits {mention!r}.",
    Verdict.AMBIGUOUS: "{mention!r} is ambiguous. Which is meant: {candidates}?",
    Verdict.NEEDS_VIEWPOINT: "{mention!r} needs a viewpoint: the robot's, or the map's?",
    Verdict.NEEDS_OBSERVATION: "Before {mention!r} is certain, observe again: {candidates}.",
}
_resolve = jax.jit(resolve, static_argnums=0)


class Plan(NamedTuple):
    """IDs of entries, or None for what the instruction leaves out. `node` is where to drive."""

    place: str | None
    item: str | None
    destination: str | None
    node: int | None


class Clarification(NamedTuple):
    """Why there is no plan yet. `node` is where to look, if that much is certain."""

    verdict: Verdict
    candidates: tuple[str, ...]
    question: str
    node: int | None


def plan(
    instruction: str | Instruction,
    registry: Registry,
    scene: Scene | None = None,
    now: float = 0.0,
    robot: BasePose | None = None,
    max_age: float = MAX_AGE,
) -> Plan | Clarification:
    """Another planner may stand in for the parser with an `Instruction`, under the same checks."""
    if isinstance(instruction, str):
        instruction = parse_instruction(instruction, registry)
    place, item, destination, viewpoint = instruction
    if not place and not item:
        raise InputError("An instruction must name a place or an object.")
    scene = registry.scene() if scene is None else scene
    chains = {"place": place, "destination": destination, "item": item and (*place, *item)}
    ids, node = {}, None
    for part, chain in chains.items():
        if not chain:
            continue
        query = compile_query(registry, chain, viewpoint)
        found = jax.device_get(_resolve(registry, query, scene, now, robot, max_age))
        there = None if found.node < 0 else int(found.node)
        if found.verdict != Verdict.RESOLVED:
            mention, _ = steps(chain)[found.step]
            return _ask(registry, Verdict(int(found.verdict)), mention, found.candidates, there)
        ids[part] = registry.entries[found.entry].id
        if part == "item" and registry.is_place[found.entry]:
            raise InputError(f"{ids[part]!r} is a place, and cannot be fetched.")
        node = node if part == "destination" else there
    return Plan(ids.get("place"), ids.get("item"), ids.get("destination"), node)


def _ask(
    registry: Registry, verdict: Verdict, mention: Mention, marked: np.ndarray, node: int | None
) -> Clarification:
    entries = [registry.entries[index] for index in np.flatnonzero(marked)]
    listed = listing([_describe(entry) for entry in entries]) or "the robot's pose"
    question = _QUESTIONS[verdict].format(mention=str(mention), candidates=listed)
    return Clarification(verdict, tuple(entry.id for entry in entries), question, node)


def _describe(entry: Entry) -> str:
    holder = [f"within {entry.within}"] if entry.within else []
    facts = ", ".join([*entry.attributes, *entry.aliases, *holder])
    return f"id:{entry.id} ({facts})" if facts else f"id:{entry.id}"


def listing(names: Sequence[str]) -> str:
    more = [f"and {len(names) - _MAX_LISTED:,} more"] * (len(names) > _MAX_LISTED)
    return ", ".join([*names[:_MAX_LISTED], *more])
