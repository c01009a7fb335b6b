"""A leg in a socket, driven by applied forces, with damping in place of a hand."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxrobot import Status
from jaxrobot.envs.furniture import ONE_LEG, Thread, scene, threads
from jaxrobot.envs.furniture.interface import RESET_JOINTS

MM = 0.001
SOCKET = np.array([-56.25, -9.435, -56.25]) * MM  # its floor, in the top's frame
TIP = np.array([0, -56.25, -0.625]) * MM


def resting_depth(degrees):
    """Of a leg that is this far from home, on the thread's lower flank."""
    return 28.2 - 9.375 * degrees / 360


@pytest.fixture(scope="module")
def drive():
    sim = scene.simulator(ONE_LEG)
    model = sim.model
    top_pose = model.qpos0[9:16]
    top = Rotation.from_quat(top_pose[3:], scalar_first=True)

    @jax.jit
    def roll_out(state, forces, damping):
        def step(state, force):
            state = sim.step(state, None, {"dof_damping": damping}, xfrc_applied=force)
            return state, (state.qpos, state.status)

        return jax.lax.scan(step, state, forces)[1]

    def drive(depth, degrees, down, torque=0.0, offset=0.0, sliding=0.0, turning=0.0):
        """The tip's depth in mm and the leg's yaw in degrees, over two seconds."""
        leg = Rotation.from_euler("z", degrees, degrees=True) * top
        tip = top_pose[:3] + top.apply(SOCKET) + MM * np.array([offset, 0, 25 - depth])
        qpos = model.qpos0.copy()
        qpos[:7], qpos[-7:] = RESET_JOINTS, [*tip - leg.apply(TIP), *leg.as_quat(scalar_first=True)]
        qpos[0] -= 1  # the hand is out of the way
        forces = np.zeros((480, model.nbody, 6))
        forces[:, -1, 2], forces[:, -1, 5] = -np.asarray(down), torque
        damping = model.dof_damping.copy()
        damping[9:15] = [1e5] * 3 + [1e3] * 3  # holds the top
        damping[-6:] = [sliding, sliding, sliding / 100, turning, turning, turning]
        poses, statuses = map(np.asarray, roll_out(sim.init(qpos), forces, damping))
        assert not (statuses & ~Status.OVERFLOW.value).any()  # 20 N brings every point within reach
        tops, legs = (Rotation.from_quat(poses[:, k : k + 4], scalar_first=True) for k in (12, 40))
        tips = tops.inv().apply(poses[:, 37:40] + legs.apply(TIP) - poses[:, 9:12]) - SOCKET
        across = (tops.inv() * legs).apply([0, 0, 1])
        yaws = np.degrees(np.unwrap(np.arctan2(across[:, 0], across[:, 2])))
        return 25 - tips[:, 1] / MM, yaws + 360 * np.round((degrees - yaws[0]) / 360)

    return drive


def test_a_quarter_turn_advances_the_leg_by_a_quarter_of_the_pitch_and_back(drive):
    torque = np.repeat([-0.2, 0.2], 240)
    depths, yaws = drive(resting_depth(380), 380, 2.0, torque, turning=0.05)
    assert 380 - yaws.min() > 180
    for part in (slice(20, 230), slice(260, 470)):
        assert -90 * np.polyfit(yaws[part], depths[part], 1)[0] == pytest.approx(2.34, abs=0.04)
    assert depths[-1] == pytest.approx(resting_depth(yaws[-1]), abs=0.2)


@pytest.mark.parametrize("degrees", [140, 200, 260])
def test_a_sudden_20_newtons_neither_pull_it_out_nor_push_it_through(drive, degrees):
    start = resting_depth(degrees)
    pulled, pushed = (drive(start, degrees, down)[0] for down in (-20.0, 20.0))
    # The axial play is 3.2 mm, and a leg that hangs by one side of the thread also tilts.
    assert start - 5.2 < pulled.min() <= pulled[-1] < start - 2.8
    assert np.abs(pushed - start).max() < 0.4
    assert max(np.ptp(pulled[100:]), np.ptp(pushed[100:])) < 0.01


def test_tightening_does_not_strip_it(drive):
    depths, yaws = drive(resting_depth(160), 160, 2.0, -0.9, turning=0.3)
    assert depths[-1] == pytest.approx(25, abs=0.3)
    assert -25 < yaws.min() < 0
    assert np.ptp(yaws[-100:]) < 0.1


def test_a_leg_that_is_off_by_more_than_the_clearance_catches_on_the_rim(drive):
    held = functools.partial(drive, -1.0, 90, 2.0, sliding=5000.0, turning=1.0)
    assert held(offset=2.6)[0].max() < 0.1
    assert held(offset=2.4)[0].max() > 3
    assert held(offset=0.0)[0][-1] == pytest.approx(resting_depth(450), abs=0.2)


def test_the_distance_to_a_turn_of_wire_against_brute_force():
    thread, rng = Thread(), np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 4001)
    helix = (
        np.column_stack(
            [13.125 * np.cos(angles), 13.125 * np.sin(angles), 9.375 * (angles / 2 / np.pi - 0.5)]
        )
        * MM
    )
    points = helix[rng.integers(4001, size=500)] + Rotation.random(500, rng).apply([4.4 * MM, 0, 0])
    expected = np.linalg.norm(points[:, None] - helix, axis=-1).min(1) - thread.wire
    found = jax.jit(jax.vmap(functools.partial(threads.turn_distance, thread, 13.125 * MM)))(
        jnp.array(points)
    )
    np.testing.assert_allclose(found, expected, atol=0.01 * MM)
