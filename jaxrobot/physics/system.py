"""One step's momentum balance with its constraints, solved for the change of velocity."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.physics.constraints import Located, Scene, Source
from jaxrobot.solvers import elimination, newton
from jaxrobot.solvers.blocks import with_fill
from jaxrobot.solvers.rows import Groups, Rows, Span, sweep

_MAX_ITERATIONS = 100


def generalised(jacobian: jax.Array, impulse: jax.Array) -> jax.Array:
    return jnp.einsum("nia,ni->a", jacobian, impulse)


class System:
    """M·change = impulse + Jᵀλ, with each law tying its λ to its σ. Nothing here is differentiated.

    Newton's method runs on velocities, where the matrix M + JᵀWJ keeps the sparsity of the
    mechanism. It never needs M⁻¹, and its size does not depend on the number of contacts.
    """

    def __init__(
        self,
        scene: Scene,
        sources: Sequence[Source],
        located: Sequence[Located],
        order: Sequence[np.ndarray],
    ) -> None:
        self._scene, self._sources, self._order = scene, sources, order
        self._located = located
        self.counts = [place.used for place in located]
        self.rows: list[Rows] = [
            source.all_rows(scene, place) for source, place in zip(sources, located, strict=True)
        ]

    def points(
        self, qvel: jax.Array, impulses: Sequence[jax.Array], anticipate: bool
    ) -> list[newton.Point]:
        def point(qvel: jax.Array, inputs: Any, _: None) -> tuple[newton.Point, None]:
            rows, impulse = inputs
            velocity = rows.velocity(qvel)
            return newton.Point(
                rows.law.anticipate(impulse, velocity) if anticipate else impulse, velocity
            ), None

        groups = zip(self.counts, self.rows, impulses, strict=True)
        return [sweep(count, point, inputs, along=qvel)[0] for count, *inputs in groups]

    def _assemble(
        self, lines: Sequence[newton.Line], imbalance: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The dense matrix and the imbalance, with all rows but those in groups."""

        def add(source: Source, inputs: Any, total: Any) -> Any:
            (items, jacobian, line), (matrix, imbalance) = inputs, total
            stiffness = source.stiffness(self._scene, items, jacobian, line.gain)
            matrix += jnp.where(source.coupled, stiffness, 0)
            return None, (matrix, imbalance + generalised(jacobian, line.impulse))

        total = self._scene.inertia, imbalance
        for source, place, rows, line in zip(
            self._sources, self._located, self.rows, lines, strict=True
        ):
            if not isinstance(place.used, Groups):
                inputs = place.items, rows.jacobian, line
                _, total = sweep(place.used, functools.partial(add, source), inputs, total)
        return total

    def respond(self, lines: Sequence[newton.Line], imbalance: jax.Array) -> jax.Array:
        """The change of velocity that removes an imbalance, in which it is linear."""
        matrix, _ = self._assemble(lines, jnp.zeros(len(imbalance)))
        return elimination.solve(matrix, imbalance, self._order)

    def solve(self, change: jax.Array, points: Sequence[newton.Point]) -> newton.Solution:
        grouped = {k: count for k, count in enumerate(self.counts) if isinstance(count, Groups)}
        if grouped:
            blocks = next(iter(grouped.values())).blocks
            patterns = (groups.pattern() for groups in grouped.values())
            pattern = with_fill(functools.reduce(jnp.logical_or, patterns, blocks.pattern))

        def respond(change: jax.Array, lines: Sequence[newton.Line]) -> jax.Array:
            matrix, imbalance = self._assemble(
                lines, self._scene.impulse - self._scene.inertia @ change
            )
            if not grouped:
                return elimination.solve(matrix, imbalance, self._order)
            system = blocks.matrix(matrix, pattern), blocks.split(imbalance)
            for k, groups in grouped.items():
                system = _add_groups(groups, self.rows[k].jacobian, lines[k], system)
            return blocks.solve(*system, pattern)

        return newton.solve(
            self.rows, self.counts, respond, change, points, self._scene.precision, _MAX_ITERATIONS
        )


def _add_groups(groups: Groups, jacobians: jax.Array, lines: newton.Line, system: Any) -> Any:
    def add_contact(inputs: Any, total: Any) -> Any:
        (jacobian, line), (stiffness, wrench) = inputs, total
        stiffness += jnp.einsum("nia,nib->ab", jacobian, line.gain @ jacobian)
        return None, (stiffness, wrench + generalised(jacobian, line.impulse))

    def add_group(group: jax.Array, span: Span, system: Any) -> Any:
        nothing = jnp.zeros((6, 6)), jnp.zeros(6)
        _, (stiffness, wrench) = sweep(span, add_contact, (jacobians, lines), nothing)
        return groups.add(group, stiffness, wrench, system)

    return groups.visit(add_group, system)
