"""Builds a Workload from the records of one or more files, counting every job that it skips."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from sim.io.table import TEXT, Table
from sim.model.errors import InputError
from sim.model.trace_options import Selection, Spelling
from sim.model.units import HOUR, LONGEST
from sim.model.workload import COLUMNS, Source, Workload
from sim.traces.attempts import NotedRows, one_row_each
from sim.traces.columns import DURATIONS, TIMES
from sim.traces.qos_levels import add_priorities
from sim.traces.records import NO_GPU, Records
from sim.traces.selection import anonymized, unselected

_EXAMPLES = 3
_EARLY = (
    "submitted before any job of the export had ended, so perhaps already there when it begins, "
    "kept with their recorded times; trace.since leaves them out"
)


def as_columns(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return the jobs with every native column, in its order and type."""
    return jobs.reindex(columns=list(COLUMNS)).astype(COLUMNS).reset_index(drop=True)


def assemble(
    files: Sequence[Records], name: str, layout: str, spelling: Spelling, selection: Selection
) -> Workload:
    """Merge, select and sort the jobs. The caller fills in the source's `sha256`."""
    files = sorted(files, key=lambda file: (file.rows.submit.min(), file.table.name))
    _check_clocks(files)
    attempts, clock = any(file.attempts for file in files), files[0].clock
    rows, notes = _stacked(files)
    first_end = rows.end.min() if layout == "sacct" else np.nan
    jobs = one_row_each(rows, notes, attempts=attempts) if attempts or len(files) > 1 else rows
    jobs["skip"] = jobs.skip.mask(jobs.gpus == 0, NO_GPU)
    # Selection outranks the readers' reasons, so that those count only jobs that were asked for.
    for why, out in reversed(unselected(jobs, selection, clock, spelling.timezone).items()):
        jobs["skip"] = jobs.skip.mask(out, why)
    skipped = {str(why): group.index for why, group in jobs.skip.groupby(jobs.skip, sort=False)}
    jobs = _reset_truncated(jobs[jobs.skip.isna()])

    first = jobs.submit.min()
    if first_end - first > HOUR and selection.since is None:
        notes[_EARLY] = jobs.index[jobs.submit < first_end]
    notes |= _unusual(jobs, in_order=not attempts and len(files) == 1)
    noted = {what: jobs.index.intersection(marked) for what, marked in notes.items()}
    noted = {what: marked for what, marked in noted.items() if len(marked)}
    for row in jobs.index[jobs[list(TIMES)].max(axis=1) - first > LONGEST][:1]:
        table, line = _place(files, row)
        table.stop(line, "a time is over 100 years after the first submission.")
    assumed = {text: key for file in files for text, key in file.assumed.items()}
    by_qos_name = layout == "sacct" and "priority" not in spelling.columns
    if len(jobs) and (by_qos_name or spelling.qos_priority is not None):
        text = add_priorities(jobs, spelling.qos_priority, selection.anonymize)
        assumed[text] = "trace.qos_priority"
    if len(files) > 1 and clock == "relative":
        text = "The files have no dates, so their seconds are taken to count from the same moment."
        assumed[text] = "trace.file"
    undated = clock == "relative" or jobs.empty
    table_notes = sum((file.table.noted for file in files), Counter[str]())
    source = Source(
        name="an anonymized trace" if selection.anonymize else name,
        format=layout,
        sha256="",
        origin=None if undated else datetime.fromtimestamp(_rounded(first), UTC),
        wall_clock=clock == "local",
        timezone=spelling.timezone,
        gpus=max((file.gpus for file in files if file.gpus), default=None),
        flat=files[0].flat,
        skipped={why: len(marked) for why, marked in skipped.items()},
        noted=dict(table_notes) | {what: len(marked) for what, marked in noted.items()},
        ignored_columns=tuple(dict.fromkeys(h for file in files for h in file.ignored_columns)),
        examples={
            what: [_example(files, row, selection.anonymize) for row in marked[:_EXAMPLES]]
            for what, marked in (skipped | noted).items()
        },
        assumed=[{"key": key, "text": text} for text, key in assumed.items()],
    )
    jobs = _tidy(jobs)
    return Workload(anonymized(jobs) if selection.anonymize else jobs, source)


def _check_clocks(files: Sequence[Records]) -> None:
    clocks = {file.clock: file.table.name for file in files}
    if len(clocks) > 1 and "relative" in clocks:
        raise InputError(f"{clocks['relative']} has no dates, unlike the trace's other files.")
    if len(clocks) > 1:
        raise InputError(
            f"The times in {clocks['local']} have no zone, unlike those in {clocks['absolute']}. "
            "Set trace.timezone, as in trace.timezone=Europe/Oslo."
        )


def _stacked(files: Sequence[Records]) -> tuple[pd.DataFrame, NotedRows]:
    """Concatenate the files' rows, with every column, and renumber their notes to match."""
    marks = pd.concat([pd.DataFrame(f.noted, f.rows.index) for f in files], ignore_index=True)
    notes = {what: marks.index[marked.eq(True)] for what, marked in marks.items()}
    rows = pd.concat([file.rows for file in files], ignore_index=True)
    texts = [name for name, kind in COLUMNS.items() if kind == "string"]
    for name in (*COLUMNS, "end", "held", "order", "opened", "cluster"):
        if name not in rows:
            rows[name] = pd.Series(index=rows.index, dtype=TEXT if name in texts else float)
    for name in ("running", "final"):
        rows[name] = rows[name].eq(True).astype(bool) if name in rows else False
    return rows.assign(held=rows.held.fillna(rows.duration), files=len(files)), notes


def _reset_truncated(jobs: pd.DataFrame) -> pd.DataFrame:
    """Make jobs cut by sacct --truncate arrive when the export begins, with no recorded start."""
    cut = jobs.opened.notna()
    history = {name: jobs[name].mask(cut) for name in ("start", "eligible", "runs")}
    return jobs.assign(submit=jobs.opened.fillna(jobs.submit), **history)


def _unusual(jobs: pd.DataFrame, *, in_order: bool) -> NotedRows:
    clock = jobs[[*DURATIONS, *TIMES]]
    notes = {
        "out of submit order, and sorted": (jobs.submit < jobs.submit.cummax()) & in_order,
        "with fractions of a second, which were rounded": (np.floor(clock) < clock).any(axis=1),
        "of zero duration, which need a placement and free it at once": jobs.duration < 0.5,
        "on more nodes than GPUs, given one node per GPU": jobs.nodes > jobs.gpus,
        "eligible before submission, taken as eligible at once": jobs.eligible < jobs.submit,
        "started before submission, taken as started at once": jobs.start < jobs.submit,
    }
    return {what: jobs.index[marked] for what, marked in notes.items()}


def _place(files: Sequence[Records], row: int) -> tuple[Table, int]:
    """Return the table and the line that a concatenated row came from."""
    for file in files:
        if row < len(file.rows):
            break
        row -= len(file.rows)
    return file.table, int(file.rows.index[row])


def _example(files: Sequence[Records], row: int, anonymize: bool) -> str:
    table, line = _place(files, row)
    where = f"{table.unit} {line}"
    if anonymize:
        return where
    cells = table.cells.iloc[int(np.argmax(table.cells.index == line))]
    text = "|".join("" if cell is None or cell is pd.NA else str(cell)[:80] for cell in cells)
    return f"{table.name + ', ' if len(files) > 1 else ''}{where}: {text[:300]}"


def _rounded(seconds: pd.Series) -> pd.Series:
    return np.floor(seconds + 0.5)


def _tidy(jobs: pd.DataFrame) -> pd.DataFrame:
    """Sort, round and count from the first submission."""
    jobs = jobs[list(COLUMNS)].take(np.lexsort([jobs.order.fillna(0), jobs.submit]))
    clock = [*DURATIONS, *TIMES]
    jobs[clock] = _rounded(jobs[clock])
    jobs[list(TIMES)] -= jobs.submit.min()
    jobs["nodes"] = jobs.nodes.clip(upper=jobs.gpus).mask(jobs.nodes == 0)
    for name in ("eligible", "start"):
        jobs[name] = jobs[name].clip(lower=jobs.submit)
    return as_columns(jobs)
