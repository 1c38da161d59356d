"""How closely a replay reproduces a trace's recorded waits. See docs/reference/validation.md."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sim.analysis import recorded_waits, timeline
from sim.analysis.inference.record import middle_of
from sim.analysis.run_data import RunData
from sim.analysis.statistics import mean, percentile, share
from sim.analysis.timeline import Steps
from sim.model.units import DAY, HOUR, MINUTE, WEEK
from sim.store.run import Run

CLOSE, ROUGH, FAR = "close", "rough", "far"
SIDES = ["recorded", "simulated"]
GROUPINGS = ("size", "account", "period")

CLOSE_TOTAL = 0.15
"""Two versions of real Slurm differ by up to 9% in their mean wait on the same jobs."""
ROUGH_FACTOR = 2
CLOSE_GROUPS, ROUGH_GROUPS = 0.25, 0.5
CLOSE_UTILIZATION, ROUGH_UTILIZATION = 0.03, 0.1
NOISE_S = 3
"""A real scheduler takes about this long to start a job that has room."""
QUEUED_S, LEAST_QUEUED = 30, 20
"""A trace tests a policy only if at least LEAST_QUEUED jobs waited longer than QUEUED_S."""

_PERIODS_S = (10, 30, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 4 * WEEK)
_MOST_PERIODS, _JOBS_PER_PERIOD = 31, 10


class Agreement:
    """Compares a replay with the record, on the jobs that both measure, and grades it."""

    def __init__(self, recorded: Run, simulated: Run) -> None:
        self.runs = {"recorded": RunData(recorded), "simulated": RunData(simulated)}
        theirs, ours = (_net_waits(data, side) for side, data in self.runs.items())
        jobs = theirs.join(ours.simulated, how="inner")
        self.left_out = len(theirs.index.symmetric_difference(ours.index))
        span_s = int(jobs.submit.max() - jobs.submit.min()) if len(jobs) else 0
        most = min(_MOST_PERIODS, 1 + len(jobs) // _JOBS_PER_PERIOD)
        self.period_s = next((s for s in _PERIODS_S if span_s < s * most), 52 * WEEK)
        self.jobs = jobs.assign(period=jobs.submit - jobs.submit % self.period_s)
        self.queued = (jobs[SIDES] > QUEUED_S).sum()
        self.checks = self._checks()

    def by(self, grouping: str) -> pd.DataFrame:
        """Each group's count of jobs, and its recorded and simulated mean wait."""
        groups = self.jobs.groupby(grouping, observed=True)
        return groups[SIDES].mean().assign(jobs=groups.size())

    def table(self) -> pd.DataFrame:
        """The checks and the verdict, as in validation.parquet."""
        return self.checks.reset_index().assign(verdict=self.verdict)

    def _checks(self) -> pd.DataFrame:
        """A graded row for each check. `error` is relative, but a difference for utilization."""
        both, rows = self.jobs[SIDES], []
        for name, (real, ours) in {
            "wait_mean_s": both.mean(),
            "wait_p50_s": both.median(),
            "wait_p90_s": both.quantile(0.9),
        }.items():
            rows.append(
                (name, real, ours, share(ours - real, real), grade_total(real, ours, NOISE_S))
            )
        real, ours = map(_share_held, self.runs.values())
        grade = _grade(abs(ours - real), CLOSE_UTILIZATION, ROUGH_UTILIZATION)
        rows.append(("utilization", real, ours, ours - real, grade))
        for grouping in GROUPINGS:
            if len(means := self.by(grouping)) > 1:
                gap_s = np.average((means.simulated - means.recorded).abs(), weights=means.jobs)
                error = share(gap_s, both.recorded.mean())
                grade = CLOSE if gap_s <= NOISE_S else grade_groups(error)
                rows.append((f"wait_by_{grouping}", np.nan, np.nan, error, grade))
        return pd.DataFrame(rows, columns=["check", *SIDES, "error", "grade"]).set_index("check")

    @property
    def verdict(self) -> str:
        """`untested`, `poor`, `rough`, `fair` or `good`. The median, often 0, is ignored."""
        if self.queued.max() < LEAST_QUEUED:
            return "untested"
        totals = set(self.checks.grade[["wait_mean_s", "wait_p90_s", "utilization"]])
        if totals != {CLOSE}:
            return "poor" if FAR in totals else "rough"
        return "fair" if self.missed_groupings() else "good"

    def missed_groupings(self) -> list[str]:
        grades = self.checks.grade
        return [by for by in GROUPINGS if grades.get(f"wait_by_{by}", CLOSE) != CLOSE]

    def yardstick(self) -> pd.DataFrame:
        """On the second half of the jobs, the errors of `replay` and of `repeating` the first."""
        real, ours = (_net_waits(_unwarmed(data.run), side) for side, data in self.runs.items())
        is_late = real.submit >= middle_of(real.submit)
        late = real[is_late].join(ours.simulated, how="inner")
        waits = {"replay": late.simulated, "repeating": real.recorded[~is_late]}
        measures: dict[str, Any] = {
            "wait_mean_s": mean,
            "wait_p90_s": partial(percentile, percent=90),
        }
        errors = {
            name: [
                share(of(own) - of(late.recorded), of(late.recorded)) for of in measures.values()
            ]
            for name, own in waits.items()
        }
        return pd.DataFrame(errors, list(measures))

    def waiting(self) -> pd.Series:
        """The compared jobs' recorded seconds of waiting, by cause."""
        data = self.runs["recorded"]
        return recorded_waits.by_job(data, self.jobs.index.to_series()).sum()

    def alike_share(self) -> float:
        """The share of jobs whose recorded and simulated waits are close."""
        gap = (self.jobs.simulated - self.jobs.recorded).abs()
        return float((gap <= np.maximum(NOISE_S, CLOSE_TOTAL * self.jobs.recorded)).mean())

    def idle_waiting(self) -> dict[str, float]:
        """For each side, the share of its waiting during which enough GPUs were idle for the job.

        Only waits for a first start count. A large share in the record alone shows that something
        other than a lack of GPUs held jobs back.
        """
        shares = {}
        for side, data in self.runs.items():
            held, jobs, idle_s = data.held, data.run.jobs, 0.0
            jobs = jobs[jobs.job_id.isin(self.jobs.index)].dropna(subset="start")
            for gpus, own in jobs.groupby("gpus"):
                room = held.levels[:-1] + gpus <= data.capacity
                steps = Steps(held.times[:-1], held.times[1:], room)
                idle_s += (steps.area(own.start) - steps.area(own.eligible)).sum()
            shares[side] = share(idle_s, (jobs.start - jobs.eligible).sum())
        return shares


def against_record(run: Run, trace: pd.DataFrame) -> dict[str, Any] | None:
    """The recorded and the replayed waits for a first start, of measured jobs with both."""
    real = trace[trace.start.notna()]
    if real.empty:
        return None
    jobs = run.jobs[run.jobs.measured & run.jobs.part_of.isna()]
    rows = timeline.rows_of(jobs.job_id, real)
    if not (rows >= 0).any():
        return None
    start, submit, hold = timeline.floats(
        jobs[rows >= 0], "start", "submit", "hold", missing=run.info["end_s"]
    )
    waits = (
        (real.start - real.eligible.fillna(real.submit))
        .to_numpy(float)[rows[rows >= 0]]
        .clip(min=0),
        start - submit - hold,
    )
    return {
        "jobs": len(start),
        "wait_mean_s": [mean(own) for own in waits],
        "wait_p90_s": [percentile(own, 90) for own in waits],
    }


def _unwarmed(run: Run) -> RunData:
    """The run with the jobs of its warm-up measured too."""
    return RunData(replace(run, jobs=run.jobs.assign(measured=run.jobs.state != "rejected")))


def _share_held(data: RunData) -> float:
    """Utilization of the whole cluster, as the record does not say what was out of service."""
    return share(data.average(data.held), data.capacity)


def _net_waits(data: RunData, column: str) -> pd.DataFrame:
    """Waits from becoming eligible. A run stored without `hold` still has the time before."""
    jobs = data.jobs.set_index("job_id")
    wait = (jobs.wait + jobs.hold - (jobs.eligible - jobs.submit)).clip(lower=0).astype(float)
    return jobs[["submit", "size", "account"]].assign(**{column: wait})


def grade_groups(error: float) -> str:
    return _grade(error, CLOSE_GROUPS, ROUGH_GROUPS)


def grade_total(real: float, ours: float, noise: float = 0) -> str:
    if abs(ours - real) <= max(noise, CLOSE_TOTAL * real):
        return CLOSE
    return ROUGH if real / ROUGH_FACTOR <= ours <= real * ROUGH_FACTOR else FAR


def _grade(error: float, close: float, rough: float) -> str:
    return CLOSE if error <= close else ROUGH if error <= rough else FAR
