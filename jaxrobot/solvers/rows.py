"""Blocks of rows, and loops over the blocks that are in use."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.solvers.blocks import Blocks, at, each, put
from jaxrobot.solvers.laws import Law


class Span(NamedTuple):
    start: jax.Array | int
    length: jax.Array


@dataclasses.dataclass(frozen=True)
class Groups:
    """Blocks in runs. The Jacobians of a run act on a twist: six sums of the unknowns.

    A twist is the sum of `bases[e] @ x[members[e]]` over its entries e, with x split into `blocks`.
    """

    starts: Any  # (groups,)
    counts: jax.Array
    blocks: Blocks
    bounds: np.ndarray  # (groups + 1,): where each one's entries begin
    members: np.ndarray  # (entries,)
    bases: Any  # (entries, 6, 6)

    def visit(self, fn: Callable[[jax.Array, Span, Any], Any], carry: Any) -> Any:
        """Fold `fn(group, span, carry)` over the groups that are in use."""

        def step(group: jax.Array, carry: Any) -> Any:
            return fn(group, Span(at(self.starts, group), at(self.counts, group)), carry)

        return each(0, len(self.counts), lambda group: at(self.counts, group) > 0, step, carry)

    def over_entries(self, group: jax.Array, fn: Callable[..., Any], carry: Any) -> Any:
        """Fold `fn(entry, block, carry)` over a group's entries."""
        return jax.lax.fori_loop(
            at(self.bounds, group),
            at(self.bounds, group + 1),
            lambda entry, carry: fn(entry, at(self.members, entry), carry),
            carry,
        )

    def twist(self, group: jax.Array, split: jax.Array) -> jax.Array:
        def add(entry: jax.Array, block: jax.Array, twist: jax.Array) -> jax.Array:
            return twist + at(self.bases, entry) @ at(split, block)

        return self.over_entries(group, add, jnp.zeros(6, split.dtype))

    def pattern(self) -> jax.Array:
        """The pairs of blocks that the groups in use couple."""
        touches = np.zeros((len(self.counts), self.blocks.count), bool)
        touches[np.repeat(np.arange(len(touches)), np.diff(self.bounds)), self.members] = True
        return ((self.counts > 0)[:, None, None] & (touches[:, None] & touches[..., None])).any(0)

    def add(self, group: jax.Array, stiffness: jax.Array, wrench: jax.Array, system: Any) -> Any:
        """A matrix and a vector in blocks, with a twist's (6, 6) stiffness and its wrench added."""

        def add_column(entry: jax.Array, column: jax.Array, system: Any) -> Any:
            basis, (matrix, right) = at(self.bases, entry), system
            response = stiffness @ basis

            def add_block(entry: jax.Array, row: jax.Array, matrix: jax.Array) -> jax.Array:
                index = row * self.blocks.count + column
                return put(matrix, index, at(matrix, index) + at(self.bases, entry).T @ response)

            right = put(right, column, at(right, column) + wrench @ basis)
            return self.over_entries(group, add_block, matrix), right

        return self.over_entries(group, add_column, system)


# Which blocks are in use: the first so many, or None for all, which are then unrolled.
Count = jax.Array | Span | Groups | None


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
    count: Count,
    fn: Callable[..., Any],
    inputs: Any,
    total: Any = None,
    into: Any = None,
    along: jax.Array | None = None,
) -> Any:
    """`outputs, total = fn(inputs, total)` over the blocks in use, at a cost that follows `count`.

    The outputs of the other blocks are those of `into`, or else undefined. `into` is updated in
    place, and `fn` gets its blocks as a third argument. With the unknowns `along`, `fn` first gets
    them as the block's Jacobian takes them. This loop has no reverse derivative.
    """
    extra, given = (() if x is None else (x,) for x in (into, along))
    if count is None:
        return fn(*given, inputs, total, *extra)
    if into is None:
        like = [jnp.zeros(6) if isinstance(count, Groups) else x for x in given]
        into = unfilled(functools.partial(fn, *like), inputs, total)

    def run(span: Span, given: Any, carry: Any) -> Any:
        def step(number: jax.Array, carry: Any) -> Any:
            index, (outputs, total) = span.start + number, carry
            old = (_block(outputs, index) for _ in extra)
            new, total = fn(*given, _block(inputs, index), total, *old)
            return jax.tree.map(functools.partial(_put, index), outputs, new), total

        return jax.lax.fori_loop(jnp.int32(0), span.length, step, carry)

    if not isinstance(count, Groups):
        return run(count if isinstance(count, Span) else Span(0, count), given, (into, total))
    groups, split = count, [count.blocks.split(x) for x in given]
    return groups.visit(
        lambda group, span, carry: run(span, [groups.twist(group, x) for x in split], carry),
        (into, total),
    )


def unfilled(fn: Callable[[Any, Any], Any], inputs: Any, total: Any = None) -> Any:
    """Room for the outputs of `sweep`."""
    size, shapes = len(jax.tree.leaves(inputs)[0]), jax.eval_shape(fn, _block(inputs, 0), total)[0]
    return jax.tree.map(lambda x: jax.lax.empty((size, *x.shape[1:]), x.dtype), shapes)


def fold(count: Any, fn: Callable[[Any, Any], Any], inputs: Any, total: Any = None) -> Any:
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
