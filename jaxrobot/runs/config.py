"""Frozen dataclasses to and from TOML."""

import dataclasses
import pathlib
import tomllib
import types
import typing
from typing import Any, TypeVar

import tomli_w

from jaxrobot.errors import InputError
from jaxrobot.formats.text import read_text

Config = TypeVar("Config")

MAX_BYTES = 1_000_000
_NAMES = {
    int: "an integer",
    float: "a number",
    str: "text",
    bool: "true or false",
    pathlib.Path: "a path",
}


def to_toml(config: Any) -> str:
    """Every setting that has a value."""
    values = {
        name: value for name, value in dataclasses.asdict(config).items() if value is not None
    }
    return tomli_w.dumps(
        {k: str(v) if isinstance(v, pathlib.Path) else v for k, v in values.items()}
    )


def read_toml(path: pathlib.Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_config(path: pathlib.Path, kind: type[Config]) -> Config:
    """The defaults of a dataclass, with the file's values over them, after its own `check()`."""
    values = read_toml(path)
    hints = typing.get_type_hints(kind)
    for name, value in values.items():
        if name not in hints:
            raise InputError(f"{path}: unknown setting {name!r}. Choose from: {', '.join(hints)}.")
        try:
            values[name] = _convert(value, hints[name])
        except TypeError as expected:
            raise InputError(f"{path}: {name} is {value!r}, but must be {expected}.") from None
    config = kind(**values)
    try:
        getattr(config, "check", lambda: None)()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return config


def _convert(value: Any, hint: Any) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):  # X | None, and TOML has no null
        return _convert(value, args[0])
    if origin is tuple:
        if not isinstance(value, list):
            raise TypeError("a list")
        return tuple(_convert(item, args[0]) for item in value)
    whole = hint is int and type(value) is float and value.is_integer()
    if whole or type(value) is hint or (hint, type(value)) in ((float, int), (pathlib.Path, str)):
        return hint(value)
    raise TypeError(_NAMES[hint])
