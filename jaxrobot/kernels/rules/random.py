"""JAX's default random numbers (Threefry-2x32), bit for bit."""

import math

import numpy as np
from jax.extend.core import JaxprEqn

from jaxrobot.kernels.graph import Graph, Nodes
from jaxrobot.kernels.rules.arithmetic import elementwise
from jaxrobot.kernels.scalar import Scalar, each
from jaxrobot.kernels.unroll import KEY, result_dtype, rule

_WORD = np.dtype(np.uint32)
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def _join(first: Scalar, second: Scalar) -> Scalar:
    return first.cast(KEY) | (second.cast(KEY) << 32)


def _words(key: Scalar) -> tuple[Scalar, Scalar]:
    return key.cast(_WORD), (key >> 32).cast(_WORD)


def _threefry(key: Scalar, counter: Scalar) -> tuple[Scalar, Scalar]:
    """The twenty rounds of Salmon et al. (2011), on the block (0, counter)."""
    first, second = _words(key)
    schedule = (first, second, first ^ second ^ _PARITY)
    x, y = first, counter.cast(_WORD) + second
    for group in range(1, 6):
        for bits in _ROTATIONS[1 - group % 2]:
            x += y
            y = ((y << bits) | (y >> (32 - bits))) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + group
    return x, y


def _with_counters(graph: Graph, keys: Nodes, shape: tuple[int, ...]) -> tuple[Nodes, Nodes]:
    graph.reserve(100 * keys.size * math.prod(shape))
    counters = graph.constant(np.arange(math.prod(shape), dtype=_WORD).reshape(shape))
    return keys.reshape(keys.shape + (1,) * len(shape)), counters


@elementwise("random_fold_in")
def _fold_in(key: Scalar, data: Scalar) -> Scalar:
    return _join(*_threefry(key, data))


@rule("random_split")
def _split(graph: Graph, equation: JaxprEqn, keys: Nodes) -> Nodes:
    return each(graph, _fold_in, *_with_counters(graph, keys, equation.params["shape"]))


@rule("random_bits")
def _bits(graph: Graph, equation: JaxprEqn, keys: Nodes) -> Nodes:
    dtype = result_dtype(equation)

    def bits(key: Scalar, counter: Scalar) -> Scalar:
        high, low = _threefry(key, counter)
        return _join(low, high) if dtype == KEY else (high ^ low).cast(dtype)

    return each(graph, bits, *_with_counters(graph, keys, equation.params["shape"]))


@rule("random_seed")
def _seed(graph: Graph, equation: JaxprEqn, seeds: Nodes) -> Nodes:
    def key(seed: Scalar) -> Scalar:
        high = seed.apply("lshr", 32) if seed.dtype.itemsize == 8 else seed.like(0)
        return _join(high.cast(_WORD), seed.cast(_WORD))

    result_dtype(equation)  # refuses other generators
    return each(graph, key, seeds)


@rule("random_wrap")
def _wrap(graph: Graph, equation: JaxprEqn, words: Nodes) -> Nodes:
    result_dtype(equation)
    return each(graph, _join, words[..., 0], words[..., 1])


@rule("random_unwrap")
def _unwrap(graph: Graph, _: JaxprEqn, keys: Nodes) -> Nodes:
    first = each(graph, lambda key: _words(key)[0], keys)
    return np.stack([first, each(graph, lambda key: _words(key)[1], keys)], -1)
