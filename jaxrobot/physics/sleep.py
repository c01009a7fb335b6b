"""Loose bodies at rest, which a step can leave out without changing its result.

One sleeps while the last step left it still, it has the same pose and forces, and no other moving
body is near. It wakes before anything touches it, and keeps its impulses meanwhile.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.geometry import norm
from jaxrobot.physics.collision import Bodies, Collision
from jaxrobot.physics.collision.broad_phase import boxes_overlap, enclosing_box
from jaxrobot.physics.constraints import Scene
from jaxrobot.physics.constraints.source import GRAVITY, LEVER
from jaxrobot.trees import choose

_STILL = 0.025  # of the solver's tolerance
_CLEARANCE = 0.005  # m, beside the way that a body goes in two steps
_FRICTIONS = frozenset({"geom_friction", "pair_friction", "dof_frictionloss"})


class Rest(NamedTuple):
    """Each body that can sleep, when it was last awake."""

    pose: jax.Array
    impulse: jax.Array


class Sleep:
    """`is_bound` marks the freedoms that have other rows than searched contacts."""

    def __init__(self, model: mujoco.MjModel, collision: Collision, is_bound: np.ndarray) -> None:
        pairs = np.vstack([np.zeros((0, 2), int), *(pool.geoms for pool in collision.pools)])
        owners = model.geom_bodyid[pairs]
        free = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
        self.bodies = np.array(
            [
                body
                for body in free
                if body in owners
                and np.count_nonzero(model.body_rootid == body) == 1
                and not is_bound[model.dof_bodyid == body].any()
            ],
            int,
        )
        self._count, self._masses = model.nbody, model.body_mass[self.bodies]
        self._qpos = model.jnt_qposadr[model.body_jntadr[self.bodies], None] + np.arange(7)
        self._qvel = model.body_dofadr[self.bodies, None] + np.arange(6)
        moves = (model.body_treeid >= 0) | (model.body_mocapid[model.body_rootid] >= 0)
        ordered = np.unique(np.vstack([owners, owners[:, ::-1]]), axis=0)
        self._pairs = ordered[np.isin(ordered[:, 0], self.bodies) & moves[ordered[:, 1]]]
        self._boxes = np.zeros((model.nbody, 2, 3))
        for body in np.unique(owners):
            self._boxes[body] = enclosing_box(collision.geoms, pairs[owners == body])

    def blank(self) -> Rest:
        return Rest(jnp.zeros(self._qpos.shape), jnp.zeros(self._qvel.shape))

    def _is_disturbed(self, bodies: Bodies, scene: Scene) -> jax.Array:
        def is_near(own: Bodies, other: Bodies, boxes: jax.Array) -> jax.Array:
            speed = norm(other.velocity) + norm(other.spin) * norm(jnp.abs(boxes[1]).sum(0))
            reach = _CLEARANCE + 2 * scene.timestep * (speed + scene.mocap_speed)
            return boxes_overlap(*own.seeing(other), boxes, reach)

        own, other = map(bodies.at, self._pairs.T)
        near = jax.vmap(is_near)(own, other, jnp.asarray(self._boxes[self._pairs]))
        return (near & (self._pairs[:, 0] == self.bodies[:, None])).any(1)

    def update(
        self, scene: Scene, bodies: Bodies, change: jax.Array, rest: Rest
    ) -> tuple[Scene, Rest]:
        """The scene, in which sleepers have no speed and no force, and what to remember."""
        if scene.varied & _FRICTIONS or not len(self.bodies):
            return scene, rest
        data, speed = scene.data, _STILL * scene.precision * scene.speed
        now, arms = Rest(data.qpos[self._qpos], scene.impulse[self._qvel]), np.repeat([1, LEVER], 3)
        least = _STILL * scene.precision * self._masses[:, None] * GRAVITY * scene.timestep
        sleeps = (
            (jnp.abs(data.qvel[self._qvel]) + jnp.abs(change[self._qvel]) < speed / arms).all(1)
            & (jnp.abs(now.pose - rest.pose) < speed * scene.timestep / LEVER).all(1)
            & (jnp.abs(now.impulse - rest.impulse) < least * arms).all(1)
            & ~self._is_disturbed(bodies, scene)
        )
        is_held = jnp.zeros(len(data.qvel), bool).at[self._qvel].set(sleeps[:, None])
        scene = scene._replace(
            data=data.replace(qvel=jnp.where(is_held, 0, data.qvel)),
            impulse=jnp.where(is_held, 0, scene.impulse),
            asleep=jnp.zeros(self._count, bool).at[self.bodies].set(sleeps),
        )
        return scene, choose(sleeps[:, None], rest, now)
