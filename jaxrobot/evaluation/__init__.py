"""Batched rollouts and their statistics."""

from jaxrobot.evaluation.evaluate import Evaluation, evaluate, record

__all__ = ["Evaluation", "evaluate", "record"]
