"""`Simulator`: a MuJoCo model as pure, fused and differentiable functions of one episode."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from jaxrobot import kernels
from jaxrobot.errors import InputError, check_choice, check_shape
from jaxrobot.physics._mjx import mjx
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.physics.hard import HardEngine
from jaxrobot.physics.model import ModelSource, load_model
from jaxrobot.physics.soft import SoftEngine
from jaxrobot.physics.state import Inputs, State, status_of
from jaxrobot.solvers.laws import GRADIENTS

ENGINES = ("hard", "mjx")
DEFAULT_RELAXATION = 0.1
PARAMETERS = (
    "actuator_biasprm",
    "actuator_gainprm",
    "body_inertia",
    "body_ipos",
    "body_mass",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
    "geom_friction",
    "gravity",
    "jnt_stiffness",
)

Params = Mapping[str, ArrayLike] | None


class Frames(NamedTuple):
    """Bodies or sites in the world frame, in MuJoCo's order. `jacobian @ qvel` is the velocity."""

    position: jax.Array  # (n, 3)
    rotation: jax.Array  # (n, 3, 3)
    linear_velocity: jax.Array  # (n, 3)
    angular_velocity: jax.Array  # (n, 3)
    linear_jacobian: jax.Array  # (n, 3, nv)
    angular_jacobian: jax.Array  # (n, 3, nv)


class Contacts(NamedTuple):
    """Points where two geoms touch or nearly do, in the world frame."""

    geoms: jax.Array  # (n, 2)
    gap: jax.Array  # (n,)
    position: jax.Array  # (n, 3)
    normal: jax.Array  # (n, 3), from the first geom to the second
    impulse: jax.Array  # (n, 3), on the second geom during the latest step


def _as_plain_jax(fn: Any) -> Any:
    def precise(*args: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return fn(*args)

    return jax.jit(precise)


class Simulator:
    """The physics of one episode. Batch it with `jax.vmap`, and advance it with `jax.lax.scan`.

    Args:
        model: an MJCF or URDF file, or an `MjModel`, which is copied.
        gradient: how derivatives see contact: "cone", "signorini" or "exact". It never changes
            a trajectory.
        relaxation: the central path's energy, in units of (m·g·h/4)² times a body's inverse mass.
        engine: "hard" for Coulomb contact, or "mjx" for MJX's soft contact and its own gradient.
        fused: False runs the same functions as plain JAX, as a TPU does.
    """

    def __init__(
        self,
        model: ModelSource,
        gradient: str = "cone",
        *,
        relaxation: float | None = None,
        engine: str = "hard",
        fused: bool = True,
    ) -> None:
        check_choice("gradient", gradient, GRADIENTS)
        check_choice("engine", engine, ENGINES)
        self.relaxation = DEFAULT_RELAXATION if relaxation is None else relaxation
        if isinstance(self.relaxation, int | float) and not 0 <= self.relaxation < np.inf:
            raise InputError(f"relaxation is {relaxation}, but must be finite and not negative.")
        self.model: mujoco.MjModel = load_model(model)
        self.gradient, self.engine = gradient, engine
        self._dynamics = Dynamics(self.model)
        self._dtype = self._dynamics.mjx_model.qpos0.dtype
        fuse = kernels.fuse if fused else _as_plain_jax
        self._engine = (
            HardEngine(self._dynamics, gradient, fuse)
            if engine == "hard"
            else SoftEngine(self.model, fuse)
        )
        self._step = jax.jit(self._engine.step)

    @property
    def timestep(self) -> float:
        return self._dynamics.timestep

    def _array(self, name: str, value: Any, shape: tuple[int, ...]) -> jax.Array:
        array = jnp.asarray(value, self._dtype)
        check_shape(name, array.shape, shape)
        return array

    def _params(self, params: Params) -> dict[str, jax.Array]:
        checked = {}
        for name, value in (params or {}).items():
            check_choice("parameter", name, PARAMETERS)
            default = getattr(self.model.opt if name == "gravity" else self.model, name)
            checked[name] = self._array(name, value, default.shape)
        return checked

    def init(self, qpos: ArrayLike | None = None, qvel: ArrayLike | None = None) -> State:
        """A state, by default at rest in the model's `qpos0`."""
        model = self.model
        qpos = self._array("qpos", model.qpos0 if qpos is None else qpos, (model.nq,))
        qvel = self._array("qvel", np.zeros(model.nv) if qvel is None else qvel, (model.nv,))
        act, residual = jnp.zeros(model.na, self._dtype), jnp.zeros((), self._dtype)
        return State(
            qpos, qvel, act, status_of(qpos, qvel), residual, self._engine.initial_memory()
        )

    def step(
        self,
        state: State,
        ctrl: ArrayLike | None = None,
        params: Params = None,
        *,
        qfrc_applied: ArrayLike | None = None,
        xfrc_applied: ArrayLike | None = None,
        relaxation: ArrayLike | None = None,
    ) -> State:
        """Advance by one timestep. Every array may be traced, and all but the last differentiated.

        Args:
            state: from `init` or an earlier step.
            ctrl: (nu,), zero by default.
            params: model fields that replace the model's own, such as `{"body_mass": mass}`.
            qfrc_applied: (nv,) generalised forces.
            xfrc_applied: (nbody, 6) world forces and torques at the bodies' centres of mass.
            relaxation: replaces the simulator's own, for annealing.
        """
        model = self.model
        inputs = Inputs(
            self._array("ctrl", np.zeros(model.nu) if ctrl is None else ctrl, (model.nu,)),
            self._params(params),
            None
            if qfrc_applied is None
            else self._array("qfrc_applied", qfrc_applied, (model.nv,)),
            None
            if xfrc_applied is None
            else self._array("xfrc_applied", xfrc_applied, (model.nbody, 6)),
        )
        amount = self._array(
            "relaxation", self.relaxation if relaxation is None else relaxation, ()
        )
        return self._step(self._checked(state), inputs, amount)

    def _checked(self, state: State) -> State:
        return state.replace(
            qpos=self._array("state.qpos", state.qpos, (self.model.nq,)),
            qvel=self._array("state.qvel", state.qvel, (self.model.nv,)),
        )

    def _frames(self, state: State, position: str, rotation: str, bodies: np.ndarray) -> Frames:
        data = self._dynamics.kinematics(self._checked(state).qpos, {})
        linear, angular = self._dynamics.jacobians(data, getattr(data, position), bodies)
        velocities = (jnp.sum(jacobian * state.qvel, -1) for jacobian in (linear, angular))
        return Frames(
            getattr(data, position), getattr(data, rotation), *velocities, linear, angular
        )

    def bodies(self, state: State) -> Frames:
        """The bodies' frames. Inside `fuse`, only the parts that are used cost anything."""
        return self._frames(state, "xpos", "xmat", np.arange(self.model.nbody))

    def sites(self, state: State) -> Frames:
        """The sites' frames."""
        return self._frames(state, "site_xpos", "site_xmat", self.model.site_bodyid)

    def mass_matrix(self, state: State, params: Params = None) -> jax.Array:
        """(nv, nv), with armature."""
        inputs = Inputs(jnp.zeros(self.model.nu, self._dtype), self._params(params))
        data = self._dynamics.smooth(self._checked(state).replace(warm=None), inputs).data
        return mjx.full_m(self._dynamics.mjx_model, data)

    def contacts(self, state: State) -> Contacts:
        """The hard engine's contacts."""
        if not isinstance(self._engine, HardEngine):
            raise InputError('Only engine="hard" reports contacts.')
        collision = self._engine.constraints.collision
        found = collision.find(self._dynamics.mjx_model, self._dynamics.kinematics(state.qpos, {}))
        impulse = jnp.sum(self._engine.unpack(state).impulses[0][..., None] * found.frame, 1)
        return Contacts(
            jnp.asarray(collision.geoms), found.gap, found.position, found.frame[:, 0], impulse
        )
