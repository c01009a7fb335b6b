"""Find the shortest route that a robot fits through, on a Nav2 or Open-RMF graph."""

import dataclasses
import math
import pathlib
import sys
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
import tyro

from jaxrobot.cli import output
from jaxrobot.envs.building import (
    Building,
    Clarification,
    Instruction,
    Mention,
    load_building,
    parse_instruction,
    plan,
)
from jaxrobot.envs.building.pictures import route_picture
from jaxrobot.envs.building.planner import listing
from jaxrobot.errors import InputError, check_positive
from jaxrobot.evaluation.timing import WorkClock
from jaxrobot.formats.nav2 import navigate_to_pose
from jaxrobot.runs import Table, new_run
from jaxrobot.solvers import Obstruction, Route

_MAX_PRINTED = 20


@dataclasses.dataclass(frozen=True)
class Config:
    graph: tyro.conf.Positional[str] = ""
    """Nav2's route GeoJSON, or Open-RMF's building or graph YAML."""
    start: Annotated[str, tyro.conf.arg(aliases=["--from"])] = ""
    """A node's name, alias or ID."""
    goal: Annotated[str, tyro.conf.arg(aliases=["--to"])] = ""
    """A node's name, alias or ID."""
    instruction: str = ""
    """In place of --to, in English or Korean: "go to the pantry"."""
    map: pathlib.Path | None = None
    """A Nav2 map's YAML, from which the widths that the graph lacks are measured."""
    width: float = 0.6
    """Of the robot with its load, in m."""
    margin: float = 0.05
    """To keep free on each side, in m."""
    closed: tuple[str, ...] = ()
    """Doors by name, or edges by ID, that are closed besides those in the file."""
    level: str | None = None
    """Of an Open-RMF building that has several."""
    graph_index: int | None = None
    """The graph_idx of the lanes to use, on an Open-RMF level that has several."""
    yaw: float | None = None
    """The goal's heading in rad. By default, that of the last edge."""
    seed: int = 0
    """Changes nothing: a route is not random."""

    def check(self) -> None:
        check_positive(width=self.width)
        if not 0 <= self.margin < math.inf:
            raise InputError(f"margin is {self.margin}, but must be zero or positive.")
        if not math.isfinite(self.yaw or 0):
            raise InputError("yaw must be finite.")


class _Outcome(NamedTuple):
    results: dict[str, Any]
    marked: list[int]
    route: Route | None = None


def _named(building: Building, config: Config, name: str) -> Instruction:
    if not building.registry.matches(name).any():
        nodes = sorted(building.graph.nodes, key=lambda node: not node.name)
        choices = listing([node.label for node in nodes])
        raise InputError(f"{config.graph} has no node {name!r}. Choose from: {choices}.")
    return Instruction((Mention(name),))


def _passage(building: Building, index: int) -> dict[str, Any]:
    edge, nodes = building.graph.edges[index], building.graph.nodes
    return {
        "edge": edge.id,
        "from": nodes[edge.start].label,
        "to": nodes[edge.end].label,
        "length": float(building.router.lengths[index]),
        "width": float(building.router.widths[index]),
        "doors": list(edge.doors),
    }


def _blocked(building: Building, route: Route) -> list[dict[str, Any]]:
    return [
        _passage(building, index) | {"why": [str(why.name).lower() for why in Obstruction(flags)]}
        for index, flags in enumerate(route.blocked.tolist())
        if flags
    ]


def _why_not(blocked: list[dict[str, Any]], needed: float) -> str:
    if not blocked:
        return "No edges lead from the start to the goal, whatever is open."
    lines = ["These edges block the way:"]
    for passage in blocked[:_MAX_PRINTED]:
        causes = {
            "closed": "closed",
            "narrow": f"too narrow: {passage['width']:.3f} m wide, and {needed:.3f} m is needed",
        }
        doors = "".join(f" ({door})" for door in passage["doors"])
        where = "  edge {edge} from {from} to {to}".format(**passage)
        lines.append(f"{where}{doors} is {' and '.join(causes[why] for why in passage['why'])}")
    more = [f"  and {len(blocked) - _MAX_PRINTED:,} more"] * (len(blocked) > _MAX_PRINTED)
    return "\n".join(lines + more)


def _find(building: Building, config: Config, closed: np.ndarray) -> _Outcome:
    registry, ends = building.registry, []
    start = _named(building, config, config.start)
    if config.instruction:
        goal = parse_instruction(config.instruction, registry)
    else:
        goal = _named(building, config, config.goal)
    for answer in (plan(start, registry), plan(goal, registry)):
        if isinstance(answer, Clarification):
            status, candidates = answer.verdict.name.lower(), list(answer.candidates)
            results: dict[str, Any] = {
                "status": status,
                "reason": answer.question,
                "candidates": candidates,
            }
            return _Outcome(results, [registry.nodes[registry.indices[id]] for id in candidates])
        ends.append(cast(int, answer.node))  # a file holds only places, and each has a node
    route = building.router.route_once(ends[0], ends[1], closed, config.width, config.margin)
    if route.length == math.inf:
        blocked = _blocked(building, route)
        reason = f"No route. {_why_not(blocked, config.width + 2 * config.margin)}"
        return _Outcome({"status": "no_route", "reason": reason, "blocked": blocked}, ends, route)
    pose = building.final_pose(route)
    yaw = pose.yaw if config.yaw is None else config.yaw
    results = {
        "status": "found",
        "route": [building.graph.nodes[index].label for index in route.nodes],
        "length": route.length,
        "edges": [_passage(building, index) for index in route.edges],
        "goal": navigate_to_pose(pose.x, pose.y, yaw, pose.frame, pose.time),
    }
    return _Outcome(results, ends, route)


def _describe(results: dict[str, Any]) -> str:
    widths = [passage["width"] for passage in results["edges"]]
    lines = [f"Route: {' -> '.join(results['route'])}", f"Length: {results['length']:.3f} m"]
    if min(widths, default=math.inf) < math.inf:
        lines.append(f"Narrowest: {min(widths):.3f} m")
    if unchecked := widths.count(math.inf):
        lines.append(f"The width is unknown on {unchecked} of its edges. --map measures it.")
    return "\n".join(lines)


def _table(title: str, passages: list[dict[str, Any]]) -> Table:
    rows = [["unknown" if x == math.inf else x for x in passage.values()] for passage in passages]
    return Table(title, "Lengths and widths are in m.", rows, list(passages[0]))


def run(config: Config, out: pathlib.Path | None) -> None:
    import yaml

    if not (config.graph and config.start) or bool(config.goal) == bool(config.instruction):
        raise InputError("Give a graph, --from, and either --to or --instruction.")
    output.print_any_name()
    with new_run(out, "route", config) as folder:
        with WorkClock() as clock:
            building = load_building(config.graph, config.map, config.level, config.graph_index)
            closed = building.closed(*config.closed)
            found, marked, route = _find(building, config, closed)
        results = {"command": "route", "route": [], "length": None, **found}
        results |= {"map_version": building.registry.map_version, **clock.times()}
        if "reason" in results:
            print(results["reason"], file=sys.stderr)
        else:
            folder.write("goal.yaml", yaml.safe_dump(results["goal"], sort_keys=False).encode())
            print(f"{_describe(results)}\nGoal for NavigateToPose: {folder.path / 'goal.yaml'}")
        details: dict[str, Any] = {
            key: results.pop(key) for key in ("edges", "blocked", "goal") if key in results
        }
        obstructions = building.router.obstructions(closed, config.width, config.margin)
        sections = [route_picture(building, obstructions, route, marked)]
        for key, title in (("edges", "The route's edges"), ("blocked", "What blocks the way")):
            if details.get(key):
                sections.append(_table(title, details[key]))
        title = f"Route from {config.start} to {config.goal or repr(config.instruction)}"
        output.finish(folder, title, results, sections, details)
    if "reason" in results:
        sys.exit(1)
