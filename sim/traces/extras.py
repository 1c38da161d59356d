"""Keeps columns that mean nothing to the simulator, such as a deadline, for a policy to read."""

from collections import Counter

import pandas as pd

from sim.io import cells as parse
from sim.io.table import plain
from sim.model.errors import InputError, suggest
from sim.model.trace_options import TraceOptions
from sim.model.workload import COLUMNS, EXTRA
from sim.traces.records import Records

_FORMATS = ("native", "helios", "acme", "alibaba")
"""Those with one row of a table for each job."""
_OURS = frozenset(map(plain, [*COLUMNS, "end", "origin"]))


def add_named(records: Records, layout: str, options: TraceOptions) -> None:
    """Add the columns that `trace.extra` names."""
    table = records.table
    for name in options.extra:
        if layout not in _FORMATS:
            raise InputError(f"trace.extra does not apply to {table.name}, a {layout} trace.")
        if options.anonymize:
            raise InputError("trace.anonymize cannot hide the names in the columns of trace.extra.")
        if plain(name) in _OURS.union(map(plain, options.columns.values())):
            raise InputError(f"trace.extra={name} names a column that has a meaning of its own.")
        if (cells := table.column(name)) is None:
            hint = suggest(name, table.headers())
            raise InputError(f"trace.extra={name}, but {table.name} has no such column. {hint}")
        records.rows[EXTRA + name] = _typed(cells, options.decimal or "point")
    named = set(map(plain, options.extra))
    records.ignored_columns = tuple(h for h in records.ignored_columns if plain(h) not in named)


def add_unused(records: Records) -> None:
    """Add every column that the reader had no use for. It counts as ignored until it is read."""
    counts = Counter(map(plain, records.table.headers()))
    for name in records.ignored_columns:
        is_usable = counts[plain(name)] == 1 and plain(name) not in _OURS
        if is_usable and (cells := records.table.column(name)) is not None:
            records.rows[EXTRA + name] = _typed(cells, "point")


def _typed(cells: pd.Series, decimal: str) -> pd.Series:
    """Numbers or flags if every cell that is not blank is one, and otherwise text."""
    blank, numbers = parse.is_blank(cells), parse.numbers(cells, decimal)
    if (numbers.notna() | blank).all():
        given = numbers.dropna()
        if (given % 1 != 0).any():
            return numbers.astype("Float64")
        if not (given.abs() >= 2**53).any():  # or a long id would lose its last digits
            return numbers.astype("Int64")
    elif ((words := cells.str.lower()).isin(["true", "false"]) | blank).all():
        return (words == "true").astype("boolean").mask(blank)
    return parse.names(cells).astype("string")
