"""A function of one episode's flat arrays, and the programs that are its derivatives."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import partial_eval as pe

from jaxrobot.kernels.rules.control import callee

Flags = tuple[bool, ...]
Item = TypeVar("Item")


class Batch(NamedTuple):
    """The episodes of a call. All calls under `vmap` share one kernel, whatever their size."""

    size: int = 1
    is_mapped: bool = False


def merge(flags: Flags, chosen: Iterable[Item], others: Iterable[Item]) -> list[Item]:
    """The inverse of splitting a list by `flags`."""
    sources = iter(others), iter(chosen)
    return [next(sources[flag]) for flag in flags]


def pick(flags: Flags, items: Iterable[Item], wanted: bool = True) -> list[Item]:
    return [item for flag, item in zip(flags, items, strict=True) if flag == wanted]


def varying_axes(value: Any) -> frozenset[Any]:
    """The axes of an enclosing `shard_map` along which a value differs."""
    return jax.typeof(value).manual_axis_type.varying


def unvarying(aval: Any) -> Any:
    """The type of one device's share. Programs are traced on these, and know of no devices."""
    return aval.update(manual_axis_type=aval.manual_axis_type.update(varying=frozenset()))


def _is_inexact(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, jnp.inexact)


def _without_dead_code(closed: core.ClosedJaxpr) -> core.ClosedJaxpr:
    jaxpr, _ = pe.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    return core.ClosedJaxpr(jaxpr, closed.consts)


class Program:
    """What a kernel computes. It is traced only once it has to be compiled or inlined.

    That laziness matters: reverse mode builds a tangent program only in order to transpose it.
    """

    def __init__(
        self,
        name: str,
        fn: Callable[..., Sequence[Any]],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> None:
        self.name, self.fn = name, fn
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.source: tuple[Program, Flags, Flags] | None = None  # of a tangent program
        self.tangent = functools.cache(self._tangent)
        self.transposed = functools.cache(self._transposed)

    @classmethod
    def from_jaxpr(cls, name: str, jaxpr: core.ClosedJaxpr) -> "Program":
        jaxpr = _without_dead_code(jaxpr)
        program = cls(name, core.jaxpr_as_fun(jaxpr), jaxpr.in_avals, jaxpr.out_avals)
        program.jaxpr = jaxpr
        return program

    def __repr__(self) -> str:
        return self.name

    @functools.cached_property
    def jaxpr(self) -> core.ClosedJaxpr:
        return _without_dead_code(jax.make_jaxpr(self.fn)(*self.inputs))

    def _restricted(self, values: Sequence[Any], varied: Flags, kept: Flags) -> Callable[..., Any]:
        """`fn` as a function of its varied inputs, with only the kept results."""
        fixed = pick(varied, values, False)
        return lambda *chosen: pick(kept, self.fn(*merge(varied, chosen, fixed)))

    def _tangent(self, varied: Flags) -> tuple["Program", Flags]:
        """The program (inputs, tangents of the varied ones) -> tangents, and which results move."""
        reached = _reach(self.jaxpr, varied)
        moving = tuple(map(bool, map(min, reached, map(_is_inexact, self.outputs))))

        def push(*args: Any) -> Sequence[Any]:
            values, tangents = args[: len(varied)], args[len(varied) :]
            fn = self._restricted(values, varied, moving)
            return jax.jvp(fn, pick(varied, values), list(tangents))[1]

        inputs = *self.inputs, *pick(varied, self.inputs)
        program = Program(f"jvp({self.name})", push, inputs, pick(moving, self.outputs))
        program.source = self, varied, moving
        return program, moving

    def _transposed(self, linear: Flags, given: Flags) -> "Program":
        """The program (other inputs, given cotangents) -> cotangents of the linear inputs."""
        known, unknown = pick(linear, self.inputs, False), pick(linear, self.inputs)

        def pull(*args: Any) -> Sequence[Any]:
            values = merge(linear, (jnp.zeros(x.shape, x.dtype) for x in unknown), args)
            program, varied, kept = self, linear, given
            if self.source:  # from the original, since a custom_vjp has no forward derivative
                program, varied, moving = self.source
                values, unmoved = values[: len(varied)], itertools.repeat(False)
                varied = tuple(merge(varied, linear[len(varied) :], unmoved))
                kept = tuple(merge(moving, given, unmoved))
            _, back = jax.vjp(program._restricted(values, varied, kept), *pick(varied, values))
            return back(list(args[len(known) :]))

        inputs = *known, *pick(given, self.outputs)
        return Program(f"transpose({self.name})", pull, inputs, unknown)


def _reach(program: Any, varied: Sequence[bool]) -> list[bool]:
    """Which results can have a derivative with respect to the varied inputs."""
    jaxpr = getattr(program, "jaxpr", program)
    reached = set(pick(tuple(varied), jaxpr.invars))

    def flags(variables: Sequence[Any]) -> list[bool]:
        return [not isinstance(var, core.Literal) and var in reached for var in variables]

    for equation in jaxpr.eqns:
        inputs, name = flags(equation.invars), equation.primitive.name
        if name == "jit" and any(inputs):
            reached.update(pick(tuple(_reach(callee(equation), inputs)), equation.outvars))
        elif name != "stop_gradient" and any(inputs):
            reached.update(var for var in equation.outvars if _is_inexact(var.aval))
    return flags(jaxpr.outvars)
