"""Environments: the protocol, its registry, and a package for each world."""

import functools

from jaxrobot.envs.fetch import Fetch
from jaxrobot.envs.furniture import ONE_LEG, Assembly
from jaxrobot.envs.locomotion import TASKS, Walk
from jaxrobot.envs.protocol import Env, EnvState
from jaxrobot.envs.registry import make, names, register

for _name, _task in TASKS.items():
    register(_name, functools.partial(Walk, _task))
register("one_leg", functools.partial(Assembly, ONE_LEG))
register("fetch", Fetch)

__all__ = ["Env", "EnvState", "make", "names", "register"]
