"""Compare the contact gradients, in one of several studies."""

from typing import Any

from jaxrobot.cli.ablate import gradients, planning, training

# The first is the default.
STUDIES: dict[str, Any] = {"gradients": gradients, "training": training, "planning": planning}
