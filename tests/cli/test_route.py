import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from jaxrobot.cli import program
from tests.formats.samples import write_graph, write_map

MARKUP = "<b>$x^$ & 방"


@pytest.fixture
def route(tmp_path, monkeypatch):
    """S to T is 4 m through a closed door, 5 m by the narrow J, and 7 m by the wide 9."""
    monkeypatch.setattr(program, "_prepare_process", lambda: None)
    nodes = [
        (1, 0, 0, {"name": "S"}),
        (2, 2, 1.5, {"name": MARKUP, "aliases": ["lab"]}),
        (9, 2, -np.sqrt(3.5**2 - 4), {"aliases": "lab"}),
        (4, 4, 0, {"name": "T", "aliases": ["작업대"]}),
    ]
    edges = [(10, 1, 2, {"width": 0.8}), (11, 2, 4, {"width": 0.8}), (12, 1, 9, {}), (12, 9, 4, {})]
    graph = write_graph(tmp_path, nodes, [*edges, (14, 1, 4, {"width": 1.2, "closed": True})])

    def run(*flags, out="run"):
        code, summary = 0, tmp_path / out / "summary.json"
        try:
            program.main(["route", str(graph), *map(str, flags), "--out", str(tmp_path / out)])
        except SystemExit as stop:
            code = stop.code
        return code, json.loads(summary.read_text()) if summary.exists() else None

    return run


def test_a_route_its_goal_and_its_picture(route, tmp_path, capsys):
    code, summary = route("--from", "s", "--to", "작업대")
    assert (code, summary["route"], summary["length"]) == (0, ["S", MARKUP, "T"], 5)
    assert f"S -> {MARKUP} -> T" in capsys.readouterr().out
    goal = yaml.safe_load((tmp_path / "run/goal.yaml").read_text())["pose"]
    assert goal["header"] == {"stamp": {"sec": 0, "nanosec": 0}, "frame_id": "map"}
    assert goal["pose"]["position"] == {"x": 4, "y": 0, "z": 0}
    turn = goal["pose"]["orientation"]
    assert 2 * np.arctan2(turn["z"], turn["w"]) == pytest.approx(np.arctan2(-1.5, 2))
    page = (tmp_path / "run/report.html").read_text("utf-8")
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]*)', page)[1]))
    assert "<b>" not in page and MARKUP in picture.itertext()
    _, loaded = route("--config", tmp_path / "run/config.toml", "--width", 0.8, out="loaded")
    assert (loaded["route"], loaded["length"]) == (["S", "9", "T"], pytest.approx(7))


def test_no_route_names_each_edge_and_why(route, tmp_path, capsys):
    floor = write_map(tmp_path, np.full((80, 80), 205, np.uint8), origin=[-1, -5, 0.2])
    code, summary = route(
        "--from", "S", "--instruction", "작업대로 가", "--width", 0.8, "--map", floor
    )
    blocked = [(edge["edge"], edge["width"], *edge["why"]) for edge in summary["blocked"]]
    assert (code, blocked) == (1, [(10, 0.8, "narrow"), (12, 0, "narrow"), (14, 1.2, "closed")])
    assert "edge 14 from S to T is closed" in capsys.readouterr().err
    assert not (tmp_path / "run/goal.yaml").exists()


def test_names(route, capsys):
    code, summary = route("--from", "S", "--to", "lab")
    assert (code, summary["status"], summary["candidates"]) == (1, "ambiguous", ["2", "9"])
    code, summary = route("--from", "id:4", "--to", "T", out="same")
    assert (code, summary["route"], summary["length"]) == (0, ["T"], 0)
    assert route("--from", "S", "--to", "attic", out="unknown") == (2, None)
    assert "no node 'attic'. Choose from: S," in capsys.readouterr().err
