"""The forward pass: a plan whose knots may have gaps between them, and rollouts that close them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrobot.solvers.trajectory.knots import Knots


class Plan(NamedTuple):
    states: jax.Array  # (knots + 1, packed)
    controls: jax.Array  # (knots, m)
    gaps: jax.Array  # (knots + 1, n): to each state, from the start or from the step before it
    cost: jax.Array


def best_step(
    knots: Knots, start: jax.Array, plan: Plan, laws: jax.Array, steps: jax.Array, debt: Any
) -> tuple[Plan, jax.Array]:
    """Roll out under the laws at every step length at once, and give the best plan and its step.

    A step of length α closes that share of each gap, and so pays off that share of the `debt`.
    """

    def advance(carry: Any, inputs: Any) -> Any:
        (states, errors, costs), (knot, control, law, gap, planned) = carry, inputs
        controls = control + jnp.column_stack([errors, steps]) @ law.T
        states, errors, controls, cost = jax.vmap(knots.advance, (0, 0, None, 0, None))(
            states, controls, knot, jnp.outer(1 - steps, gap), planned
        )
        return (states, errors, costs + cost), (states, controls)

    first = jax.vmap(knots.displace, (None, 0))(start, jnp.outer(1 - steps, plan.gaps[0]))
    errors = jax.vmap(knots.difference, (0, None))(first, plan.states[0])
    inputs = jnp.arange(len(laws)), plan.controls, laws, plan.gaps[1:], plan.states[1:]
    (last, errors, costs), (states, controls) = jax.lax.scan(
        advance, (first, errors, jnp.zeros_like(steps)), inputs
    )
    costs += jax.vmap(knots.final_cost)(last)
    costs = jnp.where(jnp.isfinite(costs + errors.sum(1)), costs, jnp.inf)
    best = jnp.argmin(costs + (1 - steps) * debt)
    states, gaps = jnp.vstack([first[best], states[:, best]]), (1 - steps[best]) * plan.gaps
    return Plan(states, controls[:, best], gaps, costs[best]), steps[best]


def first_plan(
    knots: Knots, start: jax.Array, controls: jax.Array, states: jax.Array | None
) -> Plan:
    """The guess with its gaps. Without `states`, it is the rollout of the controls."""
    count, size = len(controls), knots.size
    closed = jnp.zeros((count + 1, size))
    if states is None:
        still = Plan(jnp.tile(start, (count + 1, 1)), controls, closed, jnp.zeros(()))
        laws = jnp.zeros((*controls.shape, size + 1))
        plan, _ = best_step(knots, start, still, laws, jnp.ones(1), 0.0)
        # Zero gains times a NaN state would make NaN controls.
        return plan._replace(controls=jnp.clip(controls, *knots.limits))
    reached, _, controls, costs = jax.vmap(knots.advance)(
        states[:-1], controls, jnp.arange(count), closed[1:], states[1:]
    )
    gaps = jax.vmap(knots.difference)(states, jnp.vstack([start, reached]))
    return Plan(states, controls, gaps, costs.sum() + jax.vmap(knots.final_cost)(states[-1:])[0])
