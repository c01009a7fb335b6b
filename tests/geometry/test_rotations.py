import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jaxrobot.geometry import frame_from_normal, norm, normalise, quaternion


def test_quaternions_against_scipy(float64):
    rng = np.random.default_rng(0)
    vectors = normalise(rng.normal(size=(200, 3))) * np.geomspace(1e-12, 3.1, 200)[:, None]
    first, second = Rotation.from_rotvec(np.array(vectors)), Rotation.random(200, rng)
    q, p, points = (
        quaternion.from_rotation_vector(vectors),
        second.as_quat(scalar_first=True),
        rng.normal(size=(200, 3)),
    )
    np.testing.assert_allclose(q, first.as_quat(scalar_first=True), rtol=1e-12)
    np.testing.assert_allclose(quaternion.to_rotation_vector(-q), vectors, rtol=1e-12)
    product = quaternion.multiply(quaternion.inverse(q), p)
    np.testing.assert_allclose(
        quaternion.rotate(product, points), (first.inv() * second).apply(points), atol=1e-12
    )


@pytest.mark.parametrize("fn", [norm, normalise])
def test_gradients_are_finite_at_zero(fn):
    assert np.isfinite(jax.jacrev(fn)(jnp.zeros(3))).all()


def test_a_round_trip_has_the_identity_as_its_derivative_at_zero():
    jacobian = jax.jacrev(
        lambda v: quaternion.to_rotation_vector(quaternion.from_rotation_vector(v))
    )
    np.testing.assert_allclose(jacobian(jnp.zeros(3)), np.eye(3))


def test_frames_are_rotations():
    normals = normalise(
        np.vstack([np.eye(3), -np.eye(3), np.random.default_rng(0).normal(size=(99, 3))])
    )
    frames = np.asarray(frame_from_normal(normals))
    np.testing.assert_allclose(frames @ frames.mT - np.eye(3), 0, atol=1e-6)
    np.testing.assert_allclose(np.linalg.det(frames), 1, atol=1e-6)


def test_matrices_against_scipy_also_at_half_turns():
    rng = np.random.default_rng(0)
    turns = Rotation.concatenate(
        [Rotation.random(50, rng), Rotation.from_rotvec(np.pi * np.eye(3))]
    )
    found = jax.jit(jax.vmap(quaternion.from_matrix))(turns.as_matrix())
    np.testing.assert_allclose(
        np.abs(np.sum(found * turns.as_quat(scalar_first=True), 1)), 1, atol=1e-6
    )
    np.testing.assert_allclose(jax.jit(quaternion.to_matrix)(found), turns.as_matrix(), atol=1e-6)
