"""Three problems of a point mass on a floor, in which the best plan needs another contact mode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.physics import Simulator, State
from jaxrobot.solvers import Search, Solution, ddp

KNOTS = 30
_MODEL = """
<mujoco>
  <option timestep="0.025"/>
  <default><geom friction="0.5"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.05">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <geom name="mass" size="0.05" mass="1" rgba="0.93 0.55 0.16 1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x"/><motor joint="z"/></actuator>
</mujoco>
"""
_FORCE_WEIGHT, _SPEED_WEIGHT, _FINAL_WEIGHT = 1e-6, 0.01, 10.0


class PointProblem(NamedTuple):
    """Each pair is (along the floor, up)."""

    target: Any  # m
    velocity: Any  # at the start
    most_force: Any  # N


PROBLEMS = {
    "lift": PointProblem(np.array([0.0, 0.5]), np.zeros(2), np.array([30.0, 30.0])),
    "traverse": PointProblem(np.array([0.5, 0.0]), np.zeros(2), np.array([30.0, 30.0])),
    # It cannot push along the floor. Left alone it slides 0.88 m, so it must press down.
    "brake": PointProblem(np.array([0.4, 0.0]), np.array([3.0, 0.0]), np.array([0.0, 30.0])),
}


class PointMass:
    """1 kg, with μ = 0.5. A plan starts from no force at all."""

    def __init__(self, gradient: str = "cone", iterations: int = 25) -> None:
        self.sim = Simulator(mujoco.MjModel.from_xml_string(_MODEL), gradient, fused=False)
        self.iterations, self.plan = iterations, jax.jit(self._plan)

    def _plan(self, problem: PointProblem, relaxation: Any, regularisation: Any) -> Solution:
        def errors(state: State) -> jax.Array:
            return jnp.append(state.qpos - problem.target, _SPEED_WEIGHT**0.5 * state.qvel)

        return ddp(
            lambda state, force, _knot: self.sim.step(state, force, relaxation=relaxation),
            lambda state, force, _knot: [errors(state), _FORCE_WEIGHT**0.5 * force],
            lambda state: _FINAL_WEIGHT**0.5 * errors(state),
            self.sim.init(qvel=problem.velocity),
            np.zeros((KNOTS, 2)),
            limits=(-problem.most_force, problem.most_force),
            iterations=self.iterations,
            manifold=self.sim,
            search=Search(regularisation, regularisation / 100),
        )
