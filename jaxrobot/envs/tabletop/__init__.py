"""LIBERO's tabletop tasks, batched: BDDL files on light models of its objects."""

from jaxrobot.envs.tabletop.scene import Layout, Scene
from jaxrobot.envs.tabletop.suite import CELLS, PERTURBED, built_in_tasks
from jaxrobot.envs.tabletop.task import Tabletop, step_limit

__all__ = ["CELLS", "PERTURBED", "Layout", "Scene", "Tabletop", "built_in_tasks", "step_limit"]
