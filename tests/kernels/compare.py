import jax
import numpy as np

import jaxrobot as jr


def plain(x):
    is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(x) if is_key else x)


def assert_trees_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if jax.dtypes.issubdtype(want.dtype, np.floating):
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(plain(got), plain(want))


def assert_matches_jax(fn, *batches, tolerance=1e-5):
    """`fuse(fn)` over a batch gives what `fn` gives for each episode on its own."""
    expected = jax.jit(lambda xs: jax.lax.map(lambda x: fn(*x), xs))(batches)
    assert_trees_close(jax.vmap(jr.fuse(fn))(*batches), expected, tolerance)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def integers(low, high, *shape, seed=1):
    return np.random.default_rng(seed).integers(low, high, shape, np.int32)
