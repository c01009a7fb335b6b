"""The built-in suite, whose cells are named as LIBERO-Pro's are."""

import pathlib
import tomllib
from typing import Any

from jaxrobot.envs.tabletop.catalogue import FIXTURES, OBJECTS
from jaxrobot.errors import check_choice
from jaxrobot.formats.bddl import Atom, Problem, Region

PERTURBED = ("libero_goal_task", "libero_goal_swap", "libero_10_task", "libero_10_swap")
CELLS = (*PERTURBED, "libero_goal", "libero_10")


def _atom(text: str) -> Atom:
    predicate, *arguments = text.split()
    return Atom(predicate, tuple(arguments))


def _region(x: float, y: float, spread: float, yaw: float = 0.0) -> Region:
    return Region("table", ((x - spread, y - spread, x + spread, y + spread),), (yaw, yaw))


def _problem(scene: dict[str, Any], wording: list[str], swaps: list[list[str]]) -> Problem:
    kinds = {name: name.rpartition("_")[0] for name in scene["things"]}
    spots = {f"{name}_init": spot for name, spot in scene["things"].items()} | scene.get(
        "zones", {}
    )
    regions = {f"table_{name}_region": _region(*spot) for name, spot in spots.items()}
    for name, kind in kinds.items():
        model = (FIXTURES | OBJECTS)[kind]
        for piece in (model, *(piece for _, piece in model.moving)):
            regions |= {f"{name}_{site}": Region(name) for site in piece.sites}
    others = {a: b for pair in swaps for a, b in (pair, pair[::-1])}
    init = [f"on {name} table_{others.get(name, name)}_init_region" for name in kinds]
    return Problem(
        name=f"libero_{scene['arena']}_manipulation",
        language=wording[0],
        regions=regions,
        fixtures={name: kind for name, kind in kinds.items() if kind in FIXTURES},
        objects={name: kind for name, kind in kinds.items() if kind in OBJECTS},
        init=tuple(map(_atom, init + scene.get("begins", []))),
        goal=tuple(map(_atom, wording[1:])),
    )


def built_in_tasks(cell: str) -> list[Problem]:
    check_choice("suite", cell, CELLS)
    suite = tomllib.loads(pathlib.Path(__file__).with_name("suite.toml").read_text("utf-8"))
    return [
        _problem(
            suite["scenes"][task["scene"]],
            task["task" if cell.endswith("_task") else "base"],
            task["swap"] if cell.endswith("_swap") else [],
        )
        for task in suite[cell.removesuffix("_task").removesuffix("_swap")]
    ]
