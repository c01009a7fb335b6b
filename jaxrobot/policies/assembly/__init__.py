"""Scripted policies for `one_leg`."""

from collections.abc import Callable

from jaxrobot.policies.assembly import stock, v2, v3
from jaxrobot.policies.assembly.script import Script
from jaxrobot.policies.assembly.v2 import Switches

# The first is the default.
SCRIPTS: dict[str, Callable[[], Script]] = {"v3": v3.script, "v2": v2.script, "stock": stock.script}

__all__ = ["SCRIPTS", "Script", "Switches"]
