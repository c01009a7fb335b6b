"""Uncertainty of success rates."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from jaxrobot.errors import check_shape


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's score interval. SciPy has it too, at the price of a second of importing."""
    z = statistics.NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (successes + z * z / 2) / (trials + z * z)
    radius = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return (
        0.0 if successes == 0 else centre - radius,
        1.0 if successes == trials else centre + radius,
    )


class Comparison(NamedTuple):
    """Two arms on the same episodes. A win is one in which only the first succeeded."""

    episodes: int
    wins: int
    losses: int
    difference: float  # of the success rates
    interval: tuple[float, float]  # Bonett and Price's, at 95%
    p_value: float  # McNemar's, exact and two-sided


def compare(first: np.ndarray, second: np.ndarray) -> Comparison:
    """Of whether each episode succeeded."""
    from scipy.special import bdtr

    first, second = np.asarray(first, bool), np.asarray(second, bool)
    check_shape("second", second.shape, first.shape)
    count, wins, losses = len(first), int((first & ~second).sum()), int((second & ~first).sum())
    centre, unlike = (wins - losses) / (count + 2), (wins + losses + 2) / (count + 2)
    radius = statistics.NormalDist().inv_cdf(0.975) * math.sqrt((unlike - centre**2) / (count + 2))
    interval = max(centre - radius, -1), min(centre + radius, 1)
    p_value = min(2 * float(bdtr(min(wins, losses), wins + losses, 0.5)), 1.0)
    return Comparison(count, wins, losses, (wins - losses) / count, interval, p_value)
