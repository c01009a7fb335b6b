"""How a real robot may differ from its model, drawn anew for each episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

PUSH_SPEED = 0.5  # m/s, for the small robot
PUSH_SECONDS = 2.0


class Variation(NamedTuple):
    mass: jax.Array  # this and the gains are factors
    kp: jax.Array
    kd: jax.Array
    friction: jax.Array
    latency: jax.Array  # in control periods
    push_phase: jax.Array  # in periods between pushes

    @classmethod
    def draw(cls, key: jax.Array) -> "Variation":
        low, high = np.transpose([(0.8, 1.2)] * 3 + [(0.3, 1.2), (0, 1), (0, 1)])
        return cls(*jax.random.uniform(key, (6,), minval=low, maxval=high))

    def params(self, model: mujoco.MjModel, with_friction: bool) -> dict[str, jax.Array]:
        """The model's fields for `Simulator.step`."""
        bias = jnp.pad(jnp.stack([self.kp, self.kd]), (1, mujoco.mjNBIAS - 3))
        params = {
            "body_mass": self.mass * model.body_mass,
            "body_inertia": self.mass * model.body_inertia,
            "actuator_gainprm": self.kp * model.actuator_gainprm,
            "actuator_biasprm": bias * model.actuator_biasprm,
            "dof_damping": self.kd * model.dof_damping,
        }
        if with_friction:
            params["geom_friction"] = jnp.where(
                np.arange(3) < 1, self.friction, model.geom_friction
            )
            params["pair_friction"] = jnp.where(
                np.arange(5) < 2, self.friction, model.pair_friction
            )
        return params

    def delayed(self, old: jax.Array, controls: jax.Array) -> jax.Array:
        """The mean target in each physics step, as its row of `controls` arrives late."""
        substeps = len(controls)
        arrived = jnp.clip(np.arange(1, substeps + 1) - self.latency * substeps, 0, 1)
        return old + arrived[:, None] * (controls - old)

    def push(self, key: jax.Array, steps: jax.Array, period: int) -> jax.Array:
        """A horizontal unit vector once in each period, and otherwise zero."""
        is_due = steps.astype(int) % period == (self.push_phase * period).astype(int)
        angle = jax.random.uniform(key, maxval=2 * np.pi)
        return is_due * jnp.stack([jnp.cos(angle), jnp.sin(angle)])
