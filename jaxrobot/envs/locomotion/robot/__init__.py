"""A quadruped from any model file: its legs, its stance and its servos."""

from jaxrobot.envs.locomotion.robot.quadruped import (
    FEET,
    QUADRUPED,
    ROBOTS,
    Quadruped,
    load_quadruped,
)

__all__ = ["FEET", "QUADRUPED", "ROBOTS", "Quadruped", "load_quadruped"]
