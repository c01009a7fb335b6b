"""The text of a user's file."""

import io
import pathlib

from jaxrobot.errors import InputError


def read_text(file: pathlib.Path, limit: int) -> str:
    """UTF-8 of at most `limit` bytes, with any line ends and with or without a byte-order mark."""
    try:
        with file.open("rb") as stream:
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise InputError(f"{file} is larger than the limit of {limit:,} bytes.")
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
