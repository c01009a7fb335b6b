"""Environments: the protocol, its registry, and a package for each world."""

from jaxrobot.envs.locomotion import Trot
from jaxrobot.envs.protocol import Env, EnvState
from jaxrobot.envs.registry import make, names, register

register("trot", Trot)

__all__ = ["Env", "EnvState", "make", "names", "register"]
