"""Training policies."""

from jaxrobot.training.settings import ALGORITHMS
from jaxrobot.training.train import Training, train

__all__ = ["ALGORITHMS", "Training", "train"]
