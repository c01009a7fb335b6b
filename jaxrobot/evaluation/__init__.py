"""Batched rollouts and their statistics."""

from jaxrobot.evaluation.evaluate import Evaluation, evaluate, evaluate_each
from jaxrobot.evaluation.recording import Recording, record, replay
from jaxrobot.evaluation.statistics import Comparison, compare

__all__ = [
    "Comparison",
    "Evaluation",
    "Recording",
    "compare",
    "evaluate",
    "evaluate_each",
    "record",
    "replay",
]
