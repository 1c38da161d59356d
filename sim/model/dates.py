"""Moments and hours of the week, as users write them in keys, on a trace's clock."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import groupby
from zoneinfo import ZoneInfo

from sim.model.errors import InputError
from sim.model.units import DAY, HOUR, seconds_in
from sim.model.workload import Source

Moment = int | datetime
"""Seconds from the first submission, or a date."""
HOURS_IN_A_WEEK = 168
_EARLIEST_DATE_S = 10 * 365 * DAY
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_DAY = f"({'|'.join(_DAYS)})"
_HOURS = re.compile(rf"{_DAY}(?:-{_DAY})?(?: +(\d\d?)-(\d\d?))?", re.IGNORECASE)


def read_moment(key: str, value: object) -> Moment:
    text = str(value).strip()
    if (seconds := 0 if text == "0" else seconds_in(text)) is not None:
        return round(seconds)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        like = "neither a date like 2024-03-01 08:00 nor a time like 14d"
        raise InputError(f"{key}: {text} is {like}.") from None


def zone_of(source: Source) -> tzinfo:
    return ZoneInfo(source.timezone) if source.timezone else UTC


def seconds_at(key: str, moment: Moment, source: Source) -> int:
    """The moment in seconds from the first submission. A date without a zone has the trace's."""
    if isinstance(moment, int):
        return moment
    if source.origin is None:
        raise InputError(
            f"{key}: {moment} is a date, but the trace has none. Write a time like 14d."
        )
    date = moment.replace(tzinfo=moment.tzinfo or zone_of(source))
    return round(date.timestamp() - source.origin.timestamp())


def moment_in(key: str, value: object, source: Source) -> int:
    """As `seconds_at`, for any moment. A bare number is seconds: since 1970, if it could be."""
    if not re.fullmatch(r"\d{1,12}(\.\d*)?", text := str(value).strip()):
        return seconds_at(key, read_moment(key, text), source)
    seconds = int(float(text))
    since_1970 = source.origin and seconds >= _EARLIEST_DATE_S
    return seconds - (int(source.origin.timestamp()) if source.origin and since_1970 else 0)


def written(time_s: int, source: Source) -> str:
    """The time as `read_moment` reads it back."""
    if source.origin is None:
        rest = {"h": time_s % DAY // HOUR, "m": time_s % HOUR // 60, "s": time_s % 60}
        return " ".join([f"{time_s // DAY}d", *(f"{n}{unit}" for unit, n in rest.items() if n)])
    date = (source.origin + timedelta(seconds=time_s)).astimezone(zone_of(source))
    return str(date if source.timezone else date.replace(tzinfo=None)).removesuffix(" 00:00:00")


def read_hours(key: str, text: object) -> frozenset[int]:
    """Read `Mon-Fri 16-24, Sat-Sun` as hours of the week, of which Monday's first is 0."""
    hours = set[int]()
    for part in str(text).split(","):
        found = _HOURS.fullmatch(part.strip())
        begin, end = (int(found[3] or 0), int(found[4] or 24)) if found else (0, 0)
        if not found or not begin < end <= 24:
            raise InputError(f"{key}: {part.strip()!r} is not like Mon-Fri 16-24, or Sat.")
        first, last = (_DAYS.index(day.title()) for day in (found[1], found[2] or found[1]))
        days = ((first + n) % 7 for n in range((last - first) % 7 + 1))
        hours.update(24 * day + hour for day in days for hour in range(begin, end))
    return frozenset(hours)


def written_hours(hours: Collection[int]) -> str:
    """The hours as `read_hours` reads them back."""

    def spans(day: int) -> list[str]:
        runs = groupby(range(24), lambda hour: 24 * day + hour in hours)
        return [f" {own[0]}-{own[-1] + 1}" for is_in, run in runs if is_in for own in [list(run)]]

    parts = []
    for own, run in groupby(range(7), spans):
        days = [_DAYS[day] for day in run]
        name = "-".join(dict.fromkeys([days[0], days[-1]]))
        parts += [name + span.removeprefix(" 0-24") for span in own]
    return ", ".join(parts)


def each_hour(source: Source, until_s: int) -> Iterator[tuple[int, int]]:
    """Yield the start of each local hour from time 0 on, and which hour of the week it is.

    A trace without dates is taken to begin on a Monday, at midnight.
    """
    origin, zone = source.origin or datetime(2024, 1, 1, tzinfo=UTC), zone_of(source)
    local = origin.astimezone(zone)
    for time_s in range(-(60 * local.minute + local.second), until_s + HOUR, HOUR):
        local = datetime.fromtimestamp(origin.timestamp() + time_s, zone)
        yield time_s, 24 * local.weekday() + local.hour
