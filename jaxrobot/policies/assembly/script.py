"""What the scripts for `one_leg` share: their view of the scene, and their shape as a policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.envs.furniture import ONE_LEG, fit, interface
from jaxrobot.geometry import Transform
from jaxrobot.geometry.transform import rotation
from jaxrobot.kernels import fuse
from jaxrobot.policies import machine
from jaxrobot.policies.evidence import Log

MM = 0.001
OPEN, CLOSE = -1.0, 1.0
X, Y, Z = np.eye(3)
DOWN = np.diag([1.0, -1, -1])  # the tool's rotation, pointing at the table
WRIST_LIMIT = 2.8973
LEG_HALF_LENGTH = 0.03125
_TOP, _LEG = (ONE_LEG.index(name) for name in ONE_LEG.joints[0][:2])


class View(NamedTuple):
    """An observation in the robot's frame. The tip's and the socket's z point up when assembled."""

    tool: Transform
    velocity: jax.Array
    width: jax.Array
    joints: jax.Array
    parts: Transform
    top: Transform
    leg: Transform
    tip: Transform
    socket: Transform  # at its floor
    fit: fit.Fit
    params: Any
    key: jax.Array  # for this step

    @property
    def is_empty(self) -> jax.Array:
        return self.width < 20 * MM

    @property
    def is_lying(self) -> jax.Array:
        return self.fit.tilt > np.radians(60)

    def on_axis(self, depth: Any) -> jax.Array:
        """The point of the socket's axis that is this far below its mouth."""
        return self.socket.apply((ONE_LEG.thread.depth - depth) * Z)


def look(obs: Any, params: Any, key: jax.Array) -> View:
    """Every script takes the socket that upstream's does."""
    sight = interface.decode(obs)
    top, leg = sight.parts.at(_TOP), sight.parts.at(_LEG)
    screw, hole = ONE_LEG.parts[_LEG].screw, ONE_LEG.parts[_TOP].sockets[0]
    assert screw is not None
    tip, socket = leg @ fit.transform(screw), top @ fit.transform(hole)
    return View(
        *sight, top, leg, tip, socket, fit.screw_in_socket(ONE_LEG, tip, socket), params, key
    )


def heading(direction: Any) -> jax.Array:
    return jnp.arctan2(direction[1], direction[0])


def wrapped(angle: Any, period: float = 2 * np.pi) -> jax.Array:
    return angle - period * jnp.round(angle / period)


def yawed(angle: Any, turn: Any = DOWN) -> jax.Array:
    return rotation(angle * Z) @ turn


def at_height(position: Any, height: Any) -> jax.Array:
    return jnp.asarray(position, float).at[2].set(height)


def _notes(angles: Any, width: Any, screw: fit.Fit) -> dict[str, jax.Array]:
    """What is logged with each transition, in metres and radians."""
    joints = {f"joint{number}": angle for number, angle in enumerate(angles, 1)}
    tip = {f"tip_{name}": value for name, value in screw._asdict().items()}
    return {**joints, "width": width, **tip}


class Memory(NamedTuple):
    machine: machine.Memory
    key: jax.Array


class Script:
    """A state machine as a policy for `one_leg`.

    Args:
        table: its states see a `View`.
        data: what they remember at the start.
        to_action: turns a `View` and a state's output into the action.
        params: are used where `act` is given None.
    """

    def __init__(
        self,
        table: machine.Machine,
        data: Any,
        to_action: Callable[[View, Any], jax.Array],
        params: Any = (),
    ) -> None:
        self.machine, self.params, self._data, self._to_action = table, params, data, to_action
        self._fused_act = fuse(self._act)

    def init(self, key: jax.Array) -> Memory:
        notes = _notes(np.zeros(7), 0.0, fit.Fit(*np.zeros(4)))
        return Memory(self.machine.init(self._data, notes), key)

    def act(
        self, params: Any, memory: Memory, obs: Any
    ) -> tuple[Memory, jax.Array, dict[str, Any]]:
        memory, action = self._fused_act(self.params if params is None else params, memory, obs)
        return memory, action, {"state": self.machine.state(memory.machine)}

    def _act(self, params: Any, memory: Memory, obs: Any) -> tuple[Memory, jax.Array]:
        view = look(obs, params, jax.random.fold_in(memory.key, memory.machine.clock))
        stepped, output = self.machine.step(
            memory.machine, view, _notes(view.joints, view.width, view.fit)
        )
        return memory._replace(machine=stepped), self._to_action(view, output)

    def outcome(self, memory: Memory) -> dict[str, Any]:
        return {"last_state": self.machine.state(memory.machine)}

    def evidence(self, memory: Memory) -> dict[str, Log | None]:
        return {"transitions": memory.machine.log}
