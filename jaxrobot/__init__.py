"""Robot episodes as pure JAX functions, with gradients that see across contact modes."""

from jaxrobot import envs, geometry, planning, policies, solvers
from jaxrobot.errors import InputError
from jaxrobot.evaluation import evaluate
from jaxrobot.kernels import fuse
from jaxrobot.physics import Simulator, State, Status
from jaxrobot.training import train

__all__ = [
    "InputError",
    "Simulator",
    "State",
    "Status",
    "envs",
    "evaluate",
    "fuse",
    "geometry",
    "planning",
    "policies",
    "solvers",
    "train",
]
