import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest

from jaxrobot.cli import main


def jaxrobot(*arguments, cwd):
    result = subprocess.run(
        [sys.executable, "-m", "jaxrobot", *arguments], cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "plain JAX" not in result.stderr
    return result.stdout


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def returns(folder):
    return pyarrow.parquet.read_table(folder / "episodes.parquet")["return"].to_numpy()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    assert "Success: " in jaxrobot("train", "trot", cwd=home)
    (folder,) = (home / "runs").iterdir()
    return folder


def test_the_first_command_teaches_a_real_trot(trained):
    results = summary(trained)
    assert (results["samples"], results["episodes"], results["format_version"]) == (
        100_000,
        1024,
        1,
    )
    assert results["success_rate"] >= 0.99
    assert results["tracking_error"] <= 0.05
    assert results["foot_lift"] >= 0.04
    assert results["diagonal_share"] >= 0.9
    report = (trained / "report.html").read_text("utf-8")
    assert all(part in report for part in ("Learning curve", "Footfall pattern", "<canvas"))
    assert "http" not in report


def test_eval_repeats_the_episodes_and_its_config_repeats_it(trained, tmp_path):
    jaxrobot("eval", str(trained), "--episodes", "300", "--out", "한 번", cwd=tmp_path)
    np.testing.assert_array_equal(returns(tmp_path / "한 번"), returns(trained)[:300])
    jaxrobot(
        "eval", "--config", "한 번/config.toml", "--episodes", "5", "--out", "again", cwd=tmp_path
    )
    np.testing.assert_array_equal(returns(tmp_path / "again"), returns(trained)[:5])


def test_eval_of_a_users_policy(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jax.numpy as jnp\n"
        "class Still:\n"
        "    def init(self, key): return ()\n"
        "    def act(self, params, memory, obs): return memory, jnp.zeros(12), {}\n"
        "policy = Still()\n"
    )
    jaxrobot(
        "eval",
        "trot",
        "--policy",
        "mine:policy",
        "--episodes",
        "200",
        "--out",
        "still",
        cwd=tmp_path,
    )
    results = summary(tmp_path / "still")
    assert (results["success_rate"], round(results["foot_lift"], 4)) == (1, 0)
    commands = np.random.default_rng(0).uniform(-1, 1, (10_000, 2)) * [1.0, 0.4]
    assert results["tracking_error"] == pytest.approx(
        np.linalg.norm(commands, axis=1).mean(), abs=0.05
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fly", "Unknown command 'fly'. Choose from: train, eval, ablate"),
        ("ablate speed", "Choose from: gradients"),
        ("ablate gradients --horizons 0", "horizons is 0"),
        ("train gallop", "Unknown task 'gallop'. Choose from: trot"),
        ("train trot --gradient soft", "cone, signorini, exact"),
        ("train trot --samples 0", "samples is 0"),
        ("train trot --seed -1", "seed is -1"),
        ("train trot --sampels 5", "sampels"),
        ("train --config absent.toml", "absent.toml cannot be read"),
        ("train --config bad.toml", "bad.toml: Unknown engine 'ode'"),
        ("train trot --out bad.toml", "cannot be written"),
        ("train trot --out full", "already holds a run"),
        ("eval", "Give a run folder"),
        ("eval absent", "absent is not a run folder"),
        ("eval full", "has no checkpoint"),
        ("eval trot --policy absent:policy", "No module named 'absent'"),
        ("eval trot --policy math:pi", "must be an object with init"),
    ],
)
def test_a_mistake_gives_its_cause_and_exit_code_2(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxrobot.cli.program._prepare_process", lambda: None)
    (tmp_path / "bad.toml").write_text('engine = "ode"')
    (tmp_path / "full").mkdir()
    (tmp_path / "full/config.toml").touch()
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    assert stopped.value.code == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("runs/*"))
