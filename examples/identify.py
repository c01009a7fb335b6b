"""Recover a block's mass and friction from one trajectory, by gradient descent."""

import jax
import jax.numpy as jnp
import mujoco
import optax

import jaxrobot as jr

MODEL = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom type="plane" size="0 0 1" friction="0"/>
    <body pos="0 0 0.05">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <geom type="box" size="0.1 0.1 0.05"/>
    </body>
  </worldbody>
  <actuator><motor joint="x"/></actuator>
</mujoco>
"""

sim = jr.Simulator(mujoco.MjModel.from_xml_string(MODEL), gradient="exact")
forces = jnp.repeat(jnp.array([[30.0], [0.0]]), 100, 0)  # a push, then a free slide


def trajectory(mass: jax.Array, friction: jax.Array) -> jax.Array:
    params = {
        "body_mass": jnp.asarray(sim.model.body_mass).at[1].set(mass),
        "geom_friction": jnp.asarray(sim.model.geom_friction).at[1, 0].set(friction),
    }

    def step(state: jr.State, force: jax.Array) -> tuple[jr.State, jax.Array]:
        state = sim.step(state, force, params)
        return state, state.qvel[0]

    return jax.lax.scan(step, sim.init(), forces)[1]


observed = trajectory(jnp.array(2.5), jnp.array(0.35))
optimiser = optax.adam(optax.cosine_decay_schedule(0.1, 300))


@jax.jit
def descend(logs: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
    gradient = jax.grad(lambda logs: jnp.abs(trajectory(*jnp.exp(logs)) - observed).mean())(logs)
    change, state = optimiser.update(gradient, state)
    return logs + change, state


logs = jnp.log(jnp.array([1.0, 0.8]))  # logarithms keep both positive
state = optimiser.init(logs)
for _ in range(300):
    logs, state = descend(logs, state)
mass, friction = jnp.exp(logs)
print(f"mass {mass:.3f} kg (true: 2.5), friction {friction:.3f} (true: 0.35)")
