"""Numerics on arrays and callables."""

from jaxrobot.solvers.contact import contact_residual, solve_contact
from jaxrobot.solvers.laws import GRADIENTS
from jaxrobot.solvers.trajectory import Manifold, Outcome, Search, Solution, ddp

__all__ = [
    "GRADIENTS",
    "Manifold",
    "Outcome",
    "Search",
    "Solution",
    "contact_residual",
    "ddp",
    "solve_contact",
]
