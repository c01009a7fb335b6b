"""Legged robots that follow velocity commands."""

from jaxrobot.envs.locomotion.robot import QUADRUPED, ROBOTS, Quadruped, load_quadruped
from jaxrobot.envs.locomotion.trot import Trot

__all__ = ["QUADRUPED", "ROBOTS", "Quadruped", "Trot", "load_quadruped"]
