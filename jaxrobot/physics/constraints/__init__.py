"""The rows of a step's contact problem, from contacts, joints and equalities."""

from jaxrobot.physics.constraints.contacts import ContactSource
from jaxrobot.physics.constraints.equalities import EqualitySource
from jaxrobot.physics.constraints.joints import JointSource
from jaxrobot.physics.constraints.source import HARD, Located, Relaxation, Scene, Source

__all__ = [
    "HARD",
    "ContactSource",
    "EqualitySource",
    "JointSource",
    "Located",
    "Relaxation",
    "Scene",
    "Source",
]
