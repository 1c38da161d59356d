"""When jobs arrive: at their times in the trace, or as a result of what the replay has done."""

from collections import deque
from heapq import heapify, heappop, heappush
from itertools import count

import numpy as np
import pandas as pd

from sim.engine.clock import Clock
from sim.engine.jobs import Jobs
from sim.model.job import Job

_NEVER = 2**63 - 1
_USER_SLACK = 2
"""In a standing backlog, how many times their usual part of it one user may hold."""


class Arrivals:
    """Each job joins the queue at its eligible time, whatever has become of the others."""

    next_time = 0
    """`due` is asked at each instant from this time on."""
    reacts = False
    """Whether it must hear of each job that is over."""

    def __init__(self, table: pd.DataFrame, jobs: Jobs, rejected: set[int], clock: Clock) -> None:
        self._table = table
        self._clock = clock
        eligible = table.eligible.to_numpy()
        rows = np.argsort(eligible, kind="stable")
        rows = rows[~np.isin(rows, list(rejected))]
        self._times = iter(np.append(eligible[rows], _NEVER).data)
        self._to_come = jobs.each(rows)
        self.next_time = next(self._times)
        if self.expected():
            clock.at(self.next_time)

    def expected(self) -> bool:
        """Whether a job will come even if none ends."""
        return self.next_time < _NEVER

    def due(self, now: int) -> list[Job]:
        """In order."""
        jobs = [next(self._to_come)]
        while (time := next(self._times)) == now:
            jobs.append(next(self._to_come))
        self.next_time = time
        if time < _NEVER:
            self._clock.at(time)
        return jobs

    def retire(self, job: Job, now: int) -> None:
        """The job is over."""

    def replayed(self, end: int) -> pd.DataFrame:
        """The jobs, with the times at which they did arrive."""
        return self._table


class Feedback(Arrivals):
    """Submissions that wait for other jobs, by the links that `scenario.feedback` describes."""

    reacts = True

    def __init__(
        self,
        table: pd.DataFrame,
        source: Jobs,
        rejected: set[int],
        clock: Clock,
        backlog_gpus: float | None,
    ) -> None:
        jobs = list(source.each())
        self._table, self._clock, self._jobs, self._rejected = table, clock, jobs, rejected
        self._held_s: list[int] = (table.eligible - table.submit).tolist()
        self._think_s: list[int] = table.think.tolist()
        self._on_submit: list[int] = table.submit_releases.tolist()
        self._on_end: list[int] = table.end_releases.tolist()
        links = np.concatenate([table.submit_releases, table.end_releases])
        needs = np.bincount(links[links >= 0], minlength=len(table))
        self._needs: list[int] = needs.tolist()
        first = (needs == 0) & ~table.in_backlog.to_numpy()
        self._planned = [(jobs[row].submit, row) for row in np.flatnonzero(first).tolist()]
        heapify(self._planned)
        self._backlog = _Backlog(table, jobs, rejected, backlog_gpus) if backlog_gpus else None
        self._submitted = [-1] * len(jobs)
        self._held: list[tuple[int, Job]] = []
        self._orders = count()
        clock.at(0)

    def expected(self) -> bool:
        return bool(self._planned or self._held)

    def due(self, now: int) -> list[Job]:
        while (row := self._next(now)) is not None:
            self._submit(row, now)
        jobs = []
        while self._held and self._held[0][0] <= now:
            jobs.append(heappop(self._held)[1])
        for upcoming in (self._planned, self._held):
            if upcoming:
                self._clock.at(upcoming[0][0])
        return jobs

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
        job = self._jobs[row]._replace(order=next(self._orders), submit=now)
        heappush(self._held, (now + self._held_s[row], job))
        if self._backlog:
            self._backlog.count(job, 1)

    def retire(self, job: Job, now: int) -> None:
        self._release(self._on_end[job.row], now)
        if self._backlog:
            self._backlog.count(job, -1)

    def _release(self, row: int, now: int) -> None:
        if row >= 0:
            self._needs[row] -= 1
            if not self._needs[row]:
                heappush(self._planned, (now + self._think_s[row], row))

    def replayed(self, end: int) -> pd.DataFrame:
        """A job whose turn never came is given the second after the end."""
        submit = np.array(self._submitted, np.int64)
        submit[submit < 0] = end + 1
        return self._table.assign(submit=submit, eligible=submit + self._held_s)


class _Backlog:
    """Holds running plus queued GPUs at a target, with jobs in the order of the trace.

    Users who have more than their part in flight wait, unless nobody else has a job left.
    Otherwise those whom a policy serves worst would come to fill the backlog by themselves.
    """

    def __init__(
        self, table: pd.DataFrame, jobs: list[Job], rejected: set[int], target_gpus: float
    ) -> None:
        self._jobs, self._target, self._demand = jobs, target_gpus, 0
        self._rejected = rejected
        self._user_of: list[int] = table.groupby(["account", "user"]).ngroup().tolist()
        gpu_s = (table.gpus.astype(float) * table.duration + 1).mask(table.index.isin(rejected), 0)
        parts = gpu_s.groupby(np.array(self._user_of)).sum() / (gpu_s.sum() or 1)
        self._allowed: list[float] = (parts * target_gpus * _USER_SLACK).tolist()
        self._in_flight = [0] * len(parts)
        self._to_come: list[deque[int]] = [deque() for _ in parts]
        for row in np.flatnonzero(table.in_backlog).tolist():
            self._to_come[self._user_of[row]].append(row)
        self._ready = sorted(rows[0] for rows in self._to_come if rows)
        self._resting: set[int] = set()

    def count(self, job: Job, change: int) -> None:
        """Count a submission (1) or an end (-1)."""
        user = self._user_of[job.row]
        self._demand += change * job.gpus
        self._in_flight[user] += change * job.gpus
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
        gpus = 0 if row in self._rejected else self._jobs[row].gpus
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
