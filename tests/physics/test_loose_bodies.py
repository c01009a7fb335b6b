"""Three or more trees are solved in blocks, and may sleep. Dense rows are the reference."""

import jax
import numpy as np
import pytest

import jaxrobot as jr
from tests.physics.models import scene

BOX = '<body pos="{} 0 0.05"><freejoint/><geom type="box" size="0.05 0.05 0.05" friction="0.2"/></body>'
MODEL = scene(
    '<geom type="box" size="3 3 0.1" pos="0 0 -0.1" friction="0.2"/>'
    '<geom type="box" size="0.1 0.3 0.1" pos="-2.14 0 0.1"/><geom type="box" size="0.1 0.3 0.1" pos="-1.86 0 0.1"/>'
    + "".join(map(BOX.format, (0, 0.3, 1.5)))
    + '<body pos="0 1 1"><joint name="wheel" axis="0 1 0"/><geom size="0.05" contype="0" conaffinity="0"/></body>'
)


def runner(setting, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(setting, value)
        sim = jr.Simulator(MODEL, stiffness=1e6, margin=2e-4, speed_limits={"wheel": 3.0})

    @jax.jit
    def run(qpos, qvel, forces):
        def step(state, force):
            return (state := sim.step(state, qfrc_applied=force)), state

        return jax.lax.scan(step, sim.init(qpos, qvel), forces)[1]

    return run


@pytest.fixture(scope="module")
def packed():
    """With the layout that a GPU has. The other tests of loose bodies have the CPU's."""
    return runner("jaxrobot.physics.constraints.grouped._MAX_ROOM", 0)


def test_sleepers_wake_for_an_impact_and_for_a_force_as_if_they_had_never_slept(packed):
    qvel, forces = 1.5 * np.eye(19)[0], np.zeros((200, 19))
    forces[100:, 12], forces[:, 18] = 0.5 * 9.81, 0.02  # the last box weighs 1 kg
    states = packed(MODEL.qpos0, qvel, forces)
    dense = runner("jaxrobot.physics.hard._MANY_TREES", 99)(MODEL.qpos0, qvel, forces)
    np.testing.assert_allclose(states.qpos, dense.qpos, atol=2e-4)
    assert not states.status.any()
    assert states.qpos[-1, 7] > 0.35
    assert not states.qvel[40:100, 12:18].any()  # asleep, and not merely slow
    assert states.qvel[-1, 12] == pytest.approx((0.5 - 0.2) * 9.81 * 0.4, rel=1e-3)
    assert 0.05 - states.qpos[99, 16] == pytest.approx(9.81 / 4e6, rel=0.02)  # on four corners
    assert states.qvel[:, 18].max() == pytest.approx(3, rel=1e-3) == states.qvel[-1, 18]


def test_a_box_that_is_wedged_into_a_narrower_gap_does_not_run_away(packed):
    qpos = MODEL.qpos0.copy()
    qpos[:7] = [-2, 0, 0.12, 0.99, 0.05, 0.1, 0.08]
    states = packed(qpos, 2.0 * (np.arange(19) < 6), np.zeros((200, 19)))
    assert np.abs(states.qvel[:, :3]).max() < 3 and np.abs(states.qvel[:, 3:6]).max() < 30


def test_a_heavy_load_sinks_in_by_its_springs_and_no_further(packed):
    forces = np.zeros((200, 19))
    forces[:, 14] = -np.minimum(np.arange(200) * 200.0, 20_000)
    states = packed(MODEL.qpos0, np.zeros(19), forces)
    assert 0.05 - states.qpos[-1, 16] == pytest.approx(20_009.81 / 4e6, rel=0.01)
