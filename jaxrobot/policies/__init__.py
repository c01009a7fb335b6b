"""What chooses actions."""

from jaxrobot.policies.mpc import Controller, Mpc, MpcStatus
from jaxrobot.policies.network import Network
from jaxrobot.policies.protocol import Policy, TrainablePolicy

__all__ = ["Controller", "Mpc", "MpcStatus", "Network", "Policy", "TrainablePolicy"]
