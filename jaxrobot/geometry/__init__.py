"""Rotations and shapes, with finite gradients everywhere. Quaternions are (w, x, y, z)."""

from jaxrobot.geometry import quaternion
from jaxrobot.geometry.fields import Shape
from jaxrobot.geometry.transform import Transform
from jaxrobot.geometry.vectors import frame_from_normal, norm, normalise

__all__ = ["Shape", "Transform", "frame_from_normal", "norm", "normalise", "quaternion"]
