"""The `trace` keys that say how to read a file."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.schema import (
    FLAG,
    TEXT,
    WORD,
    Form,
    Group,
    Kind,
    by_name,
    by_team,
    key,
    one_of,
    real,
    whole,
)
from sim.model.units import SECONDS_PER, seconds_in
from sim.model.workload import COLUMNS, DURATIONS, TIMES

DATE_ORDERS = ("ymd", "dmy", "mdy")


def _names(name: str, value: object) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else keys.listed(value)
    return tuple(map(keys.as_name, names))


def _columns(name: str, value: object) -> dict[str, str]:
    headers = keys.section(name, value or {}, [*COLUMNS, "end"])
    return {column: str(header) for column, header in headers.items() if header is not None}


def _units(name: str, value: object) -> dict[str, str]:
    units = {}
    for column, unit in keys.section(name, value or {}, [*DURATIONS, *TIMES, "end"]).items():
        usual = ["ns", "us", "ms", "s", "min", "h", "d"]
        usual += [] if column in DURATIONS else ["spreadsheet", *DATE_ORDERS]
        if unit is not None:
            word = str(unit).lower()
            units[column] = (
                word if word in SECONDS_PER else keys.choice(f"{name}.{column}", word, usual)
            )
    return units


def _zone(name: str, value: object) -> str:
    try:
        return ZoneInfo(str(value)).key
    except (KeyError, ValueError, OSError):
        hint = suggest(value, sorted(available_timezones()))
        hint = hint if "mean" in hint else "Write it like Europe/Oslo."
        raise InputError(f"{name}={value} is not known. {hint}") from None


def _moment(name: str, value: object) -> datetime | int:
    if isinstance(value, timedelta) or value in (0, "0") or seconds_in(str(value)) is not None:
        return keys.duration(name, value)
    with suppress(ValueError):
        if 1970 <= (when := datetime.fromisoformat(str(value))).year <= 2200:
            return when
    raise InputError(
        f"{name}={value} is not a date such as 2026-03-01 or 2026-03-01T09:30, or a time from the "
        "first submission such as 7d."
    )


NAMES = Kind(_names, "names", Form.NAMES, null=())
_COLUMNS = Kind(_columns, "by column", Form.TEXT, is_open=True)
_UNITS = Kind(_units, "by column", Form.TEXT, is_open=True)
_MOMENT = Kind(_moment, "a date, or a time from the first job", Form.TEXT)
LOAD = key(None, real(0.001, 100), "Rescale the arrivals to this offered load.")
_FACTOR = real(0, 100)
DEMAND = key(1, _FACTOR, "Times as much work, over the same span.")
DEMAND_BY = key({}, by_team(_FACTOR), "The same for single teams: trace.demand_by.vision=2.")


class TraceOptions(Group):
    """Settles what a file leaves ambiguous, and which of its jobs to keep."""

    format: str | None = None
    """Declared by FileKeys, which knows the readers."""
    fields: tuple[str, ...] = key(None, NAMES, "The columns of a file that has no header.")
    columns: Mapping[str, str] = key({}, _COLUMNS, "Headers, as in trace.columns.gpus=NumGPUs.")
    units: Mapping[str, str] = key({}, _UNITS, "As in trace.units.duration=h, or .submit=ymd.")
    extra: tuple[str, ...] = key(None, NAMES, "Further columns, which a policy may then read.")
    sheet: str | None = key(None, TEXT, "The sheet to read, where a workbook has several.")
    encoding: str | None = key(None, WORD, "Of the text, like cp1251. Null: detected.")
    day_first: bool | None = key(None, FLAG, "Whether 01/02/2024 is in February. Null: inferred.")
    decimal: str | None = key(None, one_of("point", "comma"), "The decimal mark. Null: inferred.")
    timezone: str | None = key(None, Kind(_zone, "a zone"), "For times without one. Null: UTC.")
    qos_priority: Mapping[str, int] | None = key(
        None, by_name(whole(-(2**53))), "Each QOS's level, like {high:2}. Null: goes by its name."
    )
    gpu_type: str = key(
        "allocated", one_of("allocated", "requested", "none"), "sacct: the type a job is held to."
    )
    resource: str = key("gpu", one_of("gpu", "cpu"), "sacct: cpu replays CPUs as one flat pool.")
    implausible: str = key("skip", one_of("skip", "keep"), "Jobs with values that no real job has.")
    since: datetime | int | None = key(None, _MOMENT, "Keep the jobs submitted from then on.")
    before: datetime | int | None = key(None, _MOMENT, "Keep the jobs submitted before then.")
    accounts: tuple[str, ...] = key(None, NAMES, "Keep these accounts, and those below them.")
    partitions: tuple[str, ...] = key(None, NAMES, "Keep these partitions.")
    anonymize: bool = key(False, FLAG, "Replace names with numbered ones.")
