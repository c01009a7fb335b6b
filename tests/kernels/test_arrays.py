import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernels.compare import assert_matches_jax, integers, normal

BATCH = 19


def test_rearranging():
    def fn(x):
        return (
            x.T, x.reshape(6, 2), lax.reshape(x, (12,), (1, 0)), x[::-1, 1::2], jnp.tile(x, (2, 1)),
            jnp.concatenate([x, x[:1]]), jnp.stack([x, -x], 1), jnp.split(x, [1], 1), jnp.roll(x, 2),
            lax.pad(x, 7.0, [(1, -1, 2), (-2, 1, 0)]), jnp.broadcast_to(x[0], (2, 2, 4)), x[:0],
            jnp.unstack(x), jnp.tril(x), jnp.diag(x), jnp.repeat(x, 2, 0), jnp.pad(x[0], 1, "edge"),
        )  # fmt: skip

    assert_matches_jax(fn, normal(BATCH, 3, 4))


def test_reductions_and_products():
    def fn(x, k):
        return (
            x.sum(), x.sum((0, 2)), x.prod(1), x.max(2), x.min(), (x > 0).any(0), (x > 0).all(),
            x[:0].sum(0), jnp.cumsum(x, 2), lax.cumprod(x, 1, reverse=True), lax.cummax(x),
            x.argmax(2), x.argmin(), k.argmax(), jnp.bitwise_xor.reduce(k), k @ x[0, 0], k @ k,
            jnp.einsum("bij,bkj->kbi", x, x), jax.nn.softmax(x), jax.nn.logsumexp(x), x.std(),
        )  # fmt: skip

    x = normal(BATCH, 2, 3, 5)
    x[0, 0, 1, 2:4] = np.nan
    assert_matches_jax(fn, x, integers(-2, 3, BATCH, 5))


@pytest.mark.parametrize("count", [1, 2, 7, 12])
def test_sorting_is_stable_and_puts_nan_last(count):
    x = np.round(normal(BATCH, 2, count))
    x[0, 0, 0], x[1, 0, -1] = np.nan, -np.inf

    def fn(x):
        pair = lax.sort((x[0], x[1]), num_keys=2)
        return (
            jnp.sort(x),
            jnp.argsort(x),
            jnp.argsort(x, 0),
            pair,
            lax.top_k(x[1] + 0.5, min(count, 3)),
        )

    assert_matches_jax(fn, x)


@pytest.mark.parametrize("rows", [3, 11])  # by selects, and through memory
def test_gathers_at_run_time_indices(rows):
    table = jnp.asarray(normal(rows, 700, seed=5))

    def fn(x, i):
        return (
            x[i], (2 * x)[i[0]], x[i, i % 4], x.at[i].get(mode="fill", fill_value=9.0), x.T[:, i],
            x.at[i, 1].get(mode="fill"), x.at[i].get(mode="clip"), (x > 0)[i], table[i, 9 * i[0] + 40],
            jnp.take_along_axis(x, i[None, :4] % rows, 0), lax.dynamic_slice(x, (i[0], i[1]), (2, 3)),
            (table > 0)[i, 3], jnp.interp(x[0, 0], jnp.arange(9.0) - 4, table[0, :9]),
            x[i.astype(np.uint8)],
        )  # fmt: skip

    assert_matches_jax(fn, normal(BATCH, rows, 4), integers(-rows - 2, rows + 2, BATCH, 5))


@pytest.mark.parametrize("rows", [3, 11])
def test_scatters_at_run_time_indices(rows):
    def fn(x, i):
        return (
            x.at[i].add(x[0]), x.at[i[0]].set(1.0), x.at[i, 2].mul(3.0), x.at[i].max(0.5),
            x.at[i, i].min(-0.5), x.at[i].add(1.0, mode="clip"), x.at[i].subtract(x[1]),
            x.at[i[1]].apply(jnp.square), lax.dynamic_update_slice(x, -x[:2, :2], (i[0], i[1])),
            jnp.zeros(rows, bool).at[i].set(True), jax.ops.segment_sum(x[0], i[:4], rows), x,
            jax.vmap(lambda row, k: row.at[k].set(0.0))(x[:3], i[:3]),
        )  # fmt: skip

    assert_matches_jax(fn, normal(BATCH, rows, 4), integers(-rows - 2, rows + 2, BATCH, 5))


def test_linear_algebra(float64):
    def fn(a, b):
        positive = a @ a.T + jnp.eye(4)
        options = [(side, lower, flip) for side in (0, 1) for lower in (0, 1) for flip in (0, 1)]
        solves = [
            lax.linalg.triangular_solve(
                positive, a, left_side=bool(side), lower=bool(lower), transpose_a=bool(flip)
            )
            for side, lower, flip in options
        ]
        return (
            jnp.linalg.solve(a, b), jnp.linalg.inv(a), jnp.linalg.det(a), jnp.linalg.slogdet(a),
            jnp.linalg.cholesky(positive), jnp.linalg.cholesky(-positive), lax.linalg.lu(a[:3]),
            jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(positive), b), solves,
            jnp.linalg.solve(jnp.stack([a, positive]), jnp.stack([a, a])), jnp.linalg.norm(a),
            jax.grad(lambda a: jnp.linalg.solve(a, b).sum())(a),
        )  # fmt: skip

    assert_matches_jax(
        fn, normal(BATCH, 4, 4, dtype=float), normal(BATCH, 4, dtype=float), tolerance=1e-9
    )
