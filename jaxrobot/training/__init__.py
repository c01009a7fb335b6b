"""Training policies."""

from jaxrobot.training.train import ALGORITHMS, Training, train

__all__ = ["ALGORITHMS", "Training", "train"]
