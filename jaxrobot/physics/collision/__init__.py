"""From a model's geoms to contact points."""

from jaxrobot.physics.collision.broad_phase import Bodies
from jaxrobot.physics.collision.geoms import POINTS
from jaxrobot.physics.collision.pairs import mixed_friction
from jaxrobot.physics.collision.pools import Collision, Pool, Slots

__all__ = ["POINTS", "Bodies", "Collision", "Pool", "Slots", "mixed_friction"]
