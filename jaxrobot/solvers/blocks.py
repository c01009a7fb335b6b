"""Linear systems in blocks of six unknowns, whose sparsity is known only at run time.

Loose bodies couple only while they touch. Loops over the blocks that are coupled now cost little,
and their code does not grow with the number of bodies.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.solvers import elimination

SIZE = 6
_ONE_BY_ONE = [np.array([k]) for k in range(SIZE)]


def at(array: Any, index: jax.Array) -> Any:
    """`array[index]`, for an index that is known not to be negative."""
    return jax.lax.dynamic_index_in_dim(
        jnp.asarray(array), index, 0, False, allow_negative_indices=False
    )


def put(array: jax.Array, index: jax.Array, value: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


def each(
    start: Any, stop: Any, wanted: Callable[[Any], Any], fn: Callable[[Any, Any], Any], carry: Any
) -> Any:
    """Fold `fn(index, carry)` over the wanted indices. All lanes are at one index at a time."""

    def step(index: jax.Array, carry: Any) -> Any:
        return jax.lax.cond(wanted(index), fn, lambda _, carry: carry, index, carry)

    return jax.lax.fori_loop(jnp.int32(start), jnp.int32(stop), step, carry)


def with_fill(coupled: jax.Array) -> jax.Array:
    """A symmetric pattern of blocks, with those that elimination in order makes nonzero."""
    for k in range(len(coupled)):
        later = coupled[k] & (np.arange(len(coupled)) > k)
        coupled |= later[:, None] & later
    return coupled


class Blocks:
    """A division of the unknowns into blocks, in their order of elimination.

    A matrix is an array (blocks², 6, 6), of which only the blocks in its pattern are defined.

    Args:
        members: the unknowns of each block, at most six.
        coupled: (unknowns, unknowns), the entries that a dense matrix for `matrix` can have.
    """

    def __init__(self, members: Sequence[np.ndarray], coupled: np.ndarray) -> None:
        self.count, self._size = len(members), len(coupled)
        self.slots = np.array(
            [np.pad(block, (0, SIZE - len(block)), constant_values=self._size) for block in members]
        )
        padded = np.pad(coupled | coupled.T, (0, 1))
        self.pattern = padded[self.slots[:, None, :, None], self.slots[:, None]].any((2, 3))

    def split(self, vector: Any) -> Any:
        """(blocks, 6, ...), padded with zeros."""
        return jnp.concatenate([vector, jnp.zeros_like(vector[:1])])[self.slots]

    def touched(self, used: np.ndarray) -> np.ndarray:
        """The blocks that hold any of the unknowns in a mask."""
        return np.flatnonzero(np.append(used, False)[self.slots].any(1))

    def matrix(self, dense: jax.Array, pattern: jax.Array) -> jax.Array:
        rows, columns = np.nonzero(self.pattern)
        known = jnp.pad(dense, (0, 1))[self.slots[rows, :, None], self.slots[columns, None]]
        is_padding = (rows == columns)[:, None] & (self.slots[rows] == self._size)
        known += is_padding[:, None] * np.eye(SIZE)
        known = jnp.concatenate([known, jnp.zeros_like(known[:1])])
        source = np.where(self.pattern.ravel(), np.cumsum(self.pattern) - 1, len(rows))

        def copy(index: jax.Array, matrix: jax.Array) -> jax.Array:
            return put(matrix, index, at(known, at(source.astype(np.int32), index)))

        empty = jax.lax.empty((self.count**2, SIZE, SIZE), dense.dtype)
        return each(0, self.count**2, lambda index: at(pattern.ravel(), index), copy, empty)

    def solve(self, matrix: jax.Array, right: jax.Array, pattern: jax.Array) -> jax.Array:
        """`matrix⁻¹·right` as a plain vector, without pivoting. The pattern includes its fill."""
        count = self.count

        def each_later(k: jax.Array, fn: Callable[[Any, Any], Any], carry: Any) -> Any:
            return each(k + 1, count, lambda j: at(pattern.ravel(), k * count + j), fn, carry)

        def eliminate(k: jax.Array, system: Any) -> Any:
            matrix, right = system
            pivot = at(matrix, k * count + k)

            def divided(vector: jax.Array) -> jax.Array:
                return elimination.solve(pivot, vector, _ONE_BY_ONE)

            def update(j: jax.Array, system: Any) -> Any:
                matrix, right = system
                row = jax.vmap(divided, 1, 1)(at(matrix, k * count + j))
                right = put(right, j, at(right, j) - at(matrix, j * count + k) @ part)

                def subtract(i: jax.Array, matrix: jax.Array) -> jax.Array:
                    new = at(matrix, i * count + j) - at(matrix, i * count + k) @ row
                    return put(matrix, i * count + j, new)

                return each_later(k, subtract, put(matrix, k * count + j, row)), right

            part = divided(at(right, k))
            return each_later(k, update, (matrix, put(right, k, part)))

        def substitute(back: jax.Array, right: jax.Array) -> jax.Array:
            k = count - 1 - back

            def subtract(j: jax.Array, part: jax.Array) -> jax.Array:
                return part - at(matrix, k * count + j) @ at(right, j)

            return put(right, k, each_later(k, subtract, at(right, k)))

        # A block that is alone and has nothing to do, such as a sleeping body's, stays zero.
        is_coupled = (pattern & ~np.eye(count, dtype=bool)).any(1)
        is_needed = is_coupled | (right != 0).any(1)
        matrix, right = each(0, count, lambda k: at(is_needed, k), eliminate, (matrix, right))
        right = each(0, count, lambda back: at(is_coupled, count - 1 - back), substitute, right)
        return right.ravel()[np.argsort(self.slots.ravel(), kind="stable")[: self._size]]
