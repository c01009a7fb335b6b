"""Families of contact problems, and the three laws written out independently."""

import numpy as np


def random_problems(count, contacts, freedoms, mass_ratio=10, friction=(0.1, 1.0), seed=0):
    """Fewer freedoms than rows makes the contacts redundant."""
    rng = np.random.default_rng(seed)
    J = rng.normal(size=(count, 3 * contacts, freedoms)) / np.sqrt(freedoms)
    inverse_mass = mass_ratio ** rng.uniform(-0.5, 0.5, (count, 1, freedoms))
    b = (J @ rng.normal(size=(count, freedoms, 1)))[..., 0]
    return (J * inverse_mass) @ J.mT, b, rng.uniform(*friction, (count, contacts))


def box_stacks(count, masses, friction=(0.1, 1.0), push=0.3, seed=0):
    """Unit cubes on the ground and on each other, on four corners each, falling at 1 m/s."""
    rng, size = np.random.default_rng(seed), len(masses)
    J = np.zeros((size, 4, 3, size, 6))
    for k, corner in enumerate([(0.5, 0.5), (0.5, -0.5), (-0.5, 0.5), (-0.5, -0.5)]):
        for row, axis in enumerate(np.eye(3)[[2, 0, 1]]):
            for box in range(size):
                J[box, k, row, box] = np.r_[axis, np.cross([*corner, -0.5], axis)]
                if box:
                    J[box, k, row, box - 1] = -np.r_[axis, np.cross([*corner, 0.5], axis)]
    J = J.reshape(12 * size, 6 * size)
    inverse_mass = np.outer(1 / np.array(masses), [1, 1, 1, 6, 6, 6]).ravel()
    velocity = np.tile([0, 0, -1.0, 0, 0, 0], size) + push * rng.normal(size=(count, 6 * size))
    A = np.broadcast_to((J * inverse_mass) @ J.T, (count, len(J), len(J)))
    return A, velocity @ J.T, np.repeat(rng.uniform(*friction, (count, 1)), 4 * size, 1)


def violation(A, b, mu, impulse):
    """For each problem, the worst breach of a law, relative to its speeds and impulses."""
    A, b, impulse = (np.asarray(x, np.float64) for x in (A, b, impulse))
    speed = np.abs(b).max(1)[:, None, None]
    sigma = ((A @ impulse[..., None])[..., 0] + b).reshape(len(b), -1, 3) / speed
    lam = impulse.reshape(sigma.shape) / (np.abs(impulse).max(1)[:, None, None] + 1e-30)
    slip = np.linalg.norm(sigma[..., 1:], axis=-1)
    breaches = [
        -lam[..., 0],
        -sigma[..., 0],
        np.abs(lam[..., 0] * sigma[..., 0]),
        np.linalg.norm(lam[..., 1:], axis=-1) - mu * lam[..., 0],
        np.abs((lam[..., 1:] * sigma[..., 1:]).sum(-1) + mu * lam[..., 0] * slip),
    ]
    return np.nan_to_num(np.max(breaches, (0, 2)), nan=np.inf)
