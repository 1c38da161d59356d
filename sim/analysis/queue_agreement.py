"""How closely a replay reproduces a recorded series of queue lengths."""

import numpy as np
import pandas as pd

from sim.analysis import agreement
from sim.analysis.agreement import CLOSE, FAR, SIDES, Agreement
from sim.analysis.run_data import RunData
from sim.analysis.statistics import share
from sim.analysis.timeline import Steps
from sim.model.units import DAY, HOUR
from sim.store.run import Run
from sim.store.study import Study

_LEAST_JOB_HOURS = 1
"""With less waiting than this on both sides, the series does not test a policy."""


def beside(samples: pd.DataFrame, run: Run) -> pd.DataFrame:
    """The samples within the run's measured span, each with the `simulated` length then."""
    data = RunData(run)
    samples = samples[samples.time.between(*data.span)].reset_index(drop=True)
    present, running = (
        Steps(own.start, own.end, np.ones(len(own))).at(samples.time)
        for own in (data.present, data.attempts)
    )
    return samples.assign(simulated=present - running)


class QueueAgreement:
    """Each day counts by the mean of its samples, so uneven sampling favours no day."""

    def __init__(self, samples: pd.DataFrame) -> None:
        self.samples = samples
        since_s = samples.time - samples.time.min()
        days = samples.groupby(since_s // DAY)
        self.days = days[SIDES].mean()
        hours = (since_s.max() - DAY * self.days.index.to_numpy()).clip(1, DAY) / HOUR
        self.job_hours = self.days.mul(hours, axis=0)
        real, ours = self.job_hours.sum()
        daily = share((self.job_hours.simulated - self.job_hours.recorded).abs().sum(), real)
        rows = [
            (
                "waiting_job_hours",
                real,
                ours,
                share(ours - real, real),
                agreement.grade_total(real, ours),
            ),
            ("queue_by_day", np.nan, np.nan, daily, agreement.grade_groups(daily)),
        ]
        self.checks = pd.DataFrame(rows, columns=["check", *SIDES, "error", "grade"]).set_index(
            "check"
        )

    def table(self) -> pd.DataFrame:
        """The checks and the verdict, as in validation.parquet."""
        return self.checks.reset_index().assign(verdict=self.verdict)

    @property
    def verdict(self) -> str:
        total, daily = self.checks.grade
        if self.job_hours.sum().max() < _LEAST_JOB_HOURS:
            return "untested"
        if total != CLOSE:
            return "poor" if total == FAR else "rough"
        return "good" if daily == CLOSE else "fair"

    def repeating_error(self) -> float:
        """The error of supposing that the second half's days have the first half's mean queue."""
        first, second = np.array_split(self.days.recorded.to_numpy(), 2)
        return share(first.mean() - second.mean(), second.mean()) if len(second) else np.nan


def agreement_of(study: Study) -> Agreement | QueueAgreement:
    """A validation's comparison with the record, whichever form that has."""
    return Agreement(*study.runs.values()) if study.queue is None else QueueAgreement(study.queue)
