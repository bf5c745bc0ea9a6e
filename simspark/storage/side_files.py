"""Opening the JSON files under an output's `_model/`."""

import json
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from simspark.errors import DamagedError, InputError
from simspark.storage.outputs import StoredOutput

Opened = TypeVar("Opened")


def open_stored(text: bytes | str, kind: str, newest: int, build: Callable[[Any], Opened]) -> Opened:
    """Build from the JSON, once it is known to be of this kind and of a version that we can read."""
    try:
        stored = json.loads(text)
        if stored["format"] != kind:
            raise InputError(f"Expected stored {kind}, but found {stored['format']!r}. Name another output.")
        if stored["format_version"] > newest:
            raise InputError(
                f"The stored {kind} file has format version {stored['format_version']}, but this simspark "
                f"reads up to {newest}. Upgrade simspark."
            )
        return build(stored)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, zlib.error) as error:
        raise DamagedError(f"The stored {kind} file is damaged ({error!r}). Run its job again.") from None


def read_side_file(output: object, name: str, option: str, own: str) -> bytes:
    """A side file of the earlier output that an option names."""
    if not isinstance(output, StoredOutput):
        raise InputError(f"{option} is a {type(output).__name__}. Give an output's path, or {own}.")
    return output.read_bytes(name)
