"""Which geoms can touch, by which test, and with what friction."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.errors import InputError
from jaxrobot.geometry import boxes, manifold
from jaxrobot.geometry.convex import Convex
from jaxrobot.geometry.fields import Distance
from jaxrobot.geometry.separation import separate
from jaxrobot.physics._mjx import geom_pairs
from jaxrobot.physics.collision.geoms import POINTS, SOLIDS, Geoms, Kind
from jaxrobot.physics.model import describe, is_enabled, refuse

MAX_PAIRS = 200_000
_SOLID, _BOXES = Kind("solid"), Kind("boxes")


class Test(NamedTuple):
    """The second geom's points against the first one's field, or two convex solids."""

    field: Kind
    source: Kind
    has_mesh: bool
    of_peaks: bool = False  # the other way round: a height field's peaks against the second geom

    @property
    def is_convex(self) -> bool:
        return self.source in (_SOLID, _BOXES)

    @property
    def of_boxes(self) -> bool:
        return self.source == _BOXES

    @property
    def points(self) -> int:
        """How many candidates it gives."""
        if self.of_peaks:
            return POINTS
        if self.source.name == "capsule":
            return 2 if self.field.name == "plane" else 5
        return {"sphere": 1, "solid": 5, "boxes": 5, "mesh": 5}.get(self.source.name, POINTS)

    def run(
        self, geoms: Geoms, a: Convex, b: Convex, part: Any, size: jax.Array
    ) -> manifold.Points:
        if self.is_convex:  # near the origin, where float32 is finest
            centred = a.replace(position=jnp.zeros(3)), b.replace(position=b.position - a.position)
            apart = boxes.separate(*centred, size) if self.of_boxes else separate(*centred, size)
            points = manifold.between(*centred, apart, size)
            return points._replace(position=points.position + a.position)
        if self.of_peaks:
            return self._peaks(geoms, a, b, size)
        field = geoms.field(self.field, a)
        down = -a.rotation @ field(a.to_local(b.position))[1]
        centres, real = geoms.features(self.source, b, part, down, self.points)
        distance, normal = jax.vmap(field)(a.to_local(centres))
        normal = normal @ a.rotation.T
        valid = jnp.broadcast_to(real, distance.shape)
        return manifold.Points(distance - b.rounding, centres - b.rounding * normal, normal, valid)

    def _peaks(self, geoms: Geoms, a: Convex, b: Convex, size: jax.Array) -> manifold.Points:
        def field(solid: Convex, point: jax.Array) -> Distance:
            distance, normal = geoms.field(self.source, solid)(solid.to_local(point))
            return distance, solid.rotation @ normal

        local = b.replace(position=a.to_local(b.position), rotation=a.rotation.T @ b.rotation)
        moving, fixed = (
            functools.partial(field, solid) for solid in (local, jax.lax.stop_gradient(local))
        )
        found = geoms.height_field(self.field.geom).peaks(moving, fixed, local.position, size)
        return found._replace(
            position=a.to_outer(found.position), normal=found.normal @ a.rotation.T
        )


class Pair(NamedTuple):
    test: Test
    geoms: tuple[int, int]
    part: int
    rows: int  # MuJoCo's condim
    frictions: tuple[int, int]  # two geoms, or an explicit pair numbered after them
    skin: float  # MuJoCo's margin: they touch at this distance


def touching_geoms(model: mujoco.MjModel) -> np.ndarray:
    """(n, 3): two geoms that pass MuJoCo's filters, and their explicit pair or -1."""
    if not is_enabled(model, "contact", "constraint"):
        return np.zeros((0, 3), int)
    refuse(model, "pair", np.diff(model.pair_friction)[:, [0, 3]], "anisotropic friction")
    pairs, moves = [], model.body_treeid[model.geom_bodyid] >= 0
    for pair in geom_pairs(model):
        if moves[pair[0]] or moves[pair[1]]:
            pairs.append(pair)
        if len(pairs) > MAX_PAIRS:
            raise InputError(
                f"More than {MAX_PAIRS:,} pairs of geoms can touch. Filter them with contype."
            )
    return np.array(pairs, int).reshape(-1, 3)


def _directions(
    geoms: Geoms, first: int, second: int
) -> Iterator[tuple[Test, tuple[int, int], int]]:
    names = [geoms.kinds[geom].name for geom in (first, second)]
    has_mesh, are_solids = "mesh" in names, all(name in SOLIDS for name in names)
    if are_solids and (has_mesh or "sphere" not in names):
        yield (
            Test(_SOLID, _BOXES if names == ["box", "box"] else _SOLID, has_mesh),
            (first, second),
            0,
        )
        return
    orders = [(first, second), (second, first)]
    for field, source in [orders[names[0] == "sphere"]] if are_solids else orders:
        if not geoms.has_field(field):
            continue
        kind = geoms.kinds[field]
        test = Test(_SOLID if kind.name in SOLIDS else kind, geoms.kinds[source], has_mesh)
        yield from ((test, (field, source), part) for part in range(geoms.parts(source)))
        has_sides = geoms.has_field(source) and test.source.name not in ("sphere", "capsule")
        if kind.name == "hfield" and has_sides:
            yield test._replace(of_peaks=True), (field, source), 0


def list_pairs(geoms: Geoms, touching: np.ndarray) -> Iterator[Pair]:
    model = geoms.model
    for first, second, explicit in touching.tolist():
        if explicit >= 0:
            rows, frictions = model.pair_dim[explicit], (model.ngeom + explicit,) * 2
            skin = model.pair_margin[explicit]
        else:
            top = max(model.geom_priority[[first, second]])
            deciding = [geom for geom in (first, second) if model.geom_priority[geom] == top]
            rows, frictions = model.geom_condim[deciding].max(), (deciding[0], deciding[-1])
            skin = model.geom_margin[[first, second]].sum()
        tests = list(_directions(geoms, first, second))
        if not tests:
            names = " and the ".join(describe(model, "geom", geom) for geom in (first, second))
            raise InputError(
                f"The {names} can touch, but neither has feature `points` to test on the other."
            )
        yield from (Pair(*test, int(rows), frictions, skin) for test in tests)


def mixed_friction(model: Any, rows: jax.Array) -> jax.Array:
    """A pair's sliding, torsional and rolling friction, from MJX's model."""
    table = jnp.concatenate([model.geom_friction, model.pair_friction[:, np.array([0, 2, 3])]])
    first, second = table[rows[0]], table[rows[1]]
    if model.opt.fricmix == mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC:
        return jnp.sqrt(first * second + 1e-30)
    return (jnp.minimum if model.opt.fricmix == mujoco.mjtFricMix.mjFRICMIX_MIN else jnp.maximum)(
        first, second
    )
