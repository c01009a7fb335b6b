"""Interpret a jaxpr on arrays of graph nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxrobot.kernels.graph import BOOL, Graph, Nodes, UnsupportedError

Rule = Callable[..., Any]  # (graph, equation, *operands) -> nodes, or a list of them
RULES: dict[str, Rule] = {}

KEY = np.dtype(np.uint64)  # a Threefry key is one scalar, its first word in the low half
_BYTE = np.dtype(np.uint8)


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(fn: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, fn))
        return fn

    return register


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def has_default_threefry() -> bool:
    return bool(jax.config.values["jax_threefry_partitionable"])


def node_dtype(dtype: Any) -> np.dtype:
    """The type of the nodes that stand for a JAX value."""
    if dtype == jax.dtypes.float0:
        return BOOL
    if is_key(dtype):
        if str(dtype) == "key<fry>" and has_default_threefry():
            return KEY
    elif np.dtype(dtype).name in ("float32", "float64") or np.dtype(dtype).kind in "iub":
        return np.dtype(dtype)
    raise UnsupportedError(f"kernels have no type {dtype}")


def buffer_dtype(dtype: Any) -> np.dtype:
    """The type of a kernel's argument or result in XLA's memory."""
    return _BYTE if node_dtype(dtype) == BOOL else node_dtype(dtype)


def result_dtype(equation: core.JaxprEqn) -> np.dtype:
    return node_dtype(result_type(equation).dtype)


def result_type(equation: core.JaxprEqn) -> Any:
    return equation.outvars[0].aval


def host_array(value: Any, dtype: Any) -> np.ndarray:
    """A constant of a jaxpr, in the type of its nodes."""
    if is_key(dtype):
        with jax.ensure_compile_time_eval():
            return np.ascontiguousarray(jax.random.key_data(value)).view(KEY)[..., 0]
    if dtype == jax.dtypes.float0:
        return np.zeros(np.shape(value), BOOL)
    return np.asarray(value, dtype)


def _constant(graph: Graph, value: Any, aval: Any) -> Nodes:
    node_dtype(aval.dtype)
    return graph.constant(host_array(value, aval.dtype))


def run(graph: Graph, program: Any, operands: Sequence[Nodes]) -> list[Nodes]:
    """The results of a jaxpr, open or closed."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip(jaxpr.invars, operands, strict=True))
    for var, constant in zip(jaxpr.constvars, constants, strict=True):
        values[var] = _constant(graph, constant, var.aval)

    def read(var: Any) -> Nodes:
        return _constant(graph, var.val, var.aval) if isinstance(var, core.Literal) else values[var]

    for equation in jaxpr.eqns:
        if not equation.outvars:
            continue
        graph.reserve(sum(var.aval.size for var in equation.outvars))
        apply = RULES.get(equation.primitive.name, without_rule)
        results = apply(graph, equation, *map(read, equation.invars))
        if not isinstance(results, list):
            results = [results]
        values.update(zip(equation.outvars, map(np.asarray, results), strict=True))
    return [read(var) for var in jaxpr.outvars]


def without_rule(graph: Graph, equation: Any, *operands: Nodes) -> list[Nodes]:
    """JAX evaluates an unknown primitive of constants. Otherwise it is an error if it is used."""
    avals = [var.aval for var in equation.outvars]
    dtypes = [var.aval.dtype for var in equation.invars]
    if any(map(is_key, dtypes)) or not all(map(graph.is_constant, operands)):
        nodes = [graph.add_node("unsupported", node_dtype(aval.dtype)) for aval in avals]
        graph.detail.update(dict.fromkeys(nodes, equation.primitive.name))
        return [np.full(aval.shape, node) for aval, node in zip(avals, nodes, strict=True)]
    with jax.core.eval_context():
        values = map(graph.constant_value, operands, dtypes)
        results = equation.primitive.bind(*values, **equation.params)
    results = results if equation.primitive.multiple_results else [results]
    return [_constant(graph, *pair) for pair in zip(results, avals, strict=True)]


def unroll(program: core.ClosedJaxpr) -> tuple[Graph, list[Nodes]]:
    """The graph of a whole kernel, and its results in the types of their buffers."""
    graph = Graph()

    def cast(nodes: Nodes, dtype: np.dtype) -> Nodes:
        scalars = [graph.apply("cast", node, dtype=dtype) for node in nodes.ravel().tolist()]
        return np.array(scalars, np.int64).reshape(nodes.shape)

    inputs = []
    for number, aval in enumerate(program.in_avals):
        array = graph.add_array("input", buffer_dtype(aval.dtype), aval.size, detail=number)
        nodes = graph.elements(array).reshape(aval.shape)
        inputs.append(cast(nodes, BOOL) if node_dtype(aval.dtype) == BOOL else nodes)
    results = zip(run(graph, program, inputs), program.out_avals, strict=True)
    return graph, [cast(nodes.ravel(), buffer_dtype(aval.dtype)) for nodes, aval in results]
