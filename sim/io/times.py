"""Parses columns of points in time, and finds the clock that they are on."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from sim.io import bare_times, timestamps
from sim.io.cells import numbers, refuse_unread
from sim.io.column_units import unit_of
from sim.io.table import Table
from sim.model.trace_options import TraceOptions

Clock = Literal["relative", "local", "absolute"]
"""What seconds count from: an unknown moment, 1970 in an unknown zone, or 1970 in UTC."""


def seconds(
    table: Table, columns: Mapping[str, pd.Series], decimal: str, options: TraceOptions
) -> tuple[dict[str, pd.Series], Clock]:
    """Parse columns, given by their native names, as seconds.

    The first column decides the clock, which all must share, and the unit of any that has none.
    """
    values = timestamps.plain_iso(list(columns.values()))
    clock: Clock = "local"
    if values is None:
        values, clock = _any_spelling(table, columns, decimal, options)
    if clock == "local" and options.timezone:
        values, clock = [from_local(column, options.timezone) for column in values], "absolute"
    return dict(zip(columns, values, strict=True)), clock


def from_local(seconds: pd.Series, zone: str) -> pd.Series:
    """Convert local seconds to UTC. A time in the repeated hour is taken as the earlier."""
    stamps = pd.to_datetime(seconds, unit="s").dt.tz_localize(
        zone, ambiguous=np.ones(len(seconds), bool), nonexistent="shift_forward"
    )
    return (stamps - timestamps.EPOCH).dt.total_seconds()


def _any_spelling(
    table: Table, named: Mapping[str, pd.Series], decimal: str, options: TraceOptions
) -> tuple[list[pd.Series], Clock]:
    columns = list(named.values())
    units = [unit_of(table, name, cells, options) for name, cells in named.items()]
    units = [unit if unit.name else unit._replace(name=units[0].name) for unit in units]
    found = [numbers(cells, decimal) for cells in columns]
    if not found[0].notna().mean() > 0.5:
        for cells, bare in zip(columns, found, strict=True):
            why = f"is a bare number among timestamps. {timestamps.EXAMPLE}"
            table.refuse(cells, bare.notna(), why)
        values, zoned = timestamps.any_spelling(table, columns, units[0], options.day_first)
        return values, "absolute" if zoned else "local"
    for cells, bare in zip(columns, found, strict=True):
        why = f"is not a number of seconds, as most values of {columns[0].name} are."
        refuse_unread(table, cells, bare, why)
    given = [cells[bare.notna()] for cells, bare in zip(columns, found, strict=True)]
    if pattern := bare_times.date_pattern(given[0], units[0]):
        dates = (bare_times.from_digits(table, cells, pattern) for cells in given)
        return [column.reindex(columns[0].index) for column in dates], "local"
    values, is_stated = [], next(iter(named)) in options.units
    for cells, bare, unit in zip(columns, found, units, strict=True):
        values.append(bare_times.from_numbers(table, cells, bare, unit))
        if not is_stated:
            bare_times.check_rounding(table, cells, values[-1], unit._replace(key=units[0].key))
    if units[0].name is None:
        bare_times.check_are_seconds(table, columns[0], found[0], units[0].key)
    if units[0].name == "spreadsheet":
        return values, "local"
    return values, "absolute" if values[0].min() > bare_times.DATED_FROM else "relative"
