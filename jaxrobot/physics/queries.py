"""What a state looks like from outside: frames and contacts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrobot.geometry.fields import FAR
from jaxrobot.physics._mjx import mjx
from jaxrobot.physics.collision import POINTS
from jaxrobot.physics.constraints import ContactSource, Scene
from jaxrobot.physics.dynamics import Dynamics
from jaxrobot.physics.hard import HardEngine
from jaxrobot.physics.state import Inputs, State


class Frames(NamedTuple):
    """Bodies or sites in the world frame, in MuJoCo's order. `jacobian @ qvel` is the velocity."""

    position: jax.Array  # (n, 3)
    rotation: jax.Array  # (n, 3, 3)
    linear_velocity: jax.Array  # (n, 3)
    angular_velocity: jax.Array  # (n, 3)
    linear_jacobian: jax.Array  # (n, 3, nv)
    angular_jacobian: jax.Array  # (n, 3, nv)


class Contacts(NamedTuple):
    """Points where two geoms touch or nearly do. An empty slot has geoms -1 and a gap of 1 km."""

    geoms: jax.Array  # (n, 2)
    gap: jax.Array  # (n,)
    position: jax.Array  # (n, 3)
    normal: jax.Array  # (n, 3), from the first geom to the second
    impulse: jax.Array  # (n, 3), on the second geom during the latest step


def frames(dynamics: Dynamics, prefix: str, state: State) -> Frames:
    """The bodies' frames for the prefix "", and the sites' for "site_"."""
    data, model = dynamics.kinematics(state, {}), dynamics.model
    position, rotation = getattr(data, f"{prefix}xpos"), getattr(data, f"{prefix}xmat")
    linear, angular = dynamics.jacobians(
        data, position, model.site_bodyid if prefix else np.arange(model.nbody)
    )
    return Frames(position, rotation, linear @ state.qvel, angular @ state.qvel, linear, angular)


def mass_matrix(dynamics: Dynamics, state: State, inputs: Inputs) -> jax.Array:
    return mjx.full_m(dynamics.mjx_model, dynamics.smooth(state.replace(warm=None), inputs).data)


def _pool_contacts(source: ContactSource, scene: Scene, memory: Any) -> Contacts:
    found = source.locate(scene)
    slots, impulse = found.items, memory.impulse[:, :3]
    if found.used is not None:
        now = memory._replace(key=slots.key, used=found.used)
        slots = source.locate(scene, now).items
        same = (slots.key[:, None] == memory.key) & (np.arange(len(impulse)) < memory.used)
        impulse = same @ impulse
    used = slots.gap < FAR
    geoms = jnp.where(used[:, None], jnp.asarray(source.pool.geoms)[slots.key // POINTS], -1)
    return Contacts(
        geoms, slots.gap, slots.position, slots.normal, jnp.where(used[:, None], impulse, 0)
    )


def contacts(engine: HardEngine, state: State, inputs: Inputs) -> Contacts:
    _, scene = engine.scene(state, inputs)
    pools = zip(engine.contacts, engine.unpack(state).memories, strict=False)
    none = Contacts(jnp.zeros((0, 2), int), jnp.zeros(0), *jnp.zeros((3, 0, 3)))
    found = [_pool_contacts(source, scene, memory) for source, memory in pools]
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), none, *found)


def contact_problem(engine: HardEngine, state: State, inputs: Inputs) -> tuple[jax.Array, ...]:
    """A, b and μ of the next step's three-row contacts alone, as `solve_contact` takes them."""
    smooth, scene = engine.scene(state, inputs)
    (source,) = engine.contacts
    rows: Any = source.rows(scene, source.locate(scene).items)
    jacobian = rows.jacobian.reshape(-1, len(state.qvel))
    moved = jnp.linalg.solve(smooth.inertia, jnp.column_stack([smooth.impulse, jacobian.T]))
    return (
        jacobian @ moved[:, 1:],
        rows.velocity(state.qvel + moved[:, 0]).ravel(),
        rows.law.friction,
    )
