"""The `jaxrobot` command."""

from jaxrobot.cli.program import main

__all__ = ["main"]
