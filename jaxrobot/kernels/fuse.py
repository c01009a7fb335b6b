"""`fuse`: one episode's JAX function as a single native kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxrobot.kernels import lowering, primitive
from jaxrobot.kernels.program import Batch, Program, merge, pick, unvarying, varying_axes

Function = TypeVar("Function", bound=Callable[..., Any])


def fuse(fn: Function) -> Function:
    """Compile `fn` to one kernel, with an episode in each SIMD lane or GPU thread.

    Write `fn` for one episode, and batch the result with `jax.vmap`. Arguments and results are
    pytrees of arrays, as for `jax.jit`. Values and derivatives are those of `fn` within rounding.
    Where no kernel is possible, `fn` runs as plain JAX and the reason is logged once.
    """
    name = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)

    @functools.wraps(fn, updated=())
    def fused(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        # XLA pays for each buffer of a call, so empty arrays stay out of it.
        filled = tuple(jnp.size(leaf) > 0 for leaf in leaves)
        empty, leaves = list(map(jax.typeof, pick(filled, leaves, False))), pick(filled, leaves)
        result_types = []

        def flat(*leaves: jax.Array) -> list[jax.Array]:
            args, kwargs = jax.tree.unflatten(structure, merge(filled, leaves, map(_blank, empty)))
            result = fn(*args, **kwargs)
            result_types.append(jax.tree.map(jax.typeof, result))
            return [leaf for leaf in jax.tree.leaves(result) if jnp.size(leaf)]

        # Kernels multiply in full precision, so the plain path must not use TF32 either.
        with jax.default_matmul_precision("highest"):
            jaxpr = jax.make_jaxpr(flat)(*(unvarying(jax.typeof(leaf)) for leaf in leaves))
            if reason := _obstacle(jaxpr):
                lowering.explain_plain_jax(name, reason)
                return fn(*args, **kwargs)
        program, captured = _program(name, jaxpr)
        operands = [jnp.asarray(x)[None] for x in (*captured, *leaves)]
        results = iter(primitive.bind(program, Batch(), operands))
        return jax.tree.map(
            lambda aval: next(results)[0] if aval.size else _blank(aval), result_types[0]
        )

    fused.__name__ = name
    return cast(Function, jax.jit(fused))


def _blank(aval: Any) -> jax.Array:
    return jnp.zeros(aval.shape, aval.dtype)


def _obstacle(closed: core.ClosedJaxpr) -> str | None:
    if closed.effects:
        return "it has side effects or collectives"
    if any(map(varying_axes, closed.consts)):
        return "it closes over a sharded value, which should be an argument"
    return None


def _program(name: str, closed: core.ClosedJaxpr) -> tuple[Program, list[jax.Array]]:
    """The program, and the traced values that it closed over, which become its first inputs."""
    traced = tuple(isinstance(constant, jax.core.Tracer) for constant in closed.consts)
    if not any(traced):
        return Program.from_jaxpr(name, closed), []
    captured, constants = pick(traced, closed.consts), pick(traced, closed.consts, False)

    def explicit(*args: jax.Array) -> list[jax.Array]:
        values = merge(traced, args, constants)
        return jax.core.eval_jaxpr(closed.jaxpr, values, *args[len(captured) :])

    jaxpr = jax.make_jaxpr(explicit)(*map(jax.typeof, captured), *closed.in_avals)
    return Program.from_jaxpr(name, jaxpr), captured
