"""The world, its scripts and their commands. They share one world, which is slow to trace."""

import functools
import json

import imageio.v2 as imageio
import jax
import numpy as np
import pyarrow.parquet
import pytest
import scipy.stats
from scipy.spatial.transform import Rotation

import jaxrobot as jr
from jaxrobot.cli import main
from jaxrobot.envs import registry
from jaxrobot.envs.furniture import ONE_LEG, Assembly, fit, layout
from jaxrobot.evaluation import replay
from jaxrobot.geometry import Transform
from jaxrobot.policies.assembly import SCRIPTS
from tests.cli.test_commands import summary

LIMIT = 420


@pytest.fixture(scope="module")
def env():
    return jr.envs.make("one_leg", max_steps=LIMIT)


@pytest.fixture(scope="module")
def home(env, tmp_path_factory):
    def same_world(max_steps=LIMIT, randomness="low", engine="hard", **_):
        assert (max_steps, randomness, engine) == (LIMIT, "low", "hard")
        return env

    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setitem(registry._factories, "one_leg", same_world)
        for name, script in SCRIPTS.items():
            patch.setitem(SCRIPTS, name, functools.cache(script))
        for name in ("v3", "stock"):
            main(
                f"eval one_leg --policy {name} --episodes 16 --max-steps {LIMIT} --out {name}".split()
            )
        yield home


def table(file):
    return {
        name: np.array(column)
        for name, column in pyarrow.parquet.read_table(file).to_pydict().items()
    }


def test_v3_screws_every_leg_home_and_logs_how(home):
    results, moves = summary(home / "v3"), table(home / "v3/transitions.parquet")
    assert (results["strict_success_rate"], results["failures"]) == (1, [])
    assert results["median_steps"] < 220
    released = moves["target"] == "release"
    assert set(moves["episode"][released]) == set(range(16))
    assert moves["tip_depth"][released].min() > 0.016
    assert np.abs(moves["joint7"]).max() < 2.8974
    assert not (home / "v3/unfinished").exists()


def test_stock_fails_now_and_then_and_compare_counts_that(home, capsys):
    rows, results = table(home / "stock/episodes.parquet"), summary(home / "stock")
    failed = int((~rows["success"]).sum())
    assert 0 < failed < 12
    assert sum(group["episodes"] for group in results["failures"]) == failed
    for group in results["failures"]:
        assert rows["last_state"][group["example"]] == group["last_state"]
        assert rows["cause"][group["example"]] == group["cause"] != "assembled"
    main(["compare", "v3", "stock", "--out", "paired"])
    paired = summary(home / "paired")
    assert (paired["wins"], paired["losses"], paired["p_value"]) == (failed, 0, 2 * 0.5**failed)
    assert f"{failed} wins" in capsys.readouterr().out


def test_replay_films_exactly_the_episode(home):
    rows = table(home / "stock/episodes.parquet")
    episode = rows["steps"].argmin()
    main(f"replay stock --episode {episode} --width 96 --height 64 --out film".split())
    again = summary(home / "film")
    assert all(
        again[name] == rows[name][episode] for name in ("steps", "success", "cause", "last_state")
    )
    frames = np.array(imageio.mimread(home / "film/episode.mp4"), float)
    assert frames.shape == (rows["steps"][episode], 64, 96, 3)
    assert (frames[..., 0] - frames[..., 2] > 60).any()  # the orange leg


def test_exported_actions_lead_to_the_exported_observations(home, env):
    main(["export", "v3", "--episodes", "2", "--out", "demos"])
    info = json.loads((home / "demos/dataset/meta/info.json").read_text())
    rows = table(home / "demos/dataset/data/chunk-000/file-000.parquet")
    steps = table(home / "v3/episodes.parquet")["steps"][:2]
    assert (info["total_frames"], info["fps"]) == (steps.sum(), 20)
    assert np.flatnonzero(rows["next.reward"]).tolist() == (steps.cumsum() - 1).tolist()
    recording = next(replay(env, SCRIPTS["v3"](), SCRIPTS["v3"]().params, [1]))
    step, state = (
        jax.jit(jax.vmap(env.step)),
        jax.tree.map(lambda x: x[np.array([0, 0])], recording.states),
    )
    for action, seen in zip(
        rows["action"][steps[0] :], rows["observation.state"][steps[0] :], strict=True
    ):
        np.testing.assert_array_equal(state.obs["robot_state"][0], seen)
        state = step(state, np.tile(action, (2, 1)).astype(np.float32))
    assert state.success.all()
    statistics = json.loads((home / "demos/dataset/meta/stats.json").read_text())["action"]
    np.testing.assert_allclose(statistics["std"], rows["action"].std(0), atol=1e-6)


def test_the_ablation_shows_what_alignment_is_worth(home):
    main(
        f"ablate one_leg --mechanisms tip_alignment guarded_descent --episodes 12 --max-steps {LIMIT} --out cut".split()
    )
    arms = {arm["without"]: arm for arm in summary(home / "cut")["arms"]}
    assert arms["nothing"]["success_rate"] == 1
    assert arms["all of these"]["wins"] > 0 == arms["all of these"]["losses"]
    assert len(table(home / "cut/episodes.parquet")["without"]) == 48


def test_an_action_starts_a_tick_late_and_moves_the_tool_by_the_calibrated_share(env):
    step, state = (
        jax.jit(jax.vmap(env.step)),
        jax.vmap(env.reset)(jax.random.split(jax.random.key(0))),
    )
    path = [state.obs["robot_state"][0]]
    for grip in [1.0] + [0.0] * 7:
        state = step(state, np.tile(np.float32([0, 0.02, 0, 0, 0, 0, 1, grip]), (2, 1)))
        path.append(state.obs["robot_state"][0])
    moves = np.diff(path, axis=0)
    assert moves[0, 1] == pytest.approx(90 * 0.02 * 36 / 240**2, rel=0.02)  # eight steps of twelve
    assert moves[-1, 1] == pytest.approx(0.22 * 0.02, rel=0.1)
    np.testing.assert_allclose(moves[1:3, 13], -0.02, atol=3e-4)  # the grip is kept, at 0.2 m/s
    leg = state.obs["parts_poses"][0, -7:]
    np.testing.assert_allclose(
        [0.3015 + leg[1], leg[0], -0.015 - leg[2]], state.world.physics.qpos[0, -7:-4], atol=1e-6
    )


def test_layouts_are_distributed_as_upstreams_rejection_makes_them():
    rng, nominal = (
        np.random.default_rng(0),
        np.array([part.start.position[:2] for part in ONE_LEG.parts]),
    )
    centres, turns = (
        nominal + rng.uniform(-0.015, 0.015, (40_000, 5, 2)),
        rng.uniform(-15, 15, (40_000, 5)),
    )
    corners = np.array([part.footprint for part in ONE_LEG.parts]) / 2 @ [[1, 1], [1j, -1j]]
    turned = corners * np.exp(1j * np.radians(turns))[..., None]
    halves = np.stack([np.abs(turned.real).max(-1), np.abs(turned.imag).max(-1)], -1)
    fine = (centres[..., 0] >= 0.3715).all(1) & (np.abs(centres[..., 1]) <= 0.21).all(1)
    fine &= centres[:, 0, 0] + halves[:, 0, 0] < 0.6415
    for a, b in zip(*np.triu_indices(5, 1), strict=True):
        fine &= (np.abs(centres[:, a] - centres[:, b]) - halves[:, a] - halves[:, b] > 0.01).any(1)
    keys = jax.random.split(jax.random.key(0), 1000)
    drawn = np.array(jax.jit(jax.vmap(functools.partial(layout.draw, ONE_LEG, "low")))(keys))
    expected = np.dstack([centres, np.radians(turns)])[fine]
    assert scipy.stats.ks_2samp(drawn, expected).pvalue.min() > 1e-3


@pytest.mark.parametrize(
    ("shift_mm", "yaw", "is_assembled", "is_home"),
    [
        ([0, 0, 0], 19, True, True),
        ([0, 0, 0], 21, False, True),
        ([0, 0, 0], 90, False, True),
        ([0, 4.9, 0], 0, True, False),
        ([0, 5.1, 0], 0, False, False),
        ([112.5, 0, 4.9], 0, True, True),
    ],
)
def test_the_success_test(shift_mm, yaw, is_assembled, is_home):
    positions, rotations = np.zeros((5, 3)), np.tile(np.eye(3), (5, 1, 1))
    positions[4] = (np.array([-56.25, 46.875, -56.25]) + shift_mm) / 1000
    rotations[4] = Rotation.from_euler("y", yaw, degrees=True).as_matrix()
    given = ONE_LEG, ONE_LEG.joints[0], Transform(positions, rotations)
    assert (fit.is_assembled(*given), fit.is_home(*given)) == (is_assembled, is_home)


def test_v3_also_succeeds_in_c_mujoco():
    result = jr.evaluate(Assembly(engine="mujoco", max_steps=300), SCRIPTS["v3"](), episodes=2)
    assert result.summary["strict_success_rate"] == 1
