"""Numerics on arrays and callables."""

from jaxrobot.solvers.contact import solve_contact

__all__ = ["solve_contact"]
