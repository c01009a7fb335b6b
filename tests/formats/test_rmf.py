import numpy as np
import pytest

from jaxrobot import InputError
from jaxrobot.formats.rmf import read_rmf
from tests.formats.samples import SHARED, needs_shared, write_yaml


def building():
    """Upstairs is drawn twice as large, turned by a quarter, and moved: (x, y) to (50 − 2y, 2x)."""
    ground = {
        "vertices": [[0, 0, 0, "no"], [100, 0, 0, "lobby"], [50, -4, 0, ""], [50, 5, 0, ""]],
        "lanes": [[0, 1, {"bidirectional": [4, True]}], [1, 3, {"graph_idx": [2, 1]}]],
        "doors": [[2, 3, {"name": [1, "front"]}]],
        "measurements": [[0, 1, {"distance": [3, 10]}]],
        "fiducials": [[0, 0, "a"], [100, 0, "b"], [0, 30, "c"]],
    }
    upstairs = {
        "vertices": [[9, 9, 0, "corner"], [30, 40, 0, "lab"], [-50, 100, 0, "store"]],
        "lanes": [[2, 1, {}]],
        "fiducials": [[50, 200, "b"], [50, 0, "a"], [-10, 0, "c"]],
    }
    return {"name": "two", "levels": {"L1": ground, 2: upstairs}}


def test_one_level_of_several(tmp_path):
    file = write_yaml(tmp_path / "two.building.yaml", building())
    upstairs = read_rmf(file, "2")
    assert [(node.id, node.name) for node in upstairs.nodes] == [(1, "lab"), (2, "store")]
    np.testing.assert_allclose(upstairs.positions(), [[2, -1], [5, -5]])
    assert upstairs.ends().tolist() == [[1, 0]]
    ground = read_rmf(file, "l1", 0)
    assert [node.name for node in ground.nodes] == ["no", "lobby"]
    assert [(e.start, e.end, e.doors) for e in ground.edges] == [
        (0, 1, ("front",)),
        (1, 0, ("front",)),
    ]
    assert ground.doors == {"front": pytest.approx(0.9)}
    for choice, message in (
        ((), "choice of level. Choose from: L1, 2"),
        (("L3",), "no level 'L3'"),
        (("L1",), "choice of graph index. Choose from: 0, 1"),
    ):
        with pytest.raises(InputError, match=message):
            read_rmf(file, *choice)


def test_metres_are_neither_scaled_nor_flipped(tmp_path):
    content = building() | {"coordinate_system": "cartesian_meters"}
    graph = read_rmf(write_yaml(tmp_path / "b.yaml", content), "2")
    assert graph.positions().tolist() == [[30, 40], [-50, 100]]


def test_a_generated_graph_has_directed_lanes_and_doors(tmp_path):
    level = {"vertices": [[0, 0, {"name": "a"}], [3, 4, {}]], "lanes": [[1, 0, {"door_name": "d"}]]}
    content = {"levels": {"L1": level}, "doors": {"d": {"endpoints": [[1, 2], [2, 2]]}}}
    graph = read_rmf(write_yaml(tmp_path / "0.yaml", content))
    assert (graph.edges, graph.doors) == ([(0, 1, 0, None, False, ("d",))], {"d": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lanes": [[0, 3, {}]]}, r"levels.2.lanes\[0\]\[1\] dangles"),
        ({"fiducials": []}, "levels.2.measurements is missing"),
        ({"fiducials": [[1, 1, "a"], [1, 1, "b"]]}, "two lie on one point"),
        ({"lanes": None}, "levels.2.lanes is missing"),
    ],
)
def test_a_bad_level_is_refused_by_name(tmp_path, change, message):
    content = building()
    content["levels"][2] |= change
    with pytest.raises(InputError, match=message):
        read_rmf(write_yaml(tmp_path / "b.yaml", content), "2")


@needs_shared
def test_the_office_is_where_open_rmf_puts_it():
    graph = read_rmf(SHARED / "rmf/office.building.yaml")
    (charger,) = [node for node in graph.nodes if node.name == "tinyRobot1_charger"]
    assert (charger.x, charger.y) == pytest.approx((10.433, -5.575), abs=1e-3)
    assert len(graph.edges) == 60
    assert {door for edge in graph.edges for door in edge.doors} == {"coe_door", "hardware_door"}
