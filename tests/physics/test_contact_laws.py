"""Bodies whose motion is known in closed form."""

import jax
import mujoco
import numpy as np
import pytest

import jaxrobot as jr
from jaxrobot.envs.locomotion import QUADRUPED
from tests.physics.models import FLOOR, last, roll_out, scene, slope

BLOCK = (
    '<body pos="0 0 0.05"><freejoint/><geom type="box" size="0.1 0.08 0.05" friction="0.5"/></body>'
)
HEADINGS = np.linspace(0, 2 * np.pi, 16, endpoint=False) + 0.1 * (np.arange(16) % 2)


@pytest.fixture(scope="module")
def on_slope():
    sim = jr.Simulator(scene(FLOOR + BLOCK))

    def run(degrees, seconds):
        gravity, downhill = map(
            np.array, zip(*(slope(degrees, heading) for heading in HEADINGS), strict=True)
        )
        steps = round(seconds / sim.timestep)
        return jax.vmap(lambda g: last(roll_out(sim, sim.init(), steps, params={"gravity": g})))(
            gravity
        ), downhill

    return run


def test_a_block_does_not_creep_down_a_gentle_slope(on_slope):
    states, _ = on_slope(15, 60)
    assert np.linalg.norm(states.qpos[:, :2], axis=1).max() < 10e-6


def test_a_block_slides_down_a_steep_slope_at_coulombs_rate_in_every_direction(on_slope):
    states, downhill = on_slope(35, 1)
    expected = 9.81 * (np.sin(np.radians(35)) - 0.5 * np.cos(np.radians(35)))
    assert np.linalg.norm(states.qvel[:, :3] - expected * downhill, axis=1).max() < 0.005 * expected


def test_a_light_part_pinched_between_heavy_fingers_does_not_creep():
    fingers = "".join(
        f'<body pos="{0.025 * side} 0 1"><joint name="f{side}" type="slide" axis="{-side} 0 0"/>'
        '<geom type="box" size="0.01 0.02 0.02" mass="1.5"/></body>'
        for side in (-1, 1)
    )
    part = '<body pos="0 0.003 0.99"><freejoint/><geom type="box" size="0.015 0.015 0.04" mass="0.023"/></body>'
    sim = jr.Simulator(
        scene(fingers + part, '<actuator><motor joint="f-1"/><motor joint="f1"/></actuator>')
    )
    states = roll_out(sim, sim.init(), 15_000, [13.0, 13.0])
    assert not states.status.any()
    assert np.abs(states.qpos[:, 3:5] - sim.model.qpos0[3:5]).max() < 10e-6


def test_five_boxes_stand():
    def box(level):
        return f'<body pos="0 0 {0.05 + 0.1 * level}"><freejoint/><geom type="box" size="0.05 0.05 0.05"/></body>'

    sim, rng = jr.Simulator(scene(FLOOR + "".join(map(box, range(5))))), np.random.default_rng(0)
    starts = np.tile(sim.model.qpos0.reshape(5, 7), (8, 1, 1))  # the first is perfectly aligned
    yaws = rng.uniform(0, np.pi, (7, 5))
    starts[1:, :, 3], starts[1:, :, 6] = np.cos(yaws), np.sin(yaws)
    starts[1:, :, :2] = rng.uniform(-0.01, 0.01, (7, 5, 2))
    states = jax.vmap(lambda qpos: roll_out(sim, sim.init(qpos), 2500))(starts.reshape(8, -1))
    assert not states.status.any()
    assert np.abs(states.qpos[:, -1] - starts.reshape(8, -1)).max() < 1e-4


def ball(condim):
    geom = f'<geom size="0.1" condim="{condim}" priority="1" friction="0.5 0.01 0.002"/>'
    return jr.Simulator(scene(f'{FLOOR}<body pos="0 0 0.1"><freejoint/>{geom}</body>'))


def test_a_frictionless_ball_slides_and_a_rough_one_ends_up_rolling():
    for condim, expected in ((1, 1.0), (3, 5 / 7)):
        sim = ball(condim)
        assert roll_out(sim, sim.init(qvel=np.eye(6)[0]), 200).qvel[-1, 0] == pytest.approx(
            expected, rel=1e-3
        )


def test_torsional_and_rolling_friction_brake_at_their_rates():
    spinning, rolling = ball(4), ball(6)
    after = roll_out(spinning, spinning.init(qvel=20 * np.eye(6)[5]), 100).qvel[-1, 5]
    assert after == pytest.approx(20 - 0.4 * 0.01 * 9.81 / (0.4 * 0.1**2), rel=1e-3)
    after = roll_out(rolling, rolling.init(qvel=[1, 0, 0, 0, 10, 0]), 250).qvel[-1, 0]
    assert 1 - after == pytest.approx(0.002 * 9.81 / (1.4 * 0.1), rel=0.02)


def test_a_buried_body_rises_without_being_launched():
    sim = ball(3)
    heights = roll_out(sim, sim.init([0, 0, 0.02, 1, 0, 0, 0]), 300).qpos[:, 2]
    assert heights.max() < 0.103
    assert heights[-1] == pytest.approx(0.1, abs=1e-5)


def test_in_float64_a_robot_that_lands_on_redundant_contacts_keeps_to_the_laws(float64):
    spec = mujoco.MjSpec.from_file(str(QUADRUPED))
    for geom in spec.geoms:
        geom.conaffinity = geom.name != "floor"
    sim, rng = jr.Simulator(spec.compile()), np.random.default_rng(0)
    poses = np.tile(sim.model.key("home").qpos, (64, 1))
    turns = rng.normal(size=(64, 4))
    poses[:, 2], poses[:, 3:7] = 0.5, turns / np.linalg.norm(turns, axis=1, keepdims=True)

    def fall(qpos, ctrl):
        def step(state, _):
            return sim.step(state, ctrl), state.residual

        return jax.lax.scan(step, sim.init(qpos), length=250)[1]

    residuals = jax.vmap(fall)(poses, rng.normal(0, 3, (64, sim.model.nu)))
    assert residuals.max() < 0.01 * 9.81 * sim.timestep  # float32's tolerance
