"""Sums, products, extremes and sorting."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jax.extend.core import JaxprEqn

from jaxrobot.kernels.graph import INDEX, Graph, Nodes, UnsupportedError
from jaxrobot.kernels.rules import floats
from jaxrobot.kernels.rules.arithmetic import convert, operation
from jaxrobot.kernels.scalar import Scalar, each, each_node, unwrap, where, wrap
from jaxrobot.kernels.unroll import result_dtype, result_type, rule, without_rule

MAX_PRODUCTS = 100_000  # in one matrix product; XLA is faster at larger ones
_LONGEST_CHAIN = 12
_OPERATIONS = {"sum": "add", "prod": "mul"}


def _combine(graph: Graph, op: str, nodes: Sequence[int]) -> int:
    """Short rows become one chain of fused multiply-adds, and long ones a tree of such chains."""
    if len(nodes) <= (_LONGEST_CHAIN if op == "add" else 2):
        return functools.reduce(functools.partial(graph.apply, op), nodes)
    half = len(nodes) // 2
    return graph.apply(op, _combine(graph, op, nodes[:half]), _combine(graph, op, nodes[half:]))


def _rows(x: Nodes, axes: Sequence[int]) -> Nodes:
    """A matrix with `axes` flattened into its rows."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (kept, axes)]
    return x.transpose(*kept, *axes).reshape(sizes)


@rule(*(f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or", "xor")))
def _reduce(graph: Graph, equation: JaxprEqn, x: Nodes) -> Nodes | list[Nodes]:
    name, dtype = equation.primitive.name.removeprefix("reduce_"), result_dtype(equation)
    op, rows = operation(_OPERATIONS.get(name, name), dtype), _rows(x, equation.params["axes"])
    if not x.size:
        return without_rule(graph, equation, x)
    nodes = [_combine(graph, op, row) for row in rows.tolist()]
    return np.array(nodes, np.int64).reshape(result_type(equation).shape)


@rule("cumsum", "cumprod", "cummax", "cummin")
def _accumulate(graph: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    name, axis = equation.primitive.name.removeprefix("cum"), equation.params["axis"]
    op = operation(_OPERATIONS.get(name, name), result_dtype(equation))
    order = slice(None, None, -1 if equation.params["reverse"] else 1)
    step = functools.partial(each_node, functools.partial(graph.apply, op))
    rows = np.moveaxis(x, axis, 0)
    totals = np.array(list(itertools.accumulate(rows[order], step)), np.int64)
    return np.moveaxis(totals.reshape(rows.shape)[order], 0, axis)


@rule("dot_general")
def _dot(graph: Graph, equation: JaxprEqn, a: Nodes, b: Nodes) -> Nodes:
    dtype = result_dtype(equation)
    zero = graph.scalar(0, dtype)
    add, multiply = operation("add", dtype), operation("mul", dtype)

    def sparse_rows(x: Nodes, summed: Sequence[int], batch: Sequence[int]) -> list[list[dict]]:
        """For each batch entry and row, the scalars that are not known to be zero, by column."""
        x = each(graph, lambda scalar: convert(scalar, dtype), x)
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *batch)]
        sizes = [math.prod(x.shape[axis] for axis in group) for group in (batch, free, summed)]
        blocks = x.transpose(*batch, *free, *summed).reshape(sizes).tolist()
        return [
            [{k: node for k, node in enumerate(row) if graph.value.get(node) != 0} for row in block]
            for block in blocks
        ]

    left, right = map(sparse_rows, (a, b), *equation.params["dimension_numbers"])
    pairs = [
        pair for blocks in zip(left, right, strict=True) for pair in itertools.product(*blocks)
    ]
    if sum(min(map(len, pair)) for pair in pairs) > MAX_PRODUCTS:
        raise UnsupportedError(f"the product of shapes {a.shape} and {b.shape} is faster in XLA")
    nodes = []
    for row, column in pairs:
        terms = [graph.apply(multiply, node, column[k]) for k, node in row.items() if k in column]
        nodes.append(_combine(graph, add, terms or [zero]))
    return np.array(nodes, np.int64).reshape(result_type(equation).shape)


def find_extreme(values: Sequence[Scalar], largest: bool, dtype: np.dtype) -> Scalar:
    """The position of the first largest or smallest value. NaN beats every number."""
    graph = values[0].graph
    best, position = values[0], Scalar(graph, graph.scalar(0, dtype))
    for k, value in enumerate(values[1:], 1):
        better = ~(value <= best) if largest else ~(value >= best)
        if value.dtype.kind == "f":
            better &= best.equals(best)
        best, position = where(better, value, best), where(better, k, position)
    return position


@rule("argmax", "argmin")
def _position_of_extreme(graph: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    largest, dtype = equation.primitive.name == "argmax", result_dtype(equation)
    rows = wrap(graph, _rows(x, equation.params["axes"]))
    positions = [find_extreme(row, largest, dtype) for row in rows]
    return unwrap(positions).reshape(result_type(equation).shape)


def _merge_network(count: int) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halving for halving in range(level + 1)):
            for start in range(gap % run, count - gap, 2 * gap):
                for i in range(start, min(start + gap, count - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap


def _sort_rows(graph: Graph, keys: Sequence[Nodes], payloads: Sequence[Nodes]) -> list[Nodes]:
    """The payloads and their old positions, sorted stably by integer keys along the last axis."""
    shape = keys[0].shape
    graph.reserve(keys[0].size * shape[-1].bit_length() ** 2 * (len(keys) + len(payloads)))
    positions = np.broadcast_to(graph.constant(np.arange(shape[-1], dtype=INDEX)), shape)
    columns = [np.array(x) for x in (*keys, positions, *payloads)]

    def precedes(*pairs: Scalar) -> Scalar:
        first, second, *rest = pairs
        return (
            (first < second) | (first.equals(second) & precedes(*rest)) if rest else first < second
        )

    for i, j in _merge_network(shape[-1]):
        swap = each(graph, precedes, *(x[..., k] for x in columns[: len(keys) + 1] for k in (j, i)))
        for x in columns:
            low, high = x[..., i].copy(), x[..., j].copy()
            x[..., i], x[..., j] = (
                each(graph, where, swap, *ab) for ab in ((high, low), (low, high))
            )
    return [*columns[len(keys) + 1 :], columns[len(keys)]]


def _sort_key(x: Scalar) -> Scalar:
    """JAX sorts the two zeros as equal, and every NaN last."""
    if x.dtype.kind == "f":
        x = where(x.equals(0), 0, where(x.differs(x), np.nan, x))
    return floats.ordered_bits(x)


@rule("sort")
def _sort(graph: Graph, equation: JaxprEqn, *operands: Nodes) -> list[Nodes]:
    axis = equation.params["dimension"]
    payloads = [np.moveaxis(x, axis, -1) for x in operands]
    keys = [each(graph, _sort_key, x) for x in payloads[: equation.params["num_keys"]]]
    return [np.moveaxis(x, -1, axis) for x in _sort_rows(graph, keys, payloads)[:-1]]


@rule("top_k")
def _top_k(graph: Graph, equation: JaxprEqn, x: Nodes) -> list[Nodes]:
    axis = equation.params["axis"]
    x = np.moveaxis(x, axis, -1)
    descending = each(graph, lambda value: ~floats.ordered_bits(value), x)
    results = _sort_rows(graph, [descending], [x])
    return [np.moveaxis(result[..., : equation.params["k"]], -1, axis) for result in results]
