"""Contact-implicit MPC for quadrupeds, with the model and the costs that planning shares."""

from jaxrobot.policies.mpc.belief import MpcStatus, Reading, fastest_command
from jaxrobot.policies.mpc.controller import Controller
from jaxrobot.policies.mpc.costs import Weights
from jaxrobot.policies.mpc.model import KNOT_SECONDS, LeggedModel, on_trunk
from jaxrobot.policies.mpc.policy import Mpc
from jaxrobot.policies.mpc.tuning import Tuning, Tunings, default_tunings

__all__ = [
    "KNOT_SECONDS",
    "Controller",
    "LeggedModel",
    "Mpc",
    "MpcStatus",
    "Reading",
    "Tuning",
    "Tunings",
    "Weights",
    "default_tunings",
    "fastest_command",
    "on_trunk",
]
