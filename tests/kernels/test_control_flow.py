import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxrobot as jr
from tests.kernels.compare import assert_matches_jax, integers, normal

BATCH = 21


def test_loops_stop_for_each_episode_on_its_own():
    def collatz(n):
        def step(state):
            n, count = state
            return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (n, 0))

    assert_matches_jax(collatz, np.arange(BATCH, dtype=np.int32))


def test_a_loop_in_a_branch_not_taken_never_runs():
    def fn(x):
        def endless_if_negative():
            return lax.while_loop(lambda y: y < 100, lambda y: 2 * y, x)

        return lax.cond(x > 0, endless_if_negative, lambda: x)

    assert_matches_jax(fn, normal(BATCH))


def test_finished_episodes_neither_trap_nor_hang():
    def fn(n):
        def step(state):
            n, total = state
            inner = lax.while_loop(lambda k: k != 0, lambda k: k - 1, n)
            return n - 1, total + 100 // n + inner

        return lax.while_loop(lambda state: state[0] > 0, step, (n, 0))

    assert_matches_jax(fn, integers(0, 9, BATCH))


def test_switch_and_vmapped_loops():
    def fn(k, x):
        branches = [jnp.sin, lambda x: x, lambda x: jnp.cumsum(jnp.tile(x, 9))[-3:], jnp.negative]
        halved = jax.vmap(lambda y: lax.while_loop(lambda y: abs(y) > 0.1, lambda y: y / 2, y))(x)
        return lax.switch(k, branches, x), halved

    assert_matches_jax(fn, integers(-1, 6, BATCH), normal(BATCH, 3))


@pytest.mark.parametrize("length", [0, 3, 200])
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_with_inputs_and_outputs(length, reverse):
    def fn(key, xs):
        def step(carry, x):
            key, a, b = carry
            key, noise = jax.random.split(key)
            new = jnp.tanh(a + x[0] * jax.random.uniform(noise)) + x[1]
            return (key, b, new), (new, x[0] > 0, key, jnp.zeros(0))

        start = key, jnp.ones(2), jnp.zeros(2)
        return lax.scan(step, start, (xs, jnp.arange(length) / 99), reverse=reverse)

    assert_matches_jax(fn, jax.random.split(jax.random.key(0), BATCH), normal(BATCH, length, 2))


def test_a_long_scan_stays_a_loop(caplog):
    caplog.set_level("INFO", "jaxrobot")
    total = jr.fuse(lambda x: lax.fori_loop(0, 1_000_000, lambda _, y: y + x, 0))(3)
    assert total == 3_000_000
    assert caplog.records[-1].args[1] < 20  # operations in the kernel


def test_reverse_mode_through_a_scan_inside_the_kernel():
    def loss(x, inputs):
        return lax.scan(lambda c, u: (jnp.sin(c * u + x), c), x, inputs)[1].sum()

    assert_matches_jax(
        jax.grad(loss, (0, 1)), normal(BATCH, 3), normal(BATCH, 40, 3), tolerance=1e-4
    )


def random_program(rng, depth):
    """A random function on two arrays and a counter, made of loops, branches and run-time indices."""
    size, kind = 9, rng.integers(10 if depth else 6)
    shift = int(rng.integers(1, size))
    if kind < 6:
        return [
            lambda a, b, k: (a.at[k % size].add(b[(k + shift) % size]), b, k + 1),
            lambda a, b, k: (b, a, k),
            lambda a, b, k: (a.at[(b[0] + k) % size].set(k), a, k + b[shift] % 3),
            lambda a, b, k: (a, jnp.roll(b, 1) + a[k % size], k),
            lambda a, b, k: (a, lax.dynamic_update_slice(b, a[:2], (k % size,)), k + b[k % size]),
            lambda a, b, k: (a.at[k % size].set(shift), b, k + a[shift]),
        ][kind]
    first, second = random_program(rng, depth - 1), random_program(rng, depth - 1)

    def counted(bound):
        def loop(a, b, k):
            def body(i, state):
                x, y, n = second(*first(*state))
                return x.at[i].add(a[i]), y, n

            return lax.fori_loop(0, bound(a, b), body, (a, b, k))

        return loop

    return [
        lambda *state: second(*first(*state)),
        lambda *state: lax.cond(state[0][shift] % 2 == 0, first, second, *state),
        counted(lambda a, b: b[shift] % 4),
        counted(lambda a, b: 7),
    ][kind - 6]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_with_arrays_updated_in_place(seed):
    rng = np.random.default_rng(seed)
    parts = [random_program(rng, 3) for _ in range(3)]

    def fn(*state):
        for part in parts:
            state = part(*state)
        return state

    assert_matches_jax(
        fn, integers(0, 9, BATCH, 9), integers(0, 9, BATCH, 9, seed=2), integers(0, 9, BATCH)
    )
