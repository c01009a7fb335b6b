"""Graph nodes with Python's operators, so that rules read like the formulas they implement."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxrobot.kernels.graph import Graph, Nodes
from jaxrobot.kernels.regions import repeat

Result = TypeVar("Result")


def _operator(op: str, swap: bool = False) -> Callable[["Scalar", Any], "Scalar"]:
    def method(self: "Scalar", other: Any) -> "Scalar":
        return self.like(other).apply(op, self) if swap else self.apply(op, other)

    return method


class Scalar:
    """One value of a kernel. A plain number beside it takes its type."""

    __slots__ = ("graph", "node")
    __array_ufunc__ = None  # a NumPy scalar on the left defers to the reflected operator

    def __init__(self, graph: Graph, node: int) -> None:
        self.graph, self.node = graph, node

    @property
    def dtype(self) -> np.dtype:
        return self.graph.dtype[self.node]

    @property
    def known(self) -> Any:
        """The value if it is a constant, else None."""
        return self.graph.value.get(self.node)

    def like(self, value: Any) -> "Scalar":
        if isinstance(value, Scalar):
            return value
        return Scalar(self.graph, self.graph.scalar(value, self.dtype))

    def apply(self, op: str, *others: Any) -> "Scalar":
        nodes = (self.like(other).node for other in others)
        return Scalar(self.graph, self.graph.apply(op, self.node, *nodes))

    def cast(self, dtype: Any) -> "Scalar":
        return Scalar(self.graph, self.graph.apply("cast", self.node, dtype=np.dtype(dtype)))

    def view(self, kind: str) -> "Scalar":
        """The same bits as a float ("f"), a signed ("i") or an unsigned ("u") integer."""
        dtype = np.dtype(f"{kind}{self.dtype.itemsize}")
        return Scalar(self.graph, self.graph.apply("bitcast", self.node, dtype=dtype))

    def fma(self, factor: Any, term: Any) -> "Scalar":
        """`self * factor + term`, rounded once."""
        return self.apply("fma", factor, term)

    def clip(self, low: Any, high: Any) -> "Scalar":
        return self.apply("max", low).apply("min", high)

    def lookup(self, table: np.ndarray) -> "Scalar":
        array = self.graph.in_memory(self.graph.constant(table))
        return Scalar(self.graph, self.graph.load(array, self.cast(np.int32).node, 0))

    def __neg__(self) -> "Scalar":
        return self.apply("neg")

    def __abs__(self) -> "Scalar":
        return self.apply("abs")

    def __invert__(self) -> "Scalar":
        return self.apply("not")

    def __rshift__(self, count: Any) -> "Scalar":
        return self.apply("ashr" if self.dtype.kind == "i" else "lshr", count)

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__ = _operator("shl")
    equals, differs = _operator("eq"), _operator("ne")


def where(condition: Scalar, yes: Any, no: Any) -> Scalar:
    """`yes if condition else no`. One of the two must be a Scalar."""
    typed = yes if isinstance(yes, Scalar) else no
    node = condition.graph.apply(
        "select", condition.node, typed.like(yes).node, typed.like(no).node
    )
    return Scalar(condition.graph, node)


def run_region(
    enter: Scalar,
    initial: Sequence[Scalar],
    body: Callable[..., tuple[Sequence[Scalar], Scalar | None]],
) -> list[Scalar]:
    """`regions.repeat` on scalars."""
    graph = enter.graph

    def on_nodes(carried: list[Nodes]) -> tuple[list[Nodes], int | None]:
        updated, again = body(*(Scalar(graph, int(node)) for node in carried))
        return [np.array(x.node) for x in updated], None if again is None else again.node

    results = repeat(graph, enter.node, [np.array(x.node) for x in initial], on_nodes)
    return [Scalar(graph, int(node)) for node in results]


def shared(fn: Callable[[Scalar], Result]) -> Callable[[Scalar], Result]:
    """Build `fn(x)` once. The graph shares repeated operations by itself, but not regions."""

    def build_once(x: Scalar) -> Result:
        memo, key = x.graph.memo, (fn, x.node)
        if key not in memo or not memo[key][0].is_open:
            memo[key] = x.graph.current, fn(x)
        return memo[key][1]

    return build_once


def wrap(graph: Graph, nodes: Nodes) -> np.ndarray:
    """An object array of Scalars."""
    scalars = np.empty(nodes.size, object)
    scalars[:] = [Scalar(graph, node) for node in nodes.ravel().tolist()]
    return scalars.reshape(nodes.shape)


def unwrap(scalars: Any) -> Nodes:
    scalars = np.asarray(scalars, object)
    return np.array([x.node for x in scalars.flat], np.int64).reshape(scalars.shape)


def each(graph: Graph, fn: Callable[..., Scalar], *arrays: Nodes) -> Nodes:
    """`fn` on the scalars of broadcast arrays."""
    return each_node(lambda *nodes: fn(*(Scalar(graph, node) for node in nodes)).node, *arrays)


def each_node(fn: Callable[..., int], *arrays: Nodes) -> Nodes:
    broadcast = np.broadcast_arrays(*arrays)
    if broadcast[0].size > 30:  # a large array is mostly zeros and other repeats
        fn = functools.cache(fn)
    nodes = list(map(fn, *(array.ravel().tolist() for array in broadcast)))
    return np.array(nodes, np.int64).reshape(broadcast[0].shape)
