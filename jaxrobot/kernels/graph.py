"""The scalar graph: one node for each arithmetic operation of one episode.

An array of the traced function is a NumPy array of node numbers, so reshaping, slicing and
indexing by constants cost nothing at run time. Only an array that is indexed at run time becomes
an *array node*, which lives in memory. Its scalars are `element` nodes that follow it directly.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrobot.kernels.folding import evaluate

Nodes = NDArray[np.int64]

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)
MAX_NODES = 4_000_000
_MAX_FOLDED_CONSTANT = 4096  # a larger constant is data, such as a height field
_COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
_COMMUTATIVE = frozenset({"add", "mul", "max", "min", "eq", "ne", "and", "or", "xor"})


class UnsupportedError(Exception):
    """The function cannot become a kernel, and runs as plain JAX."""


@dataclasses.dataclass
class Carry:
    """A scalar or array that a region updates: `inner` inside it, `result` after it."""

    inner: int
    initial: int
    updated: int
    result: int


@dataclasses.dataclass(eq=False)
class Region:
    """Nodes that run once if `enter` holds, and then for as long as `again` holds."""

    parent: "Region | None" = None
    depth: int = 0
    enter: int = -1
    again: int | None = None
    node: int = -1
    is_open: bool = True
    carries: list[Carry] = dataclasses.field(default_factory=list)


class Graph:
    """Nodes in the order of their creation, with constants folded and repeats shared."""

    def __init__(self) -> None:
        self.op: list[str] = []
        self.dtype: list[np.dtype] = []
        self.args: list[tuple[int, ...]] = []
        self.region: list[Region] = []
        self.value: dict[int, Any] = {}  # constants
        self.size: dict[int, int] = {}  # array nodes
        self.detail: dict[int, Any] = {}  # an input's number, a table's data, an offset, a region
        self.addressed: set[int] = set()  # array nodes that are needed in memory
        self.memo: dict[tuple[Any, int], tuple[Region, Any]] = {}
        self.root = self.current = Region()
        self._known: dict[tuple[Any, ...], int] = {}

    def add_node(
        self, op: str, dtype: np.dtype, args: tuple[int, ...] = (), region: Region | None = None
    ) -> int:
        self.op.append(op)
        self.dtype.append(dtype)
        self.args.append(args)
        self.region.append(region or self.current)
        return len(self.op) - 1

    def reserve(self, count: int) -> None:
        """Refuse early what would unroll past the limit."""
        if len(self.op) + count > MAX_NODES:
            raise UnsupportedError(f"it unrolls to more than {MAX_NODES:,} scalar operations")

    def scalar(self, value: Any, dtype: np.dtype) -> int:
        number = dtype.type(value)
        key = (dtype, number.tobytes())
        if (node := self._known.get(key)) is None:
            node = self._known[key] = self.add_node("const", dtype, (), self.root)
            self.value[node] = number
        return node

    def constant(self, data: np.ndarray) -> Nodes:
        if data.size <= _MAX_FOLDED_CONSTANT or not data.any():
            bits, inverse = np.unique(data.ravel().view(f"u{data.itemsize}"), return_inverse=True)
            nodes = [self.scalar(value, data.dtype) for value in bits.view(data.dtype)]
            return np.array(nodes, np.int64)[inverse].reshape(data.shape)
        return self.elements(self._table(data.ravel())).reshape(data.shape)

    def is_constant(self, nodes: Nodes) -> bool:
        return all(node in self.value for node in nodes.ravel().tolist())

    def constant_value(self, nodes: Nodes, dtype: np.dtype) -> np.ndarray:
        values = [self.value[node] for node in nodes.ravel().tolist()]
        return np.array(values, dtype).reshape(nodes.shape)

    def apply(self, op: str, *args: int, dtype: np.dtype | None = None) -> int:
        """The node for `op(*args)`. Its type is that of the last argument, unless given."""
        if dtype is None:
            dtype = BOOL if op in _COMPARISONS else self.dtype[args[-1]]
        value = self.value
        if op == "select":
            simpler = self._simplify_select(*args)
        elif args[0] in value and args[-1] in value and args[len(args) // 2] in value:
            if (simpler := self._known.get(key := (op, dtype, args))) is None:
                folded = evaluate(op, [value[node] for node in args], dtype)
                simpler = self._known[key] = self.scalar(folded, dtype)
        elif len(args) == 2:
            if op in _COMMUTATIVE and (
                args[0] in value or (args[0] > args[1] and args[1] not in value)
            ):
                args = args[::-1]
            simpler = self._simplify_binary(op, args[0], args[1], dtype)
        else:
            simpler = self._simplify_unary(op, args[0], dtype)
        return self._shared(op, dtype, args) if simpler is None else simpler

    def _shared(self, op: str, dtype: np.dtype, args: tuple[int, ...], offset: int = 0) -> int:
        key = (op, dtype, args, offset)
        node = self._known.get(key)
        if node is None or not self.region[node].is_open:
            node = self._known[key] = self.add_node(op, dtype, args)
        return node

    def _simplify_select(self, condition: int, yes: int, no: int) -> int | None:
        if condition in self.value:
            return yes if self.value[condition] else no
        if self.op[condition] == "not":
            return self.apply("select", self.args[condition][0], no, yes)
        if yes == no or self.value.get(yes) == self.value.get(no) == 0:  # zeros of either sign
            return yes
        if self.dtype[yes] == BOOL:
            otherwise = self.apply("and", self.apply("not", condition), no)
            return self.apply("or", self.apply("and", condition, yes), otherwise)
        return None

    def _simplify_unary(self, op: str, a: int, dtype: np.dtype) -> int | None:
        if op in ("cast", "bitcast") and self.dtype[a] == dtype:
            return a
        if op in ("neg", "not") and self.op[a] == op:
            return self.args[a][0]
        if op == "abs" and self.op[a] == "neg":
            return self.apply("abs", self.args[a][0])
        return None

    def _simplify_binary(self, op: str, a: int, b: int, dtype: np.dtype) -> int | None:
        if b in self.value:
            simpler = self._simplify_with_constant(op, a, b, dtype)
            if simpler is not None:
                return simpler
        elif self.value.get(a) == 0 and op in ("sub", "div"):
            return self.apply("neg", b) if op == "sub" else a
        # Signs move outwards and into sums, where they are free.
        if op in ("add", "sub") and self.op[b] == "neg":
            return self.apply("sub" if op == "add" else "add", a, self.args[b][0])
        if op == "add" and self.op[a] == "neg":
            return self.apply("sub", b, self.args[a][0])
        if op == "mul" and self.op[a] == "neg":
            return self.apply("neg", self.apply(op, self.args[a][0], b))
        if op == "mul" and self.op[b] == "neg":
            return self.apply("neg", self.apply(op, a, self.args[b][0]))
        return a if a == b and op in ("max", "min", "and", "or") else None

    def _simplify_with_constant(self, op: str, a: int, b: int, dtype: np.dtype) -> int | None:
        number = self.value[b].item()
        if number == 0 and op in ("mul", "and"):
            return self.scalar(0, dtype)  # structural zeros are what makes kernels sparse
        if number == 0 and op in ("add", "sub", "or", "xor", "shl", "lshr", "ashr"):
            return a
        if number == 1 and op in ("mul", "div"):
            return a
        if number is True and op in ("and", "or"):
            return a if op == "and" else b
        if number == -1 and op == "mul":
            return self.apply("neg", a)
        if (op, number) in (("max", -math.inf), ("min", math.inf)):
            return a
        if op == "div" and dtype.kind == "f" and abs(number) in (2, 4, 8, 0.5, 0.25):
            return self.apply("mul", a, self.scalar(1 / number, dtype))
        return None

    def add_array(
        self,
        op: str,
        dtype: np.dtype,
        size: int,
        args: tuple[int, ...] = (),
        detail: Any = None,
        region: Region | None = None,
    ) -> int:
        array = self.add_node(op, dtype, args, region)
        self.size[array], self.detail[array] = size, detail
        return array

    def _table(self, data: np.ndarray) -> int:
        return self.add_array("table", data.dtype, data.size, detail=data, region=self.root)

    def elements(self, array: int) -> Nodes:
        """The scalars of the array node that was added last."""
        assert array == len(self.op) - 1
        size = self.size[array]
        self.reserve(size)
        self.op += ["element"] * size
        self.dtype += [self.dtype[array]] * size
        self.args += [(array,)] * size
        self.region += [self.region[array]] * size
        return np.arange(array + 1, array + 1 + size)

    def array_of(self, nodes: Nodes) -> int | None:
        """The array node that holds exactly these scalars, in this order, if there is one."""
        array = int(nodes.flat[0]) - 1 if nodes.size else -1
        if self.size.get(array) != nodes.size or self.args[array + 1] != (array,):
            return None
        return array if (nodes.ravel() - array - 1 == np.arange(nodes.size)).all() else None

    def in_memory(self, nodes: Nodes) -> int:
        """An array node with these scalars, filled outside every loop that does not change them."""
        if (array := self.array_of(nodes)) is not None:
            self.addressed.add(array)
            return array
        scalars = tuple(nodes.ravel().tolist())
        if (array := self._known.get(scalars)) is None:
            dtype = self.dtype[scalars[0]]
            if self.is_constant(nodes):
                array = self._table(self.constant_value(nodes.ravel(), dtype))
            else:
                region = max((self.region[node] for node in scalars), key=lambda r: r.depth)
                array = self.add_array("pack", dtype, nodes.size, scalars, region=region)
            self._known[scalars] = array
        return array

    def load(self, array: int, index: int, offset: int) -> int:
        """`array[index + offset]`, which must be in bounds."""
        node = self._shared("load", self.dtype[array], (array, index), offset)
        self.detail[node] = offset
        return node

    def store(self, array: int, index: int, offsets: Sequence[int], values: Sequence[int]) -> int:
        """A new array with `values` at `index + offsets`. It is updated in place where possible."""
        args = (array, index, *values)
        return self.add_array("store", self.dtype[array], self.size[array], args, tuple(offsets))
