"""The rows of a step's contact problem, from contacts, joints and equalities."""

from jaxrobot.physics.constraints.contacts import ContactSource
from jaxrobot.physics.constraints.equalities import EqualitySource
from jaxrobot.physics.constraints.grouped import GroupedContacts, loose_blocks
from jaxrobot.physics.constraints.joints import JointSource
from jaxrobot.physics.constraints.source import HARD, Located, Relaxation, Scene, Source

__all__ = [
    "HARD",
    "ContactSource",
    "EqualitySource",
    "GroupedContacts",
    "JointSource",
    "Located",
    "Relaxation",
    "Scene",
    "Source",
    "loose_blocks",
]
