import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from scipy.spatial.transform import Rotation

import jaxrobot as jr
from jaxrobot.geometry import boxes, fields, manifold, separation
from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.hulls import Hulls
from jaxrobot.geometry.simplex import nearest_in_triangle

VERTICES = np.random.default_rng(0).normal(0, 0.06, (14, 3))
HULLS = Hulls.of([VERTICES])
FORMS = {  # half-sizes, disc, rounding
    "box": ([0.1, 0.15, 0.07], 0, 0),
    "cylinder": ([0, 0, 0.12], 0.08, 0),
    "capsule": ([0, 0, 0.12], 0, 0.04),
    "mesh": ([0, 0, 0], 0, 0),
}
between, between_boxes = (
    jr.fuse(lambda a, b, fn=fn: manifold.between(a, b, fn(a, b, jnp.array(0.15)), jnp.array(0.15)))
    for fn in (separation.separate, boxes.separate)
)


def solid(name, position=(0, 0, 0), rotation=None):
    rotation = np.eye(3) if rotation is None else rotation
    arrays = (jnp.asarray(x, float) for x in (position, rotation, *FORMS[name]))
    return Convex(*arrays, jnp.asarray(HULLS.ranges[0] * (name == "mesh")), HULLS)


def extent(name, rotation, direction):
    """How far a solid reaches along a unit direction, from its definition."""
    (half, disc, rounding), local = FORMS[name], direction @ rotation
    if name == "mesh":
        return (VERTICES @ local).max()
    return np.abs(local) @ half + disc * np.hypot(*local[:2]) + rounding


def true_gap(names, rotations, offset):
    """The largest separation along any direction, and that direction."""

    def overlap(direction):
        direction = direction / np.linalg.norm(direction)
        reach = extent(names[0], rotations[0], direction) + extent(
            names[1], rotations[1], -direction
        )
        return reach - offset @ direction

    found = scipy.optimize.minimize(
        overlap, offset, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}
    )
    found = scipy.optimize.minimize(
        overlap, found.x, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9}
    )
    return -found.fun, found.x / np.linalg.norm(found.x)


@pytest.mark.parametrize(
    "names", list(itertools.combinations_with_replacement(FORMS, 2)), ids="-".join
)
def test_the_deepest_point_has_the_true_gap(names):
    rng = np.random.default_rng(1)
    for wanted in [0.003, 0.0, -0.001] * 4:
        rotations, offset = (
            Rotation.random(2, rng).as_matrix(),
            Rotation.random(rng=rng).apply([0.5, 0, 0]),
        )
        gap, normal = true_gap(names, rotations, offset)
        offset -= (gap - wanted) * normal
        points = (between_boxes if names == ("box", "box") else between)(
            solid(names[0], rotation=rotations[0]), solid(names[1], offset, rotations[1])
        )
        gap, normal = points.gap[points.valid].min(), np.asarray(points.normal[0])
        reach = extent(names[0], rotations[0], normal) + extent(names[1], rotations[1], -normal)
        assert gap == pytest.approx(offset @ normal - reach, abs=2e-4)
        # Between boxes that are apart, a corner that faces an edge gives a lower bound.
        least = wanted / 3**0.5 if names == ("box", "box") and wanted > 0 else wanted
        assert gap > least - 2e-4  # an overlap may have a shorter way out than the way in


@pytest.mark.parametrize(
    ("upper", "turn", "count"),
    [
        ("box", [0, 0, 0], 4),
        ("box", [0, 0, 0.9], 4),
        ("cylinder", [0, 0, 0], 4),
        ("cylinder", [0, np.pi / 2, 0], 2),
        ("capsule", [np.pi / 2, 0, 0], 2),
    ],
)
def test_a_solid_that_lies_on_a_box_is_held_at_several_points(upper, turn, count):
    rotation = Rotation.from_rotvec(turn).as_matrix()
    height = 0.07 + extent(upper, rotation, np.array([0, 0, -1.0]))
    test = between_boxes if upper == "box" else between
    points = jax.tree.map(np.asarray, test(solid("box"), solid(upper, [0, 0, height], rotation)))
    assert points.valid.sum() == count
    np.testing.assert_allclose(points.gap[points.valid], 0, atol=1e-6)
    np.testing.assert_allclose(points.normal[0], [0, 0, 1], atol=1e-6)
    assert np.linalg.norm(points.position[points.valid, :2].mean(0)) < 0.02


def test_the_nearest_point_of_a_triangle_against_a_least_squares_fit():
    triangles = np.random.default_rng(0).normal(size=(60, 3, 3))
    triangles[:10, 1], triangles[10:20, 2] = triangles[:10, 0], triangles[10:20, :2].mean(1)
    nearest = jax.vmap(jr.fuse(nearest_in_triangle))(triangles)
    for corners, point, weights in zip(triangles, *nearest, strict=True):
        fitted = scipy.optimize.nnls(np.vstack([corners.T, np.full(3, 1e4)]), [0, 0, 0, 1e4])[0]
        np.testing.assert_allclose(point, fitted @ corners, atol=1e-4)
        np.testing.assert_allclose(weights @ corners, point, atol=1e-4)


@pytest.mark.parametrize("name", ["box", "cylinder", "capsule"])
def test_a_field_leads_to_the_surface_along_its_gradient(name):
    def field(point):
        return fields.primitive(*(jnp.asarray(x, float) for x in FORMS[name]), point)

    points = np.random.default_rng(0).normal(0, 0.1, (500, 3))
    (distance, normal), gradient = jax.jit(jax.vmap(jax.value_and_grad(field, has_aux=True)))(
        points
    )
    np.testing.assert_allclose(normal, gradient, atol=1e-5)
    np.testing.assert_allclose(
        jax.jit(jax.vmap(field))(points - distance[:, None] * normal)[0], 0, atol=1e-6
    )
    assert np.isfinite(jax.jit(jax.jacrev(field))(jnp.zeros(3))[1]).all()


def test_the_walk_over_a_hull_ends_at_its_furthest_vertex_and_face():
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ball = rng.normal(size=(1000, 3))
    blade = ball / np.linalg.norm(ball, axis=1)[:, None] * [1, 0.1, 0.01]
    blade = np.vstack([blade, blade + rng.normal(0, 1e-8, blade.shape)])  # as unmerged meshes have
    drum = np.array([[np.cos(a), np.sin(a), z] for a in angles for z in (-3, 3)])
    hulls = Hulls.of([blade, drum, VERTICES])
    directions = np.vstack([np.eye(3), -np.eye(3), rng.normal(size=(2000, 3))])
    for column, skeleton in enumerate([hulls.vertex_skeleton, hulls.normal_skeleton]):
        furthest = jax.vmap(jr.fuse(skeleton.furthest), (None, 0))
        for start, end in hulls.ranges[:, column]:
            found = skeleton.points[furthest(jnp.array([start, end]), directions)]
            best = (directions @ skeleton.points[start:end].T).max(1)
            np.testing.assert_allclose(np.sum(found * directions, 1), best, atol=1e-5)
