"""What every kind of constraint provides, and the scales that they share."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxrobot.solvers.newton import ROUGH
from jaxrobot.solvers.rows import Count, Rows, sweep

GRAVITY = 9.81  # only as a scale
LEVER = 0.1  # m: converts a speed to an angular one
RECOVERY_SPEED = 0.2  # m/s: the most that undoes a penetration, so that nothing is launched


class Relaxation(NamedTuple):
    gradient: str
    amount: jax.Array | float
    offset: float = 0.0


HARD = Relaxation("exact", 0.0)


class Scene(NamedTuple):
    """One step's model and smooth dynamics, from MJX."""

    model: Any
    data: Any
    inertia: jax.Array
    impulse: jax.Array  # of the smooth forces
    varied: frozenset[str]  # the model's fields that the episode replaces
    timestep: float
    relaxation: Relaxation
    mocap_speed: jax.Array  # of the fastest mocap body, since the last step
    asleep: jax.Array | None = None  # for each body

    @property
    def precision(self) -> float:
        """The solver's tolerance, relative to `speed`."""
        return ROUGH if self.inertia.dtype == jnp.float32 else 1e-9

    @property
    def speed(self) -> float:
        return 5 * GRAVITY * self.timestep

    def response(self, jacobian: jax.Array) -> jax.Array:
        """Jacobi's estimate of the diagonal of J·M⁻¹·Jᵀ."""
        jacobian, inertia = jax.lax.stop_gradient((jacobian, self.inertia))
        return jacobian**2 @ (1 / jnp.diag(inertia))

    def tolerance(self, response: jax.Array, energy: Any = 0.0, length: Any = 1.0) -> jax.Array:
        """A relaxed law is solved to a share of the speed over which it is smooth."""
        hard = jnp.broadcast_to(self.precision * self.speed / length, response.shape)
        if self.relaxation.gradient == "exact":
            return hard
        return jnp.maximum(0.1 * hard, 5 * self.precision * jnp.sqrt(energy * response))


def foot_impulse(model: mujoco.MjModel) -> np.ndarray:
    """For each body, a quarter of its whole mechanism's weight over a step."""
    return model.body_subtreemass[model.body_rootid] * GRAVITY * model.opt.timestep / 4


def positive(response: jax.Array) -> jax.Array:
    """A row that nothing moves still needs a scale."""
    return jnp.where(response > 1e-9, response, 1)


class Located(NamedTuple):
    items: Any  # arrays with a row for each block
    used: Count = None
    overflowed: jax.Array | bool = False


class Source:
    """Blocks that always exist, and remember their impulses as they are."""

    coupled: np.ndarray  # (nv, nv): the freedoms that one block can act on together
    shape: tuple[int, int]  # of the impulses

    def blank(self) -> Any:
        """The memory before the first step."""
        return jnp.zeros(self.shape)

    def locate(self, scene: Scene, solved: Any = None) -> Located:
        """This step's blocks. Given the memory after the step, they are differentiable."""
        return Located(())

    def rows(self, scene: Scene, items: Any) -> Rows:
        raise NotImplementedError

    def all_rows(self, scene: Scene, located: Located) -> Rows:
        return sweep(located.used, lambda items, _: (self.rows(scene, items), None), located.items)[
            0
        ]

    def stiffness(
        self, scene: Scene, items: Any, jacobian: jax.Array, gain: jax.Array
    ) -> jax.Array:
        """The sum of Jᵀ·gain·J over blocks. Only its `coupled` entries count."""
        return jnp.einsum("nia,nib->ab", jacobian, gain @ jacobian)

    def recall(self, scene: Scene, memory: Any, located: Located) -> jax.Array:
        return memory

    def remember(self, scene: Scene, impulse: jax.Array, located: Located, old: Any) -> Any:
        return impulse
