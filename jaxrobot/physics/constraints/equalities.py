"""Rows for connect, weld, joint and tendon equalities."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.geometry import quaternion
from jaxrobot.physics.constraints.joints import tendon_freedoms
from jaxrobot.physics.constraints.source import Scene, Source, positive
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.physics.model import is_enabled, refuse
from jaxrobot.solvers.laws import Equality
from jaxrobot.solvers.rows import Rows

Kind = mujoco.mjtEq
_ROWS = {Kind.mjEQ_CONNECT: 3, Kind.mjEQ_WELD: 6, Kind.mjEQ_JOINT: 1, Kind.mjEQ_TENDON: 1}
_CORRECTED = 0.3  # the share of an error that one step removes
_MAX_CORRECTION = 2.0  # m/s or rad/s, so that a large error does not fling a body


class EqualitySource(Source):
    """The equalities that are active in the model. Each row is a block."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, model = dynamics, dynamics.model
        active = model.eq_active0.astype(bool) & is_enabled(model, "equality", "constraint")
        refuse(
            model, "equality", active & ~np.isin(model.eq_type, list(map(int, _ROWS))), "this type"
        )
        self._active: list[int] = np.flatnonzero(active).tolist()
        self._kinds = [Kind(kind) for kind in model.eq_type]
        self.shape = sum(_ROWS[self._kinds[number]] for number in self._active), 1
        acts = np.array([self._freedoms(number) for number in self._active], np.int32).reshape(
            -1, model.nv
        )
        self.coupled = acts.T @ acts > 0

    def _objects(self, number: int) -> np.ndarray:
        model = self._dynamics.model
        objects = np.array([model.eq_obj1id[number], model.eq_obj2id[number]])
        return objects[objects >= 0]

    def _joins_sites(self, number: int) -> bool:
        return self._dynamics.model.eq_objtype[number] == mujoco.mjtObj.mjOBJ_SITE

    def _bodies(self, number: int) -> np.ndarray:
        objects = self._objects(number)
        return self._dynamics.model.site_bodyid[objects] if self._joins_sites(number) else objects

    def _freedoms(self, number: int) -> np.ndarray:
        model = self._dynamics.model
        if self._kinds[number] == Kind.mjEQ_JOINT:
            return np.isin(model.dof_jntid, self._objects(number))
        if self._kinds[number] == Kind.mjEQ_TENDON:
            return tendon_freedoms(model)[self._objects(number)].any(0)
        return self._dynamics.moved_by[self._bodies(number)].any(0)

    def _polynomial(self, data: Any, number: int) -> tuple[jax.Array, jax.Array]:
        """The first coordinate follows a quartic of the second, both from their reference."""
        model, objects = self._dynamics.model, self._objects(number)
        if self._kinds[number] == Kind.mjEQ_JOINT:
            values = (data.qpos - model.qpos0)[model.jnt_qposadr[objects]]
            jacobians = jnp.eye(model.nv)[model.jnt_dofadr[objects]]
        else:
            values, jacobians = (
                (data.ten_length - model.tendon_length0)[objects],
                data._impl.ten_J[objects],
            )
        curve = np.polynomial.Polynomial(model.eq_data[number, : 5 if len(objects) == 2 else 1])
        target, slope = (
            sum(c * values[-1] ** k for k, c in enumerate(p.coef)) for p in (curve, curve.deriv())
        )
        return (values[0] - target)[None], (jacobians[0] - slope * jacobians[-1])[None]

    def _attachment(self, data: Any, number: int) -> tuple[jax.Array, jax.Array]:
        model, bodies, objects = self._dynamics.model, self._bodies(number), self._objects(number)
        is_weld, fields = self._kinds[number] == Kind.mjEQ_WELD, model.eq_data[number]
        anchors = fields[:6].reshape(2, 3)[:: -1 if is_weld else 1]
        turns = np.array([fields[6:10], [1, 0, 0, 0]])
        if self._joins_sites(number):
            anchors, turns = model.site_pos[objects], model.site_quat[objects]
        points = data.xpos[bodies] + quaternion.rotate(data.xquat[bodies], anchors)
        linear, angular = self._dynamics.jacobians(data, points, bodies)
        errors, jacobians = [points[0] - points[1]], [linear[0] - linear[1]]
        if is_weld:
            first, second = quaternion.multiply(data.xquat[bodies], jnp.asarray(turns))
            errors.append(
                fields[10]
                * quaternion.to_rotation_vector(
                    quaternion.multiply(first, quaternion.inverse(second))
                )
            )
            jacobians.append(fields[10] * (angular[0] - angular[1]))
        return jnp.concatenate(errors), jnp.concatenate(jacobians)

    def rows(self, scene: Scene, items: Any) -> Rows:
        parts = [
            (self._polynomial if _ROWS[self._kinds[number]] == 1 else self._attachment)(
                scene.data, number
            )
            for number in self._active
        ]
        errors, jacobian = map(jnp.concatenate, zip(*parts, strict=True))
        response = positive(scene.response(jacobian))
        law = Equality(response, jnp.full_like(response, scene.precision * scene.speed))
        fastest = _MAX_CORRECTION + scene.mocap_speed
        bias = jnp.clip(_CORRECTED / scene.timestep * errors, -fastest, fastest)
        return Rows(law, jacobian[:, None], bias[:, None])
