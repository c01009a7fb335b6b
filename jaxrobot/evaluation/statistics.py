"""Uncertainty of success rates."""

import math
import statistics


def wilson_interval(successes: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Wilson's score interval. SciPy has it too, at the price of a second of importing."""
    z = statistics.NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (successes + z * z / 2) / (trials + z * z)
    radius = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return (
        0.0 if successes == 0 else centre - radius,
        1.0 if successes == trials else centre + radius,
    )
