"""Numerics on arrays and callables."""

from jaxrobot.solvers.contact import contact_residual, solve_contact
from jaxrobot.solvers.laws import GRADIENTS
from jaxrobot.solvers.routes import Obstruction, Route, Router
from jaxrobot.solvers.trajectory import Manifold, Outcome, Search, Solution, ddp

__all__ = [
    "GRADIENTS",
    "Manifold",
    "Obstruction",
    "Outcome",
    "Route",
    "Router",
    "Search",
    "Solution",
    "contact_residual",
    "ddp",
    "solve_contact",
]
