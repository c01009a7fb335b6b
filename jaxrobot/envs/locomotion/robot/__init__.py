"""A quadruped from any model file: its legs, its stance and its servos."""

from jaxrobot.envs.locomotion.robot.quadruped import QUADRUPED, ROBOTS, Quadruped, load_quadruped

__all__ = ["QUADRUPED", "ROBOTS", "Quadruped", "load_quadruped"]
