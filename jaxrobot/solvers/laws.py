"""The laws that tie an impulse λ to a velocity σ, hard or on their central path.

A law holds `n` blocks of `d` rows. From any pair (λ, σ) it finds a near pair that obeys it, and
its tangent there. `response` is an estimate of a block's diagonal in σ = Aλ + b: it steers the
search and scales the regularisation, and a hard solution does not depend on it.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import struct

from jaxrobot.trees import choose

_TINY = 1e-30
_LEAST_FRICTION = 3e-3  # a thinner cone has no interior in float32, and only its axis is relaxed
# Joints and the contacts beyond them hold the same motion. Softer joints yield first, which
# keeps Newton's method from releasing everything at once.
_FRICTION_SOFTNESS, _LIMIT_SOFTNESS = 25, 1.5


class Tangent(NamedTuple):
    """Near a point of a law, λ ≈ impulse − gain·(σ − velocity)."""

    impulse: jax.Array  # (n, d)
    velocity: jax.Array  # (n, d)
    gain: jax.Array  # (n, d, d)

    def at(self, velocity: jax.Array) -> jax.Array:
        return self.impulse - apply_gain(self.gain, velocity - self.velocity)


class Softness(NamedTuple):
    """Compliance, in units of the response, that keeps the gain of a stuck row finite."""

    least: float
    extra: jax.Array | float = 0.0

    def amount(self, factor: float = 1.0) -> jax.Array:
        return jnp.clip(factor * self.extra, self.least, jnp.maximum(self.extra, 0.13))


class Law(Protocol):
    @property
    def response(self) -> jax.Array: ...

    @property
    def tolerance(self) -> jax.Array:
        """The velocity by which a solution may miss the law."""

    def anticipate(self, impulse: jax.Array, velocity: jax.Array) -> jax.Array:
        """A first guess, from the previous step's impulse and the expected velocity."""

    def linearise(self, impulse: jax.Array, velocity: jax.Array, softness: Softness) -> Tangent: ...


def apply_gain(gain: jax.Array, velocity: jax.Array) -> jax.Array:
    return jnp.sum(gain * velocity[..., None, :], -1)


def _ramp(w: jax.Array, width: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """max(w, 0) and its slope; with a width, the x > 0 for which x·(x − w) = width."""
    if width is None:
        return jnp.maximum(w, 0), (w > 0).astype(w.dtype)
    root = jnp.sqrt(w * w + 4 * width + _TINY)
    value = jnp.maximum(w, 0) + 2 * width / (root + jnp.abs(w))
    return value, value / root


def _soft_gain(slope: jax.Array, softness: jax.Array, width: jax.Array | None) -> jax.Array:
    """−dλ/dσ of a row, in units of 1/response, from the slope of λ in λ − σ/response."""
    if width is None:
        return slope / softness
    return slope / (jnp.maximum(1 - slope, 0) + softness * slope)


def _cone_gain(
    normal: jax.Array,
    row: jax.Array,
    column: jax.Array,
    along: jax.Array,
    across: jax.Array,
    direction: jax.Array,
) -> jax.Array:
    """A gain from its parts in the normal, along the tangential `direction`, and across it."""
    size = len(direction)
    if not size:
        return normal[None, None]
    outer = jnp.triu(jnp.outer((along - across) * direction, direction))
    tangential = outer + jnp.triu(outer, 1).T + across * jnp.eye(size, dtype=direction.dtype)
    top = jnp.concatenate([normal[None], row * direction])
    return jnp.vstack([top, jnp.column_stack([column * direction, tangential])])


class Coulomb(struct.PyTreeNode):
    """Signorini's condition, the friction cone and maximum dissipation. Row 0 is the normal.

    With `relaxation`, an energy ρ, only the normal row is relaxed, to λₙσₙ = ρ. Without it,
    `compliance` lets a loaded normal row give way, to σₙ = preload − compliance·λₙ, and to no
    more than zero. `preload` is the part of an overlap that σₙ leaves out, as a speed.
    """

    response: jax.Array
    tolerance: jax.Array
    friction: jax.Array
    relaxation: jax.Array | None = None
    compliance: float = struct.field(pytree_node=False, default=0.0)
    preload: jax.Array | None = None

    def anticipate(self, impulse: jax.Array, velocity: jax.Array) -> jax.Array:
        return impulse

    def linearise(self, impulse: jax.Array, velocity: jax.Array, softness: Softness) -> Tangent:
        return jax.vmap(type(self)._block, (0, 0, 0, None))(
            self, impulse, velocity, softness.amount()
        )

    def _block(self, impulse: jax.Array, velocity: jax.Array, soft: jax.Array) -> Tangent:
        mass = 1 / self.response
        w = impulse - velocity * mass
        width = None if self.relaxation is None else self.relaxation * mass
        normal, slope = _ramp(w[0], width)
        give = self.compliance * mass
        if self.preload is not None:
            sprung = (normal + slope * self.preload * mass) / (1 + give)
            normal, give = jnp.minimum(normal, sprung), jnp.where(sprung <= normal, give, 0)
        stiffness = mass * _soft_gain(slope, soft + give, width)
        size = jnp.sqrt(w[1:] @ w[1:] + _TINY)
        bound, direction = self.friction * normal, w[1:] * (1 / size)
        sticks = size < bound
        projected = jnp.concatenate([normal[None], jnp.where(sticks, w[1:], bound * direction)])
        across = mass * bound / (jnp.maximum(size - bound, 0) + soft * bound)
        slip = jnp.where(sticks, 0, direction)
        zero = jnp.zeros_like(across)
        gain = _cone_gain(stiffness, zero, self.friction * stiffness, zero, across, slip)
        return Tangent(projected, self.response * (projected - w), gain)


class CentralCone(Coulomb):
    """The whole cone relaxed: x∘z = ρe for x = (λₙ, λₜ/μ) and z = (σₙ + μ|σₜ|, μσₜ).

    Both come from w = x − z, by a smooth ramp of its two eigenvalues. So every w gives a point
    strictly inside the cones, and Newton's method has no spurious root to find.
    """

    def _block(self, impulse: jax.Array, velocity: jax.Array, soft: jax.Array) -> Tangent:
        options = super()._block(impulse, velocity, soft), self._on_path(impulse, velocity, soft)
        return choose(self.friction < _LEAST_FRICTION, *options)

    def _on_path(self, impulse: jax.Array, velocity: jax.Array, soft: jax.Array) -> Tangent:
        assert self.relaxation is not None
        mass, mu = 1 / self.response, jnp.maximum(self.friction, _LEAST_FRICTION)
        width = self.relaxation * mass + _TINY  # z is scaled to an impulse, like x
        rounding = jnp.sqrt(width)  # of the kink that |σₜ| has at rest

        def smooth_size(z: jax.Array) -> jax.Array:
            return jnp.sqrt(z @ z + width)

        z_tangent = mu * mass * velocity[1:]
        w_normal = impulse[0] - velocity[0] * mass - (smooth_size(z_tangent) - rounding)
        w_tangent = impulse[1:] * (1 / mu) - z_tangent
        size = jnp.sqrt(w_tangent @ w_tangent + _TINY)
        eigenvalues = jnp.stack([w_normal + size, w_normal - size])
        (x, p), (z, q) = _ramp(eigenvalues, width), _ramp(-eigenvalues, width)
        x_share, z_share = x.sum() / (x + z).sum(), z.sum() / (x + z).sum()
        z_tangent = -z_share * w_tangent
        z_normal = z.sum() / 2 - (smooth_size(z_tangent) - rounding)
        projected = jnp.concatenate([x.sum()[None] / 2, mu * x_share * w_tangent])
        rate = self.response * jnp.concatenate([z_normal[None], z_tangent * (1 / mu)])

        # In the plane of the normal and the slip, gain = dx·(−dz + soft·dx)⁻¹, by eigenvalue.
        lean = z_share * size / smooth_size(z_tangent)
        upper = q * jnp.stack([1 + lean, jnp.maximum(1 - lean, 0)]) + soft * p
        lower = q + soft * mu * mu * p
        scale = mass / (upper[0] * lower[1] + upper[1] * lower[0])
        first, second = p * lower[::-1] * scale, p * upper[::-1] * scale * mu
        across = mass * mu * mu * x_share / (z_share + soft * mu * mu * x_share)
        parts = first.sum(), second[0] - second[1], mu * (first[0] - first[1]), mu * second.sum()
        return Tangent(projected, rate, _cone_gain(*parts, across, w_tangent * (1 / size)))


class Bounded(struct.PyTreeNode):
    """One row with dry friction of at most `friction`, and with σ held in [lowest, highest].

    None switches a part off. The relaxations are the energies ρ of the two parts.
    """

    response: jax.Array
    tolerance: jax.Array
    friction: jax.Array | None
    lowest: jax.Array | None
    highest: jax.Array | None
    friction_relaxation: jax.Array | None = None
    limit_relaxation: jax.Array | None = None

    def anticipate(self, impulse: jax.Array, velocity: jax.Array) -> jax.Array:
        """A better first guess than the last impulse: a joint that moves probably still slides."""
        if self.friction is None:
            return impulse
        dry = jnp.clip(impulse[:, 0], -self.friction, self.friction)
        noise = 5 * self.tolerance  # acting on the solver's own error would make a held joint creep
        moving = velocity[:, 0] - jnp.clip(velocity[:, 0], -noise, noise)
        sliding = jnp.clip(dry - 5 * moving / self.response, -self.friction, self.friction)
        return impulse + (sliding - dry)[:, None]

    def linearise(self, impulse: jax.Array, velocity: jax.Array, softness: Softness) -> Tangent:
        mass = 1 / self.response
        w = impulse[:, 0] - velocity[:, 0] * mass
        projected, slope, width = jnp.zeros_like(w), jnp.zeros_like(w), None
        soft = softness.amount(_LIMIT_SOFTNESS if self.friction is None else _FRICTION_SOFTNESS)
        if self.friction is not None:
            width = None if self.friction_relaxation is None else self.friction_relaxation * mass
            projected, slope = _clip(w, self.friction, width)
        if self.lowest is not None and self.highest is not None:
            width = None if self.limit_relaxation is None else self.limit_relaxation * mass
            rest = w - projected
            up, up_slope = _ramp(rest + self.lowest * mass, width)
            down, down_slope = _ramp(-rest - self.highest * mass, width)
            projected = projected + up - down
            soft = jnp.where(up_slope + down_slope > 0.5, softness.amount(_LIMIT_SOFTNESS), soft)
            slope = slope + (1 - slope) * (up_slope + down_slope)
        gain = mass * _soft_gain(slope, soft, width)
        rate = self.response * (projected - w)
        return Tangent(projected[:, None], rate[:, None], gain[:, None, None])


class Equality(struct.PyTreeNode):
    """σ = 0, by whatever impulse it takes."""

    response: jax.Array
    tolerance: jax.Array

    def anticipate(self, impulse: jax.Array, velocity: jax.Array) -> jax.Array:
        return impulse

    def linearise(self, impulse: jax.Array, velocity: jax.Array, softness: Softness) -> Tangent:
        mass = 1 / self.response[:, None]
        gain = mass[..., None] / softness.amount()
        return Tangent(impulse - velocity * mass, jnp.zeros_like(velocity), gain)


def _clip(w: jax.Array, bound: jax.Array, width: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """clip(w, −bound, bound) and its slope; with a width, each corner rounded as by `_ramp`."""
    if width is None:
        inside = jnp.abs(w) < bound
        return jnp.where(inside, w, jnp.where(w < 0, -bound, bound)), inside.astype(w.dtype)
    low, high = (jnp.sqrt((w + edge) ** 2 + 4 * width + _TINY) for edge in (bound, -bound))
    return 2 * w * bound / (low + high), ((w + bound) / low - (w - bound) / high) / 2


def contact_law(
    gradient: str,
    response: jax.Array,
    tolerance: jax.Array,
    friction: jax.Array,
    energy: jax.Array,
    compliance: float = 0.0,
    preload: jax.Array | None = None,
) -> Coulomb:
    """The law whose solution gives this kind of gradient."""
    if gradient == "cone":
        return CentralCone(response, tolerance, friction, energy)
    if gradient == "signorini":
        return Coulomb(response, tolerance, friction, energy)
    return Coulomb(response, tolerance, friction, None, compliance, preload if compliance else None)


GRADIENTS = ("cone", "signorini", "exact")
