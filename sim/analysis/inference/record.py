"""What really happened, in the form that inference reads."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.analysis.timeline import Floats, Steps
from sim.model.workload import Source, gpus_of, recorded_attempts


class Rule(NamedTuple):
    """One thing that the record shows."""

    kind: str
    key: str
    value: Any
    """As a user would write it."""
    evidence: str


def middle_of(submits: pd.Series) -> int:
    """When the second half of the jobs begins."""
    return int(submits.sort_values().iloc[len(submits) // 2]) if len(submits) else 0


class Record:
    """The jobs that started, with their attempts. Rules are learned from before `middle_s`."""

    def __init__(self, jobs: pd.DataFrame, source: Source, gpus: int) -> None:
        self.source, self.gpus = source, gpus
        self.middle_s = middle_of(jobs.submit)
        self.last_submit_s = int(jobs.submit.max())
        attempts = recorded_attempts(jobs.assign(gpus=gpus_of(jobs)))
        self.attempts = attempts[["start", "end", "gpus"]].astype(float)
        """Indexed by their jobs' rows."""
        start = self.attempts.start.groupby(level=0).min()
        self.jobs = jobs[["user", "account", "time_limit"]].assign(
            gpus=gpus_of(jobs), start=start, eligible=np.minimum(jobs.eligible, start)
        )
        self.held = Steps(self.attempts.start, self.attempts.end, self.attempts.gpus)
        self.installed = Steps([0], [self.held.times[-1] + 1], [gpus])
        """Once capacity has been inferred, that. It is 0 during an outage."""

    @cached_property
    def ends(self) -> Floats:
        return np.sort(self.attempts.end.to_numpy())

    def since_last_end(self, times: Floats) -> Floats:
        """Seconds from the latest end of any job to each time; infinite before the first."""
        before = np.append(-np.inf, self.ends)[np.searchsorted(self.ends, times, "right")]
        return np.asarray(times - before)

    def has_room(self, gpus: Floats, times: Floats) -> Any:
        return self.held.at(times) + gpus <= self.installed.at(times)
