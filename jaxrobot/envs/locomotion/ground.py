"""Rough ground: independent random heights on a square grid."""

import numpy as np

from jaxrobot.geometry.terrain import HeightField

_CELL = 0.1  # m, for the small robot
_HALF_WIDTH = 14.0  # more than the fastest command covers from the furthest start
START_RANGE = 2.0


def rough_ground(relief: float, size: float) -> HeightField:
    """The same field in every run, with heights from zero to `relief`, scaled by `size`."""
    points = round(2 * _HALF_WIDTH / _CELL) + 1
    heights = np.random.RandomState(0).random_sample((points, points))  # NumPy freezes this stream
    heights = (heights - heights.min()) / np.ptp(heights)
    return HeightField(size * relief * heights, np.full(2, size * _HALF_WIDTH), 0)
