"""From the records of one or more files to a Workload, counting what becomes of each job."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from sim.io.table import TEXT
from sim.model.errors import InputError
from sim.model.trace_options import Selection, Spelling
from sim.model.units import HOUR, LONGEST
from sim.model.workload import COLUMNS, Source, Workload
from sim.traces import choosing
from sim.traces.columns import DURATIONS, TIMES
from sim.traces.joining import Marks, one_row_each
from sim.traces.records import NO_GPU, Records

_EXAMPLES = 3
_EARLY = (
    "submitted before any job of the export had ended, so perhaps already there when it begins, "
    "kept with their recorded times; trace.since leaves them out"
)


def as_columns(jobs: pd.DataFrame) -> pd.DataFrame:
    """Every native column, in its order and type."""
    return jobs.reindex(columns=list(COLUMNS)).astype(COLUMNS).reset_index(drop=True)


def assemble(
    files: Sequence[Records],
    name: str,
    layout: str,
    sha256: str,
    spelling: Spelling,
    selection: Selection,
) -> Workload:
    files = sorted(files, key=lambda file: (file.rows.submit.min(), file.table.name))
    _check_clocks(files)
    attempts, clock = any(file.attempts for file in files), files[0].clock
    rows, odd = _stacked(files)
    opening = rows.end.min() if layout == "sacct" else np.nan
    jobs = one_row_each(rows, odd, attempts=attempts) if attempts or len(files) > 1 else rows
    jobs["skip"] = jobs.skip.mask(jobs.gpus == 0, NO_GPU)
    # These reasons come first, so that the readers' own count only jobs that the user asked for.
    for why, out in reversed(
        choosing.unselected(jobs, selection, clock, spelling.timezone).items()
    ):
        jobs["skip"] = jobs.skip.mask(out, why)
    skipped = {str(why): group.index for why, group in jobs.skip.groupby(jobs.skip, sort=False)}
    jobs = _cut_to_opening(jobs[jobs.skip.isna()])

    first = jobs.submit.min()
    if opening - first > HOUR and selection.since is None:
        odd[_EARLY] = jobs.index[jobs.submit < opening]
    odd |= _oddities(jobs, in_order=not attempts and len(files) == 1)
    noted = {what: jobs.index.intersection(marked) for what, marked in odd.items()}
    noted = {what: marked for what, marked in noted.items() if len(marked)}
    _check_span(files, jobs)
    assumed = list({one["text"]: one for file in files for one in file.assumed}.values())
    assumed += _add_priorities(jobs, layout, spelling, hidden=selection.anonymize)
    if len(files) > 1 and clock == "relative":
        text = "The files have no dates, so their seconds are taken to count from the same moment."
        assumed.append({"key": "trace.file", "text": text})
    source = Source(
        name="an anonymized trace" if selection.anonymize else name,
        format=layout,
        sha256=sha256,
        origin=None if clock == "relative" or jobs.empty else _date(first),
        wall_clock=clock == "local",
        timezone=spelling.timezone,
        gpus=max((file.gpus for file in files if file.gpus), default=None),
        flat=files[0].flat,
        skipped={why: len(marked) for why, marked in skipped.items()},
        noted=_table_notes(files) | {what: len(marked) for what, marked in noted.items()},
        ignored_columns=tuple(dict.fromkeys(h for file in files for h in file.ignored_columns)),
        examples={
            what: [_example(files, row, selection.anonymize) for row in marked[:_EXAMPLES]]
            for what, marked in (skipped | noted).items()
        },
        assumed=assumed,
    )
    jobs = _tidy(jobs)
    return Workload(choosing.anonymized(jobs) if selection.anonymize else jobs, source)


def _check_clocks(files: Sequence[Records]) -> None:
    clocks = {file.clock: file.table.name for file in files}
    if len(clocks) > 1 and "relative" in clocks:
        raise InputError(f"{clocks['relative']} has no dates, unlike the trace's other files.")
    if len(clocks) > 1:
        raise InputError(
            f"The times in {clocks['local']} have no zone, unlike those in {clocks['absolute']}. "
            "Set trace.timezone, as in trace.timezone=Europe/Oslo."
        )


def _stacked(files: Sequence[Records]) -> tuple[pd.DataFrame, Marks]:
    """All rows with all columns, numbered from 0; and the readers' remarks under those numbers."""
    odd: Marks = {}
    offset = 0
    for file in files:
        for what, marked in file.odd.items():
            found = pd.Index(np.flatnonzero(marked) + offset)
            odd[what] = odd[what].append(found) if what in odd else found
        offset += len(file.rows)
    rows = pd.concat([file.rows for file in files], ignore_index=True)
    texts = [name for name, kind in COLUMNS.items() if kind == "string"]
    for name in (*COLUMNS, "end", "held", "order", "opened", "cluster"):
        if name not in rows:
            rows[name] = pd.Series(index=rows.index, dtype=TEXT if name in texts else float)
    for name in ("running", "final"):
        rows[name] = rows[name].eq(True).astype(bool) if name in rows else False
    return rows.assign(held=rows.held.fillna(rows.duration), files=len(files)), odd


def _cut_to_opening(jobs: pd.DataFrame) -> pd.DataFrame:
    """A job whose start was cut off arrives when the trace opens, and has no recorded history."""
    cut = jobs.opened.notna()
    history = {name: jobs[name].mask(cut) for name in ("start", "eligible", "runs")}
    return jobs.assign(submit=jobs.opened.fillna(jobs.submit), **history)


def _oddities(jobs: pd.DataFrame, *, in_order: bool) -> Marks:
    clock = jobs[[*DURATIONS, *TIMES]]
    odd = {
        "out of submit order, and sorted": (jobs.submit < jobs.submit.cummax()) & in_order,
        "with fractions of a second, which were rounded": (np.floor(clock) < clock).any(axis=1),
        "of zero duration, which need a placement and free it at once": jobs.duration < 0.5,
        "on more nodes than GPUs, given one node per GPU": jobs.nodes > jobs.gpus,
        "eligible before submission, taken as eligible at once": jobs.eligible < jobs.submit,
        "started before submission, taken as started at once": jobs.start < jobs.submit,
    }
    return {what: jobs.index[marked] for what, marked in odd.items()}


def _check_span(files: Sequence[Records], jobs: pd.DataFrame) -> None:
    latest = jobs[list(TIMES)].max(axis=1)
    for row in jobs.index[latest - jobs.submit.min() > LONGEST][:1]:
        file, line = _place(files, row)
        file.table.stop(line, "a time is over 100 years after the first submission.")


def _add_priorities(
    jobs: pd.DataFrame, layout: str, spelling: Spelling, *, hidden: bool
) -> list[dict[str, str]]:
    """Slurm's own Priority is no level: it is what age and fair share came to at one moment."""
    levels = spelling.qos_priority
    by_name = layout == "sacct" and "priority" not in spelling.columns
    if jobs.empty or (levels is None and not by_name):
        return []
    if found := choosing.qos_priorities(jobs.qos, levels):
        jobs["priority"], text = found
        text = text.partition(":")[0] + "." if hidden else text
    else:
        text = "Nothing tells one QOS's level from another's, and Slurm's Priority is not a level."
    return [{"key": "trace.qos_priority", "text": text}]


def _table_notes(files: Sequence[Records]) -> dict[str, int]:
    kinds = dict.fromkeys(what for file in files for what in file.table.noted)
    return {what: sum(file.table.noted.get(what, 0) for file in files) for what in kinds}


def _place(files: Sequence[Records], row: int) -> tuple[Records, int]:
    for file in files:
        if row < len(file.rows):
            break
        row -= len(file.rows)
    return file, int(file.rows.index[row])


def _example(files: Sequence[Records], row: int, hidden: bool) -> str:
    file, line = _place(files, row)
    where = f"{file.table.unit} {line}"
    if hidden:
        return where
    cells = file.table.cells.iloc[int(np.argmax(file.table.cells.index == line))]
    text = "|".join("" if cell is None or cell is pd.NA else str(cell)[:80] for cell in cells)
    return f"{file.table.name + ', ' if len(files) > 1 else ''}{where}: {text[:300]}"


def _rounded(seconds: pd.Series) -> pd.Series:
    return np.floor(seconds + 0.5)


def _date(seconds: float) -> datetime:
    return datetime.fromtimestamp(_rounded(seconds), UTC)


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
