"""Sites and the referee, which compile no physics."""

import json

import numpy as np
import pytest
from scipy import ndimage

from jaxrobot.cli import main
from jaxrobot.envs.building import Building, load_building
from jaxrobot.envs.fetch import Ending, built_in, errands, furnish
from jaxrobot.envs.fetch.referee import Referee
from jaxrobot.envs.fetch.scene import WallField
from jaxrobot.formats.graph import Edge, Graph, Node
from jaxrobot.formats.occupancy import FREE, OCCUPIED, Grid
from tests.conftest import SHARED_ROBOTS

SITE = built_in()


def floods(radius, door=None):
    """The label of each node's region, for a disc that may go anywhere on the grid."""
    free = SITE.building.grid.cells == FREE
    if door is not None:
        column, row = (SITE.doors[door, :2] / 0.05).astype(int)
        across = np.s_[row, column - 14 : column + 14], np.s_[row - 14 : row + 14, column]
        free[across[int(SITE.doors[door, 2] == 0)]] = False
    regions = ndimage.label(0.05 * (ndimage.distance_transform_edt(free) - 0.5) >= radius)[0]
    return regions[tuple((SITE.building.positions[:, ::-1] / 0.05).astype(int).T)]


def test_the_referee_agrees_with_a_flood_fill_of_the_floor():
    referee, doors = Referee(SITE), range(len(SITE.doors))
    empty, loaded = ({d: floods(radius, d) for d in (None, *doors)} for radius in (0.4, 0.5))
    closures = [(None, None), *((d, d) for d in doors), *((None, d) for d in doors)]
    seen = set()
    for errand in errands.catalogue(SITE)[0][:24:2]:
        there, back = errand.node, SITE.tables[errand.destination].node
        wanted = [
            (empty[out] == empty[out][there]) & (loaded[late][there] == loaded[late][back])
            for out, late in closures
        ]
        endings = referee.endings(errand)
        assert ((endings == Ending.DONE) == np.transpose(wanted)).all()
        seen |= set(endings.flat)
    assert seen == {Ending.DONE, Ending.DOOR_CLOSED}


def test_the_way_back_avoids_the_narrow_corridor_and_doors_are_drawn_on_it():
    referee, errand = Referee(SITE), errands.catalogue(SITE)[0][0]  # from lab A to the kitchen
    out, back = 3.6 + 2.3, 2.3 + 4.775 + 3.7 + np.hypot(4.775, 0.1)
    assert referee.length(errand)[0] == pytest.approx(out + back, abs=1e-4)
    assert np.flatnonzero(referee.closures(errand)[0]).tolist() == [1, 3, 7, 8]


def test_the_walls_distance_follows_a_rotated_map():
    cells = np.full((40, 60), FREE, np.int8)
    cells[:, 50:] = OCCUPIED
    field = WallField(Grid(cells, 0.1, (5.0, 1.0, np.pi / 2)))  # the wall is at y = 6
    assert [field(np.array([3.0, y, 0])) for y in (5.63, 6.2)] == pytest.approx([0.37, -0.2], 1e-4)


def test_a_stated_width_that_only_an_empty_robot_fits_is_the_reason():
    nodes = [Node(0, 0, 0, "desk"), Node(1, 6, 0, "store")]
    building = Building(Graph(nodes, [Edge(0, 0, 1, width=0.85), Edge(1, 1, 0, width=0.85)]))
    site = furnish(building, ["desk", "store"])
    assert (Referee(site).endings(errands.catalogue(site)[0][0]) == Ending.TOO_NARROW).all()


@pytest.mark.parametrize(
    "files", [("nav2/depot_graph.geojson", "nav2/depot.yaml"), ("rmf/office.building.yaml",)]
)
def test_a_real_map_gets_tables_between_which_a_cup_can_be_carried(files):
    paths = [SHARED_ROBOTS.parent / name for name in files]
    if not paths[0].exists():
        pytest.skip("The sample maps are not distributed with the project")
    bare = load_building(*paths)
    site = furnish(bare)
    home, *others = (table.node for table in site.tables)
    assert others
    for node in others:
        assert site.building.router.route_once(node, home, False, 0.9, 0.05).length < np.inf
    fits = Building(bare.graph, site.walls).router.widths >= 1
    assert (site.building.router.widths[fits] >= 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval fetch --instruction dance", "'dance' is neither a known word"),
        ("eval fetch --door 2", "door is 2.0"),
        ("eval fetch --pose-noise nan", "pose_noise is nan"),
        ("eval fetch --without luck", "Unknown check 'luck'"),
        ("eval fetch --map depot.yaml", "need --graph"),
        ("eval fetch --graph two.geojson --tables 0 attic", "'attic' is not the name of one node"),
        ("eval fetch --graph two.geojson --tables 0 0", "two or more different places"),
        ("ablate fetch --checks luck", "Unknown check 'luck'"),
    ],
)
def test_bad_input_is_named(arguments, message, tmp_path, monkeypatch, capsys):
    points = [({"id": n}, {"type": "Point", "coordinates": [6 * n, 0]}) for n in range(2)]
    lanes = [({"id": n, "startid": n, "endid": 1 - n}, {"type": "LineString"}) for n in range(2)]
    features = [{"properties": own, "geometry": geometry} for own, geometry in points + lanes]
    (tmp_path / "two.geojson").write_text(json.dumps({"features": features}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxrobot.cli.program._prepare_process", lambda: None)
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert stop.value.code == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
