"""Read the options that only experiments have, by the rules of a bundle option of the same kind."""

from typing import Any

from admri.errors import InputError
from admri.options import OPTIONS


def read_count(name: str, value: str) -> int:
    return int(_read(name, value, like="epochs"))


def read_seed(name: str, value: str | None) -> int | None:
    return None if value is None else int(_read(name, value, like="seed"))


def read_fractions(name: str, value: str) -> list[float]:
    return [_read(name, part, like="layer_decay") for part in value.strip("[]").split(",")]


def _read(name: str, value: str, *, like: str) -> Any:
    kind = OPTIONS[like].kind
    try:
        return kind.read(value)
    except ValueError:
        raise InputError(f"--{name} takes {kind.expected}, but got {value!r}.") from None
