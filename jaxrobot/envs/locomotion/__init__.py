"""Legged robots that follow velocity commands."""

from jaxrobot.envs.locomotion.trot import QUADRUPED, Trot

__all__ = ["QUADRUPED", "Trot"]
