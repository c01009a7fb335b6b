"""Legged robots that follow velocity commands."""

from jaxrobot.envs.locomotion.robot import QUADRUPED, ROBOTS, Quadruped, load_quadruped
from jaxrobot.envs.locomotion.tasks import TASKS
from jaxrobot.envs.locomotion.walk import Walk

__all__ = ["QUADRUPED", "ROBOTS", "TASKS", "Quadruped", "Walk", "load_quadruped"]
