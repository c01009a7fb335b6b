"""The simulator: the one place that touches MJX."""

from jaxrobot.physics.simulator import ENGINES, Simulator
from jaxrobot.physics.state import State, Status

__all__ = ["ENGINES", "Simulator", "State", "Status"]
