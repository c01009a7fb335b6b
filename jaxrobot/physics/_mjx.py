"""MJX, without the lines that it prints about Warp, which is not used here."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx
    from mujoco.mjx._src.collision_driver import geom_pairs
    from mujoco.mjx._src.forward import _next_activation as next_activation
    from mujoco.mjx._src.solver import Context as SolverContext

__all__ = ["SolverContext", "geom_pairs", "mjx", "next_activation"]
