"""One step's momentum balance with its constraints, solved for the change of velocity."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.physics.constraints import Located, Scene, Source
from jaxrobot.solvers import elimination, newton
from jaxrobot.solvers.rows import Rows, sweep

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
        impulse: jax.Array,
        sources: Sequence[Source],
        located: Sequence[Located],
        order: Sequence[np.ndarray],
    ) -> None:
        self._scene, self._impulse, self._sources, self._order = scene, impulse, sources, order
        self._located = located
        self.counts = [place.used for place in located]
        self.rows: list[Rows] = [
            sweep(
                place.used,
                lambda items, _, source=source: (source.rows(scene, items), None),
                place.items,
            )[0]
            for source, place in zip(sources, located, strict=True)
        ]

    def points(
        self, qvel: jax.Array, impulses: Sequence[jax.Array], anticipate: bool
    ) -> list[newton.Point]:
        def point(inputs: Any, _: None) -> tuple[newton.Point, None]:
            rows, impulse = inputs
            velocity = rows.velocity(qvel)
            return newton.Point(
                rows.law.anticipate(impulse, velocity) if anticipate else impulse, velocity
            ), None

        groups = zip(self.counts, self.rows, impulses, strict=True)
        return [sweep(count, point, (rows, impulse))[0] for count, rows, impulse in groups]

    def _assemble(
        self, lines: Sequence[newton.Line], imbalance: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        def add(source: Source, inputs: Any, total: Any) -> Any:
            (items, jacobian, line), (matrix, imbalance) = inputs, total
            stiffness = source.stiffness(self._scene, items, jacobian, line.gain)
            matrix += jnp.where(source.coupled, stiffness, 0)
            return None, (matrix, imbalance + generalised(jacobian, line.impulse))

        total = self._scene.inertia, imbalance
        for source, place, rows, line in zip(
            self._sources, self._located, self.rows, lines, strict=True
        ):
            inputs = place.items, rows.jacobian, line
            _, total = sweep(place.used, functools.partial(add, source), inputs, total)
        return total

    def respond(self, lines: Sequence[newton.Line], imbalance: jax.Array) -> jax.Array:
        """The change of velocity that removes an imbalance, in which it is linear."""
        matrix, _ = self._assemble(lines, jnp.zeros(len(imbalance)))
        return elimination.solve(matrix, imbalance, self._order)

    def solve(self, change: jax.Array, points: Sequence[newton.Point]) -> newton.Solution:
        def respond(change: jax.Array, lines: Sequence[newton.Line]) -> jax.Array:
            assembled = self._assemble(lines, self._impulse - self._scene.inertia @ change)
            return elimination.solve(*assembled, self._order)

        return newton.solve(
            self.rows, self.counts, respond, change, points, self._scene.precision, _MAX_ITERATIONS
        )
