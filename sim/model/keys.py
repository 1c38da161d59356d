"""Checks on configuration values. Each error names the key and offers a valid value."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import timedelta
from numbers import Real
from pathlib import Path
from typing import Any

from sim.model.errors import InputError, suggest
from sim.model.units import FOREVER, LONGEST, seconds_in

Duration = str | timedelta | int
"""Text with a unit (`90s`, `30m`, `8h`, `7d`), a timedelta, or 0."""


def duration(key: str, value: object, *, positive: bool = False, unlimited: bool = False) -> int:
    """Read a duration as whole seconds. `unlimited`, where it is allowed, is FOREVER."""
    text = str(value).strip()
    if unlimited and text.lower() == "unlimited":
        return FOREVER
    if text.startswith("-"):
        raise InputError(f"{key}={value} is negative. The least is {int(positive)}s.")
    seconds = value.total_seconds() if isinstance(value, timedelta) else seconds_in(text)
    if seconds is None and text.replace(".", "", 1).isdecimal():
        if float(text):
            raise InputError(
                f"{key}={text} has no unit. Write {text}s, {text}m, {text}h or {text}d."
            )
        seconds = 0
    if seconds is None:
        last = ", 7d or unlimited" if unlimited else " or 7d"
        raise InputError(f"{key}={value} is not a duration. Write it like 90s, 30m, 8h{last}.")
    if seconds < 1 and (positive or seconds > 0):
        raise InputError(f"{key}={value} is too short. The least is 1s.")
    if seconds > LONGEST:
        raise InputError(f"{key}={value} is too long. The most is 36500d.")
    return round(seconds)


def number(key: str, value: object, least: float, most: float = math.inf) -> float:
    """Read a finite number from `least` to `most`."""
    try:
        # YAML reads 1e7 as text.
        amount = float(value) if isinstance(value, Real | str) else math.nan
    except (ValueError, OverflowError):
        amount = math.nan
    if isinstance(value, bool) or not math.isfinite(amount):
        raise InputError(f"{key}={value} is not a number.")
    if not least <= amount <= most:
        nearest = min(max(amount, least), most)
        raise InputError(f"{key}={value} is out of range. The nearest valid value is {nearest:,}.")
    return amount


def share(key: str, value: object) -> float:
    """Read a part of a whole, written as 0.2 or 20%."""
    text = str(value).strip()
    amount = number(key, text[:-1], 0, 100) / 100 if text.endswith("%") else number(key, value, 0)
    if amount > 1:
        raise InputError(f"{key}={value} is more than the whole. Write a share like 0.2 or 20%.")
    return amount


def integer(key: str, value: object, least: int, most: int = 2**53) -> int:
    amount = number(key, value, least, most)
    if amount != int(amount):
        raise InputError(f"{key}={value} is not a whole number. Did you mean {round(amount)}?")
    return int(amount)


def optional_integer(key: str, value: object, least: int, most: int = 2**53) -> int | None:
    return None if value is None else integer(key, value, least, most)


def flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key}={value} must be true or false.")
    return value


def choice(key: str, value: object, options: Iterable[str]) -> str:
    names = list(options)
    if value not in names:
        raise InputError(f"{key}={value} is not known. {suggest(value, names)}")
    return str(value)


def section(key: str, value: object, known: Iterable[str] | None = None) -> Mapping[str, Any]:
    """Check that the value is a mapping and, given `known`, that it has no other keys."""
    if not isinstance(value, Mapping):
        raise InputError(f"{key}={value} must be a group of keys, like {{name: value}}.")
    if known is not None:
        prefix = f"{key}." if key else ""
        valid = [prefix + name for name in known]
        for name in value:
            if f"{prefix}{name}" not in valid:
                raise InputError(f"Unknown key {prefix}{name}. {suggest(f'{prefix}{name}', valid)}")
    return value


def is_list(value: object) -> bool:
    """Tell a list of any class, such as OmegaConf's, from a single value."""
    return isinstance(value, Sequence | Set) and not isinstance(value, str | bytes)


def listed(value: Any) -> list[Any]:
    """Read a list. A single value is a list of one, and null is an empty one."""
    return list(value) if is_list(value) else [] if value is None else [value]


def as_name(value: object) -> str:
    """Spell a name as the trace readers do, so that accented names match."""
    return unicodedata.normalize("NFC", str(value).strip())


def is_yaml(value: object) -> bool:
    return str(value).lower().endswith((".yaml", ".yml"))


def path(value: object) -> Path | None:
    return None if value is None else Path(str(value)).expanduser()
