"""Elementary functions from arithmetic alone, so that they vectorise and agree across devices."""

import functools
import math
from fractions import Fraction

import numpy as np
import scipy.special

from jaxrobot.kernels.rules import floats
from jaxrobot.kernels.rules.arithmetic import elementwise, integer_power
from jaxrobot.kernels.rules.floats import copy_sign
from jaxrobot.kernels.rules.series import interpolate, taylor
from jaxrobot.kernels.scalar import Scalar, run_region, shared, where

_DIGITS = 1300  # binary digits of π: enough to reduce the largest float64


def _arc_cotangent(x: int, sign: int) -> Fraction:
    """atan(1/x) for sign -1 and atanh(1/x) for sign 1, to `_DIGITS` binary digits."""
    one = 1 << _DIGITS
    terms = (sign**n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(_DIGITS // 3))
    return Fraction(sum(terms), one)


_PI = 16 * _arc_cotangent(5, -1) - 4 * _arc_cotangent(239, -1)
_LN2 = 2 * _arc_cotangent(3, 1)


@functools.cache
def _parts(constant: Fraction, dtype: np.dtype, count: int) -> tuple[float, ...]:
    """Floats of falling size whose sum is nearly `constant`."""
    head = float(dtype.type(float(constant)))
    return (head, *_parts(constant - Fraction(head), dtype, count - 1)) if count else ()


def _subtract_multiple(x: Scalar, multiple: Scalar, constant: Fraction, count: int) -> Scalar:
    for part in _parts(constant, x.dtype, count):
        x = multiple.fma(-part, x)
    return x


def _sqrt(x: Scalar) -> Scalar:
    return x.apply("sqrt")


def _expm1_near_zero(x: Scalar) -> Scalar:
    return x * taylor(x, lambda n: 1 / math.factorial(n + 1), 0.35)


def _exp_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """(r, k) with exp(x) = (1 + r)·2^k."""
    limit = 1.25 * np.finfo(x.dtype).maxexp * math.log(2)
    x = x.clip(-limit, limit)
    multiple, power = floats.nearest_integer(x, 1 / math.log(2))
    return _expm1_near_zero(_subtract_multiple(x, multiple, _LN2, 2)), power


@elementwise("exp")
def exp(x: Scalar) -> Scalar:
    rest, power = _exp_parts(x)
    return floats.scale(1 + rest, power)


@elementwise("expm1")
def expm1(x: Scalar) -> Scalar:
    rest, power = _exp_parts(x)
    return where(power.equals(0), rest, floats.scale(1 + rest, power) - 1)


@elementwise("exp2")
def _exp2(x: Scalar) -> Scalar:
    limit = 1.25 * np.finfo(x.dtype).maxexp
    x = x.clip(-limit, limit)
    whole, power = floats.nearest_integer(x, 1.0)
    return floats.scale(1 + _expm1_near_zero((x - whole) * math.log(2)), power)


def _log_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """(k, r) with log(x) = k·log(2) + r and |r| ≤ log(2)/2, for a positive normal x."""
    digits = np.finfo(x.dtype).nmant
    power = (x.view("i") - x.like(math.sqrt(0.5)).view("i")) >> digits
    mantissa = (x.view("i") - (power << digits)).view("f")
    s = (mantissa - 1) / (mantissa + 1)
    rest = s * taylor(s * s, lambda n: 2 / (2 * n + 1), 0.03)
    return power.cast(np.int32).cast(x.dtype), rest


def _with_log_limits(x: Scalar, logarithm: Scalar) -> Scalar:
    special = where(x.equals(0), -np.inf, where(x < 0, np.nan, x))
    return where((x > 0) & (x < np.inf), logarithm, special)


@elementwise("log")
def log(x: Scalar) -> Scalar:
    power, rest = _log_parts(x)
    return _with_log_limits(x, power.fma(math.log(2), rest))


@elementwise("log2")
def _log2(x: Scalar) -> Scalar:
    power, rest = _log_parts(x)
    return _with_log_limits(x, rest.fma(1 / math.log(2), power))


@elementwise("log1p")
def log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + where((rounded > 0) & (rounded < np.inf), lost, 0)


@elementwise("pow")
def _power(x: Scalar, y: Scalar) -> Scalar:
    y = y.cast(x.dtype)
    if y.known is not None and abs(y.known) <= 8 and y.known == int(y.known):
        return integer_power(x, int(y.known))
    # The large part of y·log2|x| keeps its rounding error, which the exponential would magnify.
    power, rest = _log_parts(abs(x))
    head = y * power
    whole = head.apply("rint")
    tail = y.fma(rest * (1 / math.log(2)), y.fma(power, -whole))
    carried = tail.apply("rint")
    limit = 1.25 * np.finfo(x.dtype).maxexp
    _, shift = floats.nearest_integer((whole + carried).clip(-limit, limit), 1.0)
    precise = floats.scale(_exp2(tail - carried), shift)
    rough = y * _log2(abs(x))
    size = where(abs(rough) < limit, precise, _exp2(rough))

    is_whole = y.apply("floor").equals(y)
    is_odd = is_whole & (y * 0.5).apply("floor").differs(y * 0.5)
    signed = where(floats.is_negative(x) & is_odd, -size, size)
    result = where((x < 0) & (x > -np.inf) & ~is_whole, np.nan, signed)
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(np.inf))
    return where(is_one, 1, result)


@elementwise("cbrt")
def _cube_root(x: Scalar) -> Scalar:
    size = abs(x)
    guess = _exp2(_log2(size) * (1 / 3))
    polished = guess + (size / (guess * guess) - guess) * (1 / 3)
    return copy_sign(where((size > 0) & (size < np.inf), polished, size), x)


@functools.cache
def _turn_tables(dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """For each exponent, the turns in one unit of the mantissa: in fixed point, and the rest."""
    info, width = np.finfo(dtype), 8 * dtype.itemsize
    radian = int(2 ** (2 * _DIGITS) / (2 * _PI))
    shifts = [2 * _DIGITS + info.nmant - width - 128 - power for power in range(info.maxexp + 1)]
    turns = [radian >> shift for shift in shifts]
    fixed = np.array([(turn >> 128) % 2**width for turn in turns], f"u{dtype.itemsize}")
    rests = [_parts(Fraction(turn % 2**128, 2**128), dtype, 2) for turn in turns]
    return fixed, *np.array(rests, dtype).T


def _reduce_large_angle(x: Scalar) -> tuple[Scalar, Scalar]:
    """Payne and Hanek's reduction: whole turns leave through the overflow of an integer product."""
    info, width = np.finfo(x.dtype), 8 * x.dtype.itemsize
    power = floats.exponent(x).apply("max", 0)
    fixed, rest, residue = (power.lookup(table) for table in _turn_tables(x.dtype))
    mantissa = (x.view("u") & (2**info.nmant - 1)) | 2**info.nmant
    phase = (mantissa * fixed).view("i")
    size = mantissa.view("i").cast(x.dtype)
    coarse = (size * rest).apply("floor")
    fine = size.fma(residue, size.fma(rest, -coarse))
    phase = phase + coarse.cast(phase.dtype)
    quarters = (phase + 2 ** (width - 3)) >> (width - 2)
    units = (phase - (quarters << (width - 2))).cast(x.dtype) + fine
    angle = where(abs(x) < np.inf, units * (2 * math.pi / 2**width), np.nan)
    return where(x < 0, -angle, angle), where(x < 0, -quarters, quarters)


@shared
def _sine_and_cosine(x: Scalar) -> tuple[Scalar, Scalar]:
    multiple, quarters = floats.nearest_integer(x, 2 / math.pi)
    angle = _subtract_multiple(x, multiple, _PI / 2, 3)
    is_large = abs(x) > 2.0 ** (np.finfo(x.dtype).nmant - 6)
    angle, quarters = run_region(
        is_large, [angle, quarters], lambda *_: (_reduce_large_angle(x), None)
    )
    square, radius = angle * angle, (math.pi / 4) ** 2
    sine = angle * taylor(square, lambda n: (-1) ** n / math.factorial(2 * n + 1), radius)
    cosine = taylor(square, lambda n: (-1) ** n / math.factorial(2 * n), radius)

    def with_sign(value: Scalar, quarters: Scalar) -> Scalar:
        sign_bit = (quarters & 2) << (8 * x.dtype.itemsize - 2)
        return (value.view("i") ^ sign_bit).view("f")

    odd = (quarters & 1).differs(0)
    return (
        with_sign(where(odd, cosine, sine), quarters),
        with_sign(where(odd, sine, cosine), quarters + 1),
    )


elementwise("sin")(lambda x: _sine_and_cosine(x)[0])
elementwise("cos")(lambda x: _sine_and_cosine(x)[1])
elementwise("tan")(lambda x: Scalar.__truediv__(*_sine_and_cosine(x)))


def _arc_tangent_ratio(square: np.ndarray) -> np.ndarray:
    return np.arctan(np.sqrt(square)) / np.sqrt(square)


@elementwise("atan2")
def _atan2(y: Scalar, x: Scalar) -> Scalar:
    small, large = abs(x).apply("min", abs(y)), abs(x).apply("max", abs(y))
    ratio = where(large.equals(0), 0, where(small.equals(large), 1, small / large))
    angle = ratio * interpolate(ratio * ratio, _arc_tangent_ratio, 0.0, 1.0)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return copy_sign(where(floats.is_negative(x), math.pi - angle, angle), y)


elementwise("atan")(lambda x: _atan2(x, x.like(1)))
elementwise("asin")(lambda x: _atan2(x, _sqrt((1 - x) * (1 + x))))
elementwise("acos")(lambda x: _atan2(_sqrt((1 - x) * (1 + x)), x))
elementwise("logistic")(lambda x: 1 / (1 + exp(-x)))
elementwise("atanh")(lambda x: copy_sign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x))


@elementwise("tanh")
def _tanh(x: Scalar) -> Scalar:
    shrunk = expm1(-2 * abs(x))
    return copy_sign(shrunk / (shrunk + 2), x)


@elementwise("cosh")
def _cosh(x: Scalar) -> Scalar:
    rest, power = _exp_parts(abs(x))
    half = floats.scale(1 + rest, power - 1)
    return half + 0.25 / half


@elementwise("sinh")
def _sinh(x: Scalar) -> Scalar:
    return _tanh(x) * _cosh(x)


@elementwise("asinh")
def _asinh(x: Scalar) -> Scalar:
    size = abs(x)
    moderate = log1p(size + size * size / (1 + _sqrt(1 + size * size)))
    return copy_sign(where(size > 1e9, log(size) + math.log(2), moderate), x)


@elementwise("acosh")
def _acosh(x: Scalar) -> Scalar:
    moderate = log1p((x - 1) + _sqrt(x - 1) * _sqrt(x + 1))
    return where(x > 1e9, log(x) + math.log(2), moderate)


def _erf_ratio(square: np.ndarray) -> np.ndarray:
    return scipy.special.erf(np.sqrt(square)) / np.sqrt(square)


def _scaled_erfc(t: np.ndarray) -> np.ndarray:
    return scipy.special.erfcx(3 / t - 3) / t


@elementwise("erfc")
def _erfc(x: Scalar) -> Scalar:
    size = abs(x).apply("min", 30)
    t, square = 3 / (3 + size), size * size
    gaussian = exp(-square) * (1 - size.fma(size, -square))
    tail = gaussian * t * interpolate(t, _scaled_erfc, 3 / 33, 1.0)
    return where(x < 0, 2 - tail, tail)


@elementwise("erf")
def _erf(x: Scalar) -> Scalar:
    near_zero = x * interpolate(x * x, _erf_ratio, 0.0, 1.0)
    return where(abs(x) < 1, near_zero, copy_sign(1 - _erfc(abs(x)), x))


def _inverse_erf_ratio(depth: np.ndarray) -> np.ndarray:
    """erfinv(x)/x, where depth² = -log(1 - x²)."""
    x = np.sqrt(-np.expm1(-(depth**2)))
    tail = scipy.special.erfcinv(np.exp(-(depth**2)) / (1 + x))
    return np.where(x < 0.5, scipy.special.erfinv(x), tail) / x


@elementwise("erf_inv")
def _inverse_erf(x: Scalar) -> Scalar:
    depth = _sqrt(abs(log((1 - x) * (1 + x))))
    deepest = math.sqrt(-math.log(np.finfo(x.dtype).eps / 2))
    centre = interpolate(depth, _inverse_erf_ratio, 0.0, 2.0)
    ratio = where(depth < 2, centre, interpolate(depth, _inverse_erf_ratio, 2.0, deepest))
    return x * where(abs(x).equals(1), np.inf, ratio)
