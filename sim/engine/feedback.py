"""When jobs arrive, in a replay whose users react to their waits or keep up a backlog."""

from collections import deque
from collections.abc import Callable, Collection
from heapq import heappop, heappush

import numpy as np
import pandas as pd

from sim.engine.arrivals import NEVER, Arrivals
from sim.engine.clock import Clock
from sim.engine.jobs import Jobs
from sim.engine.records import Ints, Values
from sim.model.job import Job
from sim.model.workload import gpus_of

_USER_SLACK = 2
"""In a standing backlog, how many times their usual part of it one user may hold."""


class Feedback(Arrivals):
    """Submissions that wait for other jobs, by the links that `scenario.feedback` describes."""

    on_lapse: Callable[[int], None]
    """Is told how many jobs that were still to come never will."""

    def __init__(self, clock: Clock, backlog_gpus: float | None) -> None:
        super().__init__(clock)
        self._backlog_gpus = backlog_gpus
        self._backlog: _StandingBacklog | None = None
        self._by_row: Values[Job] = Values()
        self._submitted: Values[int] = Values()
        """By row, the time of submission; -1 until then."""
        self._needs: Values[int] = Values()
        """By row, how many submissions and ends of other jobs it still waits for."""
        self._planned: list[tuple[int, int]] = []  # a heap of submit times and rows
        self._held: list[tuple[int, Job]] = []  # a heap of eligible times and submitted jobs
        self._count = 0
        self._closes = NEVER
        self.lapsed: set[int] = set()

    def to_come(self, jobs: Jobs, after: int) -> Ints:
        submitted = np.flatnonzero(np.array(self._submitted) >= 0)
        return np.setdiff1d(np.arange(len(jobs)), [*submitted, *self.lapsed]).astype(np.int64)

    def line_up(self, jobs: Jobs, rows: Ints, rejected: Collection[int]) -> None:
        """Rows that it already knows keep their places. Any others are at the table's end."""
        table, known = jobs.table, len(self._by_row)
        self._jobs, self._rejected = jobs, rejected
        self._held_s = Values((table.eligible - table.submit).tolist())
        self._think_s = Values(table.think.tolist())
        self._on_submit = Values(table.submit_releases.tolist())
        self._on_end = Values(table.end_releases.tolist())
        links = np.concatenate([table.submit_releases, table.end_releases])
        needs = np.bincount(links[links >= 0], minlength=len(table))[known:]
        self._needs += needs.tolist()
        self._submitted += [-1] * len(needs)
        self._by_row += jobs.of(np.arange(known, len(table)))
        unlinked = (needs == 0) & ~table.in_backlog.to_numpy()[known:]
        for row in (np.flatnonzero(unlinked) + known).tolist():
            heappush(self._planned, (submit := self._by_row[row].submit, row))
            if known:
                self._clock.stop_at(submit)
        if not known:
            if self._backlog_gpus:
                self._backlog = _StandingBacklog(table, self._by_row, rejected, self._backlog_gpus)
            if table.lapses.any():
                self._closes = int(table.submit.max())
                self._clock.stop_at(self._closes)
            self._clock.stop_at(0)

    def expected(self) -> bool:
        return bool(self._planned or self._held)

    def due(self, now: int) -> list[Job]:
        while (row := self._next(now)) is not None:
            self._submit(row, now)
        if now >= self._closes:
            self._close()
        jobs = []
        while self._held and self._held[0][0] <= now:
            jobs.append(heappop(self._held)[1])
        for upcoming in (self._planned, self._held):
            if upcoming:
                self._clock.stop_at(upcoming[0][0])
        return jobs

    def _close(self) -> None:
        """Give up the jobs that lapse. The later parts of a job that was submitted still come."""
        table, self._closes = self._jobs.table, NEVER
        firsts = pd.Index(table.job_id).get_indexer(table.part_of.fillna(table.job_id))
        lapsed = table.lapses.to_numpy() & (np.array(self._submitted)[firsts] < 0)
        self.lapsed = set(np.flatnonzero(lapsed).tolist())
        self._planned = sorted(entry for entry in self._planned if entry[1] not in self.lapsed)
        self.on_lapse(len(self.lapsed.difference(self._rejected)))

    def _next(self, now: int) -> int | None:
        if self._planned and self._planned[0][0] <= now:
            return heappop(self._planned)[1]
        return self._backlog.next() if self._backlog else None

    def _submit(self, row: int, now: int) -> None:
        self._submitted[row] = now
        self._release(self._on_submit[row], now)
        if row in self._rejected:
            self._release(self._on_end[row], now)
            return
        job = self._by_row[row]._replace(order=self._count, submit=now)
        self._count += 1
        heappush(self._held, (now + self._held_s[row], job))
        if self._backlog:
            self._backlog.count(job, 1)

    def retire(self, job: Job, now: int) -> None:
        """The job has finished, or has been given up."""
        self._release(self._on_end[job.row], now)
        if self._backlog:
            self._backlog.count(job, -1)

    def on_hold(self, job: Job, is_held: bool, now: int) -> None:
        """A job that waits for others is no part of the backlog, which may have to submit them."""
        if self._backlog:
            self._backlog.count(job, -1 if is_held else 1)
            self._clock.stop_at(now + 1)

    def _release(self, row: int, now: int) -> None:
        """One of the things that this row's submission waits for has happened."""
        if row >= 0 and row not in self.lapsed:
            self._needs[row] -= 1
            if not self._needs[row]:
                heappush(self._planned, (now + self._think_s[row], row))

    def replayed(self, end: int) -> pd.DataFrame:
        """A job whose turn never came is given the second after the end."""
        submit = np.array(self._submitted, np.int64)
        submit[submit < 0] = end + 1
        return self._jobs.table.assign(submit=submit, eligible=submit + self._held_s)


class _StandingBacklog:
    """Holds running plus queued GPUs at a target, with jobs in the order of the trace.

    Users who have more than their part in flight wait, unless nobody else has a job left.
    Otherwise those whom a policy serves worst would come to fill the backlog by themselves.
    """

    def __init__(
        self, table: pd.DataFrame, jobs: list[Job], rejected: Collection[int], target_gpus: float
    ) -> None:
        self._jobs, self._target, self._demand = jobs, target_gpus, 0.0
        self._rejected = rejected
        self._user_of: list[int] = table.groupby(["account", "user"]).ngroup().tolist()
        gpu_s = (gpus_of(table) * table.duration + 1).mask(table.index.isin(list(rejected)), 0)
        parts = gpu_s.groupby(np.array(self._user_of)).sum() / (gpu_s.sum() or 1)
        self._allowed: list[float] = (parts * target_gpus * _USER_SLACK).tolist()
        self._in_flight = [0.0] * len(parts)
        self._to_come: list[deque[int]] = [deque() for _ in parts]
        for row in np.flatnonzero(table.in_backlog).tolist():
            self._to_come[self._user_of[row]].append(row)
        self._ready = sorted(rows[0] for rows in self._to_come if rows)
        self._resting: set[int] = set()

    def count(self, job: Job, change: int) -> None:
        """Count a submission (1) or an end (-1)."""
        if job.row >= len(self._user_of):  # added to a running simulation, on top of the backlog
            return
        user = self._user_of[job.row]
        gpus = change * (job.gpus or job.gpu_fraction)
        self._demand = round(self._demand + gpus, 6)
        self._in_flight[user] = round(self._in_flight[user] + gpus, 6)
        if user in self._resting and self._in_flight[user] <= self._allowed[user]:
            self._resting.remove(user)
            heappush(self._ready, self._to_come[user][0])

    def next(self) -> int | None:
        """The row to submit now, if it brings demand nearer to the target."""
        ready, to_come = self._ready, self._to_come
        while ready and self._in_flight[user := self._user_of[ready[0]]] > self._allowed[user]:
            heappop(ready)
            self._resting.add(user)
        if not (ready or self._resting):
            return None
        row = ready[0] if ready else min(to_come[user][0] for user in self._resting)
        gpus = 0 if row in self._rejected else self._jobs[row].gpus or self._jobs[row].gpu_fraction
        if self._demand and self._demand + gpus / 2 > self._target:
            return None
        user = self._user_of[row]
        to_come[user].popleft()
        if ready:
            heappop(ready)
        self._resting.discard(user)
        if to_come[user]:
            heappush(ready, to_come[user][0])
        return row
