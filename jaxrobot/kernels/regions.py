"""Loops and branches in the scalar graph."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxrobot.kernels.graph import BOOL, Carry, Graph, Nodes, Region

Body = Callable[[list[Nodes]], tuple[Sequence[Nodes], int | None]]


def repeat(graph: Graph, enter: int, initial: Sequence[Nodes], body: Body) -> list[Nodes]:
    """Update `initial` by `body` if `enter` holds, and again while the body's condition holds.

    The body gives the new values and that condition, or None for a branch, which runs once.
    """
    if enter in graph.value and not graph.value[enter]:
        return list(initial)
    outer = graph.current
    region = graph.current = Region(outer, outer.depth + 1, enter)
    inner = [_new_carry(graph, "carry", values) for values in initial]
    updated, region.again = body(inner)
    ends: dict[int, int] = {}
    while found := [  # storing one carry can address another, whose value it takes
        i
        for i in range(len(inner))
        if i not in ends and _stays_in_memory(graph, inner[i], updated[i])
    ]:
        ends |= {i: graph.in_memory(updated[i]) for i in found}
    region.is_open, graph.current = False, outer
    starts = {i: graph.in_memory(initial[i]) for i in ends}
    region.node = graph.add_node("region", BOOL)
    graph.detail[region.node] = region

    results = []
    for i, values in enumerate(initial):
        if i in ends:
            result = _new_carry(graph, "result", values, (region.node,))
            arrays = int(inner[i].flat[0]) - 1, starts[i], ends[i], int(result.flat[0]) - 1
            region.carries.append(Carry(*arrays))
        else:
            scalars = zip(
                *(x.ravel().tolist() for x in (inner[i], values, updated[i])), strict=True
            )
            result = np.array([_carry_scalar(graph, region, *row) for row in scalars], np.int64)
        results.append(result.reshape(values.shape))
    return results


def _new_carry(graph: Graph, op: str, like: Nodes, args: tuple[int, ...] = ()) -> Nodes:
    if not like.size:
        return like
    array = graph.add_array(op, graph.dtype[like.flat[0]], like.size, args)
    return graph.elements(array).reshape(like.shape)


def _stays_in_memory(graph: Graph, inner: Nodes, updated: Nodes) -> bool:
    """Whether the body indexed this carry at run time. If not, it becomes separate scalars."""
    array = graph.array_of(updated)
    written = array is not None and graph.op[array] in ("store", "result")
    return written or graph.array_of(inner) in graph.addressed


def _carry_scalar(graph: Graph, region: Region, inner: int, initial: int, updated: int) -> int:
    graph.op[inner], graph.args[inner] = "carry", ()
    result = graph.add_node("result", graph.dtype[inner], (region.node,))
    region.carries.append(Carry(inner, initial, updated, result))
    return initial if updated in (inner, initial) else result
