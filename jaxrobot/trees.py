"""What JAX lacks for pytrees."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct


class Label(struct.PyTreeNode):
    """One of several names. A table shows the name."""

    index: Any
    names: tuple[str, ...] = struct.field(pytree_node=False)


def choose(condition: jax.Array, yes: Any, no: Any) -> Any:
    """`jnp.where` on each pair of leaves."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def finite_or_zero(tree: Any) -> Any:
    return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, jnp.zeros_like(x)), tree)


def is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
