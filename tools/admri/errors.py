"""Errors that a user can put right, which commands print without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """A mistake in an option or a file. The message names the cause, the value received and the remedy."""


class DivergedError(InputError):
    """A network's loss or output is not finite. Unlike other mistakes, it ends only one trial of a search."""


def suggest(word: str, choices: Iterable[str], *, prefix: str = "") -> str:
    """Return " Did you mean X?" for the choice nearest to a mistyped word, or "" when none is near."""
    nearest = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {prefix}{nearest[0]}?" if nearest else ""
