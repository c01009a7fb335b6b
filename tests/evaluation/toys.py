"""A user's own environment and policy, with outcomes known in closed form."""

import jax
import jax.numpy as jnp

from jaxrobot.envs import EnvState


class Reach:
    """A point on a line starts in (−1, 1), and succeeds within 0.1 of zero after ten steps."""

    action_size = 1

    def reset(self, key):
        position = jax.random.uniform(key, (1,), minval=-1)
        return EnvState((position, 0), position, 0.0, False, False, False, {"distance": 1.0})

    def step(self, state, action):
        position, steps = state.world[0] + 0.2 * action, state.world[1] + 1
        distance = jnp.abs(position[0])
        outcome = distance > 3, steps >= 10, distance < 0.1, {"distance": distance}
        return EnvState((position, steps), position, -(position[0] ** 2), *outcome)


class Proportional:
    def init(self, key):
        return 0

    def act(self, gain, memory, obs):
        return memory + 1, -gain * obs, {}
