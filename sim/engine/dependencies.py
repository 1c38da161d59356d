"""Keeps a job out of the queue until the jobs that it depends on have ended, or started."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sim.engine.clock import Clock
from sim.engine.feedback import Feedback
from sim.model.job import Job
from sim.model.rules import Awaited

_Event = tuple[str, bool]
"""A job's id, and whether it is the job's start as opposed to its end."""


@dataclass(slots=True, eq=False)
class _Progress:
    """How far one Awaited has come."""

    to_come: int
    latest: int
    waiting: list[Job] = field(default_factory=list)


class Dependencies:
    """A job that is rejected or abandoned counts as having started and ended."""

    def __init__(self, clock: Clock, feedback: Feedback | None) -> None:
        self._clock, self._feedback = clock, feedback
        self.awaited: Mapping[str, Sequence[Awaited]] = {}
        """What each job that has dependencies waits for, by its id."""
        self._happened: dict[_Event, int] = {}
        self._progress: dict[Awaited, _Progress] = {}
        self._watching: dict[_Event, list[_Progress]] = defaultdict(list)
        self._rejected: set[str] = set()
        self.held: dict[str, Job] = {}
        self.released: dict[str, int] = {}
        """When each job that was held became eligible."""

    def ready(self, jobs: Iterable[Job], now: int) -> list[Job]:
        """Of these jobs, which have just arrived, return those that may queue. Hold the others."""
        return [job for job in jobs if job.job_id not in self.awaited or self._arrive(job, now)]

    def _arrive(self, job: Job, now: int) -> bool:
        if self._eligible_from(job) <= now:
            return True
        self.held[job.job_id] = job
        if self._feedback:
            self._feedback.on_hold(job, True, now)
        for awaited in self.awaited[job.job_id]:
            self._progress[awaited].waiting.append(job)
        self._release_if_due(job, now)
        return False

    def _eligible_from(self, job: Job) -> float:
        times = []
        for awaited in self.awaited[job.job_id]:
            if (progress := self._progress.get(awaited)) is None:
                progress = self._progress[awaited] = self._watch(awaited)
            times.append(float("inf") if progress.to_come else progress.latest + awaited.delay_s)
        return max(times)

    def _watch(self, awaited: Awaited) -> _Progress:
        progress = _Progress(0, 0)
        for event in ((job_id, awaited.starts) for job_id in awaited.job_ids):
            if event in self._happened:
                progress.latest = max(progress.latest, self._happened[event])
            elif event[0] not in self._rejected:
                progress.to_come += 1
                self._watching[event].append(progress)
        return progress

    def set_rejected(self, job_ids: Iterable[str]) -> None:
        """These jobs will never come, so nobody waits for them."""
        self._rejected = set(job_ids)
        for event in [event for event in self._watching if event[0] in self._rejected]:
            self._happen(event, self._clock.time + 1)

    def started_at(self, job_id: str) -> int | None:
        """When the job first started, if it has."""
        return self._happened.get((job_id, True))

    def on_start(self, job_id: str, now: int) -> None:
        self._happen((job_id, True), now)

    def on_end(self, job_id: str, now: int) -> None:
        self._happen((job_id, True), now)
        self._happen((job_id, False), now)

    def _happen(self, event: _Event, now: int) -> None:
        self._happened.setdefault(event, now)
        for progress in self._watching.pop(event, ()):
            progress.to_come, progress.latest = progress.to_come - 1, now
            for job in () if progress.to_come else progress.waiting:
                self._release_if_due(job, now)

    def _release_if_due(self, job: Job, now: int) -> None:
        if job.job_id in self.held and (time := self._eligible_from(job)) < float("inf"):
            self.released[job.job_id] = time = max(now, int(time))
            del self.held[job.job_id]
            if self._feedback:
                self._feedback.on_hold(job, False, now)
            self._clock.rejoins.setdefault(time, []).append(job)
            self._clock.stop_at(time)
