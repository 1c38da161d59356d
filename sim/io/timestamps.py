"""Parses timestamps in their usual spellings."""

import warnings

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from sim.io.cells import is_blank
from sim.io.column_units import Unit
from sim.io.table import Table
from sim.model.trace_options import DATE_ORDERS

EPOCH = pd.Timestamp(0, tz="UTC")
EXAMPLE = "Write seconds, or a timestamp such as 2024-03-01 09:30:00."
_SHORT_FIRST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{1,2})\b,?"
"""A date that does not start with a full year, so that the order of its fields is in question."""
_AS_YMD = {"ymd": r"\1-\2-\3", "dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2"}
_YEAR_FIRST = r"^(\d{4})[./-](\d{1,2})[./-](\d{1,2})"
_ZONE = r"(?i):\d\d(?:\.\d+)?\s*(?:[ap]m\s*)?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)$"


def plain_iso(columns: list[pd.Series]) -> list[pd.Series] | None:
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


def any_spelling(
    table: Table, columns: list[pd.Series], unit: Unit, day_first: bool | None
) -> tuple[list[pd.Series], bool]:
    """Return seconds since 1970, and whether the timestamps have zones."""
    filled = [cells[~is_blank(cells)].str.replace(r"\s+", " ", regex=True) for cells in columns]
    if unit.name in DATE_ORDERS:
        order = unit.name
    elif day_first is None:
        order = _find_order(table, filled, unit.key)
    else:
        order = "dmy" if day_first else "mdy"
    zoned = bool(filled[0].iloc[:1].str.contains(_ZONE).any())
    parsed = []
    for cells in filled:
        why = f"has {'no' if zoned else 'a'} time zone, unlike the first {columns[0].name}."
        stamps = _timestamps(table, cells, order)
        table.refuse(cells, cells.str.contains(_ZONE) != zoned, why)
        parsed.append((stamps - EPOCH).dt.total_seconds().reindex(columns[0].index))
    return parsed, zoned


def _find_order(table: Table, columns: list[pd.Series], key: str) -> str:
    """Find whether dates start with the day or the month. Refuse them if that is in doubt."""
    cells = pd.concat([cells[cells.str.match(_SHORT_FIRST)] for cells in columns])
    if cells.empty:
        return "dmy"
    cells = cells[~cells.index.duplicated()].rename(columns[0].name)
    dates = pd.concat([column.str.extract(_SHORT_FIRST) for column in columns]).dropna()
    first, second, third = (dates[n].astype(int) for n in range(3))
    # Of two fields that could each be the year, the one that varies more is the day.
    could_be_year = dates[0].str.len().eq(2).all() and third.max() <= 31 and second.max() <= 12
    if could_be_year and first.max() - first.min() <= third.max() - third.min():
        fix = f"Set {key}=ymd, dmy or mdy."
        if dates.duplicated().sum() < len(dates) - 1:
            table.refuse(cells, cells.notna(), f"could start or end with the year. {fix}")
        table.warnings.append(f"The date {cells.iloc[0]} was taken to end with the year. {fix}")
    if (first > 12).any() or (second > 12).any():
        return "dmy" if (first > 12).any() else "mdy"
    for column in columns:
        differ = column.index.to_series().isin(dates.index[first != second])
        table.refuse(column, differ, "could start with the day or the month. Set trace.day_first.")
    return "dmy"


def _timestamps(table: Table, cells: pd.Series, order: str) -> pd.Series:
    if order == "ymd":
        table.refuse(cells, cells.str.match(r"\d\d?[./-]\d\d?[./-]\d{4}"), "is not in ymd order.")
    text = cells.str.replace(_SHORT_FIRST, _AS_YMD[order], regex=True)
    full_year = text.str.replace(r"^(\d\d-\d{1,2}-\d{1,2}\b)", r"20\1", regex=True)
    text = full_year.where(cells.str.match(_SHORT_FIRST), cells)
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
            table.refuse(cells, stamps.isna(), f"is not a time. {EXAMPLE}")
        stamps = stamps.fillna(found)
    table.refuse(cells, ~stamps.dt.year.between(1970, 2200), "is not between 1970 and 2200.")
    return stamps


def _twelve_hour(text: str) -> str:
    """Return the format of a time that ends in AM or PM, which pandas cannot always guess."""
    morning = text.upper().replace(" PM", " AM").replace(" 12:", " 11:")
    return guess_datetime_format(morning) or "%Y-%m-%d %I:%M:%S %p"
