"""Compare the contact gradients, in one of several studies."""

from typing import Any

from jaxrobot.cli.ablate import gradients, training

STUDIES: dict[str, Any] = {"gradients": gradients, "training": training}  # the first is the default
