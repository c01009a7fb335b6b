"""A mobile manipulator that fetches cups in a building."""

from jaxrobot.envs.fetch.disturbances import Disturbances
from jaxrobot.envs.fetch.interface import Ending
from jaxrobot.envs.fetch.site import Site
from jaxrobot.envs.fetch.sites import built_in, furnish
from jaxrobot.envs.fetch.world import Fetch

__all__ = ["Disturbances", "Ending", "Fetch", "Site", "built_in", "furnish"]
