"""Shortest routes among the edges that a robot can pass: in a compiled batch, or one at a time."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxrobot.errors import InputError, check_shape
from jaxrobot.kernels import fuse

_SLACK = 1e-5  # m: 0.8 + 2 × 0.05 must fit into 0.9, however that rounds
_MAX_FUSED = 2000  # nodes and edges: a larger kernel compiles slowly, and gains little on SciPy


class Obstruction(enum.IntFlag):
    CLOSED = 1
    NARROW = 2


class Route(NamedTuple):
    """`length` is infinite where there is no route. In JAX, `nodes` and `edges` end in −1s."""

    length: Any
    nodes: Any  # from the start to the goal
    edges: Any  # between those nodes
    blocked: Any  # for each edge, its `Obstruction` if it is why there is no route, or else 0


@dataclasses.dataclass(frozen=True, eq=False)
class Router:
    """A directed graph. Edges may be parallel, and may have no length.

    Args:
        size: The number of nodes.
        ends: For each edge, the indices of the node that it leaves and the node that it enters.
        lengths: In m.
        widths: In m, and infinite where nothing limits them.
    """

    size: int
    ends: np.ndarray
    lengths: np.ndarray
    widths: np.ndarray

    def __post_init__(self) -> None:
        for name, dtype in (("ends", np.int32), ("lengths", float), ("widths", float)):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype))
        check_shape("ends", self.ends.shape, (self.lengths.size, 2))
        check_shape("widths", self.widths.shape, self.lengths.shape)
        if not self.ends.size or self.ends.min() < 0 or self.ends.max() >= self.size:
            raise InputError(f"ends must hold at least one edge, of nodes 0 to {self.size - 1}.")
        if not np.all((self.lengths >= 0) & np.isfinite(self.lengths) & (self.widths >= 0)):
            raise InputError("lengths must be finite, and no length or width negative or NaN.")

    def obstructions(self, closed: Any, footprint: Any, margin: Any) -> Any:
        """Each edge's `Obstruction`, for a robot that needs `margin` on both of its sides."""
        if np.ndim(closed):
            check_shape("closed", np.shape(closed), self.lengths.shape)
        fits = footprint + 2 * margin - _SLACK <= self.widths
        return (closed != 0) * Obstruction.CLOSED.value + ~fits * Obstruction.NARROW.value

    def route(
        self,
        start: ArrayLike,
        goal: ArrayLike,
        closed: ArrayLike = False,
        footprint: ArrayLike = 0.0,
        margin: ArrayLike = 0.0,
    ) -> Route:
        """One episode's route, as a pure function for `jit`, `vmap` and `fuse`.

        `closed` has a flag for each edge. An index that is no node's, such as −1, has no route.
        On a graph of more than 2,000 nodes and edges, this calls back to `route_once`.
        """
        return self._compiled(start, goal, jnp.asarray(closed), footprint, margin)

    def route_once(
        self,
        start: int,
        goal: int,
        closed: np.ndarray | bool = False,
        footprint: float = 0.0,
        margin: float = 0.0,
    ) -> Route:
        """The same by SciPy, on the host: nothing is compiled, whatever the graph's size."""
        if not (0 <= start < self.size and 0 <= goal < self.size):
            raise InputError(f"start and goal must be nodes from 0 to {self.size - 1}.")
        obstructions = self.obstructions(np.asarray(closed), footprint, margin)
        distances, entries = self._dijkstra(obstructions == 0, start)
        reached = distances < np.inf
        if not reached[goal]:
            blocked = obstructions * self._frontier(self._dijkstra, reached, goal, True)
            return Route(np.inf, np.zeros(0, int), np.zeros(0, int), blocked)
        nodes = [goal]
        while nodes[-1] != start:
            nodes.append(self.ends[entries[nodes[-1]], 0])
        path = np.array(nodes[::-1])
        return Route(float(distances[goal]), path, entries[path[1:]], 0 * obstructions)

    @functools.cached_property
    def _compiled(self) -> Callable[..., Route]:
        is_small = self.size + len(self.ends) <= _MAX_FUSED
        return fuse(self._route) if is_small else jax.jit(self._call_back)

    def _call_back(self, *query: Any) -> Route:
        real = jnp.result_type(float)

        def no_routes(*batch: int) -> Route:
            paths = (np.full((*batch, count), -1, np.int32) for count in (self.size, self.size - 1))
            blocked = np.zeros((*batch, len(self.ends)), np.uint8)
            return Route(np.full(batch, np.inf, real), next(paths), next(paths), blocked)

        def on_host(*queries: Any) -> Route:
            columns: list[Any] = list(map(np.asarray, queries))
            starts, goals = columns[:2]
            routes = no_routes(*starts.shape)
            for at in np.ndindex(starts.shape):
                if 0 <= starts[at] < self.size and 0 <= goals[at] < self.size:
                    routes.length[at], *parts = self.route_once(*(x[at] for x in columns))
                    for whole, part in zip(routes[1:], parts, strict=True):
                        whole[at][: len(part)] = part
            return routes

        return jax.pure_callback(on_host, no_routes(), *query, vmap_method="broadcast_all")

    def _route(self, start: Any, goal: Any, closed: Any, footprint: Any, margin: Any) -> Route:
        obstructions = self.obstructions(closed, footprint, margin)
        distances, entries = self._bellman_ford(obstructions == 0, start)
        length = jnp.where(jnp.arange(self.size) == goal, distances, jnp.inf).min()
        found = length < jnp.inf

        def step_back(node: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            edge = jnp.where(node < 0, -1, entries[node])
            return jnp.where(edge < 0, -1, jnp.asarray(self.ends[:, 0])[edge]), (node, edge)

        last = jnp.where(found, goal, -1).astype(jnp.int32)
        _, (nodes, edges) = jax.lax.scan(step_back, last, length=self.size, reverse=True)
        count = jnp.sum(nodes >= 0)
        frontier = self._frontier(self._bellman_ford, distances < jnp.inf, goal, ~found)
        blocked = (obstructions * frontier).astype(jnp.uint8)
        return Route(length, jnp.roll(nodes, count), jnp.roll(edges, count - 1)[:-1], blocked)

    def _frontier(self, search: Callable[..., Any], reached: Any, goal: Any, wanted: Any) -> Any:
        """The edges that leave the reached nodes towards the goal, and not into a side room.

        Unless they are `wanted`, there are none, and the search ends at once.
        """
        leaves_reached = reached[self.ends[:, 0]]
        to_goal, _ = search(~leaves_reached & wanted, goal, backward=True)
        return leaves_reached & (to_goal < np.inf)[self.ends[:, 1]] & wanted

    def _bellman_ford(self, usable: Any, source: Any, backward: bool = False) -> tuple[Any, Any]:
        """Each node's distance, and the edge that enters it. Every lane does the same work."""
        tails, heads = self.ends.T[::-1] if backward else self.ends.T
        edges = jnp.arange(len(tails), dtype=jnp.int32)
        lengths = jnp.where(usable, self.lengths, jnp.inf)

        def relax(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            distances, entries, _ = state
            offers = distances[tails] + lengths
            best = distances.at[heads].min(offers)
            winners = jnp.where(offers == best[heads], edges, -1)
            # Only a strict gain changes an entry, or edges without length could form a cycle.
            gains = best < distances
            entries = jnp.where(gains, jnp.full_like(entries, -1).at[heads].max(winners), entries)
            return best, entries, gains.any()

        distances = jnp.where(jnp.arange(self.size) == source, 0, jnp.inf).astype(lengths.dtype)
        first = distances, jnp.full(self.size, -1, jnp.int32), jnp.array(True)
        return jax.lax.while_loop(lambda state: state[2], relax, first)[:2]

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each edge's pair of nodes, and the pairs as a sparse matrix's columns and row starts."""
        pairs, of_edge = np.unique(self.ends @ np.array([self.size, 1]), return_inverse=True)
        rows, columns = np.divmod(pairs, self.size)
        starts = np.searchsorted(rows, np.arange(self.size + 1))
        return of_edge, columns.astype(np.int32), starts.astype(np.int32)

    def _dijkstra(self, usable: Any, source: int, backward: bool = False) -> tuple[Any, Any]:
        from scipy.sparse import csgraph, csr_array

        (pair, columns, starts), lengths = self._pairs, np.where(usable, self.lengths, np.inf)
        shortest = np.full(len(columns), np.inf)  # a sparse matrix would add parallel edges up
        np.minimum.at(shortest, pair, lengths)
        matrix = csr_array((shortest, columns, starts), (self.size, self.size))
        distances, previous = csgraph.dijkstra(
            matrix.T if backward else matrix, indices=source, return_predecessors=True
        )
        tails, heads = self.ends.T[::-1] if backward else self.ends.T
        taken = np.flatnonzero((previous[heads] == tails) & (lengths == shortest[pair]))
        entries = np.full(self.size, -1)
        entries[heads[taken]] = taken
        return distances, entries
