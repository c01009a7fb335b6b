"""A user's dynamics and cost as kernels of one knot. States are packed, each into one array."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxrobot.errors import InputError, check_shape
from jaxrobot.kernels import fuse


def pack(state: Any) -> jax.Array:
    return ravel_pytree(state)[0]


def _add(state: Any, tangent: jax.Array) -> Any:
    flat, unpack = ravel_pytree(state)
    return unpack(flat + tangent)


def _subtract(state: Any, origin: Any) -> jax.Array:
    return pack(jax.tree.map(operator.sub, state, origin))


class Manifold(NamedTuple):
    """How states move along tangent vectors. A `Simulator` has the same two methods."""

    displace: Callable[[Any, jax.Array], Any] = _add
    difference: Callable[[Any, Any], jax.Array] = _subtract


def total(cost: Any) -> jax.Array:
    """The sum of a cost's terms. A scalar is a cost, and an array holds residuals."""
    terms = jax.tree.leaves(cost)
    return sum((jnp.sum(x * x) / 2 if jnp.ndim(x) else x for x in terms), jnp.zeros(()))


def _quadratic_form(cost: Callable[[jax.Array], Any], size: int, one: int) -> jax.Array:
    """Twice the change of a cost near zero, on vectors that have a constant 1 at index `one`."""

    def terms(change: jax.Array) -> list[jax.Array]:
        return jax.tree.leaves(cost(change))

    zero = jnp.zeros(size)
    values, linear = jax.linearize(terms, zero)

    def derivatives(index: int) -> tuple[jax.Array, jax.Array]:
        """Taken alone, a term pays only for what it uses."""
        pull = jax.linear_transpose(lambda change: jnp.ravel(linear(change)[index]), zero)
        (slopes,) = jax.vmap(pull)(jnp.eye(jnp.size(values[index])))
        if jnp.ndim(values[index]):
            return values[index].ravel() @ slopes, slopes.T @ slopes
        return slopes[0], jax.hessian(lambda change: terms(change)[index])(zero)

    parts = [(zero, jnp.zeros((size, size))), *map(derivatives, range(len(values)))]
    gradient, hessian = jax.tree.map(lambda *each: sum(each), *parts)
    order = np.insert(np.arange(size), one, size)
    return jnp.block([[hessian, gradient[:, None]], [gradient, jnp.zeros(1)]])[order][:, order]


class Knots:
    """The functions that DDP calls. All but `unpack` take and give packed states."""

    def __init__(
        self,
        dynamics: Callable[..., Any],
        cost: Callable[..., Any],
        final_cost: Callable[[Any], Any],
        jacobians: Callable[..., tuple[jax.Array, jax.Array]] | None,
        manifold: Any,
        start: Any,
        limits: jax.Array,
        fused: bool,
    ) -> None:
        self._dynamics, self._cost, self._final_cost = dynamics, cost, final_cost
        self._jacobians, self._manifold = jacobians or self._automatic_jacobians, manifold
        self.limits, self.fused, self.unpack = limits, fused, ravel_pytree(start)[1]
        self.size: int = jax.eval_shape(manifold.difference, start, start).size
        kernel: Any = fuse if fused else jax.jit
        self.advance, self.final_cost = kernel(self._advance), kernel(self._final)
        self.transition, self.cost_form = kernel(self._transition), kernel(self._cost_form)
        self.final_form = kernel(self._final_form)
        self.displace, self.difference = kernel(self._displace), kernel(self._difference)

    def _displace(self, state: jax.Array, tangent: jax.Array) -> jax.Array:
        return pack(self._manifold.displace(self.unpack(state), tangent))

    def _difference(self, state: jax.Array, origin: jax.Array) -> jax.Array:
        return self._manifold.difference(self.unpack(state), self.unpack(origin))

    def _advance(
        self,
        state: jax.Array,
        control: jax.Array,
        knot: jax.Array,
        gap: jax.Array,
        planned: jax.Array,
    ) -> tuple[jax.Array, ...]:
        """The next state beyond a gap, its error from the plan, the control used, and the cost."""
        before, control = self.unpack(state), jnp.clip(control, *self.limits)
        after = self._dynamics(before, control, knot)
        shapes = [jax.tree.map(jnp.shape, tree) for tree in (before, after)]
        if shapes[0] != shapes[1]:
            raise InputError("dynamics turns a state of shape {} into {}.".format(*shapes))
        after = self._displace(pack(after), gap)
        cost = total(self._cost(before, control, knot))
        return after, self._difference(after, planned), control, cost

    def _final(self, state: jax.Array) -> jax.Array:
        return total(self._final_cost(self.unpack(state)))

    def _automatic_jacobians(
        self, state: Any, control: jax.Array, knot: jax.Array, _iteration: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        def step(tangent: jax.Array, control: jax.Array) -> jax.Array:
            after = self._dynamics(self._manifold.displace(state, tangent), control, knot)
            return self._manifold.difference(after, jax.lax.stop_gradient(after))

        _, pull = jax.vjp(step, jnp.zeros(self.size), control)
        return jax.lax.map(pull, jnp.eye(self.size))  # a loop keeps the kernel small

    def _transition(
        self,
        state: jax.Array,
        control: jax.Array,
        knot: jax.Array,
        gap: jax.Array,
        iteration: jax.Array,
    ) -> jax.Array:
        by_state, by_control = self._jacobians(self.unpack(state), control, knot, iteration)
        check_shape("The Jacobian by the state", by_state.shape, (self.size, self.size))
        check_shape("The Jacobian by the control", by_control.shape, (self.size, len(control)))
        constant = np.arange(self.size + 1 + len(control)) == self.size
        return jnp.column_stack([jnp.vstack([by_state.T, -gap, by_control.T]), constant])

    def _cost_form(self, state: jax.Array, control: jax.Array, knot: jax.Array) -> jax.Array:
        def cost(change: jax.Array) -> jax.Array:
            moved = self._manifold.displace(self.unpack(state), change[: self.size])
            return self._cost(moved, control + change[self.size :], knot)

        return _quadratic_form(cost, self.size + len(control), self.size)

    def _final_form(self, state: jax.Array) -> jax.Array:
        def cost(change: jax.Array) -> jax.Array:
            return self._final_cost(self._manifold.displace(self.unpack(state), change))

        return _quadratic_form(cost, self.size, self.size)
