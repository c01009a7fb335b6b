"""Compare the contact gradients, in one of several studies."""

from typing import Any

from jaxrobot.cli.ablate import gradients

STUDIES: dict[str, Any] = {"gradients": gradients}  # the first is the default
