"""What each scalar operation means, on NumPy scalars: the graph folds constants with these."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np


def _fma(a: Any, b: Any, c: Any) -> Any:
    rounded_twice = a * b + c
    if not np.isfinite(rounded_twice):
        return rounded_twice
    return float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _unsigned(a: Any) -> Any:
    return a.view(f"u{a.itemsize}")


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "rem": np.fmod,
    "fma": _fma,
    "neg": operator.neg,
    "abs": abs,
    "max": np.maximum,
    "min": np.minimum,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": operator.lshift,
    "lshr": lambda a, n: _unsigned(a) >> _unsigned(n),
    "ashr": lambda a, n: a.view(f"i{a.itemsize}") >> n.view(f"i{n.itemsize}"),
    "ctpop": lambda a: int(_unsigned(a)).bit_count(),
    "ctlz": lambda a: 8 * a.itemsize - int(_unsigned(a)).bit_length(),
    "cast": lambda a: a,
}


def evaluate(op: str, values: list[Any], dtype: np.dtype) -> Any:
    """The result of `op` on constants, rounded and wrapped as the kernel would."""
    if op == "bitcast":
        return values[0].view(dtype)
    with np.errstate(all="ignore"):
        return np.asarray(_OPERATIONS[op](*values)).astype(dtype)[()]
