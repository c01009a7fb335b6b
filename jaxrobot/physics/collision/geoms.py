"""A model's geoms as solids, with the feature points and the distance field of each kind."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from jaxrobot.errors import InputError, check_choice, check_positive, check_shape
from jaxrobot.geometry import Shape, fields
from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.hulls import Hulls
from jaxrobot.geometry.terrain import HeightField
from jaxrobot.physics.model import describe

POINTS = 8  # the most that one test gives
_UNBOUNDED = 1e6
_CORNERS = np.argwhere(np.ones((2, 2, 2))) * 2 - 1
SOLIDS = ("sphere", "capsule", "cylinder", "box", "mesh")
_SUPPORTED = ("plane", "hfield", *SOLIDS)


class Kind(NamedTuple):
    """What decides a geom's code. Each height field and each `Shape` has its own."""

    name: str
    geom: int = -1


def hull_vertices(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """Those of MuJoCo's own hull, which obeys `maxhullvert`, or all if it has made none."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    if model.mesh_graphadr[mesh] < 0:
        return vertices
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]  # two counts, then edges, then vertices
    return vertices[np.sort(graph[2 + graph[0] :][: graph[0]])]


class Geoms:
    """Tables with a row for each geom. Only the rows of `used` geoms are checked and filled."""

    def __init__(
        self, model: mujoco.MjModel, used: np.ndarray, shapes: Mapping[str, Shape]
    ) -> None:
        self.model, names = model, [model.geom(i).name for i in range(model.ngeom)]
        for name in shapes:
            check_choice("geom", name, [name for name in names if name])
            check_positive(**{f"The bound of the shape {name!r}": shapes[name].bound})
            if (points := shapes[name].points) is not None:
                check_shape(f"The points of {name!r}", np.shape(points), (*np.shape(points)[:1], 3))
        self.shapes = {names.index(name): shape for name, shape in shapes.items()}
        self.kinds = {geom: self._kind(geom) for geom in used.tolist()}
        self.rotation = Rotation.from_quat(model.geom_quat, scalar_first=True).as_matrix()
        self.half, self.disc, self.rounding = (
            np.zeros((model.ngeom, 3)),
            *np.zeros((2, model.ngeom)),
        )
        self.bound, self.ranges = model.geom_rbound.copy(), np.zeros((model.ngeom, 2, 2), np.int32)
        self.mesh_half = np.zeros((model.ngeom, 3))  # of a box around the hull
        for geom, kind in self.kinds.items():
            self._fill(geom, kind.name, model.geom_size[geom])
        self.hulls = self._hulls([geom for geom, kind in self.kinds.items() if kind.name == "mesh"])
        own = self.half + self.mesh_half + self.disc[:, None] * np.array([1, 1, 0])
        is_boxed = np.array(
            [self.kinds.get(geom, Kind("")).name in SOLIDS for geom in range(model.ngeom)]
        )
        own[is_boxed] += self.rounding[is_boxed, None]
        for geom, shape in self.shapes.items():
            if shape.half is not None:
                own[geom], is_boxed[geom] = shape.half, True
        turned = np.einsum("gij,gj->gi", np.abs(self.rotation), own)
        # Half of a box around each geom, along its body's axes.
        self.extent = np.minimum(np.where(is_boxed[:, None], turned, np.inf), self.bound[:, None])

    def _kind(self, geom: int) -> Kind:
        name = mujoco.mjtGeom(self.model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
        if geom in self.shapes:
            alike = (other for other, shape in self.shapes.items() if shape is self.shapes[geom])
            return Kind("shape", min(alike))
        if name not in _SUPPORTED:
            raise InputError(
                f"The {describe(self.model, 'geom', geom)} is of type {name}, which cannot collide."
                f" Use one of {', '.join(_SUPPORTED)}, or give it a signed distance in `shapes`."
            )
        return Kind(name, geom if name == "hfield" else -1)

    def _fill(self, geom: int, name: str, size: np.ndarray) -> None:
        if name == "box":
            self.half[geom] = size
        if name in ("capsule", "cylinder"):
            self.half[geom, 2] = size[1]
        if name in ("sphere", "capsule"):
            self.rounding[geom] = size[0]
        if name == "cylinder":
            self.disc[geom] = size[0]
        if name == "plane":
            self.bound[geom] = _UNBOUNDED
        if name == "shape":
            self.bound[geom], self.rounding[geom] = (
                self.shapes[geom].bound,
                self.shapes[geom].radius,
            )

    def _hulls(self, geoms: list[int]) -> Hulls | None:
        if not geoms:
            return None
        model = self.model
        meshes, which = np.unique(model.geom_dataid[geoms], return_inverse=True)
        vertices = [hull_vertices(model, mesh) for mesh in meshes]
        hulls = Hulls.of(vertices)
        self.mesh_half[geoms] = np.array([np.abs(points).max(0) for points in vertices])[which]
        self.ranges[geoms] = hulls.ranges[which]
        return hulls

    def place(self, geom: Any, position: jax.Array, rotation: jax.Array, has_mesh: bool) -> Convex:
        """A geom, whose number may be traced, on a body with this pose."""
        offset, turn, half, disc, rounding = (
            jnp.asarray(table, float)[geom]
            for table in (self.model.geom_pos, self.rotation, self.half, self.disc, self.rounding)
        )
        ranges, hulls = jnp.asarray(self.ranges)[geom], self.hulls if has_mesh else None
        return Convex(
            position + rotation @ offset, rotation @ turn, half, disc, rounding, ranges, hulls
        )

    def box(self, geom: int, part: int | None = None) -> np.ndarray:
        """(2, 3): the centre and half-sizes of a box around a geom, or around one test's points."""
        centre, shape = self.model.geom_pos[geom], self.shapes.get(geom)
        if part is None or shape is None:
            return np.array([centre, self.extent[geom]])
        points = np.asarray(shape.points)[POINTS * part :][:POINTS] @ self.rotation[geom].T
        high, low = points.max(0) + shape.radius, points.min(0) - shape.radius
        return np.array([centre + (high + low) / 2, (high - low) / 2])

    def has_field(self, geom: int) -> bool:
        return geom not in self.shapes or self.shapes[geom].distance is not None

    def parts(self, geom: int) -> int:
        """How many tests it takes to cover the geom's feature points."""
        if geom in self.shapes:
            points = self.shapes[geom].points
            return 0 if points is None else -(-np.shape(points)[0] // POINTS)
        return int(self.kinds[geom].name not in ("plane", "hfield"))

    def features(
        self, kind: Kind, solid: Convex, part: Any, down: jax.Array, count: int
    ) -> tuple[jax.Array, Any]:
        """The core's points that can touch a surface that lies `down`, and which are real."""
        match kind.name:
            case "sphere":
                return solid.position[None], True
            case "capsule":
                along = np.linspace(-1, 1, count)
                return solid.to_outer(along[:, None] * solid.half), True
            case "box":
                return solid.to_outer(_CORNERS * solid.half), True
            case "cylinder":
                heights = solid.half[2] * np.repeat([1, -1], 4)
                return solid.to_outer(
                    jnp.column_stack([jnp.tile(solid.rim(down), (2, 1)), heights])
                ), True
            case "mesh":
                corners, deepest = solid.face(down).corners, solid.support(down)
                points = jnp.vstack([corners, deepest])
                repeats = jnp.tril(jnp.sum((points[:, None] - points) ** 2, -1) < 1e-12, -1)
                return points, ~repeats.any(1)
        given = np.asarray(self.shapes[kind.geom].points, float)
        padded = jnp.asarray(np.pad(given, ((0, -len(given) % POINTS), (0, 0))), float)
        real = POINTS * part + np.arange(POINTS) < len(given)
        return solid.to_outer(padded.reshape(-1, POINTS, 3)[part]), real

    def field(self, kind: Kind, solid: Convex) -> Callable[[jax.Array], fields.Distance]:
        """The signed distance in the geom's own frame."""
        match kind.name:
            case "plane":
                return fields.plane
            case "hfield":
                return self.height_field(kind.geom).field
            case "shape":
                return self.shapes[kind.geom].field
        return solid.local_field

    def height_field(self, geom: int) -> HeightField:
        model = self.model
        number = model.geom_dataid[geom]
        size, shape = (
            model.hfield_size[number],
            (model.hfield_nrow[number], model.hfield_ncol[number]),
        )
        data = model.hfield_data[model.hfield_adr[number] :][: shape[0] * shape[1]]
        return HeightField(size[2] * data.reshape(shape), size[:2], self.rounding.max())
