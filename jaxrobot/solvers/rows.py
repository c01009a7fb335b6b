"""Blocks of rows, and loops over the blocks that are in use."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.solvers.laws import Law

Count = jax.Array | None  # how many blocks are in use; None for all, which are then unrolled


class Rows(NamedTuple):
    """n blocks of d rows, with velocities σ = jacobian·x + bias, under one law."""

    law: Law
    jacobian: jax.Array  # (n, d, unknowns)
    bias: jax.Array  # (n, d)

    def velocity(self, x: jax.Array) -> jax.Array:
        return self.jacobian @ x + self.bias


def _block(tree: Any, index: jax.Array | int) -> Any:
    return jax.tree.map(
        lambda x: jax.lax.dynamic_slice_in_dim(x, index, 1, allow_negative_indices=False), tree
    )


def _put(index: jax.Array, blocks: jax.Array, new: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(blocks, new, index, 0, allow_negative_indices=False)


def sweep(
    count: Count, fn: Callable[..., Any], inputs: Any, total: Any = None, into: Any = None
) -> Any:
    """`outputs, total = fn(inputs, total)` over the blocks in use, at a cost that follows `count`.

    The outputs of the other blocks are those of `into`, or else undefined. `into` is updated in
    place, and `fn` gets its blocks as a third argument. This loop has no reverse derivative.
    """
    extra = () if into is None else (into,)
    if count is None:
        return fn(inputs, total, *extra)
    if into is None:
        size, shapes = (
            len(jax.tree.leaves(inputs)[0]),
            jax.eval_shape(fn, _block(inputs, 0), total)[0],
        )
        into = jax.tree.map(lambda x: jax.lax.empty((size, *x.shape[1:]), x.dtype), shapes)

    def step(index: jax.Array, carry: Any) -> Any:
        outputs, total = carry
        new, total = fn(_block(inputs, index), total, *(_block(outputs, index) for _ in extra))
        return jax.tree.map(functools.partial(_put, index), outputs, new), total

    return jax.lax.fori_loop(jnp.int32(0), count, step, (into, total))


def fold(count: Count, fn: Callable[[Any, Any], Any], inputs: Any, total: Any = None) -> Any:
    """Like `sweep`, and differentiable. It visits every block, and unused ones give zeros."""
    if count is None:
        return fn(inputs, total)
    fn, shapes = jax.checkpoint(fn), jax.eval_shape(fn, _block(inputs, 0), total)[0]

    def step(total: Any, row: Any) -> Any:
        index, block = row
        skipped = jax.tree.map(jnp.zeros_like, shapes), total
        outputs, total = jax.lax.cond(
            index < count, fn, lambda *_: skipped, jax.tree.map(lambda x: x[None], block), total
        )
        return total, jax.tree.map(lambda x: x[0], outputs)

    size = len(jax.tree.leaves(inputs)[0])
    total, outputs = jax.lax.scan(step, total, (jnp.arange(size), inputs))
    return outputs, total
