"""Multiple-shooting DDP: its iterations, its regularisation and its interface."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrobot.errors import InputError, check_positive, check_shape
from jaxrobot.solvers.trajectory.knots import Knots, Manifold, pack
from jaxrobot.solvers.trajectory.riccati import backward_pass
from jaxrobot.solvers.trajectory.shooting import Plan, best_step, first_plan
from jaxrobot.trees import choose

_HEAVY_DAMPING, _MOST_DAMPING = 1e3, 1e9
_DAMPING_AFTER_FAILURE = 1e-6  # at least, so that zero can grow
_LONG_STEP, _SHORT_STEP = 0.3, 0.05


class Outcome(enum.IntEnum):
    """Why `ddp` stopped."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    STALLED = 2  # no step lowers the cost, however much it is regularised
    BACKWARD_FAILED = 3  # the last backward pass was not finite, or not convex in the controls
    NON_FINITE = 4  # the start, the guess or its cost is not finite, or the limits are crossed


class Search(NamedTuple):
    """How `ddp` looks for a step. All but the number of `steps` may be traced.

    Attributes:
        regularisation: the first amount that is added to the controls' Hessian.
        least_regularisation: long steps lower the amount, down to this.
        tolerance: it has converged when a full step promises less than this share of the cost.
            By default, that is ten roundings.
        steps: the step lengths, which are all tried at once. Eight fill a processor's lanes.
    """

    regularisation: Any = 0.0
    least_regularisation: Any = 0.0
    tolerance: Any = None
    steps: Any = (1.0, 0.7, 0.45, 0.25, 0.12, 0.05, 0.015, 0.003)


class Solution(NamedTuple):
    """The best plan that was found. Near it, the control is `controls + gains @ error`."""

    states: Any  # knots + 1 of them
    controls: jax.Array  # (knots, m)
    gains: jax.Array  # (knots, m, n), on the manifold's difference from `states`
    costs: jax.Array  # (iterations + 1,): of the guess, and after each iteration
    gap: jax.Array  # the largest jump that is left between knots: zero for a true trajectory
    iterations: jax.Array
    status: jax.Array  # an `Outcome`

    @property
    def cost(self) -> jax.Array:
        return self.costs[..., -1]


class _Iterate(NamedTuple):
    plan: Plan
    laws: jax.Array
    damping: jax.Array
    debt: jax.Array  # what the gaps add to the cost in the line search
    costs: jax.Array
    done: jax.Array  # iterations
    status: jax.Array


def _propose(knots: Knots, latest: _Iterate) -> tuple[jax.Array, jax.Array]:
    """The control laws, and the change of cost that they promise for a full step."""
    plan = latest.plan
    points = plan.states[:-1], plan.controls, jnp.arange(len(plan.controls))
    value, laws = backward_pass(
        jax.vmap(knots.transition, (0, 0, 0, 0, None))(*points, plan.gaps[1:], latest.done),
        jax.vmap(knots.cost_form)(*points),
        knots.final_form(plan.states[-1]),
        knots.limits - plan.controls[:, None],
        latest.damping,
        knots.fused,
    )
    first = jnp.append(-plan.gaps[0], 1)
    return laws, first @ value @ first / 2


def _next_damping(damping: jax.Array, step: jax.Array, search: Search) -> jax.Array:
    raised = jnp.maximum(jnp.where(step > 0, 3, 10) * damping, _DAMPING_AFTER_FAILURE)
    lowered = jnp.maximum(damping / 3, search.least_regularisation)
    return jnp.select([step > _LONG_STEP, step > _SHORT_STEP], [lowered, damping], raised)


def _iterate(knots: Knots, start: jax.Array, search: Search, latest: _Iterate) -> _Iterate:
    plan, (laws, promised) = latest.plan, _propose(knots, latest)
    has_laws, has_gaps = jnp.isfinite(promised + laws.sum()), jnp.any(plan.gaps != 0)
    # Closing the gaps may raise the cost, so they are priced above what the model asks for it.
    debt = jnp.where(has_laws & has_gaps, jnp.maximum(latest.debt, 2 * promised), latest.debt)
    found, step = best_step(knots, start, plan, laws, jnp.asarray(search.steps, float), debt)
    improves = has_laws & (found.cost - step * debt < plan.cost)
    plan, step = choose(improves, (found, step), (plan, 0))
    damping = _next_damping(latest.damping, step, search)
    is_flat = ~has_gaps & (jnp.abs(promised) <= search.tolerance * jnp.abs(plan.cost))
    # Heavy damping shrinks any promise, so then a small one proves nothing.
    is_stuck = (damping > _MOST_DAMPING) | (is_flat & (latest.damping > _HEAVY_DAMPING))
    status = jnp.select(
        [~has_laws, is_stuck, is_flat],
        [Outcome.BACKWARD_FAILED, Outcome.STALLED, Outcome.CONVERGED],
        Outcome.ITERATION_LIMIT,
    )
    return _Iterate(
        plan,
        jnp.where(has_laws, laws, latest.laws),
        damping,
        (1 - step) * debt,
        jnp.where(jnp.arange(len(latest.costs)) > latest.done, plan.cost, latest.costs),
        latest.done + 1,
        status.astype(jnp.int32),
    )


def _first_iterate(knots: Knots, plan: Plan, search: Search, iterations: int) -> _Iterate:
    is_sound = jnp.isfinite(plan.cost + plan.gaps.sum())
    is_sound &= jnp.all(knots.limits[0] <= knots.limits[1])
    return _Iterate(
        plan,
        jnp.zeros((*plan.controls.shape, knots.size + 1)),
        jnp.asarray(search.regularisation, float),
        jnp.where(jnp.any(plan.gaps != 0), jnp.abs(plan.cost), 0),
        jnp.full(iterations + 1, plan.cost),
        jnp.int32(0),
        jnp.where(is_sound, Outcome.ITERATION_LIMIT, Outcome.NON_FINITE).astype(jnp.int32),
    )


def _goes_on(latest: _Iterate) -> jax.Array:
    may_recover = (latest.status == Outcome.BACKWARD_FAILED) & (latest.damping <= _MOST_DAMPING)
    is_open = (latest.status == Outcome.ITERATION_LIMIT) | may_recover
    return is_open & (latest.done < len(latest.costs) - 1)


def _bounds(limits: tuple[ArrayLike, ArrayLike], size: int) -> Any:
    """(2, size). They stay constants if they can, and then a kernel needs no input for them."""
    if len(limits) != 2 or any(np.shape(side) not in ((), (size,)) for side in limits):
        raise InputError(f"limits must be (lower, upper), each one number or {size} of them.")
    with jax.ensure_compile_time_eval():
        return jnp.stack([jnp.broadcast_to(jnp.asarray(side, float), size) for side in limits])


def ddp(
    dynamics: Callable[[Any, jax.Array, jax.Array], Any],
    cost: Callable[[Any, jax.Array, jax.Array], Any],
    final_cost: Callable[[Any], Any],
    start: Any,
    controls: ArrayLike,
    *,
    states: Any = None,
    limits: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
    iterations: int = 100,
    manifold: Any = Manifold(),  # noqa: B008
    jacobians: Callable[..., tuple[jax.Array, jax.Array]] | None = None,
    search: Search = Search(),  # noqa: B008
    fused: bool = True,
) -> Solution:
    """Find the controls of least cost. Call it under `jax.jit`, and batch it with `jax.vmap`.

    The functions may close over traced values. Whatever goes wrong, the result is the best plan
    so far, or else the guess.

    Args:
        dynamics: `(state, control, knot)` gives the next state. A state is any pytree.
        cost: `(state, control, knot)` gives a term, or a list of terms that add up. A scalar is
            a cost, with its exact Hessian. An array holds residuals r, which cost ½‖r‖², with
            the Hessian of Gauss and Newton.
        final_cost: the same, of the last state alone.
        start: the first state.
        controls: (knots, m), the guess.
        states: a guess of the knots + 1 states, which need not obey the dynamics. By default,
            the rollout of `controls`.
        limits: the lower and upper bounds of a control.
        iterations: the most that are run.
        manifold: has `displace(state, tangent)` and `difference(state, origin)`, as a
            `Simulator` does. By default, states are vectors.
        jacobians: `(state, control, knot, iteration)` gives the derivatives of `dynamics` by the
            state's tangent and by the control, in place of JAX's own.
        search: the regularisation, the tolerance and the step lengths.
        fused: False runs plain JAX, which suits networks and hundreds of dimensions.
    """
    check_positive(iterations=iterations)
    controls = jnp.asarray(controls, float)
    if controls.ndim != 2 or not controls.size:
        raise InputError(f"controls has shape {controls.shape}, but must be (knots, m).")
    start, bounds = jax.tree.map(jnp.asarray, start), _bounds(limits, controls.shape[1])
    if not jnp.issubdtype(pack(start).dtype, jnp.floating):
        raise InputError("start holds no floats, so it cannot be differentiated.")
    knots = Knots(dynamics, cost, final_cost, jacobians, manifold, start, bounds, fused)
    start = pack(start)
    if states is not None:
        states = jax.vmap(pack)(states)
        check_shape("states, when packed,", states.shape, (len(controls) + 1, len(start)))
    if search.tolerance is None:
        search = search._replace(tolerance=10 * jnp.finfo(controls.dtype).eps)

    @jax.jit  # one program, also for a caller without `jit`
    def solve() -> _Iterate:
        plan = first_plan(knots, start, controls, states)
        iterate = functools.partial(_iterate, knots, start, search)
        return jax.lax.while_loop(
            _goes_on, iterate, _first_iterate(knots, plan, search, iterations)
        )

    with jax.default_matmul_precision("highest"):
        last = solve()
    return Solution(
        jax.vmap(knots.unpack)(last.plan.states),
        last.plan.controls,
        last.laws[..., :-1],
        last.costs,
        jnp.abs(last.plan.gaps).max(),
        last.done,
        last.status,
    )
