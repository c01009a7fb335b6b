"""Calls, branches and loops."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxrobot.kernels.graph import BOOL, INDEX, Graph, Nodes
from jaxrobot.kernels.regions import repeat
from jaxrobot.kernels.rules.indexing import Window, read, write
from jaxrobot.kernels.rules.shapes import zeros
from jaxrobot.kernels.scalar import Scalar, each_node
from jaxrobot.kernels.unroll import node_dtype, rule, run

_MAX_SELECTED = 16  # scalars in a branch that is cheaper to compute than to jump over
_MAX_UNROLLED = 256  # scalars in all passes of a scan that is cheaper to unroll

CALLS = (
    "jit",
    "closed_call",
    "call",
    "eval_jaxpr",
    "custom_jvp_call",
    "custom_vjp_call",
    "remat2",
    "checkpoint",
    "composite",
    "custom_vmap_call",
    "call_hi_primitive",
)


def callee(equation: Any) -> Any:
    params = equation.params
    if equation.primitive.name == "call_hi_primitive":  # JAX defines it by simpler primitives
        expand = functools.partial(equation.primitive.to_lojax, **params)
        return jax.make_jaxpr(expand)(*(var.aval for var in equation.invars))
    return next(params[name] for name in ("jaxpr", "call_jaxpr", "call") if name in params)


@rule(*CALLS)
def _call(graph: Graph, equation: core.JaxprEqn, *operands: Nodes) -> list[Nodes]:
    return run(graph, callee(equation), operands)


def _weight(program: Any) -> float:
    """Roughly how many scalars a jaxpr computes."""
    total = 0.0
    for equation in getattr(program, "jaxpr", program).eqns:
        if equation.primitive.name in ("while", "scan", "fused"):
            return math.inf
        inner = [_weight(jaxpr) for jaxpr in core.jaxprs_in_params(equation.params)]
        total += sum(inner or (getattr(var.aval, "size", 0) for var in equation.outvars))
    return total


@rule("cond")
def _cond(graph: Graph, equation: core.JaxprEqn, index: Nodes, *operands: Nodes) -> list[Nodes]:
    branches, chosen = equation.params["branches"], Scalar(graph, int(index))
    if chosen.known is not None:
        return run(graph, branches[int(chosen.known)], operands)
    weights = [_weight(branch) for branch in branches]
    order = np.argsort(weights, kind="stable").tolist()
    if weights[order[0]] <= _MAX_SELECTED:
        results = run(graph, branches[order.pop(0)], operands)
    else:
        avals = branches[0].out_avals
        results = [zeros(graph, aval.shape, node_dtype(aval.dtype)) for aval in avals]
    for number in order:
        taken = chosen.equals(number).node
        if weights[number] <= _MAX_SELECTED:
            select = functools.partial(each_node, functools.partial(graph.apply, "select", taken))
            results = list(map(select, run(graph, branches[number], operands), results))
        else:
            results = _branch(graph, taken, branches[number], operands, results)
    return results


def _branch(
    graph: Graph, taken: int, jaxpr: Any, operands: Sequence[Nodes], otherwise: list[Nodes]
) -> list[Nodes]:
    def body(carried: list[Nodes]) -> tuple[list[Nodes], None]:
        # An array that the other branches pass through is updated in place.
        inner = {id(x): y for x, y in zip(otherwise, carried, strict=True) if graph.array_of(x)}
        return run(graph, jaxpr, [inner.get(id(x), x) for x in operands]), None

    return repeat(graph, taken, otherwise, body)


@rule("while")
def _while(graph: Graph, equation: core.JaxprEqn, *operands: Nodes) -> list[Nodes]:
    params = equation.params
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def proceeds(values: Sequence[Nodes]) -> int:
        """Under vmap the condition is an array, and each entry stops on its own."""
        flags = conditions(values).ravel().tolist()
        return functools.reduce(functools.partial(graph.apply, "or"), flags, graph.scalar(0, BOOL))

    def conditions(values: Sequence[Nodes]) -> Nodes:
        return run(graph, params["cond_jaxpr"], [*operands[:first], *values])[0]

    def body(values: list[Nodes]) -> tuple[list[Nodes], int]:
        updated = run(graph, params["body_jaxpr"], [*operands[first:second], *values])
        if params["cond_jaxpr"].out_avals[0].shape:
            flags, select = conditions(values), functools.partial(graph.apply, "select")
            pairs = zip(updated, values, strict=True)
            updated = [each_node(select, flags.T, new.T, old.T).T for new, old in pairs]
        return updated, proceeds(updated)

    return repeat(graph, proceeds(operands[second:]), operands[second:], body)


def _scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """The numbers of constants and of carried values."""
    if "num_consts" in params:  # JAX 0.10
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


@rule("scan")
def _scan(graph: Graph, equation: Any, *operands: Nodes) -> list[Nodes]:
    params, length = equation.params, equation.params["length"]
    fixed, carried = _scan_counts(params)
    inputs = operands[fixed + carried :]
    avals = [var.aval for var in equation.outvars[carried:]]
    outputs = [zeros(graph, aval.shape, node_dtype(aval.dtype)) for aval in avals]

    def step(counter: Scalar, values: Sequence[Nodes]) -> list[Nodes]:
        position = length - 1 - counter if params["reverse"] else counter

        def row(x: Nodes) -> Window:
            offsets, size = np.arange(x[0].size).reshape(x.shape[1:]), x[0].size
            if position.known is None and size:
                return Window((position * size).node, offsets, None, -1)
            return Window(counter.like(0).node, offsets + (position.known or 0) * size, [0], -1)

        rows = [read(graph, x, [row(x)])[0] for x in inputs]
        results = run(graph, params["jaxpr"], [*operands[:fixed], *values[:carried], *rows])
        pairs = zip(values[carried:], results[carried:], strict=True)
        return [*results[:carried], *(write(graph, x, [(row(x), y)]) for x, y in pairs)]

    def body(values: list[Nodes]) -> tuple[list[Nodes], int]:
        counter = Scalar(graph, int(values[0]))
        updated = [np.array((counter + 1).node), *step(counter, values[1:])]
        return updated, (counter + 1 < length).node

    values, first = (
        [*operands[fixed : fixed + carried], *outputs],
        Scalar(graph, graph.scalar(0, INDEX)),
    )
    requested = params["unroll"] == 0 or params["unroll"] >= length
    if requested or length * _weight(params["jaxpr"]) <= _MAX_UNROLLED:
        for count in range(length):
            values = step(first + count, values)
        return values
    return repeat(graph, graph.scalar(True, BOOL), [np.array(first.node), *values], body)[1:]
