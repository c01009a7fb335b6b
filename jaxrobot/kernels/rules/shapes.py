"""Primitives that only rearrange scalars, and so cost nothing in a kernel."""

from typing import Any

import numpy as np
from jax.extend.core import JaxprEqn

from jaxrobot.kernels.graph import Graph, Nodes
from jaxrobot.kernels.unroll import result_dtype, result_type, rule


@rule(
    "copy",
    "device_put",
    "name",
    "optimization_barrier",
    "pvary",
    "random_clone",
    "reshard",
    "sharding_constraint",
    "stop_gradient",
)
def _identity(_graph: Graph, _equation: JaxprEqn, *operands: Nodes) -> list[Nodes]:
    return list(operands)


@rule("reshape", "squeeze")
def _reshape(_: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    if equation.primitive.name == "reshape" and equation.params["dimensions"] is not None:
        x = x.transpose(equation.params["dimensions"])
    return x.reshape(result_type(equation).shape)


@rule("broadcast_in_dim")
def _broadcast(_: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    shape, kept = result_type(equation).shape, equation.params["broadcast_dimensions"]
    added = tuple(axis for axis in range(len(shape)) if axis not in kept)
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(kept)), added), shape)


@rule("slice")
def _slice(_: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    params = equation.params
    strides = params["strides"] or [1] * x.ndim
    return x[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]


@rule("pad")
def _pad(_: Graph, equation: JaxprEqn, x: Nodes, filler: Nodes) -> Nodes:
    shape = result_type(equation).shape
    sources, targets = [], []
    for axis, (before, _after, between) in enumerate(equation.params["padding_config"]):
        positions = before + (between + 1) * np.arange(x.shape[axis])
        kept = np.flatnonzero((positions >= 0) & (positions < shape[axis]))
        sources.append(kept)
        targets.append(positions[kept])
    padded = np.full(shape, filler)
    padded[np.ix_(*targets)] = x[np.ix_(*sources)]
    return padded


@rule("iota")
def _iota(graph: Graph, equation: JaxprEqn) -> Nodes:
    counts = np.indices(result_type(equation).shape)[equation.params["dimension"]]
    return graph.constant(counts.astype(result_dtype(equation)))


@rule("empty", "empty2")
def _empty(graph: Graph, equation: JaxprEqn) -> Nodes:
    aval, dtype = result_type(equation), result_dtype(equation)
    if not aval.size:
        return zeros(graph, aval.shape, dtype)
    return graph.elements(graph.add_array("pack", dtype, aval.size)).reshape(aval.shape)


def zeros(graph: Graph, shape: tuple[int, ...], dtype: np.dtype) -> Nodes:
    return np.full(shape, graph.scalar(0, dtype))


_REARRANGEMENTS: dict[str, Any] = {
    "transpose": lambda params, x: x.transpose(params["permutation"]),
    "rev": lambda params, x: np.flip(x, params["dimensions"]),
    "tile": lambda params, x: np.tile(x, params["reps"]),
    "concatenate": lambda params, *xs: np.concatenate(xs, params["dimension"]),
    "stack": lambda params, *xs: np.stack(xs, params["axis"]),
    "unstack": lambda params, x: list(np.moveaxis(x, params["axis"], 0)),
    "split": lambda params, x: np.split(x, np.cumsum(params["sizes"])[:-1], params["axis"]),
}


@rule(*_REARRANGEMENTS)
def _rearrange(_: Graph, equation: JaxprEqn, *operands: Nodes) -> Nodes | list[Nodes]:
    return _REARRANGEMENTS[equation.primitive.name](equation.params, *operands)
