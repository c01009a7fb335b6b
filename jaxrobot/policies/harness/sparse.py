"""Costly work that few episodes of a batch need at any one step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def update_if(needed: jax.Array, update: Callable[..., Any], state: Any, *inputs: Any) -> Any:
    """`update(state, *inputs)` if needed, and otherwise `state`.

    Under `vmap`, `lax.cond` would run `update` for every episode. This visits those that need it,
    one at a time. `update` must not close over batched values.
    """

    @jax.custom_batching.custom_vmap
    def run(needed: jax.Array, state: Any, inputs: Any) -> Any:
        return jax.lax.cond(needed, update, lambda state, *_: state, state, *inputs)

    @run.def_vmap
    def run_each(size: int, batched: Any, *arguments: Any) -> Any:
        def spread(x: jax.Array, is_batched: bool) -> jax.Array:
            return x if is_batched else jnp.broadcast_to(x, (size, *x.shape))

        def visit(carry: Any) -> Any:
            waiting, states = carry
            lane = waiting.argmax()
            own = jax.tree.map(lambda x, b: x[lane] if b else x, arguments[2], batched[2])
            new = update(jax.tree.map(lambda x: x[lane], states), *own)
            states = jax.tree.map(lambda old, x: old.at[lane].set(x), states, new)
            return waiting.at[lane].set(False), states

        start = jax.tree.map(spread, arguments[:2], tuple(batched[:2]))
        _, states = jax.lax.while_loop(lambda carry: carry[0].any(), visit, start)
        return states, jax.tree.map(lambda _: True, states)

    return run(needed, state, inputs)
