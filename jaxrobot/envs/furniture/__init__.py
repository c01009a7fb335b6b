"""Furniture assembly, as FurnitureBench sets it."""

from jaxrobot.envs.furniture.assembly import Assembly
from jaxrobot.envs.furniture.catalogue import ONE_LEG, Furniture, Joint, Part, Pose, Solid, Thread

__all__ = ["ONE_LEG", "Assembly", "Furniture", "Joint", "Part", "Pose", "Solid", "Thread"]
