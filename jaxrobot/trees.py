"""What JAX lacks for pytrees."""

from typing import Any

import jax
import jax.numpy as jnp


def choose(condition: jax.Array, yes: Any, no: Any) -> Any:
    """`jnp.where` on each pair of leaves."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
