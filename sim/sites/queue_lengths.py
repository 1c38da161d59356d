"""Reads a series of queue lengths, as monitoring keeps it: a time, and the jobs then waiting."""

from pathlib import Path

import pandas as pd

from sim.io import cells as parse
from sim.io.table import Table, plain, read_table
from sim.model.errors import InputError
from sim.model.trace_options import TraceOptions
from sim.model.workload import Source
from sim.sites import time_column

_TIMES = ("time", "timestamp", "date")
_COUNTS = ("queued_jobs", "queued", "pending_jobs", "pending", "queue_length")
_MOST_REPEATED = 0.1
"""A few times repeat where the clocks go back, or where two exports were joined."""


def read_queue_lengths(
    path: Path, trace: Source, options: TraceOptions
) -> tuple[pd.DataFrame, int]:
    """Return each sample's `time`, from the first submission, and its `recorded` jobs, in order of
    time; and how many samples had no value."""
    table = read_table(path, set(map(plain, _TIMES + _COUNTS)))
    times, counts = _column(table, _TIMES), _column(table, _COUNTS)
    table.refuse(times, parse.is_blank(times), "has no value.")
    known = ~parse.is_blank(counts)
    if not known.any():
        raise InputError(f"{table.name} has no queue lengths.")
    decimal = time_column.decimal_mark(table, [counts[known]], options)
    lengths = parse.numbers(counts[known], decimal)
    table.refuse(counts[known], ~(lengths >= 0), "is not a number of jobs.")
    seconds = time_column.offsets(table, times[known], decimal, trace, options)
    if seconds.duplicated().mean() > _MOST_REPEATED:
        why = "is given twice. If there is a row for each partition, add them up."
        table.refuse(times[known], seconds.duplicated(), why)
    found = pd.DataFrame(
        {"time": seconds.round().astype("int64"), "recorded": lengths.astype(float)}
    )
    return found.sort_values("time", kind="stable", ignore_index=True), int((~known).sum())


def _column(table: Table, names: tuple[str, ...]) -> pd.Series:
    for name in names:
        if (cells := table.column(name)) is not None:
            return cells
    raise InputError(f"{table.name} needs a column called {', '.join(names[:-1])} or {names[-1]}.")
