"""Suites of tabletop tasks under the harness, on our worlds or on another simulator."""

from jaxrobot.evaluation.suites.runner import SuiteRunner
from jaxrobot.evaluation.suites.worlds import BatchedWorlds, Task, Trouble, Worlds

__all__ = ["BatchedWorlds", "SuiteRunner", "Task", "Trouble", "Worlds"]
