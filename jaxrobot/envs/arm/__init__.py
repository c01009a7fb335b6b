"""The arm that the manipulation worlds share, and its controller."""

from jaxrobot.envs.arm.control import Controller, Goal
from jaxrobot.envs.arm.franka import SPEED_LIMITS, Arm, Reading, franka_spec

__all__ = ["SPEED_LIMITS", "Arm", "Controller", "Goal", "Reading", "franka_spec"]
