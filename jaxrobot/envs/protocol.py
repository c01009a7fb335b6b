"""What an environment is: two pure functions of one episode."""

from typing import Any, Protocol

import jax
from flax import struct
from jax.typing import ArrayLike


class EnvState(struct.PyTreeNode):
    """An episode after a step.

    Attributes:
        world: whatever the environment needs for the next step, as a pytree.
        terminated: the task has ended, by success or by failure.
        truncated: time is up.
        success: the verdict if the episode ended now. None means "it was not terminated".
        metrics: scalars about the episode so far. An evaluation reports their last values.
        status: the simulator's `Status` bits, over this step.
        privileged: what a critic sees in place of `obs`, where the policy may not see everything.
    """

    world: Any
    obs: Any
    reward: ArrayLike
    terminated: ArrayLike
    truncated: ArrayLike
    success: ArrayLike | None = None
    metrics: dict[str, jax.Array] = struct.field(default_factory=dict)
    status: ArrayLike | None = None
    privileged: Any = None


class Env(Protocol):
    """An environment may also have these, which are looked up by name:

    - `for_training()`, which gives the variant to train on;
    - `illustrate(states)`, which gives report sections for one recorded episode;
    - `outcome(state)`, which gives scalars or `Label`s by name, as columns of the episodes' table;
    - `effort(state)`, a number by which an evaluation puts episodes of like cost side by side.
    """

    @property
    def action_size(self) -> int: ...

    def reset(self, key: jax.Array) -> EnvState: ...

    def step(self, state: EnvState, action: jax.Array) -> EnvState: ...
