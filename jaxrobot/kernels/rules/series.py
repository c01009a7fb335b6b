"""Polynomial approximations, as accurate as the type of their argument."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft

from jaxrobot.kernels.scalar import Scalar


def horner(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """The polynomial with these coefficients, lowest power first."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def taylor(x: Scalar, coefficient: Callable[[int], float], radius: float) -> Scalar:
    """Σ coefficient(n)·xⁿ, with the terms that matter for |x| ≤ radius."""
    negligible = float(np.finfo(x.dtype).eps) / 4 * abs(coefficient(0))
    powers = itertools.takewhile(
        lambda n: abs(coefficient(n)) * radius**n > negligible, itertools.count()
    )
    return horner(x, [coefficient(n) for n in powers])


@functools.cache
def _chebyshev(fn: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> np.ndarray:
    count = 96
    points = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    series = scipy.fft.dct(fn(low + (points + 1) * (high - low) / 2)) / count
    series[0] /= 2
    return series


def interpolate(
    x: Scalar, fn: Callable[[np.ndarray], np.ndarray], low: float, high: float
) -> Scalar:
    """A smooth `fn` of order one on [low, high], by Clenshaw's sum of its Chebyshev series."""
    series = _chebyshev(fn, low, high)
    negligible = np.abs(series) < np.finfo(x.dtype).eps / 4 * abs(series[0])
    count = next(n for n in range(1, len(series)) if negligible[n : n + 2].all())
    t = x.fma(2 / (high - low), -(high + low) / (high - low))
    last, before = x.like(0), x.like(0)
    for coefficient in series[count - 1 : 0 : -1]:
        last, before = (t + t).fma(last, coefficient - before), last
    return t.fma(last, series[0] - before)
