"""Visit the pairs of geoms that are near, in loops whose code does not grow with the scene."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry import norm
from jaxrobot.physics.collision.geoms import Geoms
from jaxrobot.physics.collision.pairs import Pair

Found = TypeVar("Found")


class Bodies(NamedTuple):
    """World poses, and the velocities of the bodies' origins."""

    position: jax.Array
    rotation: jax.Array
    velocity: jax.Array
    spin: jax.Array

    def at(self, body: Any) -> "Bodies":
        return Bodies(*(x[body] for x in self))

    def velocity_at(self, point: jax.Array) -> jax.Array:
        return self.velocity + jnp.cross(self.spin, point - self.position)

    def seeing(self, other: "Bodies") -> tuple[jax.Array, jax.Array]:
        """The other body's rotation and position in this one's frame."""
        return self.rotation.T @ other.rotation, (other.position - self.position) @ self.rotation


def enclosing_box(geoms: Geoms, members: np.ndarray) -> np.ndarray:
    """(2, 3): the centre and the half-sizes of a box around geoms, along their body's axes."""
    centres, halves = geoms.model.geom_pos[members], geoms.extent[members]
    high, low = (centres + halves).max(0), (centres - halves).min(0)
    return np.array([high + low, high - low]) / 2


def boxes_overlap(turn: jax.Array, shift: jax.Array, boxes: Any, reach: Any) -> jax.Array:
    """Whether two bodies' boxes, (2, 2, 3), may be within reach. It tries the first one's axes."""
    offset = shift + turn @ boxes[1, 0] - boxes[0, 0]
    return jnp.max(jnp.abs(offset) - jnp.abs(turn) @ boxes[1, 1] - boxes[0, 1]) < reach


def _enclosing_sphere(geoms: Geoms, members: np.ndarray) -> np.ndarray:
    """Its centre in the body's frame, and its radius."""
    centres, radii = geoms.model.geom_pos[members], geoms.bound[members, None]
    centre = ((centres + radii).max(0) + (centres - radii).min(0)) / 2
    return np.append(centre, (np.linalg.norm(centres - centre, axis=1) + radii[:, 0]).max())


def _enclosing_rods(geoms: Geoms) -> np.ndarray:
    """For each geom, a capsule along its longest axis: half of that axis, and the radius."""
    half = geoms.half + geoms.mesh_half
    longest, rows = half.argmax(1), np.arange(len(half))
    length = half[rows, longest]
    girth = np.sqrt(np.sum(half**2, 1) - length**2) + geoms.disc + geoms.rounding
    radius = np.where(length > 0, girth, geoms.bound)
    return np.column_stack([geoms.rotation[rows, :, longest] * length[:, None], radius])


def _rods_apart(offset: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """The squared distance between the segments ±first and offset ± second."""
    aa, ab, bb = first @ first + 1e-12, first @ second, second @ second + 1e-12
    ao, bo = first @ offset, second @ offset
    s = jnp.clip((ao * bb - bo * ab) / (aa * bb * (1 + 1e-6) - ab * ab), -1, 1)
    t = jnp.clip((s * ab - bo) / bb, -1, 1)
    miss = offset + t * second - jnp.clip((ao + t * ab) / aa, -1, 1) * first
    return miss @ miss


def when(condition: jax.Array | bool, update: Callable[[Found], Found], found: Found) -> Found:
    return jax.lax.cond(condition, update, lambda found: found, found)


def visit_near(
    geoms: Geoms,
    pairs: Sequence[Pair],
    margins: np.ndarray,
    bodies: Bodies,
    timestep: float,
    visit: Callable[[jax.Array, Bodies, Bodies, jax.Array, Found], Found],
    found: Found,
    asleep: jax.Array | None = None,
) -> Found:
    """Fold `visit(number, first body, second body, reach, found)` over the pairs within reach.

    The pairs share one test, and are sorted by their bodies. A pair's reach is its margin and
    twice the way that its bodies can close in a step, since an impact can speed a limb up.
    """
    members = np.array([pair.geoms for pair in pairs])
    owners = geoms.model.geom_bodyid[members]
    starts = np.flatnonzero(np.diff(owners, axis=0, prepend=-1).any(1))
    spans = np.array(list(itertools.pairwise([*starts, len(pairs)])), np.int32)
    spheres = np.array(
        [[_enclosing_sphere(geoms, side) for side in members[a:b].T] for a, b in spans]
    )
    hulls = np.array([[enclosing_box(geoms, side) for side in members[a:b].T] for a, b in spans])
    is_plane, are_solids = (pairs[0].test.field.name == name for name in ("plane", "solid"))
    table = np.column_stack(
        [
            [
                np.ravel(
                    [
                        geoms.box(p.geoms[0]),
                        geoms.box(p.geoms[1], None if p.test.of_peaks else p.part),
                    ]
                )
                for p in pairs
            ],
            geoms.model.geom_pos[members[:, 1]],
            geoms.rotation[members[:, 0], :, 2],
            _enclosing_rods(geoms)[members].reshape(-1, 8),
            geoms.bound[members[:, is_plane:]].sum(1),
            margins,
        ]
    )

    def visit_bodies(row: Any, found: Found) -> Found:
        (first, second), span, sphere, hull, margin = row
        a, b = bodies.at(first), bodies.at(second)
        middles = [
            body.position + body.rotation @ centre
            for body, centre in zip((a, b), sphere[:, :3], strict=True)
        ]
        middle = jnp.where(sphere[0, 3] < sphere[1, 3], middles[0], middles[1])
        speed = (
            norm(a.velocity_at(middle) - b.velocity_at(middle))
            + norm(a.spin - b.spin) * sphere[:, 3].min()
        )
        travel = 2 * timestep * speed

        def visit_geoms(found: Found) -> Found:
            turn, shift = a.seeing(b)

            def visit_pair(number: jax.Array, found: Found) -> Found:
                row = jax.lax.dynamic_index_in_dim(
                    jnp.asarray(table, float), number, 0, False, allow_negative_indices=False
                )
                boxes, centre, normal, rod_a, rod_b, (radii, margin) = jnp.split(
                    row, [12, 15, 18, 22, 26]
                )
                boxes = boxes.reshape(2, 2, 3)
                offset, reach = shift + turn @ centre - boxes[0, 0], margin + travel
                if is_plane:
                    near = offset @ normal < radii + reach
                else:
                    near = offset @ offset < (radii + reach) ** 2
                    near &= boxes_overlap(turn, shift, boxes, reach)

                def look_closer(found: Found) -> Found:
                    apart = _rods_apart(offset, rod_a[:3], turn @ rod_b[:3])
                    near = apart < (rod_a[3] + rod_b[3] + reach) ** 2 if are_solids else True
                    return when(near, lambda found: visit(number, a, b, reach, found), found)

                return when(near, look_closer, found)

            near = is_plane or boxes_overlap(turn, shift, hull, margin + travel)
            return when(
                near, lambda found: jax.lax.fori_loop(span[0], span[1], visit_pair, found), found
            )

        near = norm(middles[1] - middles[0]) < sphere[:, 3].sum() + margin + travel
        return when(near, visit_geoms, found)

    def visit_if_awake(found: Found, row: Any) -> tuple[Found, None]:
        if asleep is None:
            return visit_bodies(row, found), None
        return when(~asleep[row[0]].any(), functools.partial(visit_bodies, row), found), None

    widest = np.maximum.reduceat(margins, starts)
    rows = (
        jnp.asarray(owners[starts]),
        spans,
        jnp.asarray(spheres, float),
        jnp.asarray(hulls, float),
        jnp.asarray(widest, float),
    )
    return jax.lax.scan(visit_if_awake, found, rows)[0]
