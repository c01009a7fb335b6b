"""Suites of tabletop tasks under the harness, on our worlds or on another simulator."""

from jaxrobot.evaluation.suites.runner import SuiteRunner
from jaxrobot.evaluation.suites.worlds import CONTAMINATED, BatchedWorlds, Task, Worlds

__all__ = ["CONTAMINATED", "BatchedWorlds", "SuiteRunner", "Task", "Worlds"]
