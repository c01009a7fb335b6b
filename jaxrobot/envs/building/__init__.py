"""Buildings: an occupancy grid, a route graph, and a registry of places and objects."""

from jaxrobot.envs.building.arrival import (
    Arrival,
    BaseEstimate,
    Shortfall,
    Tolerances,
    check_arrival,
)
from jaxrobot.envs.building.grounding import Query, Resolution, Verdict, compile_query, resolve
from jaxrobot.envs.building.instructions import Instruction, Mention, parse_instruction
from jaxrobot.envs.building.layers import Building, load_building
from jaxrobot.envs.building.planner import Clarification, Plan, plan
from jaxrobot.envs.building.poses import BasePose, ObjectPose, ToolPose, from_base
from jaxrobot.envs.building.registry import Item, Place, Registry, Scene

__all__ = [
    "Arrival",
    "BaseEstimate",
    "BasePose",
    "Building",
    "Clarification",
    "Instruction",
    "Item",
    "Mention",
    "ObjectPose",
    "Place",
    "Plan",
    "Query",
    "Registry",
    "Resolution",
    "Scene",
    "Shortfall",
    "Tolerances",
    "ToolPose",
    "Verdict",
    "check_arrival",
    "compile_query",
    "from_base",
    "load_building",
    "parse_instruction",
    "plan",
    "resolve",
]
