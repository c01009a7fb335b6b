import dataclasses
import json

import numpy as np
import pytest

from jaxrobot import InputError
from jaxrobot.runs import Table, new_run, read_config, read_summary


@dataclasses.dataclass(frozen=True)
class Config:
    name: str = "로봇 é"
    count: int = 3
    rate: float = 0.5
    sizes: tuple[int, ...] = (1, 2)
    extra: str | None = None


def test_a_saved_config_reads_back(tmp_path):
    config = Config(count=7, sizes=(), extra='a "b"\n')
    with new_run(tmp_path / "a b", "test", config) as folder:
        assert read_config(folder.path / "config.toml", Config) == config


def test_a_config_as_windows_saves_it(tmp_path):
    (tmp_path / "c.toml").write_bytes("count = 1e3\r\nrate = 2\r\n".encode("utf-8-sig"))
    assert read_config(tmp_path / "c.toml", Config) == Config(count=1000, rate=2.0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cuont = 1", "unknown setting 'cuont'. Choose from: name, count"),
        (b"count = 1.5", "count is 1.5, but must be an integer"),
        (b"count = true", "must be an integer"),
        (b"sizes = 3", "must be a list"),
        (b"count = ", "not valid TOML"),
        (b"sizes = " + b"[" * 50_000, "not valid TOML"),
        ("count = 1".encode("utf-16"), "not UTF-8"),
        (b"#" * 1_000_001, "larger than the limit"),
    ],
    ids=range(8),
)
def test_a_bad_config_names_the_file_and_the_cause(content, message, tmp_path):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"c\.toml.*{message}"):
        read_config(tmp_path / "c.toml", Config)


def test_a_run_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_run(None, "test", Config()) as first, new_run(None, "test", Config()) as second:
        assert first.path != second.path
    with (
        pytest.raises(InputError, match="already holds a run"),
        new_run(first.path, "test", Config(count=9)),
    ):
        pass
    assert read_config(first.path / "config.toml", Config) == Config()


def test_a_failed_run_frees_its_folder_unless_it_saved_something(tmp_path):
    for name, saves in (("empty", False), ("kept", True)):
        with pytest.raises(KeyboardInterrupt), new_run(tmp_path / name, "test", Config()) as folder:
            if saves:
                folder.write_table("episodes", {"a": np.arange(3)})
            raise KeyboardInterrupt
        assert (folder.path / "config.toml").exists() == saves


def test_summaries_are_strict_json_and_newer_formats_are_refused(tmp_path):
    with new_run(tmp_path, "test", Config()) as folder:
        folder.write_summary({"error": [float("nan"), 1.0]})
    assert read_summary(tmp_path)["error"] == [None, 1.0]
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        read_summary(tmp_path)


def test_text_in_a_report_stays_text(tmp_path):
    with new_run(tmp_path, "test", Config()) as folder:
        folder.write_report("<i>", [Table("<i>", "<i>", [["<i>"]], ["<i>"])])
    assert "<i>" not in (tmp_path / "report.html").read_text("utf-8")


def test_only_one_process_resumes_a_run_and_never_with_other_settings(tmp_path):
    with new_run(tmp_path, "test", Config()), pytest.raises(InputError, match="Another process"):
        new_run(tmp_path, "test", Config(), resume=True).__enter__()
    with pytest.raises(InputError, match=r"count = 3\. A resumed run cannot change it to 1"):
        new_run(tmp_path, "test", Config(count=1), resume=True).__enter__()
    with new_run(tmp_path, "test", Config(), resume=True) as folder:
        assert folder.path == tmp_path


def test_a_failed_run_leaves_the_users_own_empty_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_run(tmp_path, "test", Config()):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
