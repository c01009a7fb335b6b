"""Episodes of one task side by side, behind the interface that the real LIBERO shares."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxrobot.envs.tabletop import Layout, Scene, Tabletop
from jaxrobot.envs.tabletop.scene import RELEASE, SETTLING_ACTIONS
from jaxrobot.envs.tabletop.table import Table
from jaxrobot.evaluation.rollout import seed_key
from jaxrobot.formats.bddl import Problem

CONTAMINATED = 1 << 16  # beside the bits of `Status`: the simulator's process has failed
_SIMD, _WIDEST = 8, 128


class Task(NamedTuple):
    suite: str
    number: int
    problem: Problem
    max_steps: int
    file: str = ""

    def keys(self, seed: int, starts: np.ndarray) -> jax.Array:
        """An episode depends on nothing else: not on which other tasks run, nor how many."""
        own = zlib.crc32(f"{self.suite}/{self.number}".encode())
        key = jax.random.fold_in(seed_key(seed), own)
        return jax.vmap(jax.random.fold_in, (None, 0))(key, starts)


class Worlds(Protocol):
    """Both methods give each lane's scene and status. Lanes that are not live may be skipped."""

    width: int

    @property
    def layout(self) -> Layout:
        """Of the latest task."""

    def reset(
        self, task: Task, seed: int, starts: np.ndarray, live: np.ndarray
    ) -> tuple[Scene, np.ndarray]: ...

    def step(self, actions: np.ndarray, live: np.ndarray) -> tuple[Scene, np.ndarray]: ...


@functools.lru_cache(16)
def _programs(table: Table) -> tuple[Callable[..., Any], ...]:
    return jax.jit(jax.vmap(table.start, (None, None, 0))), jax.jit(
        jax.vmap(table.step, (None, 0, 0, 0))
    )


class BatchedWorlds:
    def __init__(self, episodes_per_task: int) -> None:
        waves = -(-episodes_per_task // _WIDEST)
        self.width = _SIMD * -(-episodes_per_task // (waves * _SIMD))

    @property
    def layout(self) -> Layout:
        return self._env.layout

    def reset(
        self, task: Task, seed: int, starts: np.ndarray, live: np.ndarray
    ) -> tuple[Scene, np.ndarray]:
        self._env = Tabletop(task.problem, task.max_steps)
        start, self._step = _programs(self._env.table)
        self._world = start(self._env.start, task.max_steps, task.keys(seed, starts))
        for _ in range(SETTLING_ACTIONS):
            result = self.step(np.tile(RELEASE, (self.width, 1)), live)
        return result

    def step(self, actions: np.ndarray, live: np.ndarray) -> tuple[Scene, np.ndarray]:
        self._world = self._step(self._env.goal, self._world, actions, live)
        return self._world.scene, np.asarray(self._world.physics.status)
