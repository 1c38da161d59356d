"""The errors that users meet, and help in wording them."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or configuration. The message names the file and line, or the key."""


class PolicyError(RuntimeError):
    """A policy broke one of the engine's rules. The message names the policy, job and time."""


class ReplayWarning(UserWarning):
    """A reason to distrust a result, or rows of a trace that were left out."""


def warn(sentences: Iterable[str]) -> None:
    """Issue each as a ReplayWarning, at the line outside this package that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "sim":
        frame, level = frame.f_back, level + 1
    for sentence in sentences:
        warnings.warn(sentence, ReplayWarning, stacklevel=level)


def some_of(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c and 4 more`."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggest(wrong: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    names = {name.lower(): name for name in valid}
    if nearest := get_close_matches(str(wrong).lower(), names, n=1):
        return f"Did you mean {names[nearest[0]]}?"
    return f"Choose from: {some_of(names.values(), 20)}."
