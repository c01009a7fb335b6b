"""The hard-contact step, and its relaxed derivative."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.lax import stop_gradient

from jaxrobot.physics.constraints import HARD, Constraints, Relaxation, Rows, precision
from jaxrobot.physics.dynamics import Dynamics, Smooth, with_params
from jaxrobot.physics.state import Inputs, State, Status, status_of
from jaxrobot.solvers import elimination, newton
from jaxrobot.solvers.derivatives import first_order_only, variation
from jaxrobot.solvers.laws import apply_gain

_MAX_ITERATIONS = 100
_PERSISTENCE = 0.8  # the share of the last acceleration that the first guess keeps


class Warm(NamedTuple):
    """The latest step's impulses, for each kind of row, and its change of velocity."""

    impulses: list[jax.Array]
    change: jax.Array

    def packed(self) -> jax.Array:
        """One array, since XLA pays for each one that a kernel takes."""
        return ravel_pytree(self)[0]


class HardEngine:
    def __init__(self, dynamics: Dynamics, gradient: str, fuse: Callable[[Any], Any]) -> None:
        self._dynamics, self._gradient = dynamics, gradient
        self.constraints = Constraints(dynamics)
        self._levels = elimination.levels(dynamics.moved_by[dynamics.model.dof_bodyid])
        forward, relaxed = fuse(self._hard_step), fuse(self._relaxed_step)
        self.step = jax.custom_jvp(lambda state, inputs, _relaxation: forward(state, inputs))

        @self.step.defjvp
        def derivative(primals: Any, tangents: Any) -> tuple[State, State]:
            after = self.step(*primals)
            (state, inputs, relaxation), fixed = first_order_only((primals, after))
            _, moved = jax.jvp(
                lambda state, inputs: relaxed(state, inputs, relaxation, fixed),
                (state, inputs),
                tangents[:2],
            )
            return after, moved

    def initial_memory(self) -> jax.Array:
        return self._blank().packed()

    def _blank(self) -> Warm:
        contacts, joints = len(self.constraints.collision.geoms), len(self.constraints.dofs)
        return Warm(
            [jnp.zeros((contacts, 3)), jnp.zeros((joints, 1))], jnp.zeros(self._dynamics.model.nv)
        )

    def unpack(self, state: State) -> Warm:
        return ravel_pytree(self._blank())[1](state.warm)

    def _problem(
        self, state: State, inputs: Inputs, relaxation: Relaxation
    ) -> tuple[Smooth, list[Rows]]:
        smooth = self._dynamics.smooth(state.replace(warm=None), inputs)
        model = with_params(self._dynamics.mjx_model, inputs.params)
        return smooth, self.constraints.rows(model, smooth, relaxation)

    def _respond(
        self, smooth: Smooth, rows: Sequence[Rows], gains: newton.Blocks, imbalance: jax.Array
    ) -> jax.Array:
        """The change of velocity that removes an imbalance of momentum."""
        matrix = smooth.inertia
        for row, gain in zip(rows, gains, strict=True):
            matrix += jnp.einsum("nia,nib->ab", row.jacobian, gain @ row.jacobian)
        return elimination.solve(matrix, imbalance, self._levels)

    def _solve(
        self,
        smooth: Smooth,
        rows: Sequence[Rows],
        qvel: jax.Array,
        change: jax.Array,
        impulses: newton.Blocks,
    ) -> newton.Solution:
        def respond(change: jax.Array, guesses: newton.Blocks, gains: newton.Blocks) -> Any:
            correction = self._respond(
                smooth, rows, gains, _imbalance(smooth, rows, change, guesses)
            )
            return change + correction, [row.jacobian @ correction for row in rows]

        laws, velocities = [row.law for row in rows], [row.velocity(qvel + change) for row in rows]
        return newton.solve(
            laws, respond, change, impulses, velocities, precision(qvel.dtype), _MAX_ITERATIONS
        )

    def _hard_step(self, state: State, inputs: Inputs) -> State:
        smooth, rows = self._problem(state, inputs, HARD)
        warm = self.unpack(state)
        change = _PERSISTENCE * warm.change
        impulses = [
            row.law.anticipate(impulse, row.velocity(state.qvel + change))
            for row, impulse in zip(rows, warm.impulses, strict=True)
        ]
        found = self._solve(smooth, rows, state.qvel, change, impulses)
        qvel = state.qvel + found.unknowns
        qpos = self._dynamics.integrate(smooth.data.qpos, self._dynamics.timestep * qvel)
        status = status_of(qpos, qvel) | jnp.where(
            found.residual > 1, Status.NOT_CONVERGED.value, 0
        )
        residual = found.residual * (precision(qvel.dtype) * self.constraints.speed)
        warm = Warm(list(found.impulses), found.unknowns)
        return State(qpos, qvel, smooth.act, status, residual, warm.packed())

    def _relaxed_step(self, state: State, inputs: Inputs, amount: jax.Array, after: State) -> State:
        """`after`, with the derivative of the momentum balance under the relaxed laws' tangents."""
        smooth, rows = self._problem(state, inputs, Relaxation(self._gradient, amount))
        fixed_smooth, fixed_rows, qvel = stop_gradient((smooth, rows, state.qvel))
        impulses, change = self.unpack(after)
        point, converged = (impulses, [row.velocity(after.qvel) for row in fixed_rows]), True
        if self._gradient != "exact":
            found = self._solve(fixed_smooth, fixed_rows, qvel, change, impulses)
            point, converged = (found.impulses, found.velocities), found.residual <= 1
        tangents = newton.linearise(
            [row.law for row in rows], *point, newton.least_softness(qvel.dtype)
        )
        gains = [stop_gradient(tangent.gain) for tangent in tangents]
        moved_qvel = after.qvel + variation(state.qvel)
        shifts = [
            variation(tangent.impulse)
            - apply_gain(gain, variation(row.velocity(moved_qvel) - tangent.velocity))
            for row, tangent, gain in zip(rows, tangents, gains, strict=True)
        ]
        imbalance = _imbalance(smooth, rows, change, jax.tree.map(jnp.add, impulses, shifts))
        correction = self._respond(fixed_smooth, fixed_rows, gains, variation(imbalance))
        impulses = [
            impulse + shift - apply_gain(gain, row.jacobian @ correction)
            for impulse, shift, gain, row in zip(impulses, shifts, gains, fixed_rows, strict=True)
        ]
        qvel = moved_qvel + correction
        qpos = self._dynamics.integrate(smooth.data.qpos, self._dynamics.timestep * qvel)
        moved = {
            "qpos": qpos,
            "qvel": qvel,
            "act": smooth.act,
            "warm": Warm(impulses, change).packed(),
        }
        return after.replace(
            **{k: jnp.where(converged, x, getattr(after, k)) for k, x in moved.items()}
        )


def _imbalance(
    smooth: Smooth, rows: Sequence[Rows], change: jax.Array, impulses: newton.Blocks
) -> jax.Array:
    imbalance = smooth.impulse - smooth.inertia @ change
    for row, impulse in zip(rows, impulses, strict=True):
        imbalance += jnp.einsum("nia,ni->a", row.jacobian, impulse)
    return imbalance
