"""Your own environment: a paddle learns to push a puck so that it stops on a mark."""

import jax
import jax.numpy as jnp
import mujoco

import jaxrobot as jr

MODEL = """
<mujoco>
  <option timestep="0.02"/>
  <worldbody>
    <body>
      <joint name="paddle" type="slide" axis="1 0 0" damping="10"/>
      <geom type="box" size="0.02 0.1 0.1" mass="1"/>
    </body>
    <body pos="0.07 0 0">
      <joint type="slide" axis="1 0 0" frictionloss="1"/>
      <geom size="0.05" mass="0.3"/>
    </body>
  </worldbody>
  <actuator><motor joint="paddle" gear="10"/></actuator>
</mujoco>
"""


class Push:
    action_size = 1

    def __init__(self) -> None:
        self.sim = jr.Simulator(mujoco.MjModel.from_xml_string(MODEL))

    def reset(self, key: jax.Array) -> jr.envs.EnvState:
        mark = jax.random.uniform(key, minval=0.1, maxval=0.5)
        return self._outcome(self.sim.init(), mark, 0)

    def step(self, state: jr.envs.EnvState, action: jax.Array) -> jr.envs.EnvState:
        physics, mark, steps = state.world
        return self._outcome(self.sim.step(physics, action), mark, steps + 1)

    def _outcome(self, physics: jr.State, mark: jax.Array, steps: int) -> jr.envs.EnvState:
        paddle, puck = physics.qpos
        miss = puck - mark
        return jr.envs.EnvState(
            world=(physics, mark, steps),
            obs=jnp.stack([5 * miss, 5 * (puck - paddle), *physics.qvel]),
            reward=-jnp.sqrt(miss**2 + 1e-4),
            terminated=False,
            truncated=steps >= 60,
            success=jnp.abs(miss) < 0.02,
            metrics={"miss": jnp.abs(miss)},
            status=physics.status,
        )


env = Push()
run = jr.train(env, samples=60_000, horizon=60)
result = jr.evaluate(env, run.policy, run.params, episodes=1024)
print(f"success {result.success_rate:.1%}, mean miss {1000 * result.metrics['miss']:.1f} mm")
