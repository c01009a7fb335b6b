"""Pictures of a model by MuJoCo's ray casting, which needs no OpenGL and no screen."""

import concurrent.futures
import copy
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.physics.scene import shown_geoms

_SUN = np.array([0.25, -0.35, 0.9]) / np.linalg.norm([0.25, -0.35, 0.9])
_SKY = np.array([0.82, 0.89, 0.96], np.float32)
_SHADOW_PIXELS = 192
_FRAMES_AT_ONCE = 16
_FIRST_GROUP = np.array([1, 0, 0, 0, 0, 0], np.uint8)


class View(NamedTuple):
    eye: np.ndarray
    target: np.ndarray
    span: float  # the picture's width at the target, in metres
    up: np.ndarray = np.array([0.0, 0, 1])

    @property
    def axes(self) -> np.ndarray:
        """Rows: half the picture's width to the right, as much downwards, and to the target."""
        ahead = self.target - self.eye
        right = np.cross(ahead, self.up)
        sides = np.stack([right, np.cross(ahead, right)])
        return np.vstack([sides * self.span / 2 / np.linalg.norm(sides, axis=1)[:, None], ahead])


class _Hits(NamedTuple):
    """For each pixel. A depth is in units of the target's, and negative for the sky."""

    rays: Any
    geoms: Any
    depths: Any
    normals: Any


@jax.jit
def _shade(
    hits: _Hits, eye: Any, shadows: Any, sun: Any, to_sun: Any, colours: Any, is_ground: Any
) -> jax.Array:
    """`shadows` are the depths that the sun sees, and `to_sun` the inverse of its view's axes."""
    points = eye + hits.depths[:, None] * hits.rays
    across, down, depth = jnp.matmul(points - sun, to_sun, precision="highest").T
    row, column = ((1 + x / depth) * _SHADOW_PIXELS / 2 for x in (down, across))
    blocker = shadows.at[row.astype(int), column.astype(int)].get(
        mode="fill", fill_value=-1, wrap_negative_indices=False
    )
    is_lit = (blocker < 0) | (depth < blocker + 1e-3)
    light = 0.55 + 0.45 * jnp.maximum(hits.normals @ _SUN, 0) * is_lit
    squares = jnp.floor(2 * points[:, 0]) + jnp.floor(2 * points[:, 1])
    light *= 1 - 0.12 * is_ground[hits.geoms] * (squares % 2)
    clearness = jnp.where(hits.geoms < 0, 0, 1 / (1 + (hits.depths / 5) ** 3))[:, None]
    return (255 * (_SKY + clearness * (colours[hits.geoms] * light[:, None] - _SKY))).astype(
        np.uint8
    )


class Camera:
    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self._model, self._shape = copy.copy(model), (height, width)
        self._model.geom_group = np.where(shown_geoms(model), 0, 1)
        self._colours = model.geom_rgba[:, :3].copy()
        painted = model.geom_matid >= 0
        self._colours[painted] = model.mat_rgba[model.geom_matid[painted], :3]
        self._is_ground = model.geom_type <= int(mujoco.mjtGeom.mjGEOM_HFIELD)  # or a plane
        self._colours[self._is_ground] = 0.88

    def _cast(self, data: mujoco.MjData, view: View, height: int, width: int) -> _Hits:
        rows, columns = (np.arange(1 - n, n, 2)[:, None] / width for n in (height, width))
        right, down, ahead = view.axes
        rays = (np.tile(ahead + rows * down, width) + np.ravel(columns * right)).reshape(-1, 3)
        hits = _Hits(rays, np.empty(len(rays), np.int32), np.empty(len(rays)), np.zeros_like(rays))
        directions, *results = (array.ravel() for array in hits)
        mujoco.mj_multiRay(
            self._model,
            data,
            view.eye,
            directions,
            _FIRST_GROUP,
            True,
            -1,
            *results,
            len(rays),
            1e6,
        )
        return hits

    def picture(self, qpos: np.ndarray, view: View) -> np.ndarray:
        """(height, width, 3) bytes. The ground is chequered in squares of half a metre."""
        data = mujoco.MjData(self._model)
        data.qpos = qpos
        mujoco.mj_kinematics(self._model, data)
        sun = View(view.target + 10 * view.span * _SUN, view.target, view.span / 2)
        shadows = self._cast(data, sun, _SHADOW_PIXELS, _SHADOW_PIXELS).depths.reshape(
            _SHADOW_PIXELS, -1
        )
        lighting = shadows, sun.eye, np.linalg.inv(sun.axes), self._colours, self._is_ground
        pixels = _shade(self._cast(data, view, *self._shape), view.eye, *lighting)
        return np.asarray(pixels).reshape(*self._shape, 3)


def in_parallel(
    picture: Callable[[np.ndarray], np.ndarray], qpos: np.ndarray
) -> Iterator[np.ndarray]:
    """The picture of each row of `qpos`, a few at a time on every core."""
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for first in range(0, len(qpos), _FRAMES_AT_ONCE):
            yield from pool.map(picture, np.nan_to_num(qpos[first : first + _FRAMES_AT_ONCE]))
