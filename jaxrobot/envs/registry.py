"""Environments by name."""

import inspect
from collections.abc import Callable
from typing import Any

from jaxrobot.envs.protocol import Env
from jaxrobot.errors import InputError, check_choice

_factories: dict[str, Callable[..., Env]] = {}


def register(name: str, factory: Callable[..., Env]) -> None:
    """Make `factory(**options)` available as `make(name, **options)`."""
    if name in _factories:
        raise InputError(f"The task {name!r} is already registered.")
    _factories[name] = factory


def names() -> list[str]:
    return sorted(_factories)


def takes_option(name: str, option: str) -> bool:
    check_choice("task", name, names())
    return option in inspect.signature(_factories[name]).parameters


def make(name: str, **options: Any) -> Env:
    check_choice("task", name, names())
    try:
        inspect.signature(_factories[name]).bind(**options)
    except TypeError as error:
        valid = ", ".join(inspect.signature(_factories[name]).parameters)
        raise InputError(f"The task {name!r} {error}. Its options are: {valid}.") from None
    return _factories[name](**options)
