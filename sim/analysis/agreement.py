"""How closely a replay reproduces a trace's recorded waits. See docs/validate.md."""

import numpy as np
import pandas as pd

from sim.analysis.run_data import RunData
from sim.analysis.statistics import share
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
            rows.append((name, real, ours, share(ours - real, real), _grade_wait(real, ours)))
        real, ours = map(_share_held, self.runs.values())
        grade = _grade(abs(ours - real), CLOSE_UTILIZATION, ROUGH_UTILIZATION)
        rows.append(("utilization", real, ours, ours - real, grade))
        for grouping in GROUPINGS:
            if len(means := self.by(grouping)) > 1:
                gap_s = np.average((means.simulated - means.recorded).abs(), weights=means.jobs)
                error = share(gap_s, both.recorded.mean())
                grade = CLOSE if gap_s <= NOISE_S else _grade(error, CLOSE_GROUPS, ROUGH_GROUPS)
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


def _share_held(data: RunData) -> float:
    """Utilization of the whole cluster, as the record does not say what was out of service."""
    return share(data.average(data.held), data.capacity)


def _net_waits(data: RunData, column: str) -> pd.DataFrame:
    """Waits from becoming eligible. A run stored without `hold` still has the time before."""
    jobs = data.jobs.set_index("job_id")
    wait = (jobs.wait + jobs.hold - (jobs.eligible - jobs.submit)).clip(lower=0).astype(float)
    return jobs[["submit", "size", "account"]].assign(**{column: wait})


def _grade_wait(real: float, ours: float) -> str:
    if abs(ours - real) <= max(NOISE_S, CLOSE_TOTAL * real):
        return CLOSE
    return ROUGH if real / ROUGH_FACTOR <= ours <= real * ROUGH_FACTOR else FAR


def _grade(error: float, close: float, rough: float) -> str:
    return CLOSE if error <= close else ROUGH if error <= rough else FAR
