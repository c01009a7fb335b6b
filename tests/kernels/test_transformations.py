import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxrobot as jr
from tests.kernels.compare import assert_trees_close, normal


def model(params, x, count=2):
    hidden = jnp.tanh(params["w"] @ x + params["b"])
    return {
        "y": lax.scan(lambda c, _: (jnp.sin(c) * x[0], None), hidden, length=3)[0],
        "n": count + 1,
    }


PARAMS = {"w": normal(2, 3), "b": normal(2, seed=1)}


def output(fn):
    return lambda params, x: fn(params, x, count=jnp.int32(4))["y"]


def loss(fn):
    return lambda params, x: output(fn)(params, x).sum()


def batched_loss(fn):
    return lambda params, x: jax.vmap(loss(fn), (None, 0))(params, x).sum()


def scanned(fn):
    return lambda params, xs: lax.scan(lambda c, x: (c + loss(fn)(params, x * c), c), 1.0, xs)[0]


TRANSFORMATIONS = {
    "eager": lambda fn: fn(PARAMS, normal(3)),
    "shared and batched": lambda fn: jax.vmap(fn, (None, 1))(PARAMS, normal(3, 13)),
    "empty batch": lambda fn: jax.vmap(fn, (None, 0))(PARAMS, normal(0, 3)),
    "nested vmap": lambda fn: jax.vmap(
        lambda b: jax.vmap(lambda x: fn({**PARAMS, "b": b}, x))(normal(5, 3))
    )(normal(3, 2)),
    "jvp": lambda fn: jax.jvp(output(fn), (PARAMS, normal(3)), (PARAMS, normal(3, seed=4))),
    "grad": lambda fn: jax.grad(loss(fn), (0, 1))(PARAMS, normal(3)),
    "grad of vmap": lambda fn: jax.grad(batched_loss(fn), (0, 1))(PARAMS, normal(11, 3)),
    "vmap of grad": lambda fn: jax.vmap(jax.grad(loss(fn)), (None, 0))(PARAMS, normal(11, 3)),
    "jacfwd": lambda fn: jax.jacfwd(output(fn))(PARAMS, normal(3)),
    "jacrev": lambda fn: jax.jacrev(output(fn), 1)(PARAMS, normal(3)),
    "hessian": lambda fn: jax.hessian(loss(fn), 1)(PARAMS, normal(3)),
    "reverse twice": lambda fn: jax.jacrev(jax.grad(loss(fn), 1), 1)(PARAMS, normal(3)),
    "reverse of forward": lambda fn: jax.jacrev(jax.jacfwd(loss(fn), 1), 1)(PARAMS, normal(3)),
    "grad of scan": lambda fn: jax.jit(jax.grad(scanned(fn)))(PARAMS, normal(4, 3)),
    "checkpoint": lambda fn: jax.grad(jax.checkpoint(scanned(fn)))(PARAMS, normal(4, 3)),
    "inside fuse": lambda fn: jr.fuse(jax.grad(batched_loss(fn)))(PARAMS, normal(2, 3)),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations_give_what_they_give_for_plain_jax(name):
    assert_trees_close(TRANSFORMATIONS[name](jr.fuse(model)), TRANSFORMATIONS[name](jax.jit(model)))


def test_custom_rules_are_kept():
    @jax.custom_jvp
    def rounded(x):
        return jnp.round(x)

    @jax.custom_vjp
    def clipped(x):
        return x

    rounded.defjvps(lambda tangent, _, x: 2 * tangent)
    clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (jnp.clip(cotangent, -1, 1),))
    assert jax.jvp(jr.fuse(rounded), (0.3,), (1.0,)) == (0.0, 2.0)
    assert jax.grad(jr.fuse(lambda x: 5 * clipped(rounded(x))))(0.3) == 2.0


def test_a_result_without_a_derivative_stays_without_one():
    fn = jr.fuse(lambda x: (x, lax.stop_gradient(x) - 1))
    assert jax.grad(lambda x: fn(x)[0] + jnp.sqrt(fn(x)[1]))(1.0) == 1.0


def test_a_linear_kernel_transposes():
    matrix = normal(2, 3)
    (result,) = jax.linear_transpose(jr.fuse(lambda x: matrix @ x), normal(3))(normal(2))
    np.testing.assert_allclose(result, normal(2) @ matrix, rtol=1e-5)


def test_closed_over_tracers_are_batched_and_differentiated():
    def fn(scale, wrap):
        return wrap(lambda x: jnp.sum(scale * x * np.arange(3)))(normal(3))

    results = [
        jax.vmap(jax.grad(functools.partial(fn, wrap=w)))(normal(5)) for w in (jr.fuse, jax.jit)
    ]
    assert_trees_close(*results)


def test_shard_map():
    mesh = jax.make_mesh((2,), ("episodes",), (jax.sharding.AxisType.Auto,))

    def gradient(fn):
        specs = {"in_specs": (jax.P(), jax.P("episodes")), "out_specs": jax.P("episodes")}
        sharded = jax.shard_map(jax.vmap(loss(fn), (None, 0)), mesh=mesh, **specs)
        return jax.jit(jax.value_and_grad(lambda *args: sharded(*args).sum(), (0, 1)))(
            PARAMS, normal(10, 3)
        )

    assert_trees_close(gradient(jr.fuse(model)), gradient(model))


def test_weak_types_and_disabled_jit():
    assert jr.fuse(lambda x: x * 2)(1.5).weak_type
    with jax.disable_jit():
        assert jr.fuse(lambda x: x * 2)(1.5) == 3


def test_bits_do_not_depend_on_batch_lane_or_neighbours():
    fn, xs = jr.fuse(output(model)), normal(20_001, 3)
    whole = np.asarray(jax.vmap(fn, (None, 0))(PARAMS, xs))
    np.testing.assert_array_equal(fn(PARAMS, xs[-1]), whole[-1])
    poisoned = np.where(np.arange(37)[:, None] % 2, np.nan, xs[5:42])
    np.testing.assert_array_equal(jax.vmap(fn, (None, 0))(PARAMS, poisoned)[::2], whole[5:42:2])
