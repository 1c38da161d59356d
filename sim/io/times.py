"""Parses points in time: bare seconds, or timestamps in their usual spellings."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from sim.io.cells import is_blank, numbers, refuse_unread
from sim.io.table import Table
from sim.model.trace_options import TraceOptions

Clock = Literal["relative", "local", "absolute"]
"""What seconds count from: an unknown moment, 1970 in an unknown zone, or 1970 in UTC."""

SPREADSHEET_DAYS = (36_526, 58_441)
"""The day numbers by which a spreadsheet stores the years 2000 to 2060."""

_EPOCH = pd.Timestamp(0, tz="UTC")
_DAY_OR_MONTH_FIRST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b,?"
_YEAR_FIRST = r"^(\d{4})[./-](\d{1,2})[./-](\d{1,2})"
_ZONE = r"(?i):\d\d(?:\.\d+)?\s*(?:[ap]m\s*)?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"
_EXAMPLE = "Write seconds, or a timestamp such as 2024-03-01 09:30:00."


def seconds(
    table: Table, columns: list[pd.Series], decimal: str, options: TraceOptions
) -> tuple[list[pd.Series], Clock]:
    """Parse columns as seconds. The first column decides the clock, which all must share."""
    values = _plain_iso(columns)
    clock: Clock = "local"
    if values is None:
        values, clock = _any_spelling(table, columns, decimal, options.day_first)
    if clock == "local" and options.timezone:
        return [from_local(column, options.timezone) for column in values], "absolute"
    return values, clock


def from_local(seconds: pd.Series, zone: str) -> pd.Series:
    """Convert local seconds to UTC. A time in the repeated hour is taken as the earlier."""
    stamps = pd.to_datetime(seconds, unit="s").dt.tz_localize(
        zone, ambiguous=np.ones(len(seconds), bool), nonexistent="shift_forward"
    )
    return (stamps - _EPOCH).dt.total_seconds()


def _plain_iso(columns: list[pd.Series]) -> list[pd.Series] | None:
    """Parse ISO timestamps quickly. Return None if any cell is spelled another way."""
    values = []
    for cells in columns:
        blank = is_blank(cells)
        if not (blank | cells.str.fullmatch(r"2[01]\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d")).all():
            return None
        try:
            stamps = pa.array(cells.mask(blank)).cast(pa.timestamp("s")).cast(pa.int64())
        except pa.ArrowInvalid:
            return None
        values.append(pd.Series(stamps.to_numpy(zero_copy_only=False), cells.index, float))
    return values


def _any_spelling(
    table: Table, columns: list[pd.Series], decimal: str, day_first: bool | None
) -> tuple[list[pd.Series], Clock]:
    values = [numbers(cells, decimal) for cells in columns]
    if values[0].notna().mean() > 0.5:
        for cells, found in zip(columns, values, strict=True):
            why = f"is not a number of seconds, as most values of {columns[0].name} are."
            refuse_unread(table, cells, found, why)
            table.refuse(cells, found < 0, "is negative.")
            table.refuse(cells, found > 10**11, "is too large for seconds. Is it milliseconds?")
        # A spreadsheet's day numbers, read as seconds, would squeeze a month into 30 s.
        in_range = len(values[0]) > 1 and values[0].between(*SPREADSHEET_DAYS).all()
        if in_range and (values[0] % 1 > 0).mean() > 0.5:
            why = f"looks like a spreadsheet's day number. {_EXAMPLE}"
            table.refuse(columns[0], values[0].notna(), why)
        return values, "absolute" if values[0].min() > 10**8 else "relative"
    for cells, found in zip(columns, values, strict=True):
        table.refuse(cells, found.notna(), f"is a bare number among timestamps. {_EXAMPLE}")
    filled = [cells[~is_blank(cells)].str.replace(r"\s+", " ", regex=True) for cells in columns]
    if day_first is None:
        day_first = _find_day_first(table, filled)
    zoned = filled[0].iloc[:1].str.contains(_ZONE).any()
    parsed = []
    for cells in filled:
        why = f"has {'no' if zoned else 'a'} time zone, unlike the first {columns[0].name}."
        stamps = _timestamps(table, cells, day_first)
        table.refuse(cells, cells.str.contains(_ZONE) != zoned, why)
        parsed.append((stamps - _EPOCH).dt.total_seconds().reindex(columns[0].index))
    return parsed, "absolute" if zoned else "local"


def _find_day_first(table: Table, columns: list[pd.Series]) -> bool:
    ambiguous = None
    for cells in columns:
        cells = cells[cells.str.match(_DAY_OR_MONTH_FIRST)]
        parts = cells.str.extract(_DAY_OR_MONTH_FIRST).astype(int)
        if (parts[0] > 12).any() or (parts[1] > 12).any():
            return bool((parts[0] > 12).any())
        if ambiguous is None and (parts[0] != parts[1]).any():
            ambiguous = (cells, parts[0] != parts[1])
    if ambiguous is not None:
        table.refuse(*ambiguous, "could start with the day or the month. Set trace.day_first.")
    return True


def _timestamps(table: Table, cells: pd.Series, day_first: bool) -> pd.Series:
    order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    text = cells.str.replace(_DAY_OR_MONTH_FIRST, order, regex=True)
    full_year = text.str.replace(r"^(\d\d-\d{1,2}-\d{1,2}\b)", r"20\1", regex=True)
    text = full_year.where(cells.str.match(_DAY_OR_MONTH_FIRST), cells)
    text = text.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
    text = text.str.replace(r"(?i) ?(utc|gmt)$", "+00:00", regex=True)
    text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    named_zone = text.str.contains(r"\d (?:[AP]M )?[A-Z]{3,5}\b(?: \d{4})?$")
    table.refuse(cells, named_zone, "names a time zone. Write its offset, such as +01:00.")
    stamps = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    while stamps.isna().any():  # once for each other spelling in the column
        left = text[stamps.isna()]
        with warnings.catch_warnings(action="ignore"):
            spelling = guess_datetime_format(left.iloc[0]) or _twelve_hour(left.iloc[0])
        whole_date = "%Y" in spelling and "%d" in spelling and "%d-%m" not in spelling
        found = pd.to_datetime(left, format=spelling, utc=True, errors="coerce")
        if not whole_date or pd.isna(found.iloc[0]):
            table.refuse(cells, stamps.isna(), f"is not a time. {_EXAMPLE}")
        stamps = stamps.fillna(found)
    table.refuse(cells, ~stamps.dt.year.between(1970, 2200), "is not between 1970 and 2200.")
    return stamps


def _twelve_hour(text: str) -> str:
    """Return the format of a time that ends in AM or PM, which pandas cannot always guess."""
    morning = text.upper().replace(" PM", " AM").replace(" 12:", " 11:")
    return guess_datetime_format(morning) or "%Y-%m-%d %I:%M:%S %p"
