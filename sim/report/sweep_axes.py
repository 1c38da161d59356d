"""How a sweep is laid out: two keys as axes, and a slice for each value of the rest."""

from collections.abc import Mapping
from typing import NamedTuple

from sim.model.units import seconds_in

Varied = Mapping[str, Mapping[str, str]]
"""Each cell's keys and values."""


class Axis(NamedTuple):
    """A varied key with its values, which are ordered if all are numbers or durations."""

    key: str
    values: list[str]
    is_ordered: bool


class Slice(NamedTuple):
    """The cells that agree on every key but those of the axes."""

    name: str
    cells: dict[tuple[str, str | None], str]
    """Labels, by the values on the first axis and, if the cell has its key, the second."""


def axes_of(varied: Varied) -> list[Axis]:
    """The one or two keys with the most values, in the order given. `policy` is the last resort."""
    keys = dict.fromkeys(key for own in varied.values() for key in own)
    found = [axis for key in keys if len((axis := _axis(key, varied)).values) > 1]
    chosen = sorted(found, key=lambda axis: (axis.key == "policy", -len(axis.values)))[:2]
    return sorted((axis for axis in found if axis in chosen), key=lambda axis: axis.key == "policy")


def _axis(key: str, varied: Varied) -> Axis:
    values = list(dict.fromkeys(own[key] for own in varied.values() if key in own))
    amounts = {value: amount for value in values if (amount := _amount(value)) is not None}
    is_ordered = len(amounts) == len(values)
    return Axis(key, sorted(values, key=amounts.__getitem__) if is_ordered else values, is_ordered)


def _amount(text: str) -> float | None:
    try:
        return float(text.replace("unlimited", "inf"))
    except ValueError:
        return seconds_in(text)


def slices(varied: Varied, first: Axis, second: Axis | None) -> list[Slice]:
    """Group the cells that have the first key by their values of the keys that are not axes."""
    drawn = (first.key, second and second.key)
    found: dict[str, Slice] = {}
    for label, own in varied.items():
        if first.key in own:
            name = " ".join(f"{key}={value}" for key, value in own.items() if key not in drawn)
            place = (own[first.key], own.get(second.key) if second else None)
            found.setdefault(name, Slice(name, {})).cells[place] = label
    return list(found.values())
