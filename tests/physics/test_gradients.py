import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrobot as jr
from jaxrobot.physics import probes
from jaxrobot.physics.constraints import Scene
from jaxrobot.solvers import GRADIENTS
from tests.physics.models import FLOOR, assert_derivative_matches, last, roll_out, scene

SLIDES = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
FOOT = f'{FLOOR}<body pos="0 0 0.1">{SLIDES}<geom size="0.1" mass="1" friction="0.5"/></body>'


def velocity_jacobians(gradient, velocities):
    sim = jr.Simulator(scene(FOOT), gradient)
    return np.asarray(
        jax.vmap(lambda qvel: sim.jacobians(sim.init(qvel=qvel))[0][3:, 3:])(velocities)
    )


def test_only_the_cone_is_continuous_across_modes_and_lets_a_stuck_foot_slip():
    velocities = np.column_stack(
        [np.full(2001, 0.01), np.zeros(2001), np.linspace(-0.01, 0.09, 2001)]
    )
    found = {gradient: velocity_jacobians(gradient, velocities) for gradient in GRADIENTS}
    jumps = {
        gradient: np.abs(np.diff(jacobians, axis=0)).max() for gradient, jacobians in found.items()
    }
    assert jumps["cone"] < 0.02 < 0.4 < min(jumps["exact"], jumps["signorini"])
    slips = {gradient: jacobians[0, 0, 0] for gradient, jacobians in found.items()}
    assert max(slips["exact"], slips["signorini"]) < 1e-3 < 0.01 < slips["cone"]


def test_a_failed_relaxed_solve_is_cut_and_counted(monkeypatch):
    def unreachable_if_relaxed(scene, response, *_):
        return jnp.full_like(response, 1e-3 if scene.relaxation.gradient == "exact" else 0)

    monkeypatch.setattr(Scene, "tolerance", unreachable_if_relaxed)
    sim = jr.Simulator(scene(FOOT))
    assert sim.gradient_status(sim.init()) == jr.Status.NEWTON_FAILED | jr.Status.GRADIENT_CUT

    def loss(qvel, zeros):
        state = last(roll_out(sim, probes.attach(sim.init(qvel=qvel), zeros), 7))
        return state.qpos.sum() + probes.counter(state)

    gradient, counts = jax.grad(loss, (0, 1))(jnp.zeros(3), jnp.zeros(2))
    assert (gradient.tolist(), counts.tolist()) == ([0, 0, 0], [7, 7])


@pytest.mark.parametrize("iterations", [1, 50])
def test_soft_contact_has_reverse_mode_at_any_number_of_iterations(iterations, float64):
    sim = jr.Simulator(
        scene(FOOT, option=f'iterations="{iterations}" tolerance="1e-14"'), engine="mjx"
    )

    def fn(qvel):
        return roll_out(sim, sim.init([0, 0, -0.001], qvel), 5).qvel[-1]

    assert_derivative_matches(fn, np.array([0.03, 0.01, -0.2]), 1e-4)
