"""Parses a table's cells as native columns, given the header of each column."""

from collections.abc import Collection, Mapping

import pandas as pd

from sim.io import cells as parse
from sim.io import times
from sim.io.column_units import durations_in
from sim.io.table import Table
from sim.model.errors import InputError, some_of, suggest
from sim.model.trace_options import TraceOptions
from sim.model.units import LONGEST
from sim.model.workload import DURATIONS, EXCLUSIVES, KINDS, TIMES
from sim.traces.records import NEVER_STARTED, Content, Records

MAX_GPUS = 10**9
_SIGNED = ("priority", "nice")
_COUNTS = ("nodes", "gpus_per_worker", "cpus", "shards", "min_gpus", "max_gpus", *_SIGNED)
_AMOUNTS = ("gpus", "gpu_fraction", "memory_gb")
_NUMERIC = (*_COUNTS, *_AMOUNTS, *DURATIONS, *TIMES, "end")
_FLAGS = ("preemptible", "resumable")
_MOMENTS = (*TIMES, "end")
_RUNS = r"\d{1,10}\+\d{1,10}(?: +\d{1,10}\+\d{1,10})*"


def read_columns(
    content: Content, name: str, headers: Mapping[str, str], unused: tuple[str, ...] = ()
) -> Records:
    """Read a table with a row for each job. Without a duration, it is end minus start."""
    table, chosen = content.table, content.options.columns
    headers = {**headers, **chosen}
    if "end" in chosen and "duration" not in chosen:
        headers.pop("duration", None)
    timed = ("duration",) if "duration" in headers else ("start", "end")
    needed = ("job_id", "submit", *timed, "gpus")
    text = chosen_cells(table, content.options)
    require(table, name, {column: headers.get(column, column) for column in needed})
    for column, header in headers.items():
        if column not in text and (cells := table.column(header)) is not None:
            text[column] = cells
    refuse_blanks(table, text["job_id"], is_id=True)
    check_ids(table, text["job_id"])
    for column in ("submit", "duration", "gpus"):
        if column in text:
            refuse_blanks(table, text[column])
    records = Records(table, *values_of(table, text, content.options))
    rows = records.rows
    for column in {"gpu_fraction", "shards"}.intersection(text):
        why = "is for a job that shares a GPU, whose gpus must be 0."
        table.refuse(text[column], (rows[column] > 0) & (rows.gpus > 0), why)
    part_fractions(rows)
    if "gpus_per_worker" in text:
        left_over = rows.gpus % rows.gpus_per_worker
        table.refuse(text["gpus_per_worker"], left_over > 0, "does not divide the job's GPUs.")
    check_sizes(table, text, rows)
    if "duration" not in text:
        rows["duration"] = rows.end - rows.start
        records.skip(rows.start.isna(), NEVER_STARTED)
        records.skip(rows.end.isna(), "with no end time")
        records.skip(rows.duration < 0, "that end before they start")
    records.ignore_all_but(*headers.values(), *unused)
    return records


def check_sizes(table: Table, text: Mapping[str, pd.Series], rows: pd.DataFrame) -> None:
    """An elastic job's range must hold its own size, at which its duration was measured."""
    for column in [name for name in ("min_gpus", "max_gpus") if name in text]:
        cells, bound = text[column], rows[column]
        table.refuse(cells, (bound > 0) & (rows.gpus == 0), "is for a job that has whole GPUs.")
        if column == "min_gpus":
            table.refuse(cells, (bound == 0) & (rows.gpus > 0), "must be at least 1.")
            table.refuse(cells, bound > rows.gpus, "is more than the job's gpus.")
        else:
            table.refuse(cells, bound < rows.gpus, "is less than the job's gpus.")


def chosen_cells(table: Table, options: TraceOptions) -> dict[str, pd.Series]:
    """Return the columns that `trace.columns` names."""
    text = {}
    for column, header in options.columns.items():
        if (cells := table.column(header)) is None:
            raise InputError(
                f"trace.columns.{column}={header}, but {table.name} has no such column. "
                f"{suggest(header, table.headers())}"
            )
        text[column] = cells
    return text


def require(table: Table, name: str, needed: Mapping[str, str]) -> None:
    """Refuse a table that has no rows, or lacks one of the headers that the format needs."""
    if missing := {column: header for column, header in needed.items() if not table.has(header)}:
        found = some_of((repr(header[:30]) for header in table.headers()), 12)
        raise InputError(
            f"{table.name} has no column {' or '.join(missing.values())}. The {name} format needs "
            f"{', '.join(needed.values())}; this file has {found or 'no header'}. Name yours with "
            f"trace.columns.{next(iter(missing))}=HEADER or, if the file has no header, list its "
            "columns in trace.fields=[...]."
        )
    if table.cells.empty:
        raise InputError(f"{table.name} has a header but no jobs.")


def refuse_blanks(table: Table, cells: pd.Series, *, is_id: bool = False) -> None:
    """Refuse a missing value. An id may be a word such as `none`, which elsewhere is a blank."""
    table.refuse(cells, cells == "" if is_id else parse.is_blank(cells), "has no value.")


def check_ids(table: Table, ids: pd.Series) -> None:
    totals = ids.iloc[-1:].str.fullmatch(r"(?i)(grand )?(totals?|sum):?")
    table.refuse(ids.iloc[-1:], totals, "looks like a row of totals, not a job. Delete it.")
    if (repeats := ids.duplicated()).any():
        earlier = ids.index[ids == ids[repeats].iloc[0]][0]
        table.refuse(ids, repeats, f"is already used on {table.unit} {earlier}.")


def values_of(
    table: Table, text: Mapping[str, pd.Series], options: TraceOptions
) -> tuple[pd.DataFrame, times.Clock]:
    """Parse every column. Also return the clock that the times are on."""
    numeric = [cells for name, cells in text.items() if name in _NUMERIC]
    decimal = options.decimal or parse.find_decimal(table, numeric)
    check_units(table, text, options)
    timed = {column: text[column] for column in _MOMENTS if column in text}
    values, clock = times.seconds(table, timed, decimal, options)
    for column, cells in text.items():
        if column not in _MOMENTS:
            values[column] = value_of(table, column, cells, decimal, options)
    return pd.DataFrame(values), clock


def check_units(table: Table, columns: Collection[str], options: TraceOptions) -> None:
    """Refuse a key of `trace.units` that is for none of the columns which are read."""
    for column in sorted(options.units.keys() - set(columns)):
        raise InputError(
            f"trace.units.{column} is set, but applies to no column of {table.name}. Name one "
            f"with trace.columns.{column}=HEADER."
        )


def value_of(
    table: Table, column: str, cells: pd.Series, decimal: str, options: TraceOptions
) -> pd.Series:
    if column in _COUNTS:
        counts = parse.whole_numbers(table, cells, decimal)
        return counts if column in _SIGNED else _in_range(table, cells, counts)
    if column in _AMOUNTS:
        return _amounts(table, column, cells, decimal)
    if column == "exclusive":
        named = cells.str.lower().where(cells.str.lower().isin(EXCLUSIVES))
        expected = f"{', '.join(EXCLUSIVES)}, true or false"
        is_set = parse.flags(table, cells.mask(named.notna(), ""), expected)
        return named.mask(is_set.fillna(False), "node")
    if column in DURATIONS:
        return durations_in(table, column, cells, decimal, options)
    if column in _FLAGS:
        return parse.flags(table, cells)
    if column == "kind":
        kinds = cells.str.lower().mask(parse.is_blank(cells))
        table.refuse(cells, kinds.notna() & ~kinds.isin(KINDS), "is not batch or interactive.")
        return kinds
    if column == "runs":
        return _runs(table, cells)
    return parse.names(cells)


def _in_range(table: Table, cells: pd.Series, values: pd.Series) -> pd.Series:
    table.refuse(cells, values < 0, "is negative.")
    table.refuse(cells, values > MAX_GPUS, "is too large.")
    return values


def _amounts(table: Table, column: str, cells: pd.Series, decimal: str) -> pd.Series:
    values = parse.numbers(cells, decimal)
    parse.refuse_unread(table, cells, values, "is not a number.")
    _in_range(table, cells, values)
    if column == "gpus":
        why = "is not a whole number, or a part of one GPU."
        table.refuse(cells, (values > 1) & (values % 1 > 0), why)
    elif column == "gpu_fraction":
        table.refuse(cells, values >= 1, "is not a part of one GPU, like 0.25.")
    return values


def part_fractions(rows: pd.DataFrame) -> None:
    """Move each `gpus` that is a part of one to `gpu_fraction`."""
    if (partial := rows.gpus % 1 > 0).any():
        rows["gpu_fraction"] = rows.gpus.where(partial, rows.get("gpu_fraction"))
        rows["gpus"] = rows.gpus.mask(partial, 0)


def _runs(table: Table, cells: pd.Series) -> pd.Series:
    given = cells[~parse.is_blank(cells)]
    table.refuse(given, ~given.str.fullmatch(_RUNS), "is not pairs of seconds like 10+40 171+300.")
    table.refuse(given, ~given.map(_in_order).astype(bool), "has runs that overlap or never end.")
    return given.str.replace(" +", " ", regex=True).reindex(cells.index)


def _in_order(runs: str) -> bool:
    free = 0
    for attempt in runs.split():
        offset, length = map(int, attempt.split("+"))
        if offset < free:
            return False
        free = offset + length
    return free <= LONGEST
