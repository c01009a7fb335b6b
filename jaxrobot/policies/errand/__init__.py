"""The errand of the `fetch` world, as skills under the execution contract."""

from jaxrobot.policies.errand.checks import Checks
from jaxrobot.policies.errand.policy import ErrandPolicy

__all__ = ["Checks", "ErrandPolicy"]
