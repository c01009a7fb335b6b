"""Visit the pairs of geoms that are near, in loops whose code does not grow with the scene."""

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
    is_plane, are_solids = (pairs[0].test.field.name == name for name in ("plane", "solid"))
    table = np.column_stack(
        [
            geoms.model.geom_pos[members].reshape(-1, 6),
            geoms.rotation[members[:, 0], :, 2],
            _enclosing_rods(geoms)[members].reshape(-1, 8),
            geoms.bound[members[:, is_plane:]].sum(1),
            margins,
        ]
    )

    def visit_bodies(found: Found, row: Any) -> tuple[Found, None]:
        (first, second), span, sphere, margin = row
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
            turn, shift = a.rotation.T @ b.rotation, (b.position - a.position) @ a.rotation

            def visit_pair(number: jax.Array, found: Found) -> Found:
                row = jax.lax.dynamic_index_in_dim(
                    jnp.asarray(table, float), number, 0, False, allow_negative_indices=False
                )
                centre_a, centre_b, normal, rod_a, rod_b, (radii, margin) = jnp.split(
                    row, [3, 6, 9, 13, 17]
                )
                offset, reach = shift + turn @ centre_b - centre_a, margin + travel
                near = (
                    offset @ normal < radii + reach
                    if is_plane
                    else offset @ offset < (radii + reach) ** 2
                )

                def look_closer(found: Found) -> Found:
                    apart = _rods_apart(offset, rod_a[:3], turn @ rod_b[:3])
                    near = apart < (rod_a[3] + rod_b[3] + reach) ** 2 if are_solids else True
                    return when(near, lambda found: visit(number, a, b, reach, found), found)

                return when(near, look_closer, found)

            return jax.lax.fori_loop(span[0], span[1], visit_pair, found)

        near = norm(middles[1] - middles[0]) < sphere[:, 3].sum() + margin + travel
        return when(near, visit_geoms, found), None

    widest = np.maximum.reduceat(margins, starts)
    rows = (
        jnp.asarray(owners[starts]),
        spans,
        jnp.asarray(spheres, float),
        jnp.asarray(widest, float),
    )
    return jax.lax.scan(visit_bodies, found, rows)[0]
