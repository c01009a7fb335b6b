import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrobot as jr
from tests.evaluation.toys import Proportional, Reach


def test_the_default_network_learns_a_users_environment_repeatably():
    env = Reach()
    first, again, other = (jr.train(env, seed=seed, samples=4995, horizon=10) for seed in (1, 1, 2))
    assert (first.samples, len(first.costs)) == (5000, 500)
    assert jr.evaluate(env, first.policy, first.params, 200).success_rate == 1
    assert jax.tree.all(jax.tree.map(np.array_equal, first.params, again.params))
    assert not np.array_equal(first.costs, other.costs)


def test_a_users_policy_reaches_the_known_optimum():
    run = jr.train(
        Reach(), policy=Proportional(), params=1.0, samples=10_000, horizon=10, learning_rate=0.1
    )
    assert run.params == pytest.approx(5, abs=0.05)  # the gain that arrives in one step


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    class Kinked(Proportional):
        def act(self, gain, memory, obs):
            return memory, -gain * obs + 0 * jnp.sqrt(gain * jnp.maximum(obs, 0)), {}

    run = jr.train(Reach(), policy=Kinked(), params=1.0, samples=1000, horizon=10)
    assert 20 < run.failures["skipped_updates"] < 80
    assert 1 < run.params < 5


def test_mistakes_are_named():
    for options, message in [
        ({"algorithm": "sac"}, "Choose from: bptt"),
        ({"samples": 0}, "samples is 0"),
        ({"policy": Proportional()}, "init_params"),
    ]:
        with pytest.raises(jr.InputError, match=message):
            jr.train(Reach(), **options)
