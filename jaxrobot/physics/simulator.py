"""`Simulator`: a MuJoCo model as pure, fused and differentiable functions of one episode."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from jaxrobot import kernels
from jaxrobot.errors import InputError, check_choice, check_positive, check_shape
from jaxrobot.geometry import Shape
from jaxrobot.physics import queries
from jaxrobot.physics.collision import Collision
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.physics.hard import HardEngine
from jaxrobot.physics.host import HostEngine
from jaxrobot.physics.model import ModelSource, load_model, max_speeds
from jaxrobot.physics.queries import Contacts, Frames
from jaxrobot.physics.soft import SoftEngine
from jaxrobot.physics.state import Inputs, State, status_of
from jaxrobot.solvers.laws import GRADIENTS

ENGINES = ("hard", "mjx", "mujoco")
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
    "pair_friction",
)

Params = Mapping[str, ArrayLike] | None


def _as_plain_jax(fn: Any) -> Any:
    def precise(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return fn(*args, **kwargs)

    return jax.jit(precise)


class Simulator:
    """The physics of one episode. Batch it with `jax.vmap`, and advance it with `jax.lax.scan`.

    Args:
        model: an MJCF or URDF file, or an `MjModel`, which is copied.
        gradient: how derivatives see contact: "cone", "signorini" or "exact". It never changes
            a trajectory.
        relaxation: the central path's energy, in units of (m·g·h/4)² times a body's inverse mass.
        offset: δ, added to the normal velocities in the relaxed solve only, in units of the speed
            that an impulse of m·g·h/4 gives a contact.
        engine: "hard" for Coulomb contact, "mjx" for MJX's soft contact and its own gradient, or
            "mujoco" for C MuJoCo on the host, which has no gradient.
        shapes: signed-distance shapes that replace geoms, by the geom's name.
        slots: how many contacts of each `condim` can be near at once. By default 2·nv + 12.
        margin: solve only the contacts that are within this many metres, or are closing fast
            enough to touch. By default it is up to 2 mm, and a contact's speed is bounded by its
            bodies', which is safer in impacts and slower.
        stiffness: of each contact point along its normal, in N/m. By default, and in the relaxed
            gradients, contacts are rigid.
        speed_limits: the most speed of hinges and slides, by the joint's name. They are
            constraints for the hard engine. The others clip the speed after each step.
        fused: False runs the same functions as plain JAX, as a TPU does.
    """

    def __init__(
        self,
        model: ModelSource,
        gradient: str = "cone",
        *,
        relaxation: float | None = None,
        offset: float = 0.0,
        engine: str = "hard",
        shapes: Mapping[str, Shape] | None = None,
        slots: int | None = None,
        margin: float | None = None,
        stiffness: float | None = None,
        speed_limits: Mapping[str, float] | None = None,
        fused: bool = True,
    ) -> None:
        check_choice("gradient", gradient, GRADIENTS)
        check_choice("engine", engine, ENGINES)
        self.relaxation = DEFAULT_RELAXATION if relaxation is None else relaxation
        if isinstance(self.relaxation, int | float) and not 0 <= self.relaxation < np.inf:
            raise InputError(f"relaxation is {relaxation}, but must be finite and not negative.")
        self.model: mujoco.MjModel = load_model(model)
        self.gradient, self.engine = gradient, engine
        self.slots = 2 * self.model.nv + 12 if slots is None else slots
        check_positive(
            slots=self.slots,
            **{k: v for k, v in (("margin", margin), ("stiffness", stiffness)) if v is not None},
        )
        self._max_speeds = max_speeds(self.model, speed_limits or {})
        self._dynamics = Dynamics(self.model)
        self._dtype = self._dynamics.mjx_model.qpos0.dtype
        fuse = kernels.fuse if fused else _as_plain_jax
        self._query = functools.cache(
            lambda fn, *fixed: _as_plain_jax(functools.partial(fn, *fixed))
        )
        self._engine: HardEngine | SoftEngine | HostEngine
        if engine == "hard":
            collision = Collision(self.model, shapes or {}, self.slots, margin)
            offset = 0.0 if gradient == "exact" else offset
            self._engine = HardEngine(
                self._dynamics,
                collision,
                gradient,
                offset,
                stiffness or np.inf,
                self._max_speeds,
                fuse,
            )
        elif shapes:
            raise InputError('Only engine="hard" takes `shapes`.')
        elif engine == "mujoco":
            self._engine = HostEngine(self.model)
        else:
            self._engine = SoftEngine(self.model, fuse)
        self._step = jax.jit(self._engine.step)

    @property
    def timestep(self) -> float:
        return self._dynamics.timestep

    @property
    def _hard(self) -> HardEngine:
        if not isinstance(self._engine, HardEngine):
            raise InputError('Only engine="hard" reports on its contacts.')
        return self._engine

    def _array(self, name: str, value: Any, shape: tuple[int, ...]) -> jax.Array:
        if jax.dtypes.canonicalize_dtype(float) != self._dtype:
            raise InputError(
                f"This simulator was made in {self._dtype}. Set jax_enable_x64 before making one."
            )
        array = jnp.asarray(value, self._dtype)
        check_shape(name, array.shape, shape)
        return array

    def _checked(self, state: State) -> State:
        model = self.model
        shapes = {
            "qpos": (model.nq,),
            "qvel": (model.nv,),
            "act": (model.na,),
            "mocap_pos": (model.nmocap, 3),
            "mocap_quat": (model.nmocap, 4),
        }
        return state.replace(
            **{k: self._array(k, getattr(state, k), shape) for k, shape in shapes.items()}
        )

    def _inputs(self, ctrl: Any = None, params: Params = None, **forces: Any) -> Inputs:
        model, checked = self.model, {}
        for name, value in (params or {}).items():
            check_choice("parameter", name, PARAMETERS)
            shape = getattr(model.opt if name == "gravity" else model, name).shape
            checked[name] = self._array(name, value, shape)
        shapes = {"qfrc_applied": (model.nv,), "xfrc_applied": (model.nbody, 6)}
        forces = {
            k: self._array(k, value, shapes[k]) for k, value in forces.items() if value is not None
        }
        return Inputs(
            self._array("ctrl", np.zeros(model.nu) if ctrl is None else ctrl, (model.nu,)),
            checked,
            **forces,
        )

    def _amount(self, relaxation: ArrayLike | None) -> jax.Array:
        return self._array("relaxation", self.relaxation if relaxation is None else relaxation, ())

    def init(self, qpos: ArrayLike | None = None, qvel: ArrayLike | None = None) -> State:
        """A state, by default at rest in the model's `qpos0`."""
        model, mocap = self.model, self.model.body_mocapid >= 0
        fields: dict[str, Any] = {
            "qpos": model.qpos0 if qpos is None else qpos,
            "qvel": np.zeros(model.nv) if qvel is None else qvel,
            "act": np.zeros(model.na),
            "mocap_pos": model.body_pos[mocap],
            "mocap_quat": model.body_quat[mocap],
            "warm": self._engine.initial_memory(),
        }
        state = self._checked(State(**fields, status=jnp.int32(0), residual=jnp.zeros(())))
        return state.replace(status=status_of(state.qpos, state.qvel))

    def place_mocap(self, state: State, positions: ArrayLike, quaternions: ArrayLike) -> State:
        """Put the mocap bodies elsewhere. Unlike a move with `state.replace`, it has no speed."""
        state = self._checked(state.replace(mocap_pos=positions, mocap_quat=quaternions))
        return self._engine.at_rest(state) if isinstance(self._engine, HardEngine) else state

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
            state: from `init` or an earlier step. Move mocap bodies with `state.replace`.
            ctrl: (nu,), zero by default.
            params: model fields that replace the model's own, such as `{"body_mass": mass}`.
            qfrc_applied: (nv,) generalised forces.
            xfrc_applied: (nbody, 6) world forces and torques at the bodies' centres of mass.
            relaxation: replaces the simulator's own, for annealing.
        """
        inputs = self._inputs(ctrl, params, qfrc_applied=qfrc_applied, xfrc_applied=xfrc_applied)
        after = self._step(self._checked(state), inputs, self._amount(relaxation))
        if self.engine == "hard" or np.isinf(self._max_speeds).all():
            return after
        return after.replace(qvel=jnp.clip(after.qvel, -self._max_speeds, self._max_speeds))

    def displace(self, state: State, tangent: ArrayLike) -> State:
        """The state moved along a tangent vector: a displacement (nv), qvel (nv) and act (na)."""
        nv = self.model.nv
        shift, qvel, act = jnp.split(
            self._array("tangent", tangent, (2 * nv + self.model.na,)), [nv, 2 * nv]
        )
        qpos = self._dynamics.integrate(state.qpos, shift)
        return state.replace(qpos=qpos, qvel=state.qvel + qvel, act=state.act + act)

    def difference(self, state: State, origin: State) -> jax.Array:
        """The tangent vector that moves `origin` to `state`."""
        shift = self._dynamics.difference(state.qpos, origin.qpos)
        return jnp.concatenate([shift, state.qvel - origin.qvel, state.act - origin.act])

    def jacobians(
        self,
        state: State,
        ctrl: ArrayLike | None = None,
        params: Params = None,
        *,
        relaxation: ArrayLike | None = None,
    ) -> tuple[jax.Array, jax.Array]:
        """A step's derivatives by the state and by `ctrl`, in the coordinates of `displace`.

        The columns are the lanes of one kernel call. Under `vmap`, so are all the episodes'.
        """

        def advance(tangent: jax.Array, ctrl: jax.Array) -> jax.Array:
            after = self.step(self.displace(state, tangent), ctrl, params, relaxation=relaxation)
            return self.difference(after, jax.lax.stop_gradient(after))

        zero = jnp.zeros(2 * self.model.nv + self.model.na)
        return jax.jacfwd(advance, (0, 1))(zero, self._inputs(ctrl).ctrl)

    def gradient_status(
        self,
        state: State,
        ctrl: ArrayLike | None = None,
        params: Params = None,
        *,
        relaxation: ArrayLike | None = None,
    ) -> jax.Array:
        """The `Status` of a step, with the bits that tell whether its derivative was found."""
        arguments = self._checked(state), self._inputs(ctrl, params), self._amount(relaxation)
        return self._hard.relaxed(*arguments, self._step(*arguments)).status

    def bodies(self, state: State) -> Frames:
        """The bodies' frames. Inside `fuse`, only the parts that are used cost anything."""
        return self._query(queries.frames, self._dynamics, "")(self._checked(state))

    def sites(self, state: State) -> Frames:
        """The sites' frames."""
        return self._query(queries.frames, self._dynamics, "site_")(self._checked(state))

    def mass_matrix(self, state: State, params: Params = None) -> jax.Array:
        """(nv, nv), with armature."""
        return self._query(queries.mass_matrix, self._dynamics)(
            self._checked(state), self._inputs(None, params)
        )

    def contacts(self, state: State) -> Contacts:
        """The contacts that are near now, with the impulses of the step that led here."""
        return self._query(queries.contacts, self._hard)(self._checked(state), self._inputs())

    def searched_contacts(self, state: State) -> jax.Array:
        """How many the latest step kept, which its cost follows. Other engines give zero."""
        memories = (
            self._engine.unpack(state).memories if isinstance(self._engine, HardEngine) else []
        )
        return jnp.array([m.used for m in memories if getattr(m, "used", None) is not None]).sum()

    def contact_problem(self, state: State, ctrl: ArrayLike | None = None) -> tuple[jax.Array, ...]:
        """A, b and μ for `solve_contact`: the next step's contacts, without other constraints."""
        pools = [source.pool for source in self._hard.contacts]
        if [(pool.is_fixed, pool.rows) for pool in pools] != [(True, 3)]:
            raise InputError(
                "Only a model with at most 12 contacts, all of condim 3, has a dense problem."
            )
        return self._query(queries.contact_problem, self._hard)(
            self._checked(state), self._inputs(ctrl)
        )
