"""Users who react to their waits: links that time each submission by earlier jobs.

A job's submission releases the job `submit_releases`, and its end the job `end_releases`. A job is
submitted `think` seconds after the last of its releases. One that nothing releases keeps its time
in the trace, unless it is `in_backlog`. One that `lapses` is never submitted if its turn has not
come by the trace's last submission.
"""

import numpy as np
import pandas as pd

from sim.config.assume import Assume
from sim.model.workload import Source
from sim.scenario.dependencies import ahead_of_parents
from sim.scenario.notes import Notes

_LINKS = ("submit_releases", "end_releases")


def unlinked(jobs: pd.DataFrame) -> pd.DataFrame:
    none = pd.Series(None, jobs.index, "string")
    return jobs.assign(
        submit_releases=none, end_releases=none, think=0, in_backlog=False, lapses=False
    )


def link(jobs: pd.DataFrame, source: Source, assume: Assume, notes: Notes) -> pd.DataFrame:
    """Add the links, as job ids, which stay valid while jobs are added and sorted."""
    jobs = unlinked(jobs)
    if source.has_sweeps:
        return _sweeps(jobs, assume, notes)
    if not (assume.closed_loop or assume.backlog):
        return jobs
    if nameless := int((jobs.user == "").sum()):
        notes.warnings.append(
            f"The jobs without a user ({nameless:,}) react to waits as one user in each account."
        )
    if assume.backlog:
        notes.assume(
            "assume.backlog",
            "Jobs are submitted in the trace's order, whenever that keeps running plus queued "
            f"GPUs near {assume.backlog:g} times capacity. A user with much in flight holds back.",
        )
        return jobs.assign(in_backlog=True)
    recorded = "" if jobs.start.notna().any() else " It has no starts, so its jobs had no waits."
    notes.assume(
        "assume.closed_loop",
        "A submission waits for those of the user's jobs that had ended before it in the trace, "
        f"and then for the time that the user took to think there.{recorded}",
    )
    return _closed_loop(jobs)


def _sweeps(jobs: pd.DataFrame, assume: Assume, notes: Notes) -> pd.DataFrame:
    """Submit each array when its owner's last has ended, and they have thought as in the trace."""
    for key in (key for key in ("closed_loop", "backlog") if getattr(assume, key)):
        notes.warnings.append(
            f"assume.{key} does nothing, as this trace keeps its own backlog: see trace.backlog."
        )
    if "array" not in jobs:
        return jobs
    notes.assume(
        "trace.backlog",
        "A sweep is submitted some time after its owner's last has ended. Those whose turn has "
        "not come by the end of the trace never are, and count as skipped.",
    )
    tasks = jobs[jobs["array"] != ""]
    tasks = tasks.assign(end=tasks.submit + tasks.duration)
    sweeps = tasks.groupby("array", sort=False).agg(
        {"job_id": "first", "account": "first", "user": "first", "submit": "first", "end": "max"}
    )
    by_owner = sweeps.groupby(["account", "user"])
    think = (sweeps.submit - by_owner.end.shift()).clip(lower=0).set_axis(sweeps.job_id)
    return jobs.assign(
        submit_releases=tasks.groupby("array").job_id.shift(-1),
        end_releases=tasks["array"].map(by_owner.job_id.shift(-1)).astype("string"),
        think=jobs.job_id.map(think).fillna(0).astype("int64"),
        lapses=(jobs["array"] != "").astype(bool),
    )


def _closed_loop(jobs: pd.DataFrame) -> pd.DataFrame:
    """Link jobs after Zakay and Feitelson, so that the recorded waits give the recorded times."""
    submit = jobs.submit.to_numpy()
    began = jobs.start.fillna(jobs.eligible).to_numpy("int64")
    end = np.maximum(began, submit) + jobs.duration.to_numpy()
    on_submit, on_end = np.full((2, len(jobs)), -1)
    released = submit.copy()
    for rows in jobs.groupby(["account", "user"]).indices.values():
        on_submit[rows[:-1]] = rows[1:]
        released[rows[1:]] = submit[rows[:-1]]
        after = np.maximum(np.searchsorted(submit[rows], end[rows]), np.arange(len(rows)) + 1)
        on_end[rows] = np.append(rows, -1)[after]
    on_end[ahead_of_parents(jobs)] = -1  # or a parent's submission could wait for its child
    np.maximum.at(released, on_end[on_end >= 0], end[on_end >= 0])
    return jobs.assign(
        submit_releases=jobs.job_id.array.take(on_submit, allow_fill=True),
        end_releases=jobs.job_id.array.take(on_end, allow_fill=True),
        think=submit - released,
    )


def for_engine(jobs: pd.DataFrame) -> pd.DataFrame:
    """Turn the links into row numbers, with -1 for none. Drop the columns if there is no link."""
    if not (jobs.in_backlog.any() or jobs[list(_LINKS)].notna().any(axis=None)):
        return jobs.drop(columns=[*_LINKS, "think", "in_backlog", "lapses"])
    rows = pd.Index(jobs.job_id)
    return jobs.assign(**{name: rows.get_indexer(jobs[name]) for name in _LINKS})
