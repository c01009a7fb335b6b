"""The `jaxrobot` command."""

from jaxrobot.cli.main import main

__all__ = ["main"]
