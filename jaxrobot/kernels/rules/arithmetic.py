"""Elementwise arithmetic, logic and conversion, with XLA's results in the corner cases."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from jaxrobot.kernels.graph import BOOL, Graph, Nodes
from jaxrobot.kernels.rules import floats
from jaxrobot.kernels.scalar import Scalar, each, each_node, where
from jaxrobot.kernels.unroll import result_dtype, rule, without_rule

_DIRECT = "add sub mul neg max min sqrt floor ceil lt le eq ne and or xor not".split()  # noqa: SIM905
_RENAMED = {"add_any": "add", "population_count": "ctpop", "clz": "ctlz"}
_ON_BOOLEANS = {"max": "or", "min": "and", "add": "or", "mul": "and"}


def operation(name: str, dtype: np.dtype) -> str:
    return _ON_BOOLEANS.get(name, name) if dtype == BOOL else name


@rule(*_DIRECT, *_RENAMED)
def _direct(graph: Graph, equation: JaxprEqn, *operands: Nodes) -> Nodes:
    name, dtype = equation.primitive.name, result_dtype(equation)
    if equation.params.get("out_dtype") is not None:
        operands = tuple(each(graph, lambda x: convert(x, dtype), x) for x in operands)
    op = operation(_RENAMED.get(name, name), dtype)
    return each_node(functools.partial(graph.apply, op), *operands)


def elementwise(*names: str) -> Callable[[Callable[..., Scalar]], Callable[..., Scalar]]:
    """Register a function of Scalars as the rule for primitives whose parameters do not matter."""

    def register(fn: Callable[..., Scalar]) -> Callable[..., Scalar]:
        rule(*names)(lambda graph, _, *operands: each(graph, fn, *operands))
        return fn

    return register


elementwise("gt")(lambda x, y: x > y)
elementwise("ge")(lambda x, y: x >= y)
elementwise("abs")(abs)
elementwise("square")(lambda x: x * x)
elementwise("one_minus_square")(lambda x: (1 + x) * (1 - x))
elementwise("fma", "fmuladd")(Scalar.fma)
elementwise("rsqrt")(lambda x: 1 / x.apply("sqrt"))
elementwise("clamp")(lambda low, x, high: x.clip(low, high))
elementwise("is_finite")(lambda x: abs(x) < np.inf)
elementwise("sign")(lambda x: where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x)))
elementwise("le_to")(lambda x, y: floats.ordered_bits(x) <= floats.ordered_bits(y))
elementwise("lt_to")(lambda x, y: floats.ordered_bits(x) < floats.ordered_bits(y))
elementwise("nextafter")(floats.next_after)


def _all_ones(x: Scalar) -> Scalar:
    return ~x.like(0)


def _safe_divisor(x: Scalar, y: Scalar) -> Scalar:
    """Dividing an integer by 0, or the lowest one by -1, would stop the process."""
    traps = y.equals(0)
    if y.dtype.kind == "i":
        traps |= x.equals(np.iinfo(x.dtype).min) & y.equals(-1)
    return where(traps, 1, y)


@elementwise("div")
def _divide(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "f":
        return x / y
    return where(y.equals(0), _all_ones(x), x / _safe_divisor(x, y))


@elementwise("rem")
def _remainder(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "f":
        return floats.remainder(x, y)
    return where(y.equals(0), x, x.apply("rem", _safe_divisor(x, y)))


def _shift(op: str, x: Scalar, count: Scalar) -> Scalar:
    last = 8 * x.dtype.itemsize - 1
    too_far = count.view("u") > last
    shifted = x.apply(op, where(too_far, last, count))
    return shifted if op == "ashr" else where(too_far, 0, shifted)


elementwise("shift_left")(functools.partial(_shift, "shl"))
elementwise("shift_right_logical")(functools.partial(_shift, "lshr"))
elementwise("shift_right_arithmetic")(functools.partial(_shift, "ashr"))


@rule("round")
def _round(graph: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    def away_from_zero(x: Scalar) -> Scalar:
        whole = abs(x).apply("floor")
        return floats.copy_sign(where(abs(x) - whole >= 0.5, whole + 1, whole), x)

    to_even = equation.params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN
    return each(graph, (lambda x: x.apply("rint")) if to_even else away_from_zero, x)


def integer_power(x: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        return 1 / integer_power(x, -exponent)
    if exponent == 0:
        return x.like(1)
    half = integer_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


@rule("integer_pow")
def _integer_power(graph: Graph, equation: JaxprEqn, x: Nodes) -> Nodes:
    return each(graph, lambda x: integer_power(x, equation.params["y"]), x)


@rule("select_n")
def _select(graph: Graph, _: JaxprEqn, which: Nodes, *cases: Nodes) -> Nodes:
    def pick(which: Scalar, result: Scalar, *others: Scalar) -> Scalar:
        for number, case in enumerate(others, 1):
            result = where(which if which.dtype == BOOL else which >= number, case, result)
        return result

    return each(graph, pick, which, *cases)


def convert(x: Scalar, dtype: np.dtype) -> Scalar:
    """`x.astype(dtype)`. A float saturates at the integer's range, and NaN becomes 0."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.cast(dtype)
    limits = np.iinfo(dtype)
    too_high = x >= float(limits.max + 1)
    in_range = where(x.differs(x) | too_high, 0, x).apply("max", float(limits.min))
    return where(too_high, limits.max, in_range.cast(dtype))


@rule("convert_element_type")
def _convert(graph: Graph, equation: Any, x: Nodes) -> Nodes:
    dtype = result_dtype(equation)
    if equation.invars[0].aval.dtype == dtype:
        return x
    return each(graph, lambda x: convert(x, dtype), x)


@rule("bitcast_convert_type")
def _bitcast(graph: Graph, equation: Any, x: Nodes) -> Nodes | list[Nodes]:
    dtype = result_dtype(equation)
    if equation.invars[0].aval.dtype.itemsize != dtype.itemsize:
        return without_rule(graph, equation, x)
    return each(graph, lambda x: x.view(dtype.kind), x)
