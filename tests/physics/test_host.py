import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import jaxrobot as jr
from jaxrobot.envs.locomotion import QUADRUPED


def test_each_lane_equals_c_mujoco_with_its_own_parameters():
    sim, rng = jr.Simulator(QUADRUPED, engine="mujoco"), np.random.default_rng(0)
    home, push = sim.model.key("home"), np.zeros((sim.model.nbody, 6))
    push[1, 1] = 20
    controls = home.ctrl + rng.normal(0, 0.1, (3, 12))
    masses = np.outer([0.8, 1.2, np.nan], sim.model.body_mass)
    controls[2] = np.nan

    def run(ctrl, mass):
        def advance(state, _):
            return sim.step(state, ctrl, {"body_mass": mass}, xfrc_applied=push), None

        return jax.lax.scan(advance, sim.init(home.qpos), length=30)[0]

    states = jax.vmap(run)(controls, masses)
    assert states.status.tolist() == [0, 0, jr.Status.NON_FINITE]
    for lane in range(2):
        model = mujoco.MjModel.from_xml_path(str(QUADRUPED))
        model.body_mass, data = masses[lane], mujoco.MjData(model)
        mujoco.mj_setConst(model, data)
        data.qpos, data.ctrl, data.xfrc_applied = home.qpos, controls[lane], push
        mujoco.mj_step(model, data, 30)
        np.testing.assert_allclose(states.qpos[lane], data.qpos, atol=1e-4)
    assert sim.step(sim.init()).qvel[2] == pytest.approx(-9.81 * sim.timestep, rel=0.2)


def test_it_has_no_derivatives():
    sim = jr.Simulator(QUADRUPED, engine="mujoco")
    with pytest.raises(jr.InputError, match="no derivatives"):
        jax.grad(lambda ctrl: sim.step(sim.init(), ctrl).qvel[2])(jnp.zeros(12))
