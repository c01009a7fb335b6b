"""Operational-space control of the arm."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.arm.franka import Arm, Reading
from jaxrobot.kernels import fuse
from jaxrobot.physics import State

_SIGN_STEPS = 20  # each halves an eigenvalue, until it is near ±1


class Goal(NamedTuple):
    position: jax.Array
    rotation: jax.Array  # (3, 3)
    grip: jax.Array  # each finger's force in N; positive opens


def _inverse_above(matrix: jax.Array, cutoff: float) -> jax.Array:
    """A symmetric matrix's inverse, without its eigenvalues below `cutoff`.

    Kernels have no eigensolver, so Newton's iteration for the matrix sign finds the projection.
    """
    identity = np.eye(len(matrix))
    if not cutoff:
        return jnp.linalg.inv(matrix + 1e-6 * identity)
    sign = jax.lax.fori_loop(
        0, _SIGN_STEPS, lambda _, x: (x + jnp.linalg.inv(x)) / 2, matrix - cutoff * identity
    )
    kept = (identity + sign) / 2
    return jnp.linalg.solve(matrix + identity - kept, kept)


@dataclasses.dataclass(frozen=True)
class Controller:
    """τ = JᵀΛ(kp·e − kv·Jq̇) + NᵀM(k·(posture − q) − 2√k·q̇), with kv = 2·damping·√kp.

    Attributes:
        posture: the joint angles towards which the null space pulls, with the gain k.
        kp: along and then about the world's axes.
        coupled: Λ is the whole 6×6 inertia. Otherwise moving and turning each have their own 3×3.
        cutoff: directions whose inverse inertia is smaller are not controlled.
        hold: for how many of the simulator's steps a torque is kept.
        delay: how many steps late it starts, as does the grip. It is less than `hold`.
    """

    posture: tuple[float, ...]
    kp: tuple[float, ...] = (150.0,) * 6
    damping: float = 1.0
    posture_gain: float = 10.0
    coupled: bool = True
    cutoff: float = 0.0
    hold: int = 1
    delay: int = 0

    def torque(self, arm: Reading, goal: Goal) -> jax.Array:
        kp, gain = np.array(self.kp), self.posture_gain
        turn = jnp.cross(arm.rotation.T, goal.rotation.T).sum(0) / 2  # its size is sin θ
        error = jnp.concatenate([goal.position - arm.position, turn])
        wanted = kp * error - 2 * self.damping * np.sqrt(kp) * arm.velocity
        mobility = arm.jacobian @ jnp.linalg.solve(arm.mass, arm.jacobian.T)
        inertia = driving = _inverse_above(mobility, self.cutoff)
        if not self.coupled:
            driving = _inverse_above(mobility * np.kron(np.eye(2), np.ones((3, 3))), self.cutoff)
        settling = gain * (np.array(self.posture) - arm.joints) - 2 * gain**0.5 * arm.speeds
        wrench = driving @ wanted - inertia @ (arm.jacobian @ settling)
        return wrench @ arm.jacobian + arm.mass @ settling

    def drive(
        self, arm: Arm, state: State, ctrl: jax.Array, goal: Goal, updates: int = 1
    ) -> tuple[State, jax.Array]:
        """Take `updates·hold` steps. `ctrl` is the one in force, and other actuators keep theirs.

        The state's status has the bits of all those steps.
        """

        @fuse  # for an engine on the host, around which nothing else can be fused
        def forces(state: State, goal: Goal) -> jax.Array:
            return jnp.append(self.torque(arm.read(state), goal), jnp.full(2, goal.grip))

        def update(_: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, old = carry
            new = old.at[arm.ctrl].set(forces(state.replace(warm=None), goal))

            def step(number: jax.Array, state: State) -> State:
                after = arm.sim.step(state, jnp.where(number < self.delay, old, new))
                return after.replace(status=after.status | state.status)

            return jax.lax.fori_loop(0, self.hold, step, state), new

        return jax.lax.fori_loop(0, updates, update, (state.replace(status=jnp.int32(0)), ctrl))
