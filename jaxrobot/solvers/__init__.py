"""Numerics on arrays and callables."""

from jaxrobot.solvers.contact import solve_contact
from jaxrobot.solvers.laws import GRADIENTS

__all__ = ["GRADIENTS", "solve_contact"]
