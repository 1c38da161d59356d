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
_JOB = itemgetter(1)


class JobQueue:
    """Jobs in a fixed order, of which `heads` gives the only ones worth trying.

    Jobs that need the same shape under the same limits share a lane: if the first cannot start,
    neither can the rest. Jobs that have just joined have lanes of their own until `settle`,
    because they may look for victims while older ones may not.
    """

    def __init__(self, view: View, key: Callable[[Job], Any]) -> None:
        self._lane_of = view.lane_of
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

    def __init__(self, view: View, key: Callable[[Job], Any]) -> None:
        self._resources = view.resources
        self._queues: dict[Group, JobQueue] = defaultdict(partial(JobQueue, view, key))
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
    """Jobs in submit order, for policies in which the first job blocks the rest."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._jobs: dict[int, Job] = {}
        # Heaps of the jobs' orders: one in all or, under limits, one for each lane. A job that
        # has been removed stays in its heap until it comes to the front.
        self._all: list[int] = []
        self._lanes: dict[Hashable, list[int]] = defaultdict(list)

    def add(self, job: Job) -> None:
        order, view = job.order, self._view
        self._jobs[order] = job
        heappush(self._lanes[view.lane_of(job)] if view.has_limits else self._all, order)

    def head(self) -> Job | None:
        """The first job that no limit holds back."""
        if self._all:
            return self._jobs[self._all[0]]
        return self._first_within_limits() if self._lanes else None

    def _first_within_limits(self) -> Job | None:
        heads = (self._jobs[lane[0]] for lane in self._lanes.values())
        return min(filter(self._view.within_limits, heads), default=None)

    def remove(self, job: Job) -> None:
        del self._jobs[job.order]
        lane = self._all or self._lanes[self._view.lane_of(job)]
        while lane and lane[0] not in self._jobs:
            heappop(lane)
        if not lane and lane is not self._all:
            del self._lanes[self._view.lane_of(job)]
