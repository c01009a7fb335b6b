import itertools

import jax
import numpy as np
import pytest
from scipy.sparse import csgraph

from jaxrobot import InputError
from jaxrobot.envs.building import (
    BaseEstimate,
    BasePose,
    Building,
    ObjectPose,
    Shortfall,
    ToolPose,
    check_arrival,
    from_base,
    load_building,
)
from jaxrobot.envs.building.clearance import measure_widths
from jaxrobot.formats.graph import Edge, Graph, Node
from jaxrobot.formats.occupancy import Grid
from tests.formats.samples import SHARED, needs_shared

GOAL = BasePose(5.0, 2.0, 0.0)


def at_rest(x, y, yaw, time=10.0, **changes):
    return BaseEstimate(BasePose(x, y, yaw, time), 0.0, 0.0, 0.02, 0.02)._replace(**changes)


def test_the_worked_arrival():
    turned = check_arrival(GOAL, at_rest(4.96, 2.06, 0.15), 10.0)
    assert turned.position_error == pytest.approx(0.0721, abs=5e-5)
    assert turned.shortfalls == Shortfall.HEADING and not turned.arrived
    assert check_arrival(GOAL, at_rest(4.96, 2.06, 0.05), 10.0).arrived


def test_every_condition_is_needed_at_once_in_a_batch():
    cases = [
        (at_rest(5, 2, 2 * np.pi - 0.05), 0),
        (at_rest(5.11, 2, 0), Shortfall.POSITION),
        (at_rest(5, 2, np.pi), Shortfall.HEADING),
        (at_rest(5, 2, 0, speed=-0.1), Shortfall.MOVING),
        (at_rest(5, 2, 0, turn_rate=0.1), Shortfall.MOVING),
        (at_rest(5, 2, 0, time=9), Shortfall.STALE),
        (at_rest(5, 2, 0, time=11), Shortfall.STALE),
        (at_rest(5, 2, 0, position_sigma=0.2), Shortfall.UNCERTAIN),
        (at_rest(5, 2, 0, heading_sigma=np.nan), Shortfall.UNCERTAIN),
        (jax.tree.map(lambda _: np.nan, at_rest(5, 2, 0)), sum(Shortfall)),
    ]
    estimates = jax.tree.map(lambda *x: np.array(x, float), *(case[0] for case in cases))
    found = jax.jit(jax.vmap(lambda estimate: check_arrival(GOAL, estimate, 10.0)))(estimates)
    assert found.shortfalls.tolist() == [case[1] for case in cases]


def test_kinds_and_frames_of_poses_cannot_be_mixed():
    seen, base = ObjectPose((1.0, 0.0, 0.5), time=3.0, frame="base"), BasePose(5, 2, np.pi / 2, 2.0)
    cup = jax.jit(from_base)(seen, base)
    assert (type(cup), cup.frame, cup.time) == (ObjectPose, "map", 2)
    np.testing.assert_allclose(cup.position, [5, 3, 0.5], atol=1e-6)
    np.testing.assert_allclose(cup.orientation, np.sqrt([0.5, 0, 0, 0.5]), atol=1e-6)
    with pytest.raises(InputError, match="'map', but must be in 'base'"):
        from_base(cup, base)
    with pytest.raises(InputError, match="ToolPose, and not BasePose"):
        check_arrival(ToolPose((5, 2, 0)), at_rest(5, 2, 0), 10.0)
    with pytest.raises(InputError, match="must be in 'odom'"):
        check_arrival(GOAL.replace(frame="odom"), at_rest(5, 2, 0), 10.0)


@pytest.mark.parametrize("seed", range(4))
def test_widths_agree_with_brute_force_on_a_rotated_grid(seed):
    random = np.random.default_rng(seed)
    cells = random.choice([0, 100, -1], (30, 40), p=[0.988, 0.006, 0.006])
    cells[5:10, 5:10] = 100
    local = random.uniform(-1, [41, 31], (40, 1, 2)) + random.normal(0, 4, (40, 2, 2))
    local[0, 1], local[1] = local[0, 0], [[7, 7], [8, 8]]
    yaw = random.uniform(-3, 3)
    turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
    widths = measure_widths(Grid(cells, 0.25, (3, -2, yaw)), 0.25 * local @ turn + [3, -2])
    centres = np.argwhere(cells)[:, ::-1] + 0.5
    for width, (start, end) in zip(widths, local, strict=True):
        points = np.linspace(start, end, 1000)
        gaps = np.linalg.norm((abs(points[:, None] - centres) - 0.5).clip(0), axis=-1)
        nearest = max(0, min(gaps.min(), points.min(), ([40, 30] - points).min()))
        assert width == pytest.approx(2 * 0.25 * nearest, abs=0.004)
    assert 5 < np.count_nonzero(widths) < 38


def test_a_width_is_stated_or_measured_and_a_door_limits_it():
    cells = np.zeros((20, 60), int)
    cells[:6], cells[14:] = 100, -1
    edges = [Edge(0, 0, 1), Edge(1, 1, 0, 1.5), Edge(2, 0, 1, doors=("Tür",))]
    graph = Graph([Node(0, 1, 1), Node(1, 5, 1)], edges, doors={"Tür": 0.7})
    plain, mapped = Building(graph), Building(graph, Grid(cells, 0.1))
    assert plain.router.widths.tolist() == [np.inf, 1.5, 0.7]
    assert mapped.router.widths == pytest.approx([0.8, 1.5, 0.7])
    assert plain.registry.map_version != mapped.registry.map_version
    assert plain.closed("TÜR", 0).tolist() == [True, False, True]
    with pytest.raises(InputError, match="The doors are: Tür"):
        plain.closed("gate")


@needs_shared
@pytest.mark.parametrize(
    ("name", "size", "count"),
    [
        ("nav2/sample_graph.geojson", 9, 24),
        ("nav2/aws_graph.geojson", 40, 84),
        ("nav2/depot_graph.geojson", 34, 78),
        ("rmf/office.building.yaml", 29, 60),
        ("rmf/office_nav.yaml", 24, 54),
    ],
)
def test_every_pair_on_a_real_graph_agrees_with_dijkstra(name, size, count):
    building = load_building(SHARED / name)
    nodes, router = building.graph.nodes, building.router
    assert (len(nodes), len(building.graph.edges)) == (size, count)
    dense = np.zeros((size, size))
    for _, start, end, *_ in building.graph.edges:
        dense[start, end] = np.hypot(nodes[start].x - nodes[end].x, nodes[start].y - nodes[end].y)
    expected, pairs = (
        csgraph.dijkstra(dense).ravel(),
        list(itertools.product(range(size), repeat=2)),
    )
    np.testing.assert_allclose(jax.vmap(router.route)(*np.transpose(pairs)).length, expected, 1e-5)
    np.testing.assert_allclose([router.route_once(*p).length for p in pairs[::7]], expected[::7])
