"""The `fused` primitive: a program over a batch, under each of JAX's transformations.

Every operand has a leading axis. Its length is the batch, or 1 for a value that episodes share.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from jaxrobot.kernels import lowering
from jaxrobot.kernels.graph import Graph, Nodes
from jaxrobot.kernels.program import Batch, Program, merge, pick, varying_axes
from jaxrobot.kernels.unroll import rule, run

fused_p = core.Primitive("fused")
fused_p.multiple_results = True


def bind(program: Program, batch: Batch, args: Sequence[Any]) -> list[jax.Array]:
    if not batch.size or not any(aval.size for aval in program.outputs):
        return [jnp.zeros((batch.size, *aval.shape), aval.dtype) for aval in program.outputs]
    axes = frozenset().union(*map(varying_axes, args))
    missing = [tuple(axes - varying_axes(x)) for x in args]
    args = [
        jax.lax.pcast(x, m, to="varying") if m else x for x, m in zip(args, missing, strict=True)
    ]
    return fused_p.bind(*args, program=program, batch=batch)


@fused_p.def_abstract_eval
def _abstract_eval(*avals: Any, program: Program, batch: Batch) -> list[Any]:
    template = avals[0] if avals else jax.typeof(0)

    def batched(aval: Any) -> Any:
        shape = (batch.size, *aval.shape)
        sharding = template.sharding.update(spec=jax.P(*[None] * len(shape)))
        return template.update(
            shape=shape, dtype=aval.dtype, weak_type=aval.weak_type, sharding=sharding
        )

    return [batched(aval) for aval in program.outputs]


@fused_p.def_impl
def _evaluate(*args: jax.Array, program: Program, batch: Batch) -> list[jax.Array]:
    with jax.disable_jit(False):
        return _compiled(args, program, batch)


@jax.jit(static_argnums=(1, 2))
def _compiled(args: Sequence[jax.Array], program: Program, batch: Batch) -> list[jax.Array]:
    return fused_p.bind(*args, program=program, batch=batch)


def _batch(
    axis: Any, args: Sequence[Any], dims: Sequence[Any], *, program: Program, batch: Batch
) -> Any:
    if all(dim is None for dim in dims):
        return bind(program, batch, args), [None] * len(program.outputs)
    merged = Batch(axis.size * batch.size, is_mapped=True)

    def flatten(x: jax.Array, dim: int | None) -> jax.Array:
        if dim is None and len(x) == 1:
            return x
        x = x[None] if dim is None else jnp.moveaxis(x, dim, 0)
        shape = x.shape[2:]
        return jnp.broadcast_to(x, (axis.size, batch.size, *shape)).reshape(merged.size, *shape)

    results = bind(program, merged, list(map(flatten, args, dims)))
    return [x.reshape(axis.size, batch.size, *x.shape[1:]) for x in results], [0] * len(results)


def _jvp(args: Sequence[Any], tangents: Sequence[Any], *, program: Program, batch: Batch) -> Any:
    results = bind(program, batch, args)
    varied = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents)
    tangent_program, moving = program.tangent(varied)
    moved = bind(tangent_program, batch, [*args, *pick(varied, tangents)]) if any(moving) else []
    zeros = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in pick(moving, results, False)]
    return results, merge(moving, moved, zeros)


def _transpose(cotangents: Sequence[Any], *args: Any, program: Program, batch: Batch) -> list[Any]:
    linear = tuple(map(ad.is_undefined_primal, args))
    given = tuple(not isinstance(cotangent, ad.Zero) for cotangent in cotangents)
    if not any(given):
        return [None] * len(args)
    operands = [*pick(linear, args, False), *pick(given, cotangents)]
    results = bind(program.transposed(linear, given), batch, operands)
    summed = [
        x if arg.aval.shape[0] == batch.size else x.sum(0, keepdims=True)
        for x, arg in zip(results, pick(linear, args), strict=True)
    ]
    return merge(linear, summed, itertools.repeat(None))


@rule("fused")
def _inline(graph: Graph, equation: core.JaxprEqn, *operands: Nodes) -> list[Nodes]:
    jaxpr, batch = equation.params["program"].jaxpr, equation.params["batch"]
    episodes = [
        run(graph, jaxpr, [x[i % len(x), ...] for x in operands]) for i in range(batch.size)
    ]
    return [np.stack(results) for results in zip(*episodes, strict=True)]


batching.fancy_primitive_batchers[fused_p] = _batch
ad.primitive_jvps[fused_p] = _jvp
ad.primitive_transposes[fused_p] = _transpose
mlir.register_lowering(fused_p, lowering.lower_elsewhere)
mlir.register_lowering(fused_p, lowering.lower_cpu, platform="cpu")
mlir.register_lowering(fused_p, lowering.lower_cuda, platform="cuda")
