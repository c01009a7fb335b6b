"""The simulator: the one place that touches MJX."""

from jaxrobot.physics.simulator import DEFAULT_RELAXATION, ENGINES, Simulator
from jaxrobot.physics.state import State, Status

__all__ = ["DEFAULT_RELAXATION", "ENGINES", "Simulator", "State", "Status"]
