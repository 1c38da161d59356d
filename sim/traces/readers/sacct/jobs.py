"""Turns sacct's fields into a record of each attempt of each job."""

from functools import partial

import numpy as np
import pandas as pd

from sim.io import cells as parse
from sim.io import times
from sim.io.table import TEXT, Table
from sim.model.errors import InputError, some_of
from sim.model.trace_options import TraceOptions
from sim.model.units import FOREVER, HOUR, MINUTE, counted
from sim.model.workload import PARTITION_LIMIT, TIMES
from sim.traces.columns import check_sizes, check_units, chosen_cells, refuse_blanks, value_of
from sim.traces.readers.sacct import fields, tres
from sim.traces.readers.sacct.export import Export
from sim.traces.readers.sacct.fields import UnusableExport
from sim.traces.readers.sacct.requests import add_requests
from sim.traces.records import CANCELLED, ENDED_UNSTARTED, STILL_PENDING, Records

_NO_TIME = r"(?:0|429496729[45])$|1970-01-01|1969-12-31|2106-02-0[67]"
"""Slurm's marks for a missing time, as numbers and as the dates that those spell."""
_NO_LIMIT = ["partition_limit", "invalid", "4294967294"]
_ACTIVE = ["RUNN", "SUSP"]
_FINAL = ["COMP", "FAIL", "CANC", "TIME", "OUT_", "DEAD"]
"""States, by their first letters, which is all that fixed width may leave."""


def read(table: Table, options: TraceOptions) -> Records:
    _require(table, options)
    export = Export(**vars(table))
    ids = _field(table, "JobID", "JobIDRaw")
    why = "begins another header, with other fields. Give each export as a file of its own."
    Table.refuse(table, ids, ids.isin(fields.USED), why)
    steps = ids.str.match(fields.STEP)
    table.cells = export.cells = table.cells[~steps]
    if export.cells.empty and not export.unreadable:
        raise UnusableExport(f"{table.name} has no jobs{', only steps' if steps.any() else ''}.")
    records = export.parsed(lambda: _attempts(export, options))
    _state_assumptions(records, int(steps.sum()))
    export.cells = export.cells.drop(
        columns=list(fields.OPTIONAL), errors="ignore"
    )  # from examples
    return records


def _attempts(table: Table, options: TraceOptions) -> Records:
    ids = _field(table, "JobID", "JobIDRaw")
    refuse_blanks(table, ids, is_id=True)
    table.refuse(ids, ~ids.str.match(r"\d"), "is not a Slurm job id.")

    records = _timed(table, options)
    rows = records.rows
    rows["job_id"], rows["order"] = ids, _order(ids)
    rows["user"] = parse.names(_field(table, "User", "UID"))
    for name in ("Account", "Partition", "QOS", "Cluster"):
        rows[name.lower()] = parse.names(_field(table, name))
    state = _field(table, "State").str.upper().str[:4]
    started = _add_runs(records, state, options)
    asked_types = _add_resources(records, started, options)
    if options.resource == "gpu":
        add_requests(records, partial(_field, table))
        if "gpu_type" in rows:  # its owner chose partitions, whose types may differ
            has_choice = rows.partition.str.contains(",", regex=False).fillna(False).astype(bool)
            rows["gpu_type"] = rows.gpu_type.mask(has_choice, asked_types)
    chosen = chosen_cells(table, options)
    for column, cells in chosen.items():
        if column in (*TIMES, "end"):
            raise InputError(f"trace.columns.{column} does not apply to sacct's own fields.")
        rows[column] = value_of(table, column, cells, options.decimal or "point", options)
    check_sizes(table, chosen, rows)
    records.skip(~started & (state == "CANC"), CANCELLED)
    records.skip(~started & rows.end.isna(), STILL_PENDING)
    records.skip(~started, ENDED_UNSTARTED)
    records.skip(rows.gpus.isna(), "with no record of their resources")
    _handle_truncation(records, state)
    return records


def _field(table: Table, *names: str) -> pd.Series:
    """Return the first of these fields that the export has, or else blanks."""
    cells = next((table.column(name) for name in names if table.has(name)), None)
    return pd.Series("", table.cells.index, TEXT, names[0]) if cells is None else cells


def _require(table: Table, options: TraceOptions) -> None:
    counts = fields.TRES[::-1] + (("NCPUS", "AllocCPUS") if options.resource == "cpu" else ())
    counts = (options.columns["gpus"],) if "gpus" in options.columns else counts
    timing = [("Submit",), ("Start",), ("End", "Elapsed", "ElapsedRaw")]
    needs = [("JobID", "JobIDRaw"), *timing, counts]
    if missing := [names[0] for names in needs if not any(map(table.has, names))]:
        raise UnusableExport(f"{table.name} is sacct's output without {some_of(missing)}.")


def _order(ids: pd.Series) -> pd.Series:
    """Return a sort key for jobs submitted in one second: by id, then by array task."""
    job = ids.str.replace(r"(?s)^(\d{1,9}).*", r"\1", regex=True)
    task = ids.str.replace(r"(?s)^\d+(?:[_+](\d{1,6}))?.*", r"0\1", regex=True)
    return parse.numbers(job, "point") * 10**6 + parse.numbers(task, "point")


def _timed(table: Table, options: TraceOptions) -> Records:
    columns = [_field(table, name) for name in fields.TIMES]
    submit = columns[0]
    columns = [cells.mask(cells.str.match(f"(?:{_NO_TIME})"), "") for cells in columns]
    table.refuse(submit, parse.is_blank(columns[0]), "gives no time.")
    undated = submit.str.fullmatch(r"(?:[A-Za-z]+ |\d+ [A-Za-z]+ )?\d\d:\d\d(?::\d\d)?")
    why = "has no date, as under SLURM_TIME_FORMAT=relative."
    table.refuse(submit, undated, why)
    decimal = options.decimal or parse.find_decimal(table, columns)
    timed = dict(zip((*TIMES, "end"), columns, strict=True))
    check_units(table, [*timed, *options.columns], options)
    moments, clock = times.seconds(table, timed, decimal, options)
    return Records(table, pd.DataFrame(moments), clock, attempts=True)


def _length(table: Table, options: TraceOptions, name: str, raw_unit: int) -> pd.Series:
    """Parse `[D-]HH:MM:SS` or `MM:SS` as seconds, or else the field's Raw form in `raw_unit`."""
    cells = _field(table, name, f"{name}Raw")
    cells = cells.mask(cells.str.lower().isin(_NO_LIMIT), "")
    cells = cells.mask(cells == "4294967295", "unlimited")
    short = cells[cells.str.fullmatch(r"[0-5]?\d:\d\d(?:\.\d+)?")]
    cells.loc[short.index] = "0:" + short.str.replace(r"^(\d:)", r"0\1", regex=True)
    decimal = options.decimal or parse.find_decimal(table, [cells])
    seconds = parse.durations(table, cells, decimal, unlimited=name == "Timelimit")
    is_bare = ~cells.str.contains("[:A-Za-z]")
    return seconds.mask(is_bare, seconds * raw_unit).clip(upper=FOREVER)


def _add_runs(records: Records, state: pd.Series, options: TraceOptions) -> pd.Series:
    """Add how long each attempt ran, and return which rows started at all."""
    table, rows = records.table, records.rows
    elapsed, paused = (_length(table, options, name, 1) for name in ("Elapsed", "Suspended"))
    rows["time_limit"] = _length(table, options, "Timelimit", MINUTE).replace(0, np.nan)
    records.note(
        _field(table, "Timelimit", "TimelimitRaw").str.lower() == _NO_LIMIT[0], PARTITION_LIMIT
    )
    # Up to 22.05, a job that was cancelled while pending has its end as its start.
    instant = ~(elapsed > 0) & ~(rows.end > rows.start)
    unplaced = (_field(table, "AllocTRES") == "") if table.has("AllocTRES") else state == "CANC"
    expected = (state == "PEND") & ~(elapsed > 0)  # backfill's estimate of the start
    started = rows.start.notna() & ~expected & ~(instant & unplaced)
    rows["start"] = rows.start.where(started)
    records.enforces_limits = any(map(table.has, ("Elapsed", "ElapsedRaw", "Suspended")))
    has_end = table.has("End")
    rows["running"] = started & (state.isin(_ACTIVE) | (rows.end.isna() & has_end))
    rows["final"] = state.isin(_FINAL)

    latest = max(rows[["submit", "start", "end"]].max().max(), 0)
    span = rows.end.fillna(latest) - rows.start
    gap = (span - elapsed - paused.fillna(0)).where(rows.end.notna())
    shifted = (gap.abs() == HOUR) & (records.clock == "local")
    records.note(shifted, "running across a change of clocks; trace.timezone corrects the times")
    if not table.has("Suspended"):
        paused = gap.where((gap > 1) & (gap != HOUR))
    rows["duration"] = elapsed.fillna(span - paused.fillna(0)).where(started)
    why = "is before Start. If the clocks changed, export Elapsed too."
    table.refuse(_field(table, "End"), rows.duration < 0, why)
    rows["held"] = rows.duration + paused.fillna(0)
    rows["end"] = rows.end.mask(rows.running)
    if not has_end:
        rows["end"] = (rows.start + rows.held).mask(rows.running)
    return started


def _add_resources(records: Records, started: pd.Series, options: TraceOptions) -> pd.Series:
    """Returns the GPU type that each job asked for."""
    table, rows, unit = records.table, records.rows, options.resource
    asked, given = (tres.resources(table, _field(table, name)) for name in fields.TRES)
    if (given.node.iloc[-1] == 0) and given.node.iloc[:-1].min() > 0:
        why = "has no node, unlike the rest. Is the file cut short?"
        table.refuse(_field(table, "AllocTRES"), given.node == 0, why)
    rows["gpus"] = given[unit].fillna(asked[unit])
    what = f"with no AllocTRES, given the {unit.upper()}s that they asked for"
    records.note(started & given[unit].isna() & asked[unit].notna(), what)
    if unit == "cpu":
        cells = tres.expand_counts(_field(table, "AllocCPUS", "NCPUS"))
        cpus = parse.whole_numbers(table, cells, "point")
        rows["gpus"] = rows.gpus.fillna(cpus.where(cpus >= 0))
        records.flat = True
        records.assume("trace.resource", "Each CPU counts as a GPU.")
        return asked.gpu_type
    held = given.fillna(asked)
    rows["cpus"], rows["memory_gb"] = held.cpu.where(held.cpu > 0), held.memory_gb
    shards = held.shard + held.mps
    rows["shards"] = shards.where((shards > 0) & (rows.gpus == 0))
    records.note(rows.shards.notna(), "on shared GPUs, through shards or MPS")
    what = "that held more GPUs than they asked for, replayed with what they held"
    records.note(given.gpu > asked.gpu, what)
    cells = tres.expand_counts(_field(table, "NNodes", "AllocNodes"))
    nodes = value_of(table, "nodes", cells.where(started, ""), options.decimal or "point", options)
    rows["nodes"] = given.node.replace(0, np.nan).fillna(nodes).fillna(asked.node)
    if options.gpu_type == "allocated":
        rows["gpu_type"] = given.gpu_type.fillna(asked.gpu_type)
        if (given.gpu_type.notna() & asked.gpu_type.isna()).any() and given.gpu_type.nunique() > 1:
            text = "A job is held to the GPU type that it ran on, even if it asked for none."
            records.assume("trace.gpu_type", text)
    elif options.gpu_type == "requested":
        rows["gpu_type"] = asked.gpu_type
    return asked.gpu_type


def _handle_truncation(records: Records, state: pd.Series) -> None:
    """Detect sacct --truncate, which silently moves starts and ends to the period's edges."""
    rows = records.rows
    last = (rows.end == rows.end.max()) & rows.start.notna()
    early = last & (state == "TIME") & (rows.held < rows.time_limit.clip(upper=FOREVER - 1) - 5)
    if early.any() and last.sum() > 1:
        what = "a job timed out before its limit, in the export's last second."
        why = "--truncate has cut the run times short."
        records.table.stop(early.idxmax(), f"{what} {why}", UnusableExport)
    edge = rows.start.min()
    waiting = (rows.start == edge) & (rows.eligible.fillna(rows.submit) < edge - HOUR)
    if edge % MINUTE == 0 and rows.submit[waiting].nunique() > 2:
        cut = (rows.start == edge) & (rows.submit < edge)
        rows["opened"] = pd.Series(edge, rows.index).where(cut)
        records.note(
            cut,
            "already running when the export begins and cut by --truncate, which arrive then "
            "with the time that they had left and no recorded start",
        )


def _state_assumptions(records: Records, steps: int) -> None:
    table, rows = records.table, records.rows
    if steps:
        text = f"{counted(steps, 'row')} of job steps repeat their jobs' GPUs, and are left out."
        records.assume("trace", text)
    repeated = rows.job_id.duplicated(keep=False)
    restarted = parse.numbers(_field(table, "Restarts"), "point") > 0
    records.note(restarted & ~repeated, "requeued, whose earlier attempts are missing")
    if not repeated.any() and not table.has("Restarts"):
        text = "No job id repeats. Without --duplicates, sacct omits the attempts before a requeue."
        records.assume("trace", text)
    if records.clock == "local":
        text = "The times have no zone and are taken as UTC, so a change of clocks shifts jobs."
        records.assume("trace.timezone", text)
    if rows.cluster.nunique() > 1:
        records.note(rows.cluster.notna(), "from several clusters, which are replayed as one")
