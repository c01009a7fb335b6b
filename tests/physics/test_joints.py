import jax
import numpy as np
import pytest

import jaxrobot as jr
from tests.physics.models import assert_derivative_matches, last, roll_out, scene

SLIDER = """<body><joint name="x" type="slide" axis="1 0 0" range="-0.1 0.3" frictionloss="2"/>
<geom size="0.1" mass="4"/></body>"""
MOTOR = '<actuator><motor joint="x"/></actuator>'


@pytest.fixture(scope="module")
def slider():
    return jr.Simulator(scene(SLIDER, MOTOR))


def test_dry_friction_holds_below_its_bound_and_resists_above_it(slider):
    held = roll_out(slider, slider.init(), 5000, [1.9])
    assert np.abs(held.qpos).max() < 1e-6
    sliding = roll_out(slider, slider.init(), 50, [-3.0])
    assert sliding.qvel[-1, 0] == pytest.approx(-(3 - 2) / 4 * 0.2, rel=1e-3)


def test_a_limit_stops_the_joint_exactly_and_lets_it_leave(slider):
    pressed = roll_out(slider, slider.init(), 500, [50.0])
    assert pressed.qpos.max() < 0.3 + 1e-5
    assert pressed.qpos[-1, 0] == pytest.approx(0.3, abs=1e-6)
    assert roll_out(slider, last(pressed), 500, [-50.0]).qpos[-1, 0] == pytest.approx(
        -0.1, abs=1e-6
    )


def test_a_joint_far_past_its_limit_returns_gently(slider):
    states = roll_out(slider, slider.init([0.5]), 500, [0.0])
    assert np.abs(states.qvel).max() < 0.21
    assert states.qpos[-1, 0] <= 0.3


@pytest.mark.parametrize("gradient", ["exact", "cone"])
def test_derivatives_through_sliding_and_a_limit(gradient, float64):
    sim = jr.Simulator(scene(SLIDER, MOTOR), gradient, relaxation=1e-14)

    def fn(x):
        states = roll_out(
            sim, sim.init(x["qpos"]), 60, x["ctrl"], {"dof_frictionloss": x["friction"]}
        )
        return states.qpos.ravel()

    assert_derivative_matches(
        fn, {"qpos": np.array([0.2]), "ctrl": np.array([30.0]), "friction": np.array([2.0])}, 1e-4
    )


def test_only_the_cone_sees_that_more_force_would_free_a_stuck_joint():
    def sensitivity(gradient):
        sim = jr.Simulator(scene(SLIDER, MOTOR), gradient)
        return jax.grad(lambda force: sim.step(sim.init(), force[None]).qvel[0])(
            np.float32(1.5)
        ) / (0.004 / 4)

    assert sensitivity("exact") < 1e-3
    assert 0.1 < sensitivity("cone") < 1
