"""What chooses actions."""

from jaxrobot.policies.network import Network
from jaxrobot.policies.protocol import Policy, TrainablePolicy

__all__ = ["Network", "Policy", "TrainablePolicy"]
