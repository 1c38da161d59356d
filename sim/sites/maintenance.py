"""Reads a table of planned drains: `node`, `start` and `duration`."""

from pathlib import Path

import pandas as pd

from sim.io import cells as parse
from sim.io.table import Table, read_table
from sim.model.cluster import Cluster
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.rules import Outage
from sim.model.trace_options import TraceOptions
from sim.model.workload import Source
from sim.sites import time_column

_COLUMNS = ("node", "start", "duration")


def read_maintenance(
    path: Path, cluster: Cluster, trace: Source, options: TraceOptions
) -> list[Outage]:
    """Return a drain for each node of each row, timed from the trace's first submission."""
    table = read_table(path, _COLUMNS)
    nodes, starts, lengths = (_column(table, name) for name in _COLUMNS)
    if nodes.empty:
        return []
    decimal = time_column.decimal_mark(table, [starts, lengths], options)
    offsets = time_column.offsets(table, starts, decimal, trace, options)
    seconds = parse.durations(table, lengths, decimal, unlimited=False)
    numbers = {node.name: number for number, node in enumerate(cluster.listed) if node.name}
    return [
        Outage(round(start), node, "maintenance", round(length))
        for (line, text), start, length in zip(nodes.items(), offsets, seconds, strict=True)
        for node in _nodes(text, f"{path}, {table.unit} {line}", numbers, cluster.nodes)
    ]


def _column(table: Table, name: str) -> pd.Series:
    cells = table.column(name)
    if cells is None:
        raise InputError(f"{table.name} has no column {name}. It needs node, start and duration.")
    table.refuse(cells, parse.is_blank(cells), "has no value.")
    return cells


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
