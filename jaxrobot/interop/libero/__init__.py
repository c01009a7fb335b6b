"""The real LIBERO, in processes of its own environment."""

from jaxrobot.interop.libero.worlds import STATES, LiberoWorlds

__all__ = ["STATES", "LiberoWorlds"]
