"""A quadruped as an optimiser sees it: torques, feet on a floor, and knots of 25 ms."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.lax import stop_gradient

from jaxrobot.envs.locomotion import Quadruped
from jaxrobot.physics import Simulator, State

KNOT_SECONDS = 0.025


class LeggedModel:
    """Its functions are plain JAX, so that `ddp` compiles each into a kernel with the cost."""

    def __init__(self, robot: Quadruped, gradient: str, friction: float | None = None) -> None:
        model = robot.model(KNOT_SECONDS, feet_only=True, friction=friction, motors=True)
        self.robot, self.sim = robot, Simulator(model, gradient, fused=False)
        self.mass = float(model.body_mass.sum())
        self.limits = -robot.torque_limit, robot.torque_limit
        self._tips = np.array([model.site(name).id for name in robot.tips])
        self._calves = model.body_weldid[model.site_bodyid[self._tips]]
        self.standing_torques = self._standing_torques(model)

    def _standing_torques(self, model: mujoco.MjModel) -> np.ndarray:
        """They hold the stance against gravity, with the least forces on the feet."""
        data, jacobians = mujoco.MjData(model), np.zeros((4, 3, model.nv))
        data.qpos = self.robot.qpos
        mujoco.mj_forward(model, data)
        for jacobian, tip in zip(jacobians, self._tips, strict=True):
            mujoco.mj_jacSite(model, data, jacobian, None, tip)
        needed, pushes = data.qfrc_bias - data.qfrc_passive, jacobians.reshape(12, -1).T
        forces = np.linalg.lstsq(pushes[:6], needed[:6])[0]
        return (needed - pushes @ forces)[self.robot.qvel_index]

    def standing(self) -> State:
        return self.sim.init(self.robot.qpos)

    def step(
        self, state: State, torques: jax.Array, pull: Any = None, relaxation: Any = None
    ) -> State:
        """One knot later. `pull` is a horizontal force on the trunk."""
        forces = None if pull is None else on_trunk(self.sim.model, pull)
        return self.sim.step(state, torques, xfrc_applied=forces, relaxation=relaxation)

    def jacobians(
        self, state: State, torques: jax.Array, pull: Any, relaxation: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Those of `sim.jacobians`, from one relaxed solve and one backward pass for each velocity.

        The positions' rows follow from the velocities', since a step only integrates them.
        """
        sim, nv = self.sim, self.sim.model.nv
        zero = jnp.zeros(nv)

        def velocity(tangent: jax.Array, torques: jax.Array) -> jax.Array:
            return self.step(sim.displace(state, tangent), torques, pull, relaxation).qvel

        def position(shift: jax.Array, qvel: jax.Array) -> jax.Array:
            after = self._shifted(self._shifted(state, shift), KNOT_SECONDS * qvel)
            return sim.difference(after, stop_gradient(after))[:nv]

        qvel, pull_back = jax.vjp(velocity, jnp.zeros(2 * nv), torques)
        velocities = jnp.hstack(jax.lax.map(pull_back, jnp.eye(nv)))
        by_shift, by_qvel = jax.jacfwd(position, (0, 1))(zero, qvel)
        positions = (by_qvel @ velocities).at[:, :nv].add(by_shift)
        rows = jnp.vstack([positions, velocities])
        return rows[:, : 2 * nv], rows[:, 2 * nv :]

    def _shifted(self, state: State, shift: jax.Array) -> State:
        return self.sim.displace(state, jnp.append(shift, jnp.zeros_like(shift)))

    def feet(self, state: State) -> tuple[jax.Array, jax.Array]:
        """The heights (4,) of the feet above the floor, and their velocities (4, 2) along it."""

        def tips(shift: jax.Array) -> jax.Array:
            return self.sim.sites(self._shifted(state, shift)).position[self._tips]

        # Unlike MJX's Jacobians, this leaves each foot independent of the other legs.
        positions, velocities = jax.jvp(tips, (jnp.zeros_like(state.qvel),), (state.qvel,))
        return positions[:, 2] - self.robot.tip_heights, velocities[:, :2]

    def ahead(self, state: State, lead: Any) -> State:
        """A true state as the model has it. A knot moves at its final velocity throughout, so the
        model's positions run ahead of the true ones, by up to half of a knot."""
        return self._shifted(state, lead * KNOT_SECONDS * state.qvel)

    def action(self, torques: jax.Array, qpos: Any, qvel: Any, lead: Any) -> jax.Array:
        """For the motors, (3, m): torques, and the angles and speeds that end a knot at `qpos`.

        `qpos` is the model's, which is `ahead` by `lead`.
        """
        speeds = qvel[self.robot.qvel_index]
        angles = qpos[self.robot.qpos_index] - (1 + lead) * KNOT_SECONDS * speeds
        return jnp.stack([torques, angles, speeds])

    def knee_heights(self, state: State) -> jax.Array:
        return self.sim.bodies(state).position[self._calves, 2]


def on_trunk(model: mujoco.MjModel, pull: jax.Array) -> jax.Array:
    """`xfrc_applied` for a horizontal force at the trunk's centre of mass."""
    return jnp.zeros((model.nbody, 6)).at[1, :2].set(pull)
