"""Operations on the bits of floating-point Scalars."""

import numpy as np

from jaxrobot.kernels.scalar import Scalar, run_region, where


def copy_sign(magnitude: Scalar, sign: Scalar) -> Scalar:
    sign_bit = sign.like(-0.0).view("u")
    return (abs(magnitude).view("u") | (sign.view("u") & sign_bit)).view("f")


def is_negative(x: Scalar) -> Scalar:
    """Whether the sign bit is set, as it is in -0.0."""
    return x.view("i") < 0


def ordered_bits(x: Scalar) -> Scalar:
    """An integer that orders like `x`, from -NaN to NaN."""
    if x.dtype.kind != "f":
        return x
    bits = x.view("i")
    return where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def exponent(x: Scalar) -> Scalar:
    """floor(log2 |x|) of a normal number, as an integer."""
    info = np.finfo(x.dtype)
    return (abs(x).view("i") >> info.nmant) - (info.maxexp - 1)


def scale(x: Scalar, power: Scalar) -> Scalar:
    """x·2^power, in two factors so that neither overflows."""
    info, half = np.finfo(x.dtype), power >> 1
    for part in (half, power - half):
        x = x * ((part + (info.maxexp - 1)) << info.nmant).view("f")
    return x


def nearest_integer(x: Scalar, factor: float) -> tuple[Scalar, Scalar]:
    """round(x·factor) as a float and as an integer, for results below 2^(mantissa bits - 1)."""
    magic = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)  # adding it leaves no fractional bits
    shifted = x.fma(factor, magic)
    return shifted - magic, shifted.view("i") - magic.view("i")


def next_after(x: Scalar, towards: Scalar) -> Scalar:
    bits = x.view("i")
    stepped = where((towards > x) ^ (x < 0), bits + 1, bits - 1).view("f")
    from_zero = copy_sign(bits.like(1).view("f"), towards)
    moved = where(x.equals(towards), towards, where(x.equals(0), from_zero, stepped))
    return where(x.differs(x) | towards.differs(towards), np.nan, moved)


def remainder(x: Scalar, y: Scalar) -> Scalar:
    """C's fmod, exactly: long division, with almost a mantissa of the quotient in each pass."""
    size, divisor = abs(x), abs(y)
    defined = (size < np.inf) & (divisor > 0)

    def reduce(rest: Scalar) -> tuple[list[Scalar], Scalar]:
        excess = exponent(rest) - exponent(divisor) - (np.finfo(x.dtype).nmant - 3)
        step = scale(divisor, excess.apply("max", 0))
        rest = (-(rest / step).apply("floor")).fma(step, rest)
        rest = where(rest < 0, rest + step, rest)
        return [rest], rest >= divisor

    (rest,) = run_region(defined & (size >= divisor), [size], reduce)
    return where(defined, copy_sign(rest, x), np.nan)
