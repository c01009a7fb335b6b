"""How often the relaxed solve fails on walking transitions, with and without each safeguard."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxrobot.kernels import fuse
from jaxrobot.physics import Simulator
from jaxrobot.physics.constraints.source import foot_impulse
from jaxrobot.solvers import solve_contact
from jaxrobot.solvers.diagnosis import METHODS, Outcome, diagnose
from jaxrobot.training.gradients.walks import Walks


def newton_reliability(
    sim: Simulator, walks: Walks, relaxations: Sequence[float], offsets: Sequence[float]
) -> list[dict[str, Any]]:
    """For each method, relaxation and offset δ, the shares of failures and of false roots."""
    states, targets = jax.tree.map(
        lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tuple(walks)
    )
    problems: Any = jax.vmap(fuse(sim.contact_problem))(states, targets)
    hard = jax.vmap(fuse(solve_contact))(*problems)
    foot = sim.model.geom_bodyid[sim.model.geom("FR").id]
    impulse, inverse_mass = foot_impulse(sim.model)[foot], sim.model.body_invweight0[foot, 0]

    @fuse
    def outcome(relaxation: ArrayLike, offset: ArrayLike, problem: Any, hard: jax.Array) -> Outcome:
        A, b, mu = problem
        shifted = b.at[::3].add(offset * impulse * inverse_mass)
        return diagnose(A, shifted, mu, hard, relaxation * impulse**2 * inverse_mass)

    rows = []
    for relaxation in relaxations:
        for offset in dict.fromkeys([0.0, *offsets]):
            found = jax.vmap(outcome, (None, None, 0, 0))(relaxation, offset, problems, hard)
            shares = zip(METHODS, *(np.mean(np.asarray(x), 0).tolist() for x in found), strict=True)
            setting = {"relaxation": relaxation, "offset": offset}
            rows += [
                {"method": name, **setting, "failed": failed, "spurious": spurious}
                for name, failed, spurious in shares
            ]
    return rows
