"""How good each contact gradient is: the three studies of `jaxrobot ablate gradients`."""

from jaxrobot.training.gradients.reliability import newton_reliability
from jaxrobot.training.gradients.smoothing import compare_with_smoothing
from jaxrobot.training.gradients.sweep import sweep_one_contact
from jaxrobot.training.gradients.walks import Walks, record_walks

__all__ = [
    "Walks",
    "compare_with_smoothing",
    "newton_reliability",
    "record_walks",
    "sweep_one_contact",
]
