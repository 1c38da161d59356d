"""Reads a table of planned drains: `node`, `start` and `duration`."""

from pathlib import Path

import pandas as pd

from sim.io import cells as parse
from sim.io import times
from sim.io.bare_times import SPREADSHEET_DAYS
from sim.io.table import Table, read_table
from sim.model.cluster import Cluster
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.rules import Outage
from sim.model.trace_options import DATE_ORDERS, TraceOptions
from sim.model.units import seconds_in
from sim.model.workload import Source

_COLUMNS = ("node", "start", "duration")


def read_maintenance(
    path: Path, cluster: Cluster, trace: Source, options: TraceOptions
) -> list[Outage]:
    """Return a drain for each node of each row, timed from the trace's first submission."""
    table = read_table(path, _COLUMNS)
    nodes, starts, lengths = (_column(table, name) for name in _COLUMNS)
    if nodes.empty:
        return []
    decimal = _decimal(table, [starts, lengths], options)
    options = options.replace(timezone=trace.timezone, units=_date_order(options))
    offsets = _starts(table, starts, decimal, trace, options)
    seconds = parse.durations(table, lengths, decimal, unlimited=False)
    numbers = {node.name: number for number, node in enumerate(cluster.listed) if node.name}
    return [
        Outage(round(start), node, "maintenance", round(length))
        for (line, text), start, length in zip(nodes.items(), offsets, seconds, strict=True)
        for node in _nodes(text, f"{path}, {table.unit} {line}", numbers, cluster.nodes)
    ]


def _date_order(options: TraceOptions) -> dict[str, str]:
    """Of the trace's units, keep only the order of its dates, which this file shares."""
    order = options.units.get("submit")
    return {"submit": order} if order in DATE_ORDERS else {}


def _column(table: Table, name: str) -> pd.Series:
    cells = table.column(name)
    if cells is None:
        raise InputError(f"{table.name} has no column {name}. It needs node, start and duration.")
    table.refuse(cells, parse.is_blank(cells), "has no value.")
    return cells


def _decimal(table: Table, columns: list[pd.Series], options: TraceOptions) -> str:
    """Find this file's own decimal mark. `trace.decimal` settles only an ambiguous file."""
    try:
        return parse.find_decimal(table, columns)
    except InputError:
        if options.decimal is None:
            raise
        return options.decimal


def _starts(
    table: Table, cells: pd.Series, decimal: str, trace: Source, options: TraceOptions
) -> pd.Series:
    bare = parse.numbers(cells, decimal)
    day_number = bare.between(*SPREADSHEET_DAYS) & (bare % 1 > 0)
    why = "could be a date or seconds. Write it like 2024-03-01 09:30, or with a unit, like 90s."
    table.refuse(cells, day_number | cells.str.fullmatch(r"20\d\d[01]\d[0-3]\d"), why)
    offsets = cells.map(seconds_in).astype(float)  # those with a unit, like 3d
    offsets = offsets.fillna(bare.where(bare <= 10**8))
    table.refuse(cells, offsets < 0, "is negative.")
    dates = cells[offsets.isna()]
    if dates.empty:
        return offsets
    found, clock = times.seconds(table, {"submit": dates}, decimal, options)
    line, first = dates.index[0], f"start {dates.iloc[0]!r}"
    if trace.origin is None:
        why = "is a date, but the trace has none. Write seconds from the first submission."
        table.stop(line, f"{first} {why}")
    if (clock == "local") != trace.wall_clock:
        zone = f"has {'a' if trace.wall_clock else 'no'} time zone, unlike the trace's times."
        table.stop(line, f"{first} {zone} Set trace.timezone, as in trace.timezone=Europe/Oslo.")
    return offsets.fillna(found["submit"] - trace.origin.timestamp())


def _nodes(text: str, where: str, numbers: dict[str, int], count: int) -> list[int]:
    """Return the nodes in a list of names or numbers, with ranges as in `gpu[01-04]` or `[0-3]`."""
    found = []
    for name in expand_hosts(text, where):
        number = name.removesuffix(".0")
        is_number = number.isdecimal() and len(number) < 9 and int(number) < count
        if name not in numbers and not is_number:
            hint = f"Give a number from 0 to {count - 1}{', or a name' * bool(numbers)}."
            raise InputError(f"{where}: the cluster has no node {name}. {hint}")
        found.append(numbers[name] if name in numbers else int(number))
    return found
