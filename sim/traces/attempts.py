"""Merges a job's attempts, and its copies in overlapping files, into one row."""

from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd

from sim.io.table import TEXT
from sim.model.units import DAY
from sim.traces.records import NO_TIMES

REPEATED = "listed more than once, and counted once"
REQUEUED = "that ran more than once, replayed as one job with the attempts' total run time"
SUSPENDED = "suspended for a time, which a replay adds to their hold on the GPUs"
RUNNING = "still running when the trace ends, replayed with their run time so far"
WAITING = "requeued and not started again, replayed with their run time so far"
RESIZED = "whose attempts differ in size, replayed with the GPUs of the longest"
RENAMED = "with the id of an earlier job, told apart by a suffix such as #2"

NotedRows = dict[str, pd.Index]
"""For each note about unusual jobs, the rows to which it applies."""


def one_row_each(
    rows: pd.DataFrame, notes: NotedRows, *, attempts: bool, join: bool = True
) -> pd.DataFrame:
    """Return a row for each job, indexed by its first row. `notes` is updated to match.

    Without `join`, each attempt is a job of its own.
    """
    rows = rows.assign(held=rows.held.fillna(rows.duration))
    shared = rows.job_id.duplicated(keep=False)
    jobs = rows[~shared] if shared.any() else rows
    if attempts:
        paused = jobs[(jobs.held > jobs.duration) & jobs.skip.isna()]
        offsets = (paused.start - paused.submit).clip(lower=0)
        runs = [f"{at:.0f}+{held:.0f}" for at, held in zip(offsets, paused.held, strict=True)]
        jobs = jobs.assign(runs=pd.Series(runs, paused.index, TEXT))
        notes[SUSPENDED] = rows.index[rows.held > rows.duration]
    if shared.any():
        jobs = pd.concat([jobs, _merged(rows[shared], notes, attempts, join)]).sort_index()
    notes[RUNNING] = jobs.index[jobs.running]
    return jobs


def _merged(rows: pd.DataFrame, notes: NotedRows, attempts: bool, join: bool) -> pd.DataFrame:
    rows = rows.assign(name=rows.groupby(["job_id", "cluster"], dropna=False).ngroup())
    rows, notes[REPEATED] = _without_copies(rows, attempts)
    attempts &= join
    rows = rows.sort_values(["name", "submit", "attempt", "start"], kind="stable")
    earlier = rows.shift()
    is_new = (rows.name != earlier.name) | (not attempts)
    if attempts:  # Slurm reuses ids; a requeue is submitted as the attempt before it ends
        is_new |= (users := rows.groupby("user", dropna=False).ngroup()) != users.shift()
        is_new |= earlier.final.eq(True) & (rows.submit > earlier.end + DAY)
    rows["job"] = rows.index.to_series().where(is_new).ffill().astype("int64")
    jobs = _joined(rows, notes) if attempts else rows
    for what, marked in notes.items():
        first_rows = rows.job.reindex(marked).fillna(marked.to_series())
        notes[what] = pd.Index(first_rows, "int64").unique()
    same_id = jobs.sort_values("submit", kind="stable").groupby("job_id").cumcount() + 1
    later = same_id[same_id > 1]
    jobs.loc[later.index, "job_id"] += "#" + later.astype(TEXT)
    notes[RENAMED] = later.index
    return jobs.drop(columns=["name", "job"])


def _without_copies(rows: pd.DataFrame, attempts: bool) -> tuple[pd.DataFrame, pd.Index]:
    """Keep the most complete copy of each row. Also return the rows that had copies."""
    rows = rows.assign(usable=rows.skip.isna(), over=~rows.running)
    rows = rows.sort_values(["usable", "over", "duration", "end"], na_position="first")
    same = ["name", "submit"]
    copies = rows.duplicated([*same, "start"] if attempts else same, keep="last")
    # A job that was pending in one export has started in the next.
    copies |= rows.start.isna() & rows.duplicated(same, keep="last") & (rows.files > 1)
    kept = rows[~copies].drop(columns=["usable", "over"])
    dropped = rows.loc[copies & (rows.start.notna() | (rows.files > 1)), same]
    twice = pd.MultiIndex.from_frame(kept[same]).isin(pd.MultiIndex.from_frame(dropped))
    return kept, kept.index[twice]


def _joined(rows: pd.DataFrame, notes: NotedRows) -> pd.DataFrame:
    """Join each job's attempts. `rows` are in order, and `job` is the index of a job's first."""
    first = rows[rows.index == rows.job]
    last = rows.drop_duplicates("job", keep="last").set_index("job")
    ran = rows[rows.skip.isna()]
    never = first[~first.index.isin(ran.job)].assign(skip=lambda own: last.skip.reindex(own.index))
    if ran.empty:
        return never
    by_job = ran.groupby("job")
    jobs = ran.loc[by_job.duration.idxmax()].set_index("job", drop=False).rename_axis(None)
    jobs["submit"], jobs["eligible"], jobs["opened"] = first.submit, first.eligible, first.opened
    jobs["start"], jobs["duration"] = by_job.start.min(), by_job.duration.sum()
    jobs["end"], jobs["running"] = last.end, last.running
    eventful = (by_job.size() > 1) | (by_job.held.sum() > jobs.duration)
    jobs["runs"] = _runs_column(ran[ran.job.map(eventful).astype(bool)], first.submit)
    notes[REQUEUED] = jobs.index[by_job.size() > 1]
    notes[RESIZED] = jobs.index[by_job.gpus.nunique() > 1]
    pending = last.start.isna() & last.end.isna() & ~last.skip.isin([NO_TIMES])
    notes[WAITING] = jobs.index.intersection(last.index[pending])
    return pd.concat([jobs, never.astype(jobs.dtypes)]) if len(never) else jobs


def _runs_column(ran: pd.DataFrame, submit: pd.Series) -> pd.Series:
    """Spell each job's attempts as `OFFSET+LENGTH` pairs."""
    offsets = np.round(ran.start - ran.job.map(submit)).fillna(0)
    spans = zip(ran.job.tolist(), offsets.tolist(), ran.held.round().tolist(), strict=True)
    runs = {}
    for job, attempts in groupby(spans, itemgetter(0)):
        free, spelled = 0.0, []
        for _, offset, length in attempts:
            offset = max(free, offset)  # a clock that was put back must not cause an overlap
            spelled.append(f"{offset:.0f}+{length:.0f}")
            free = offset + length
        runs[job] = " ".join(spelled)
    return pd.Series(runs, dtype=TEXT)
