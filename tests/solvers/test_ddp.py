import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from scipy.spatial.transform import Rotation

import jaxrobot as jr
from jaxrobot.geometry import quaternion
from jaxrobot.solvers import Manifold, Outcome, ddp
from jaxrobot.solvers.trajectory.riccati import box_minimum

KNOTS = 12


def linear_problem(seed):
    rng = np.random.default_rng(seed)
    A, B, root = (
        np.eye(4) + 0.3 * rng.normal(size=(4, 4)),
        rng.normal(size=(4, 2)),
        rng.normal(size=(6, 6)),
    )
    return (
        A,
        B,
        root @ root.T + 0.1 * np.eye(6),
        rng.normal(size=4),
        rng.normal(size=(KNOTS + 1, 4)),
    )


def riccati(A, B, H, start):
    value, gains = np.eye(4), []
    for _ in range(KNOTS):
        Q = H + np.hstack([A, B]).T @ value @ np.hstack([A, B])
        gains.insert(0, -np.linalg.solve(Q[4:, 4:], Q[4:, :4]))
        value = Q[:4, :4] + Q[:4, 4:] @ gains[0]
    return np.array(gains), start @ value @ start / 2


@jax.jit
@jax.vmap
def solve_linear(A, B, H, start, states, limit):
    def cost(x, u, knot):
        return jnp.append(x, u) @ H @ jnp.append(x, u) / 2

    return ddp(
        lambda x, u, knot: A @ x + B @ u,
        cost,
        lambda x: x,
        start,
        np.zeros((KNOTS, 2)),
        states=states,
        limits=(-limit, limit),
    )


def batch(problems):
    return solve_linear(*map(np.array, zip(*problems, strict=True)))


def test_any_guess_of_the_states_gives_the_riccati_solution(float64):
    problems = [(*linear_problem(seed), np.inf) for seed in range(16)]
    found = batch(problems)
    for lane, (A, B, H, start, *_) in enumerate(problems):
        gains, cost = riccati(A, B, H, start)
        np.testing.assert_allclose(found.gains[lane], gains, atol=1e-9)
        np.testing.assert_allclose(found.cost[lane], cost, rtol=1e-11)
        np.testing.assert_allclose(
            found.controls[lane], np.einsum("kmn,kn->km", gains, found.states[lane, :-1]), atol=1e-8
        )
    assert (found.status == Outcome.CONVERGED).all() and not found.gap.any()
    assert found.iterations.max() <= 5


def test_bounded_controls_equal_bounded_least_squares(float64):
    problems = [(*linear_problem(seed), 0.4) for seed in range(16)]
    found = batch(problems)
    for lane, (A, B, H, start, *_) in enumerate(problems):
        state, rows = np.column_stack([np.zeros((4, 2 * KNOTS)), start]), []
        for control in np.eye(2 * KNOTS, 2 * KNOTS + 1).reshape(KNOTS, 2, -1):
            rows.append(np.linalg.cholesky(H).T @ np.vstack([state, control]))
            state = A @ state + B @ control
        rows = np.vstack([*rows, state])
        best = scipy.optimize.lsq_linear(rows[:, :-1], -rows[:, -1], (-0.4, 0.4), "bvls", 1e-14)
        np.testing.assert_allclose(found.cost[lane], best.cost, rtol=1e-8)
    assert np.abs(found.controls).max() == 0.4


def test_a_bad_problem_gives_a_status_and_the_guess_and_spares_its_neighbours(float64):
    problems = [[*linear_problem(seed), 1.0] for seed in range(16)]
    healthy = batch(problems)
    problems[0][3] = np.full(4, np.nan)
    problems[1][2] = problems[1][2] - 1e12 * np.diag([0, 0, 0, 0, 1, 1])  # beyond regularisation
    problems[2][5] = -1.0
    found = batch(problems)
    assert found.status[:3].tolist() == [
        Outcome.NON_FINITE,
        Outcome.BACKWARD_FAILED,
        Outcome.NON_FINITE,
    ]
    assert not found.controls[:2].any() and not found.gains[:3].any()
    np.testing.assert_array_equal(found.states[0], problems[0][4])
    np.testing.assert_array_equal(found.controls[3:], healthy.controls[3:])


def test_the_box_minimum_equals_scipys(float64):
    rng = np.random.default_rng(0)
    roots, targets, room = (
        rng.normal(size=(60, 9, 6)),
        3 * rng.normal(size=(60, 9)),
        rng.uniform(size=(2, 60, 6)),
    )
    room[0, :, 0] = room[1, :, 1] = 0
    gradients = -np.einsum("kij,ki->kj", roots, targets)
    found, _ = jax.jit(jax.vmap(box_minimum))(roots.mT @ roots, gradients, -room[0], room[1])
    for point, root, target, lower, upper in zip(found, roots, targets, *room, strict=True):
        best = scipy.optimize.lsq_linear(root, target, (-lower, upper), "bvls", 1e-14)
        np.testing.assert_allclose(point, best.x, atol=1e-8)


def test_a_rotation_follows_the_geodesic():
    def turn(state, vector):
        return {"turn": quaternion.multiply(state["turn"], quaternion.from_rotation_vector(vector))}

    def difference(state, origin):
        return quaternion.to_rotation_vector(
            quaternion.multiply(quaternion.inverse(origin["turn"]), state["turn"])
        )

    start, goal = Rotation.from_rotvec([[0.3, -1.0, 0.5], [-1.2, 0.4, 1.5]])
    first, last = ({"turn": jnp.array(x.as_quat(scalar_first=True))} for x in (start, goal))
    found = ddp(
        lambda state, control, knot: turn(state, control),
        lambda state, control, knot: control,
        lambda state: 3 * difference(state, last),
        first,
        np.random.default_rng(0).normal(0, 0.1, (KNOTS, 3)),
        manifold=Manifold(turn, difference),
    )
    each = (start.inv() * goal).as_rotvec() * 9 / (1 + 9 * KNOTS)
    np.testing.assert_allclose(found.controls, np.tile(each, (KNOTS, 1)), atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(found.states["turn"], axis=1), 1, atol=1e-5)
    assert found.status == Outcome.CONVERGED and (np.diff(found.costs) <= 0).all()


def test_regularisation_crosses_a_concave_start_as_plain_jax():
    found = ddp(
        lambda x, u, knot: x + u,
        lambda x, u, knot: jnp.cos(u[0]),
        lambda x: [],
        jnp.zeros(1),
        [[0.1]],
        limits=(-4, 4),
        fused=False,
    )
    assert found.status == Outcome.CONVERGED
    np.testing.assert_allclose(found.controls, np.pi, atol=1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"controls": np.zeros(3)}, "knots, m"),
        ({"limits": (np.zeros(3), 1)}, "limits must be"),
        ({"states": np.zeros((3, 2))}, "states"),
        ({"iterations": 0}, "iterations"),
        ({"start": np.zeros(2, int)}, "no floats"),
        ({"dynamics": lambda x, u, knot: x[:1]}, "dynamics turns"),
        ({"jacobians": lambda *_: (jnp.eye(2), jnp.ones((1, 2)))}, "by the control"),
    ],
)
def test_mistakes_are_named(change, message):
    problem = {
        "dynamics": lambda x, u, knot: x + u,
        "cost": lambda x, u, knot: u,
        "final_cost": lambda x: x,
        "start": np.ones(2),
        "controls": np.zeros((3, 1)),
    }
    with pytest.raises(jr.InputError, match=message):
        jax.eval_shape(lambda: ddp(**problem | change))
