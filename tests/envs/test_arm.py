import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import jaxrobot as jr
from jaxrobot.envs.arm import Arm, Controller, Goal, franka_spec

RESET = (-0.02630888, 0.3758795, 0.12485036, -2.1383357, -0.09431414, 2.49649072, 0.01921718)


@pytest.fixture(scope="module")
def read():
    arm = Arm(jr.Simulator(franka_spec(), engine="mujoco"))
    read = jax.jit(arm.read)
    return lambda joints, speeds: read(arm.sim.init([*joints, 0, 0], [*speeds, 0, 0]))


def test_the_tool_is_at_furniture_benchs_home(read):
    home = read(RESET, np.zeros(7))
    np.testing.assert_allclose(home.position, [0.5673, 0.0554, 0.1239], atol=1e-4)
    turn = Rotation.from_quat([0.8933, 0.4494, -0.0080, 0.0027]).as_matrix()
    np.testing.assert_allclose(home.rotation, turn, atol=3e-4)


def test_the_torque_equals_the_formula_by_singular_values(read):
    controller, rng = (
        Controller(RESET, (90, 90, 90, 70, 60, 80), cutoff=0.05),
        np.random.default_rng(0),
    )
    torque, dropped = jax.jit(controller.torque), 0
    for _ in range(20):
        arm = read(RESET + rng.normal(0, 0.8, 7), rng.normal(0, 0.5, 7))
        turn, shift = Rotation.from_rotvec(rng.normal(0, 0.3, 3)), rng.normal(0, 0.05, 3)
        goal = Goal(arm.position + shift, turn.as_matrix() @ arm.rotation, 0.0)
        J, M, kp = np.array(arm.jacobian, float), np.array(arm.mass, float), np.array(controller.kp)
        mobility = J @ np.linalg.inv(M) @ J.T
        sizes = np.linalg.svd(mobility, compute_uv=False)
        dropped += sizes[-1] < 0.05
        inertia = np.linalg.pinv(mobility, 0.05 / sizes[0])
        error = np.append(shift, turn.as_rotvec() * np.sinc(turn.magnitude() / np.pi))
        null = np.eye(7) - np.linalg.inv(M) @ J.T @ inertia @ J
        expected = J.T @ inertia @ (kp * error - 2 * np.sqrt(kp) * (J @ arm.speeds))
        expected += null.T @ M @ (10 * (np.array(RESET) - arm.joints) - 2 * 10**0.5 * arm.speeds)
        np.testing.assert_allclose(torque(arm, goal), expected, atol=0.02, rtol=2e-3)
    assert 0 < dropped < 20
