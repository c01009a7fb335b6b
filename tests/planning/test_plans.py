import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pyarrow.parquet
import pytest
from scipy.spatial.transform import Rotation

import jaxrobot as jr
from jaxrobot.cli import plan as cli
from jaxrobot.planning import SETTINGS, study, target_pose
from jaxrobot.planning.motions import verdict
from jaxrobot.planning.point_mass import PROBLEMS


@pytest.fixture(scope="module")
def planner():
    return cli.Planner(cli.load_quadruped("small"), "cone", knots=40, iterations=25)


@pytest.fixture(scope="module")
def translation(command):
    summary, out = command("plan translate")
    table = pyarrow.parquet.read_table(out / "plan.parquet").to_pydict()
    names = "qpos", "qvel", "ctrl", "mode"
    return summary, *(
        np.transpose([x for k, x in table.items() if k.startswith(name)]) for name in names
    )


def test_the_translation_finds_steps_and_slides(translation):
    summary, qpos, _, _, modes = translation
    assert summary["initial_cost"] == pytest.approx(20 * 0.6**2 / 2 * (40 + 10), rel=0.02)
    assert summary["final_cost"] < 0.45 * summary["initial_cost"]
    assert summary["final_cost"] < summary["tracked_cost"] < 0.7 * summary["initial_cost"]
    assert qpos[-1, 0] > 0.4 and summary["status"] == "iteration_limit"
    assert set(modes.ravel()) == {"open", "stick", "slip"} and (modes[-1] != "slip").all()


def test_the_reported_cost_is_that_of_the_published_weights(translation, planner):
    summary, qpos, qvel, torques, _ = translation
    robot, model = planner.model.robot, planner.model.sim.model
    qpos, qvel = np.vstack([robot.qpos, qpos]), np.vstack([np.zeros(18), qvel])
    weights, target = (
        np.r_[20, 20, 80, 10, 10, 10, np.ones(12)],
        target_pose(robot, "translate", 0.6),
    )
    data, error, jacobian = mujoco.MjData(model), np.zeros(18), np.zeros((3, 18))
    cost = 2e-4 * np.sum(torques**2)
    for knot, (data.qpos, data.qvel) in enumerate(zip(qpos, qvel, strict=True)):
        mujoco.mj_forward(model, data)
        mujoco.mj_differentiatePos(model, error, 1, target, data.qpos)
        cost += (10 if knot == 40 else 1) * weights @ (error**2 + data.qvel**2 / 30)
        for tip in map(data.site, robot.tips if knot < 40 else []):
            mujoco.mj_jacSite(model, data, jacobian, None, tip.id)
            cost += np.sum((jacobian[:2] @ data.qvel) ** 2) / (
                1 + np.exp(30 * (tip.xpos[2] - 0.023))
            )
    assert summary["final_cost"] == pytest.approx(cost / 2, rel=1e-3)


def test_a_plan_is_a_rollout_of_the_hard_model(translation, planner):
    _, qpos, qvel, torques, _ = translation
    sim = jr.Simulator(planner.model.sim.model)
    after = jax.jit(jax.vmap(lambda q, v, u: sim.step(sim.init(q, v), u)))(
        qpos[:-1], qvel[:-1], torques[1:]
    )
    np.testing.assert_allclose(after.qpos, qpos[1:], atol=2e-3)


def test_hopeless_targets_give_a_status_and_finite_torques(planner):
    robot = planner.model.robot
    for distance, expected in ((50, "target_missed"), (1e30, "non_finite"), (np.nan, "non_finite")):
        target = target_pose(robot, "translate", distance)
        plan = planner.plan(target, jax.random.key(0), SETTINGS["cone"])
        assert verdict(plan, target) == expected
        assert (np.abs(plan.controls) <= robot.torque_limit + 1e-5).all()


def test_the_ablation_measures_the_best_settings_of_each_motion(command, planner, monkeypatch):
    real = planner.plan(planner.model.robot.qpos, jax.random.key(0), SETTINGS["cone"])

    def plan(target, key, settings):
        """A translation is cheapest at a relaxation of 0.1, and a turn at 0.01."""
        best = jnp.where(target[3] == 1, 0.1, 0.01)
        cost = 1 + jnp.abs(target[0]) + jnp.abs(jnp.log(settings.first_relaxation / best))
        return real._replace(costs=cost * jnp.linspace(2, 1, 26))

    monkeypatch.setattr(planner, "plan", plan)
    monkeypatch.setattr(planner, "tracked_cost", lambda plan, target: 3 * plan.cost)
    grid = "--distances 0.3 --directions 2 --yaws 1 --pitches 0.5"
    summary, out = command(f"ablate planning --gradients cone {grid} --candidates 3 --repeats 2")
    names = "first_relaxation", "initial_cost", "final_cost", "tracked_cost"
    assert [row["motion"] for row in summary["means"]] == ["translate", "yaw", "pitch"]
    found = [[row[name] for name in names] for row in summary["means"]]
    np.testing.assert_allclose(found, [[0.1, 2.6, 1.3, 3.9], *[[0.01, 2, 1, 3]] * 2], rtol=1e-5)
    plans = pyarrow.parquet.read_table(out / "plans.parquet").to_pydict()
    assert plans["amount"] == [0.3, 0.3, -1, 1, 0.5] * 2
    assert {len(set(study.candidates(name))) for name in jr.solvers.GRADIENTS} == {study.CANDIDATES}


@pytest.mark.parametrize(("motion", "axis"), [("yaw", [0, 0, 1]), ("pitch", [0, -1, 0])])
def test_a_turn_goes_left_or_nose_up(planner, motion, axis):
    target = target_pose(planner.model.robot, motion, 0.8)
    plan = planner.plan(target, jax.random.key(0), SETTINGS["cone"])
    turn = Rotation.from_quat(plan.states.qpos[-1, 3:7], scalar_first=True).as_rotvec()
    np.testing.assert_allclose(turn, 0.8 * np.array(axis), atol=0.25)


@pytest.mark.parametrize(
    ("gradient", "solved"),
    [("cone", [*PROBLEMS]), ("signorini", ["lift", "brake"])],
)
def test_only_the_cone_sees_that_a_stuck_mass_can_slide(gradient, solved):
    mass = cli.PointMass(gradient, 25)
    ends = {
        name: mass.plan(problem, 0.1, 0.0).states.qpos[-1] for name, problem in PROBLEMS.items()
    }
    assert [
        name for name, end in ends.items() if np.linalg.norm(end - PROBLEMS[name].target) < 0.03
    ] == solved


def test_the_braking_mass_slips_and_then_sticks(command):
    summary, out = command("plan brake")
    modes = pyarrow.parquet.read_table(out / "plan.parquet")["mode_0"].to_pylist()
    assert (modes[5], modes[-1]) == ("slip", "stick") and summary["position_error"] < 0.02


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan jump", "translate, yaw"),
        ("plan --target nan", "finite"),
        ("plan yaw --target 4", "±π"),
        ("plan lift --target 1", "fixed target"),
        ("plan --robot missing.xml", "missing.xml"),
        ("plan --relaxation -1", "relaxation"),
        ("ablate planning --gradients soft", "cone"),
        ("ablate planning --repeats 1", "repeats"),
        ("mpc fly", "walk, pull"),
        ("mpc walk --speed 30", "speed"),
        ("mpc pull --friction 0", "friction"),
        ("mpc pull --most-newtons 5", "most_newtons"),
    ],
)
def test_mistakes_are_named(command, capsys, line, cause):
    with pytest.raises(SystemExit, match="2"):
        command(line)
    assert cause in capsys.readouterr().err
