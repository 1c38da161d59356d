"""The workloads that wait in one ClusterQueue, indexed so that none of them is scanned."""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable

from sim.model.job import Job
from sim.model.units import FOREVER
from sim.policies.view import View

Rank = tuple[int, int, int, Job]


def rank(job: Job) -> Rank:
    """Highest priority, then earliest creation. An evicted workload keeps its creation time."""
    return (-job.priority, job.submit, job.order, job)


class Backlog:
    """Workloads in order of rank. Under StrictFIFO the first is head until it is admitted."""

    def __init__(self, view: View, lane_of: Callable[[Job], Hashable]) -> None:
        self._view = view
        self._lane_of = lane_of
        self._line: list[Rank] = []
        self._lanes: dict[Hashable, list[Rank]] = {}
        """The workloads by what they need: if one in a lane cannot start, no later one can."""

    def __bool__(self) -> bool:
        return bool(self._line)

    def add(self, job: Job) -> None:
        entry = rank(job)
        insort(self._line, entry)
        insort(self._lanes.setdefault(self._lane_of(job), []), entry)

    def remove(self, job: Job) -> None:
        entry, name = rank(job), self._lane_of(job)
        del self._line[bisect_left(self._line, entry)]
        lane = self._lanes[name]
        del lane[bisect_left(lane, entry)]
        if not lane:
            del self._lanes[name]

    def head(self) -> Job | None:
        """The workload to try next. One that a limit of the site holds blocks nobody."""
        if not self._view.has_limits:
            return self._line[0][3] if self._line else None
        firsts = (lane[0] for lane in self._lanes.values())
        allowed = [entry for entry in firsts if self._view.within_limits(entry[3])]
        return min(allowed)[3] if allowed else None

    def oldest_like(self, job: Job) -> Job:
        """The first waiting workload of the same lane and priority."""
        lane = self._lanes.get(self._lane_of(job), [])
        at = bisect_left(lane, (-job.priority,))
        return lane[at][3] if at < len(lane) and lane[at][3].priority == job.priority else job

    def stick(self, job: Job) -> None:
        """Keep this job as the head until it is admitted or fails, as it has issued preemptions."""

    def park(self, count: int = 1) -> None:
        """Set aside this many heads in a row, which have failed."""

    def unpark(self) -> None:
        """Give the failed heads another try, as something has been freed."""

    def failures_ahead(self, hopeful: Callable[[Job], bool], most_gpus: float) -> int:
        """How many heads would fail before one is hopeful; FOREVER if all would."""
        head = self.head()
        return 0 if head and head.gpus <= most_gpus and hopeful(head) else FOREVER


class BestEffortBacklog(Backlog):
    """Under BestEffortFIFO, a head that fails is parked and the next one takes its place.

    Heads are parked in order, so the parked workloads are a first part of the line, less those
    that have joined that part since. Parking and unparking only move the boundary.
    """

    def __init__(self, view: View, lane_of: Callable[[Job], Hashable]) -> None:
        super().__init__(view, lane_of)
        self._without_gpus = 0
        self._boundary = 0
        self._untried: list[Rank] = []
        self._sticky: Job | None = None

    def add(self, job: Job) -> None:
        if self._boundary and (entry := rank(job)) < self._line[self._boundary - 1]:
            insort(self._untried, entry)
            self._boundary += 1
        self._without_gpus += not job.gpus
        super().add(job)

    def remove(self, job: Job) -> None:
        if self._boundary and (entry := rank(job)) <= self._line[self._boundary - 1]:
            self._boundary -= 1
            if entry in self._untried:
                self._untried.remove(entry)
        if job is self._sticky:
            self._sticky = None
        self._without_gpus -= not job.gpus
        super().remove(job)

    def head(self) -> Job | None:
        if self._sticky:
            return self._sticky
        if self._untried:
            return self._untried[0][3]
        return self._line[self._boundary][3] if self._boundary < len(self._line) else None

    def stick(self, job: Job) -> None:
        self._sticky = job

    def park(self, count: int = 1) -> None:
        if self._sticky:  # it goes back to its place, and is parked when its turn comes
            sticky, self._sticky = self._sticky, None
            count -= self.head() is not sticky
        if self._untried:
            beyond = max(0, count - len(self._untried))
            del self._untried[:count]
            count = beyond
        self._boundary = min(len(self._line), self._boundary + count)

    def unpark(self) -> None:
        self._boundary = 0
        self._untried.clear()

    def failures_ahead(self, hopeful: Callable[[Job], bool], most_gpus: float) -> int:
        if self._sticky:
            return 0
        for count, entry in enumerate(self._untried):
            if entry[3].gpus <= most_gpus and hopeful(entry[3]):
                return count
        if (most_gpus < 1 and not self._without_gpus) or self._boundary == len(self._line):
            return FOREVER
        start = self._line[self._boundary]
        firsts = [
            lane[bisect_left(lane, start)]
            for lane in self._lanes.values()
            if lane[0][3].gpus <= most_gpus and lane[-1] >= start
        ]
        firsts.sort()
        for entry in firsts:
            if hopeful(entry[3]):
                return len(self._untried) + bisect_left(self._line, entry) - self._boundary
        return FOREVER
