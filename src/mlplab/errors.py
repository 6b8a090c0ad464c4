"""The error that users are meant to read."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A fault in the input or the settings. Its message names the cause and the cure, and is shown alone."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to a message, or "" if no choice is close."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest choice, or lists them all if none is close."""
    choices = list(choices)
    return did_you_mean(word, choices).lstrip() or f"Choose from: {', '.join(choices)}."


def first_line(error: object) -> str:
    """Return the start of a library's message, short enough to quote in one of ours."""
    return str(error).strip().partition("\n")[0][:300]


def describe(error: BaseException) -> str:
    """Format any exception as a message. Those that the user can fix omit the name of their class."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        return f"{error.strerror}{place}. Check the path, its permissions and the free space, then try again."
    return f"{type(error).__name__}: {error}"
