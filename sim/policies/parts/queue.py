"""Waiting jobs, indexed so that a pass looks at one job of each kind and not at all of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from heapq import heapify, heappop, heappush
from operator import itemgetter
from typing import Any, Generic, TypeVar

from sim.model.job import Job, Shape
from sim.policies.view import View

Group = TypeVar("Group", bound=Hashable)
_Lane = list[tuple[Any, Job]]
_LaneOf = Callable[[Job], Hashable] | None
_JOB = itemgetter(1)


class JobQueue:
    """Jobs in a fixed order, of which `heads` gives the only ones worth trying.

    Jobs that need the same shape under the same limits share a lane: if the first cannot start,
    neither can the rest. Jobs that have just joined have lanes of their own until `settle`,
    because they may look for victims while older ones may not.
    """

    def __init__(self, view: View, key: Callable[[Job], Any], lane_of: _LaneOf = None) -> None:
        """`lane_of` makes narrower lanes than the view's, for a policy that tells more apart."""
        self._lane_of = lane_of or view.lane_of
        self._key = key
        self._settled: dict[Hashable, _Lane] = {}
        self._new: dict[Hashable, _Lane] = {}
        self.size = 0

    def add(self, job: Job) -> None:
        self.size += 1
        heappush(self._new.setdefault(self._lane_of(job), []), (self._key(job), job))

    def remove(self, job: Job) -> None:
        """Remove the job, which is quickest if it is one of the `heads`."""
        self.size -= 1
        name = self._lane_of(job)
        for lanes in (self._new, self._settled):
            if name in lanes and lanes[name][0][1] is job:
                heappop(lanes[name])
                break
        else:
            entry = (self._key(job), job)
            lanes = self._new if entry in self._new.get(name, ()) else self._settled
            lanes[name].remove(entry)
            heapify(lanes[name])
        if not lanes[name]:
            del lanes[name]

    def heads(self, most_gpus: float = float("inf")) -> list[Job]:
        """The first job of each lane, in order. Older lanes above `most_gpus` are left out."""
        firsts = []
        for lane in self._settled.values():
            if lane[0][1].gpus <= most_gpus:
                firsts.append(lane[0])
        for lane in self._new.values():
            firsts.append(lane[0])
        firsts.sort()
        return list(map(_JOB, firsts))

    def settle(self) -> None:
        """Move the jobs that have just joined into the older lanes. Call it after each pass."""
        for name, new in self._new.items():
            lane = self._settled.setdefault(name, [])
            for entry in new:
                heappush(lane, entry)
        self._new.clear()


class QueueSet(Generic[Group]):
    """A JobQueue per group, with an index from each shape to the groups that wait for it."""

    def __init__(self, view: View, key: Callable[[Job], Any], lane_of: _LaneOf = None) -> None:
        self._resources = view.resources
        self._queues: dict[Group, JobQueue] = defaultdict(partial(JobQueue, view, key, lane_of))
        self.by_shape: dict[Shape, dict[Group, int]] = {}
        self.waiting: dict[Group, JobQueue] = {}
        self.with_newcomers: dict[Group, JobQueue] = {}

    def add(self, group: Group, job: Job) -> None:
        queue = self.waiting[group] = self.with_newcomers[group] = self._queues[group]
        queue.add(job)
        groups = self.by_shape.setdefault(job.shape, {})
        groups[group] = groups.get(group, 0) + 1

    def remove(self, group: Group, job: Job) -> None:
        queue = self.waiting[group]
        queue.remove(job)
        if not queue.size:
            del self.waiting[group]
            self.with_newcomers.pop(group, None)
        groups = self.by_shape[job.shape]
        groups[group] -= 1
        if not groups[group]:
            del groups[group]
            if not groups:
                del self.by_shape[job.shape]

    def with_room(self) -> dict[Group, int]:
        """A new dict, whose keys are the groups that wait for a shape which fits on free GPUs."""
        free, free_gpus, found = self._resources.free, self._resources.free_gpus, {}
        too_large = free_gpus + 1
        for shape, groups in self.by_shape.items():
            if shape.gpus > free_gpus or (shape.gpus >= too_large and shape.only_size_matters):
                continue
            if free.fits(shape):
                found.update(groups)
            elif shape.only_size_matters:
                too_large = shape.gpus
        return found

    def settle(self) -> None:
        for queue in self.with_newcomers.values():
            queue.settle()
        self.with_newcomers.clear()


class SubmitOrder:
    """Jobs in submit order, for policies in which the first job blocks the rest.

    A limit holds all the jobs of a limit class together. The class is then set aside, until a job
    that counts against that limit ends.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._limits = view.limits
        self._jobs: dict[int, Job] = {}
        # Heaps of the jobs' orders, in which a removed job stays until it comes to the front.
        self._heads: list[int] = []
        """The jobs without limits, and the first of each class that is not set aside."""
        self._classes: dict[int, list[int]] = defaultdict(list)
        self._aside: set[int] = set()
        self._woken: list[int] = []

    def add(self, job: Job) -> None:
        self._jobs[job.order] = job
        if job.limit_class and self._limits.has_limits:
            heappush(own := self._classes[job.limit_class], job.order)
            if own[0] != job.order or job.limit_class in self._aside:
                return
        heappush(self._heads, job.order)

    def remove(self, job: Job) -> None:
        del self._jobs[job.order]
        if job.limit_class and (own := self._classes[job.limit_class]) and own[0] == job.order:
            while own and own[0] not in self._jobs:
                heappop(own)
            if own:
                heappush(self._heads, own[0])

    def head(self) -> Job | None:
        """The first job that no limit holds back."""
        if self._limits.has_limits:
            return self._first_within_limits()
        heads = self._heads
        while heads:
            if job := self._jobs.get(heads[0]):
                return job
            heappop(heads)
        return None

    def _first_within_limits(self) -> Job | None:
        heads, limits, found, passed = self._heads, self._limits, None, []
        while self._woken:
            self._aside.remove(number := self._woken.pop())
            if own := self._classes[number]:
                heappush(heads, own[0])
        while heads:
            job = self._jobs.get(heads[0])
            if job and job.limit_class not in self._aside:
                if not (tally := limits.holding(job, self._view.now)):
                    found = job
                    break
                if limits.wake_on_release(job, tally, self._woken):
                    self._aside.add(job.limit_class)
                else:
                    passed.append(job.order)
            heappop(heads)
        for order in passed:
            heappush(heads, order)
        return found
