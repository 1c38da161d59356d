"""Finds the unit of a column's bare numbers: from `trace.units`, or else from its header."""

import re
from typing import NamedTuple

import pandas as pd

from sim.io import cells as parse
from sim.io.table import Table
from sim.model.trace_options import TraceOptions
from sim.model.units import SECONDS_PER

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")


class Unit(NamedTuple):
    key: str
    """The key that sets it, such as `trace.units.submit`."""
    name: str | None = None
    """A length of time, an order of dates, or `spreadsheet`. None if nothing states one."""

    @property
    def seconds(self) -> float:
        return SECONDS_PER.get(self.name or "s", 1)


def unit_of(table: Table, column: str, cells: pd.Series, options: TraceOptions) -> Unit:
    key = f"trace.units.{column}"
    if column in options.units:
        return Unit(key, options.units[column])
    words = [word.lower() for word in _WORD.findall(table.title_of(cells))]
    if column == "min_runtime" and words[-1:] == ["min"] and words.count("min") == 1:
        is_bare = parse.numbers(cells, options.decimal or "point").notna()
        table.refuse(cells, is_bare, f"could be minutes or seconds. Set {key}=min or s.")
    # A short word counts only at the end: `min` in `min_runtime` is no unit.
    named = [word for word in words if len(word) > 3 and word.endswith("s")] + words[1:][-1:]
    return Unit(key, next((word for word in named if word in SECONDS_PER), None))


def durations_in(
    table: Table, column: str, cells: pd.Series, decimal: str, options: TraceOptions
) -> pd.Series:
    """Parse a native column of durations as seconds, and say where its unit was not given."""
    unit, title = unit_of(table, column, cells, options), table.title_of(cells)
    values = parse.durations(
        table, cells, decimal, unlimited=column != "duration", unit=unit.seconds
    )
    if column in options.units or not (column in options.columns or values.median() < 1):
        return values
    bare = parse.numbers(cells, decimal)
    if unit.name is None and len(bare) > 1 and bare.between(0, 1, "neither").mean() > 0.5:
        table.warnings.append(
            f"Most values of {title} are under 1, and were read as seconds. If they are days, as "
            f"a spreadsheet stores them, set {unit.key}=d."
        )
    elif column in options.columns and bare.notna().any():
        known = f"in {unit.name}, as its header says" if unit.name else "seconds: it names no unit"
        table.assumed[f"The numbers in {title} are {known}."] = unit.key
    return values
