"""What the robot takes an instruction to mean, in terms of its map."""

from typing import Any, NamedTuple

import numpy as np

from jaxrobot.envs.fetch import Site
from jaxrobot.envs.fetch.errands import Errand
from jaxrobot.envs.fetch.interface import COLOURS

OUT, BACK = range(2)  # the legs: to the cup, and with it
STANDOFF = 0.55  # m, from a docked base to the point that the arm works at


class Intent(NamedTuple):
    ending: Any  # `DONE`, or why the instruction is unclear
    nodes: Any  # at the end of each leg
    tables: Any  # their poses
    cup: Any  # where it was registered
    colour: Any  # −1 if the errand is only to drive


def intent_of(site: Site, errand: Errand) -> Intent:
    ending = int(errand.ending)
    if errand.cup < 0:  # it docks on the node itself
        pose = np.append(site.building.positions[errand.node] + [STANDOFF, 0], 0)
        return Intent(ending, np.full(2, errand.node), np.stack([pose, pose]), pose[:2], -1)
    cup = site.cups[errand.cup]
    tables = [cup.table, errand.destination]
    nodes = np.array([site.tables[table].node for table in tables])
    return Intent(ending, nodes, site.table_poses[tables], cup.position, COLOURS.index(cup.colour))
