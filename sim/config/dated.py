"""The kinds of the keys that change with the date or the hour: capacity, outages and caps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sim.model import keys
from sim.model.dates import Moment, read_hours, read_moment
from sim.model.errors import InputError
from sim.model.schema import Kind
from sim.model.units import FOREVER

ByDate = tuple[tuple[Moment, int], ...]
"""Values, each with the moment from which it holds. The first also holds before its own."""


class StartHours(NamedTuple):
    """The hours of the week in which jobs may start, if their time limit is in this range."""

    over_s: int
    up_to_s: int
    hours: frozenset[int]


def is_by_date(name: str, table: Mapping[str, Any]) -> bool:
    """Whether this is a table of counts by date, which replaces a scenario's as a whole."""
    return name in ("capacity", "gpus", "jobs") and all(str(key)[:1].isdigit() for key in table)


def _by_date(key: str, value: object) -> ByDate:
    entries = value.items() if isinstance(value, Mapping) else [(0, value)]
    return tuple(
        (read_moment(key, when), FOREVER if own == "unlimited" else keys.integer(key, own, 0))
        for when, own in entries
    )


def _entries(
    key: str, value: object, needed: tuple[str, ...], *more: str
) -> list[Mapping[str, Any]]:
    entries = [keys.section(key, entry, [*needed, *more]) for entry in keys.listed(value)]
    for entry in entries:
        if missing := [name for name in needed if name not in entry]:
            raise InputError(f"{key}: {dict(entry)} has no {missing[0]}.")
    return entries


def _outages(key: str, value: object) -> tuple[tuple[Moment, Moment], ...]:
    entries = _entries(key, value, ("start", "end"))
    return tuple((read_moment(key, own["start"]), read_moment(key, own["end"])) for own in entries)


def _start_hours(key: str, value: object) -> tuple[StartHours, ...]:
    rules = sorted(
        StartHours(
            keys.duration(f"{key}.over", entry.get("over", 0)),
            keys.duration(f"{key}.up_to", entry.get("up_to", "unlimited"), unlimited=True),
            read_hours(f"{key}.hours", entry["hours"]),
        )
        for entry in _entries(key, value, ("hours",), "over", "up_to")
    )
    bounds = [bound for rule in rules for bound in rule[:2]]
    if bounds != sorted(bounds) or any(rule.over_s == rule.up_to_s for rule in rules):
        raise InputError(f"{key}: each range must end after it begins, and none may overlap.")
    return tuple(rules)


def _caps(key: str, value: object) -> dict[str, dict[str, ByDate]]:
    return {
        keys.as_name(name): {
            what: _by_date(f"{key}.{name}.{what}", most)
            for what, most in keys.section(f"{key}.{name}", own, ("gpus", "jobs")).items()
        }
        for name, own in keys.section(key, value).items()
    }


BY_DATE = Kind(_by_date, "a count, or counts by date", null=())
OUTAGES = Kind(_outages, "a list of start and end", null=())
START_HOURS = Kind(_start_hours, "a list of over, up_to and hours", null=())
CAPS = Kind(_caps, "by name: gpus and jobs, each a count or counts by date", is_open=True)
