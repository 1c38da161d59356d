"""Finds the rows whose values no real job has, and those that deserve a second look.

Real logs overrun their limits by up to half a day, and have jobs that last or wait for months.
Every bound here leaves those alone.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sim.model.units import DAY, HOUR, WEEK, counted, human_time
from sim.traces.records import Records, are_few

_YEAR = 366 * DAY

RUNAWAY = "recorded as running far past their time limit, as runaway records are"
ENDLESS = "recorded as running for months with no time limit, as runaway records are"
YEARS_LONG = "with a run time of over a year, which may be a date or a runaway record"
STRAY = "submitted over five years from the rest of the trace"
LATE = "that started or became eligible over five years after submission"
HUGE = "with a number of GPUs that no real job has"
IMPLAUSIBLE = (RUNAWAY, ENDLESS, YEARS_LONG, STRAY, LATE, HUGE)
"""Reasons to skip a job. The others below are only remarks."""
OVERRUN = "that ran well past their time limit, replayed in full"
LONG = "that ran for over 30 days, replayed in full"
DISTANT = "submitted over a year from the rest of the trace, which stretches its span"
LARGE = "over 30 times as large as the rest"
DOUBTS = (*IMPLAUSIBLE, OVERRUN, LONG, DISTANT, LARGE)


def doubtful(rows: pd.DataFrame, files: Sequence[Records]) -> dict[str, pd.Index]:
    """Return the rows to which each of DOUBTS applies. A row has at most one."""
    submits = rows.submit.to_numpy(float)
    numbers = ["submit", "eligible", "start", "duration", "held", "time_limit", "gpus", "nodes"]
    jobs = rows[[*numbers, "running"]].astype(dict.fromkeys(numbers, float))
    jobs = jobs[rows.skip.isna().to_numpy() & (jobs.gpus > 0)]
    if jobs.empty:
        return {}
    marks = _run_times(jobs, all(file.enforces_limits for file in files))
    marks[LATE] = np.fmax(jobs.start, jobs.eligible) - jobs.submit > 5 * _YEAR
    for what, gap in ((STRAY, 5 * _YEAR), (DISTANT, _YEAR)):
        marks[what] = ~jobs.submit.between(*_middle_stretch(submits, gap))
    marks[STRAY] &= are_few(marks[STRAY].sum(), len(rows))
    if not any(file.flat or file.gpus for file in files):
        sizes = np.log(jobs.gpus)  # negated below, so that of two halves the smaller is usual
        largest = -_middle_stretch(-np.asarray(sizes), np.log(30))[0]
        marks[LARGE] = (jobs.gpus > 1000) & (sizes > largest)
        too_many = (jobs.gpus > 10**6) | (jobs.gpus > 256 * jobs.nodes.where(jobs.nodes > 0))
        marks[HUGE] = too_many | (marks[LARGE] & (jobs.gpus > 50_000))
    found, taken = {}, pd.Series(False, jobs.index)
    for what in DOUBTS:
        if what in marks and (new := marks[what] & ~taken).any():
            found[what], taken = jobs.index[new], taken | new
    return found


def _run_times(jobs: pd.DataFrame, enforced: bool) -> dict[str, pd.Series]:
    run, limit = jobs.duration, jobs.time_limit.where(jobs.time_limit < _YEAR - DAY)
    past = run - limit > np.maximum(HOUR, limit / 10)
    far_past = run - limit > np.minimum(limit + 12 * HOUR, WEEK)
    finished = ~jobs.running
    # Where jobs commonly finish past their limits, the site lets them (Slurm's OverTimeLimit).
    is_strict = enforced and (past & finished).sum() <= max(5, finished.sum() / 10)
    for_months = limit.isna() & (run > 90 * DAY)
    longest = run[finished & ~for_months & ~far_past].max()
    outlasts = enforced | jobs.running | (run > jobs.submit.max() - jobs.submit.min())
    return {
        RUNAWAY: far_past & is_strict,
        ENDLESS: for_months & (run > 5 * longest) & enforced,
        YEARS_LONG: np.fmax(run, jobs.held) > _YEAR,
        OVERRUN: past if enforced else far_past,
        LONG: limit.isna() & (run > 30 * DAY) & outlasts,
    }


def _middle_stretch(values: np.ndarray, gap: float) -> tuple[float, float]:
    """Return the least and the greatest value that no wider gap parts from the median."""
    values = np.sort(values)
    stretch = np.cumsum(np.diff(values, prepend=values[0]) > gap)
    middle = values[stretch == stretch[len(values) // 2]]
    return middle[0], middle[-1]


def evidence(job: pd.Series, what: str, dated: bool) -> str:
    """Return the values for which a job is in doubt."""
    if what in (HUGE, LARGE):
        nodes = f" on {counted(int(job.nodes), 'node')}" if pd.notna(job.nodes) else ""
        return f"has {counted(int(job.gpus), 'GPU')}{nodes}"
    if what in (STRAY, DISTANT):
        when = f"on {np.datetime64(int(job.submit), 's').astype('M8[D]')}"
        return f"was submitted {when if dated else f'at second {job.submit:,.0f}'}"
    if what == LATE:
        return f"waited {human_time(np.fmax(job.start, job.eligible) - job.submit)}"
    limit = f" with a limit of {human_time(job.time_limit)}" if job.time_limit < _YEAR else ""
    return f"ran {human_time(np.fmax(job.duration, job.held))}{limit}"
