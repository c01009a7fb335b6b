"""Gathers, scatters and slices, at constant or run-time indices."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import GatherScatterMode

from jaxrobot.kernels.graph import BOOL, INDEX, Graph, Nodes
from jaxrobot.kernels.rules.arithmetic import operation
from jaxrobot.kernels.scalar import Scalar, each_node
from jaxrobot.kernels.unroll import result_dtype, result_type, rule, run

_MAX_SELECTS = 4  # with more possible positions than this, a trip through memory is cheaper

Combine = Callable[[int, int], int]


@dataclasses.dataclass(frozen=True)
class Window:
    """A block of a flattened array: the scalars at `index + offsets`."""

    index: int  # a node
    offsets: Nodes
    choices: list[int] | None  # the values that `index` can take, if they are few
    inside: int  # a node: whether the block was in bounds before it was clamped


def locate(
    graph: Graph, shape: Sequence[int], sizes: Sequence[int], starts: Mapping[int, int]
) -> Window:
    """The block of `sizes` that starts at these nodes, by axis, clamped into the array."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    offsets = np.tensordot(np.array(strides, np.int64), np.indices(sizes), 1)
    index, inside = Scalar(graph, graph.scalar(0, INDEX)), Scalar(graph, graph.scalar(True, BOOL))
    steps = []
    for axis, node in starts.items():
        start, last = Scalar(graph, node), shape[axis] - sizes[axis]
        clamped = start.clip(0, min(last, np.iinfo(start.dtype).max))
        inside &= clamped.equals(start)
        if clamped.known is not None:
            offsets = offsets + int(clamped.known) * strides[axis]
        else:
            index += clamped.cast(INDEX) * strides[axis]
            steps.append(range(0, (last + 1) * strides[axis], strides[axis] or 1))
    few = math.prod(map(len, steps)) <= _MAX_SELECTS
    choices = [sum(step) for step in itertools.product(*steps)] if few else None
    return Window(index.node, offsets, choices, inside.node)


def _select(graph: Graph, condition: int, yes: Nodes, no: Nodes) -> Nodes:
    return each_node(functools.partial(graph.apply, "select", condition), yes, no)


def _is_at(graph: Graph, window: Window, choice: int) -> int:
    return graph.apply("eq", window.index, graph.scalar(choice, INDEX))


def _load(graph: Graph, array: int, window: Window) -> Nodes:
    return each_node(functools.partial(graph.load, array, window.index), window.offsets)


def read(graph: Graph, x: Nodes, windows: Sequence[Window]) -> list[Nodes]:
    flat = x.ravel()
    if any(window.choices is None for window in windows):
        array = graph.in_memory(flat)
    blocks = []
    for window in windows:
        if window.choices is None:
            block = _load(graph, array, window)
        else:
            block = np.asarray(flat[window.offsets])
            for choice in window.choices[1:]:
                at_choice = np.asarray(flat[window.offsets + choice])
                block = _select(graph, _is_at(graph, window, choice), at_choice, block)
        blocks.append(block)
    return blocks


def write(
    graph: Graph,
    x: Nodes,
    updates: Sequence[tuple[Window, Nodes]],
    combine: Combine = lambda _old, new: new,
    clamp: bool = True,
) -> Nodes:
    """`x` with each block combined into its window. One out of bounds is clamped or dropped."""

    def merged(window: Window, old: Nodes, block: Nodes) -> Nodes:
        new = each_node(combine, old, block.reshape(old.shape))
        return new if clamp else _select(graph, window.inside, new, old)

    if all(window.choices is not None for window, _ in updates):
        flat = x.flatten()
        for window, block in updates:
            for choice in window.choices or ():
                positions = window.offsets.ravel() + choice
                new = merged(window, flat[positions], block)
                flat[positions] = _select(
                    graph, _is_at(graph, window, choice), new, flat[positions]
                )
        return flat.reshape(x.shape)
    array = graph.in_memory(x)
    for window, block in updates:
        new = merged(window, _load(graph, array, window), block)
        offsets = window.offsets.ravel().tolist()
        array = graph.store(array, window.index, offsets, new.ravel().tolist())
    return graph.elements(array).reshape(x.shape)


@rule("dynamic_slice")
def _dynamic_slice(graph: Graph, equation: JaxprEqn, x: Nodes, *starts: Nodes) -> Nodes:
    window = locate(
        graph, x.shape, equation.params["slice_sizes"], dict(enumerate(map(int, starts)))
    )
    return read(graph, x, [window])[0] if window.offsets.size else window.offsets


@rule("dynamic_update_slice")
def _dynamic_update(graph: Graph, _: JaxprEqn, x: Nodes, block: Nodes, *starts: Nodes) -> Nodes:
    window = locate(graph, x.shape, block.shape, dict(enumerate(map(int, starts))))
    return write(graph, x, [(window, block)]) if block.size else x


def _windows(
    graph: Graph,
    shape: Sequence[int],
    sizes: Sequence[int],
    indices: Nodes,
    indexed_axes: Sequence[int],
    batch_axes: Mapping[int, int],
) -> Iterator[Window]:
    """A window for each index vector. `batch_axes` maps the array's axes to those of `indices`."""
    for at in np.ndindex(indices.shape[:-1]):
        starts = dict(zip(indexed_axes, indices[at].tolist(), strict=True))
        starts |= {axis: graph.scalar(at[k], INDEX) for axis, k in batch_axes.items()}
        yield locate(graph, shape, sizes, starts)


@rule("gather")
def _gather(graph: Graph, equation: JaxprEqn, x: Nodes, indices: Nodes) -> Nodes:
    params, shape = equation.params, result_type(equation).shape
    if not math.prod(shape):
        return np.zeros(shape, np.int64)
    axes = params["dimension_numbers"]
    batch = dict(zip(axes.operand_batching_dims, axes.start_indices_batching_dims, strict=True))
    windows = list(
        _windows(graph, x.shape, params["slice_sizes"], indices, axes.start_index_map, batch)
    )
    blocks = read(graph, x, windows)
    if params["mode"] in (GatherScatterMode.FILL_OR_DROP, GatherScatterMode.ONE_HOT):
        filler = np.array(graph.scalar(params["fill_value"] or 0, result_dtype(equation)))
        blocks = [_select(graph, w.inside, b, filler) for w, b in zip(windows, blocks, strict=True)]
    block_shape = tuple(shape[axis] for axis in axes.offset_dims)
    gathered = np.array(blocks, np.int64).reshape(indices.shape[:-1] + block_shape)
    return np.moveaxis(gathered, range(indices.ndim - 1, len(shape)), axes.offset_dims)


def _combiner(graph: Graph, equation: Any) -> Combine:
    name = equation.primitive.name[len("scatter-") :]
    if name:
        return functools.partial(graph.apply, operation(name, result_dtype(equation)))
    if (jaxpr := equation.params["update_jaxpr"]) is None:
        return lambda _old, new: new
    return lambda old, new: int(run(graph, jaxpr, [np.array(old), np.array(new)])[0])


@rule(
    "scatter",
    *(f"scatter{dash}{op}" for op in ("add", "sub", "mul", "min", "max") for dash in "-_"),
)
def _scatter(graph: Graph, equation: JaxprEqn, x: Nodes, indices: Nodes, updates: Nodes) -> Nodes:
    if not updates.size or not x.size:
        return x
    axes = equation.params["dimension_numbers"]
    block_shape = [updates.shape[axis] for axis in axes.update_window_dims]
    single, spans = (*axes.inserted_window_dims, *axes.operand_batching_dims), iter(block_shape)
    sizes = [1 if axis in single else next(spans) for axis in range(x.ndim)]
    batch = dict(zip(axes.operand_batching_dims, axes.scatter_indices_batching_dims, strict=True))
    windows = _windows(graph, x.shape, sizes, indices, axes.scatter_dims_to_operand_dims, batch)
    blocks = np.moveaxis(updates, axes.update_window_dims, range(indices.ndim - 1, updates.ndim))
    pairs = list(zip(windows, blocks.reshape(-1, math.prod(block_shape)), strict=True))
    clamp = equation.params["mode"] == GatherScatterMode.CLIP
    return write(graph, x, pairs, _combiner(graph, equation), clamp)
