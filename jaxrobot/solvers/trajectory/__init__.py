"""Trajectory optimisation by differential dynamic programming."""

from jaxrobot.solvers.trajectory.knots import Manifold
from jaxrobot.solvers.trajectory.search import Outcome, Search, Solution, ddp

__all__ = ["Manifold", "Outcome", "Search", "Solution", "ddp"]
