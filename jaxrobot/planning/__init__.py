"""Contact-implicit plans, and the plant and the trials for MPC."""

from jaxrobot.planning.modes import MODES, contact_modes
from jaxrobot.planning.motions import MOTIONS, SETTINGS, Planner, Settings, target_pose
from jaxrobot.planning.plant import Plant, with_pull

__all__ = [
    "MODES",
    "MOTIONS",
    "SETTINGS",
    "Planner",
    "Plant",
    "Settings",
    "contact_modes",
    "target_pose",
    "with_pull",
]
