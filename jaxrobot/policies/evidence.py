"""What a policy tells an evaluation about its choices: named values, and logs of rows."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxrobot.trees import Label

BURST = 16  # an evaluation reads each log at least once in this many steps


class Log(struct.PyTreeNode):
    """The latest rows of a table, in a ring. A row's values are scalars or `Label`s.

    An evaluation saves every row, as long as at most `capacity` come in `BURST` steps.
    """

    rows: dict[str, Any]
    count: jax.Array  # of all rows so far

    @classmethod
    def empty(cls, example: Mapping[str, Any], capacity: int = BURST) -> "Log":
        rows = jax.tree.map(lambda x: jnp.zeros(capacity, jnp.result_type(x)), dict(example))
        return cls(rows, jnp.int32(0))

    @property
    def capacity(self) -> int:
        return jax.tree.leaves(self.rows)[0].shape[-1]

    def append(self, row: Mapping[str, Any], when: jax.Array | bool = True) -> "Log":
        here = (np.arange(self.capacity) == self.count % self.capacity) & when
        rows = jax.tree.map(lambda old, new: jnp.where(here, new, old), self.rows, dict(row))
        return Log(rows, self.count + jnp.int32(when))


def as_columns(values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """NumPy arrays, with the names in place of each `Label`."""
    return {
        name: np.array(value.names, object)[value.index]
        if isinstance(value, Label)
        else np.asarray(value)
        for name, value in values.items()
    }
