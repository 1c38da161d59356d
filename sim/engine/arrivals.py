"""When jobs arrive, in a replay that follows the times in the trace."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sim.engine.clock import Clock
from sim.engine.jobs import BATCH, Jobs
from sim.engine.records import Ints, Values
from sim.model.job import Job

NEVER = 2**63 - 1


class Arrivals:
    """Each job joins the queue at its eligible time, whatever has become of the others."""

    lapsed: Collection[int] = ()
    """The rows of the jobs that were never submitted."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.next_time = 0
        """The engine calls `due` at each instant from this time on."""

    def to_come(self, jobs: Jobs, after: int) -> Ints:
        """The rows of the jobs that the replay has not met, once it has passed this time."""
        return np.flatnonzero(jobs.table.eligible > after)

    def line_up(self, jobs: Jobs, rows: Ints, rejected: Collection[int]) -> None:
        """Expect the jobs of these rows, which are all that are `to_come`."""
        self._jobs = jobs
        rows = rows[~np.isin(rows, list(rejected))]
        self._rows = rows[np.argsort(jobs.table.eligible.to_numpy()[rows], kind="stable")]
        self._make_batch()
        self.next_time = self._times.pop()
        if self.expected():
            self._clock.stop_at(self.next_time)

    def _make_batch(self) -> None:
        """Make the next few jobs, and list them with their times, the earliest last."""
        rows, self._rows = self._rows[:BATCH][::-1], self._rows[BATCH:]
        self._batch = Values(self._jobs.batch(rows))
        self._times = Values(self._jobs.table.eligible.to_numpy()[rows].tolist() or [NEVER])

    def expected(self) -> bool:
        """Whether a job will come even if none ends."""
        return self.next_time < NEVER

    def due(self, now: int) -> list[Job]:
        """The jobs that join the queue now, in order."""
        jobs, time = [], now
        while time == now:
            jobs.append(self._batch.pop())
            if not self._batch:
                self._make_batch()
            self.next_time = time = self._times.pop()
        if time < NEVER:
            self._clock.stop_at(time)
        return jobs

    def replayed(self, end: int) -> pd.DataFrame:
        """The table of jobs, with the times at which they did arrive."""
        return self._jobs.table
