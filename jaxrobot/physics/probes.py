"""Count what goes wrong inside a backward pass, which has no results but its gradients.

The last three numbers of `State.warm` are always zero. A step's derivative adds to the first the
tangent of the second if Newton's method failed, and of the third if the gradient was cut. So the
gradient of that counter, with respect to those two probes, is the two counts.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrobot.physics.state import State
from jaxrobot.solvers.derivatives import variation

SIZE = 3


def advance(warm: jax.Array, failed: jax.Array, cut: jax.Array) -> jax.Array:
    counter, *probes = variation(warm[-SIZE:])
    return jnp.stack([counter + failed * probes[0] + cut * probes[1], *probes])


def _is_state(node: Any) -> bool:
    return isinstance(node, State)


def attach(tree: Any, probes: jax.Array) -> Any:
    """Put `probes`, two zeros, into every simulator state of a pytree."""

    def add(node: Any) -> Any:
        return (
            node.replace(warm=node.warm.at[..., 1 - SIZE :].add(probes))
            if _is_state(node)
            else node
        )

    return jax.tree.map(add, tree, is_leaf=_is_state)


def counter(tree: Any) -> jax.Array | int:
    """Zero. Added to a loss, it makes the probes' gradient (Newton failures, cut gradients)."""
    return sum(
        node.warm[..., -SIZE].sum() for node in jax.tree.leaves(tree, _is_state) if _is_state(node)
    )
