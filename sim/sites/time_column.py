"""Puts the times in a site's table on the clock of its trace."""

import pandas as pd

from sim.io import cells as parse
from sim.io import times
from sim.io.bare_times import SPREADSHEET_DAYS
from sim.io.table import Table
from sim.model.errors import InputError
from sim.model.trace_options import DATE_ORDERS, TraceOptions
from sim.model.units import seconds_in
from sim.model.workload import Source


def offsets(
    table: Table, cells: pd.Series, decimal: str, trace: Source, options: TraceOptions
) -> pd.Series:
    """Seconds from the first submission, from dates or from times like `3d`."""
    options = options.replace(timezone=trace.timezone, units=_date_order(options))
    bare = parse.numbers(cells, decimal)
    day_number = bare.between(*SPREADSHEET_DAYS) & (bare % 1 > 0)
    why = "could be a date or seconds. Write it like 2024-03-01 09:30, or with a unit, like 90s."
    table.refuse(cells, day_number | cells.str.fullmatch(r"20\d\d[01]\d[0-3]\d"), why)
    seconds = cells.map(seconds_in).astype(float)  # those with a unit, like 3d
    seconds = seconds.fillna(bare.where(bare <= 10**8))
    table.refuse(cells, seconds < 0, "is negative.")
    dates = cells[seconds.isna()]
    if dates.empty:
        return seconds
    found, clock = times.seconds(table, {"submit": dates}, decimal, options)
    line, first = dates.index[0], f"{cells.name} {dates.iloc[0]!r}"
    if trace.origin is None:
        why = "is a date, but the trace has none. Write seconds from the first submission."
        table.stop(line, f"{first} {why}")
    if (clock == "local") != trace.wall_clock:
        zone = f"has {'a' if trace.wall_clock else 'no'} time zone, unlike the trace's times."
        table.stop(line, f"{first} {zone} Set trace.timezone, as in trace.timezone=Europe/Oslo.")
    return seconds.fillna(found["submit"] - trace.origin.timestamp())


def _date_order(options: TraceOptions) -> dict[str, str]:
    """Of the trace's units, keep only the order of its dates, which this file shares."""
    order = options.units.get("submit")
    return {"submit": order} if order in DATE_ORDERS else {}


def decimal_mark(table: Table, columns: list[pd.Series], options: TraceOptions) -> str:
    """Find this file's own decimal mark. `trace.decimal` settles only an ambiguous file."""
    try:
        return parse.find_decimal(table, columns)
    except InputError:
        if options.decimal is None:
            raise
        return options.decimal
