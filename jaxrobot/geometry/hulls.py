"""The convex hulls of meshes, and their furthest vertex or face along a direction."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.spatial

_OCTANTS = np.argwhere(np.ones((2, 2, 2))) * 2 - 1


def _hull_edges(points: np.ndarray) -> np.ndarray:
    """(n, 2), both ways and sorted. Qhull's joggle keeps the points that are all but coplanar."""
    distinct = np.unique(points, axis=0, return_index=True)[1]
    triangles = distinct[scipy.spatial.ConvexHull(points[distinct], qhull_options="QJ").simplices]
    return np.unique(triangles[:, list(itertools.permutations(range(3), 2))].reshape(-1, 2), axis=0)


@dataclasses.dataclass(frozen=True, eq=False)
class Skeleton:
    """The vertices and edges of convex hulls, end to end."""

    points: np.ndarray  # (points, 3)
    spans: np.ndarray  # (points, 2): where each one's neighbours start and end
    neighbours: np.ndarray
    starts: np.ndarray  # (points, 8): at a hull's first point, its furthest in each octant

    @classmethod
    def of(cls, groups: Sequence[np.ndarray]) -> "Skeleton":
        lists: list[np.ndarray] = []
        starts = []
        for points in groups:
            first, (origins, ends) = len(lists), _hull_edges(points).T
            lists += np.split(first + ends, np.searchsorted(origins, np.arange(1, len(points))))
            furthest = first + origins[(points[origins] @ _OCTANTS.T).argmax(0)]
            starts.append(np.tile(furthest, (len(points), 1)))
        spans = list(itertools.pairwise(np.cumsum([0, *map(len, lists)])))
        tables = spans, np.concatenate(lists), np.vstack(starts)
        return cls(np.vstack(groups), *(np.asarray(table, np.int32) for table in tables))

    @functools.cached_property
    def _edges(self) -> np.ndarray:
        """The unit vector to each neighbour."""
        origins = np.repeat(self.points, np.diff(self.spans)[:, 0], 0)
        edges = self.points[self.neighbours] - origins
        return edges / np.linalg.norm(edges, axis=1)[:, None]

    def furthest(self, span: jax.Array, direction: jax.Array) -> jax.Array:
        """The number of the point in `span` that lies furthest along a direction.

        On a convex hull, a walk uphill along the edges ends there. It goes by the edges' slopes,
        since the heights of two close points may round to the same number.
        """
        edges = jnp.asarray(self._edges, float)
        level = 4 * jnp.finfo(edges.dtype).eps * jnp.abs(direction).sum()

        def climb(walk: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            here, _ = walk
            slope, edge = best_in(
                jnp.asarray(self.spans)[here], lambda edge: edges[edge] @ direction
            )
            return jnp.where(slope > level, jnp.asarray(self.neighbours)[edge], here), slope > level

        start = jnp.asarray(self.starts)[span[0], (direction > 0) @ np.array([4, 2, 1], np.int32)]
        return jax.lax.while_loop(lambda walk: walk[1], climb, (start, span[1] > span[0]))[0]


@dataclasses.dataclass(frozen=True, eq=False)
class Hulls:
    """The convex hulls of several meshes, end to end."""

    vertices: np.ndarray  # (vertices, 3)
    planes: np.ndarray  # (faces, 4): the outward normal, and the signed distance of the origin
    quads: np.ndarray  # (faces, 4, 3): four corners that span most of each face
    ranges: np.ndarray  # (meshes, 2, 2): where each one's vertices and faces start and end

    def _skeleton(self, table: np.ndarray, column: int) -> Skeleton:
        return Skeleton.of([table[start:end] for start, end in self.ranges[:, column]])

    @functools.cached_property
    def vertex_skeleton(self) -> Skeleton:
        return self._skeleton(self.vertices, 0)

    @functools.cached_property
    def normal_skeleton(self) -> Skeleton:
        return self._skeleton(self.planes[:, :3], 1)

    @classmethod
    def of(cls, meshes: Sequence[np.ndarray]) -> "Hulls":
        vertices: list[np.ndarray] = []
        planes: list[np.ndarray] = []
        quads, ranges = [], []
        for points in meshes:
            hull, starts = scipy.spatial.ConvexHull(points), (len(vertices), len(planes))
            scale = np.array([1, 1, 1, np.abs(points).max()])
            coplanar = scipy.spatial.KDTree(hull.equations / scale)
            groups = coplanar.query_ball_point(coplanar.data, 1e-4, return_sorted=True)
            for group in dict.fromkeys(map(tuple, groups)):
                planes.append(hull.equations[group[0]])
                quads.append(_quad(points[np.unique(hull.simplices[list(group)])], planes[-1][:3]))
            vertices += list(points[hull.vertices])
            ranges.append(list(zip(starts, (len(vertices), len(planes)), strict=True)))
        return cls(
            np.array(vertices), np.array(planes), np.array(quads), np.array(ranges, np.int32)
        )


def _quad(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The ends of a long diagonal, and the furthest corner on each side of it."""
    first = points[np.argmax(np.sum((points - points.mean(0)) ** 2, 1))]
    third = points[np.argmax(np.sum((points - first) ** 2, 1))]
    side = np.cross(third - first, points - first) @ normal
    return np.array([first, points[side.argmin()], third, points[side.argmax()]])


def best_in(
    span: jax.Array, score: Callable[[jax.Array], jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """The highest score of a number in `span`, and that number."""

    def better(number: jax.Array, best: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        value = score(number)
        return jnp.maximum(value, best[0]), jnp.where(value > best[0], number, best[1])

    return jax.lax.fori_loop(span[0], span[1], better, (jnp.array(-jnp.inf, float), span[0]))
