"""The one shape of every policy."""

from typing import Any, Protocol

import jax


class Policy(Protocol):
    """A policy may also have these, which an evaluation looks up by name:

    - `outcome(memory)`, which gives scalars or `Label`s by name, as columns of the episodes' table;
    - `evidence(memory)`, which gives a `Log` by the name of each table to save.
    """

    def init(self, key: jax.Array) -> Any:
        """The memory at the start of an episode, as a pytree."""

    def act(self, params: Any, memory: Any, obs: Any) -> tuple[Any, jax.Array, Any]:
        """The next memory, the action, and evidence about the choice. `params` are traced."""


class TrainablePolicy(Policy, Protocol):
    def init_params(self, key: jax.Array, obs: Any) -> Any:
        """Untrained parameters, for observations like `obs`."""
