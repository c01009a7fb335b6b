"""Numerics on arrays and callables."""

from jaxrobot.solvers.contact import contact_residual, solve_contact
from jaxrobot.solvers.laws import GRADIENTS

__all__ = ["GRADIENTS", "contact_residual", "solve_contact"]
