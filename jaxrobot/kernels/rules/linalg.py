"""Small dense factorisations and solves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxrobot.kernels.graph import INDEX, Graph, Nodes
from jaxrobot.kernels.rules.reductions import find_extreme
from jaxrobot.kernels.scalar import Scalar, unwrap, where, wrap
from jaxrobot.kernels.unroll import rule, run


def _per_matrix(
    graph: Graph, equation: Any, fn: Callable[..., Sequence[Any]], *matrices: Nodes
) -> list[Nodes]:
    """Apply `fn`, a function of object arrays, along the batch axes."""
    graph.reserve(matrices[-1].size * matrices[0].shape[-1] // 2)
    results = [np.zeros(var.aval.shape, np.int64) for var in equation.outvars]
    for at in np.ndindex(matrices[0].shape[:-2]) if matrices[-1].size else ():
        for result, part in zip(results, fn(*(wrap(graph, x[at]) for x in matrices)), strict=True):
            result[at] = unwrap(part)
    return results


def _minus_products(start: Scalar, left: np.ndarray, right: np.ndarray) -> Scalar:
    for a, b in zip(left, right, strict=True):
        start -= a * b
    return start


@rule("cholesky")
def _cholesky(graph: Graph, equation: JaxprEqn, a: Nodes) -> list[Nodes]:
    def factor(a: np.ndarray) -> list[np.ndarray]:
        low = np.full(a.shape, a[0, 0].like(0), object)
        positive = a[0, 0] > 0
        for j in range(len(a)):
            pivot = _minus_products(a[j, j], low[j, :j], low[j, :j])
            positive &= pivot > 0
            low[j, j] = pivot.apply("sqrt")
            for i in range(j + 1, len(a)):
                low[i, j] = _minus_products(a[i, j], low[i, :j], low[j, :j]) * (1 / low[j, j])
        for at in zip(*np.tril_indices(len(a)), strict=True):
            if low[at].known != 0:
                low[at] = where(positive, low[at], np.nan)
        return [low]

    return _per_matrix(graph, equation, factor, a)


@rule("triangular_solve")
def _triangular_solve(graph: Graph, equation: JaxprEqn, a: Nodes, b: Nodes) -> list[Nodes]:
    params = equation.params

    def substitute(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        transposed = params["transpose_a"] == params["left_side"]
        a, x = a.T if transposed else a, b if params["left_side"] else b.T
        order = list(range(len(a)))[:: -1 if params["lower"] == transposed else 1]
        for count, i in enumerate(order):
            for column in x.T:
                rest = _minus_products(column[i], a[i, order[:count]], column[order[:count]])
                column[i] = rest if params["unit_diagonal"] else rest * (1 / a[i, i])
        return [b]

    return _per_matrix(graph, equation, substitute, a, b)


def _swap_rows(rows: np.ndarray, k: int, other: Scalar) -> None:
    """Exchange row `k` with row `other`, which is not above it."""
    for i in range(k + 1, len(rows)):
        chosen = other.equals(i)
        for column in rows.T:
            upper, lower = column[k], column[i]
            column[k], column[i] = where(chosen, lower, upper), where(chosen, upper, lower)


@rule("lu")
def _lu(graph: Graph, equation: JaxprEqn, a: Nodes) -> list[Nodes]:
    def factor(a: np.ndarray) -> list[Any]:
        numbers = wrap(graph, graph.constant(np.arange(len(a), dtype=INDEX)))
        rows, pivots = np.column_stack([a, numbers]), []
        for k in range(min(a.shape)):
            pivots.append(k + find_extreme([abs(x) for x in rows[k:, k]], True, INDEX))
            _swap_rows(rows, k, pivots[-1])
            inverse = 1 / where(rows[k, k].equals(0), 1, rows[k, k])
            for row in rows[k + 1 :]:
                row[k] *= inverse
                for j in range(k + 1, a.shape[1]):
                    row[j] -= row[k] * rows[k, j]
        return [rows[:, :-1], pivots, rows[:, -1]]

    return _per_matrix(graph, equation, factor, a)


@rule("custom_linear_solve")
def _linear_solve(graph: Graph, equation: JaxprEqn, *operands: Nodes) -> list[Nodes]:
    counts = equation.params["const_lengths"]
    constants = operands[counts.matvec + counts.vecmat :][: counts.solve]
    return run(graph, equation.params["jaxprs"].solve, [*constants, *operands[sum(counts) :]])
