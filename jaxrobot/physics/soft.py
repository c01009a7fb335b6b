"""MJX's own soft contact, behind the same interface as the hard engine."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco

from jaxrobot.errors import InputError
from jaxrobot.physics import probes
from jaxrobot.physics._mjx import SolverContext, mjx
from jaxrobot.physics.dynamics import put_model, with_params, with_state
from jaxrobot.physics.state import Inputs, State, status_of
from jaxrobot.solvers.derivatives import variation


class SoftEngine:
    def __init__(self, model: mujoco.MjModel, fuse: Callable[[Any], Any]) -> None:
        self._model, self._blank = put_model(model)
        self._fused = fuse(self._soft_step)
        self._has_no_dry_friction = not model.dof_frictionloss.any()
        integrators = {
            mjx.IntegratorType.EULER: mjx.euler,
            mjx.IntegratorType.IMPLICITFAST: mjx.implicit,
        }
        loops = model.opt.iterations > 1 and self._blank._impl.efc_J.size
        if loops and self._model.opt.integrator not in integrators:
            raise InputError(
                'With constraints and several iterations, engine="mjx" needs Euler or implicitfast.'
            )
        self._integrate = integrators.get(self._model.opt.integrator) if loops else None

    def initial_memory(self) -> jax.Array:
        return jnp.zeros(self._model.nv + probes.SIZE)

    def step(self, state: State, inputs: Inputs, _relaxation: jax.Array) -> State:
        if "dof_frictionloss" in inputs.params and self._has_no_dry_friction:
            raise InputError(
                'With engine="mjx", dof_frictionloss can vary only where the model has some.'
            )
        return self._fused(state, inputs)

    def _soft_step(self, state: State, inputs: Inputs) -> State:
        model = with_params(self._model, inputs.params)
        data = with_state(self._blank, state, inputs).replace(
            qacc_warmstart=state.warm[: -probes.SIZE]
        )
        data = (
            mjx.step(model, data)
            if self._integrate is None
            else self._integrate(model, _solved(model, data))
        )
        warm, status = (
            jnp.pad(data.qacc_warmstart, (0, probes.SIZE)),
            status_of(data.qpos, data.qvel),
        )
        return state.replace(qpos=data.qpos, qvel=data.qvel, act=data.act, status=status, warm=warm)


def _solved(model: Any, data: Any) -> Any:
    """`mjx.forward`, differentiated at the solver's result, since its loop has no reverse mode."""
    for stage in (mjx.fwd_position, mjx.fwd_velocity, mjx.fwd_actuation, mjx.fwd_acceleration):
        data = stage(model, data)
    solved = mjx.solve(*jax.lax.stop_gradient((model, data)))
    newton = model.tree_replace({"opt.solver": mjx.SolverType.NEWTON})
    qacc = solved.qacc - variation(
        SolverContext.create(newton, data.replace(qacc=solved.qacc)).Mgrad
    )
    force = solved.qfrc_constraint + variation(mjx.mul_m(model, data, qacc) - data.qfrc_smooth)
    return data.replace(qacc=qacc, qfrc_constraint=force)
