"""EASY backfilling."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Iterable, Iterator
from heapq import merge
from operator import attrgetter

from sim.model.job import Attempt, Job, Placement
from sim.model.policy_rules import PolicyRules
from sim.model.units import FOREVER
from sim.policies.base import Decision, Policy, Start, overrides
from sim.policies.parts.queue import SubmitOrder
from sim.policies.parts.shortlist import Shortlist
from sim.policies.view import View
from sim.resources.grid import Gpus

_SIZE = attrgetter("gpus")
_End = tuple[int, int, Gpus, int]
"""When a running job is expected to end, its order, and its GPUs packed and counted."""


class Easy(Policy):
    """FIFO with one reservation: a later job may pass a blocked head if it cannot delay it."""

    steady = True
    uses_time_limits = True

    def schedule(self, view: View) -> Iterator[Decision]:
        while (head := self._queue.head()) and (placement := view.place(head)):
            yield Start(head, placement)
        if self._newcomers:
            self._list_newcomers(view)
        if head and (lanes := self._lanes_with_room(view.free_gpus)):
            shadow, free_then = self._shadow(head, view)
            while start := _first_harmless(head, lanes, shadow, free_then, view):
                if view.now + view.expected_run_s(start.job) > shadow:
                    free_then -= view.grid.pack(start.placement)
                yield start
                lanes = self._lanes_with_room(view.free_gpus)

    def _shadow(self, head: Job, view: View) -> tuple[int, Gpus]:
        """When the head first fits, going by time limits, and what is free then.

        A job past its limit is expected to end at any moment.
        """
        shadow, free, count = view.now, view.free, view.free_gpus
        ends: Iterable[_End] = self._ends
        needed, settles_at = head.gpus, view.settles_at(head)
        if settles_at > shadow:
            ends = merge(ends, [(settles_at, 0, 0, 0)])
        for end, _, footprint, gpus in ends:
            if end > shadow:
                if count >= needed and view.fits(head, free, shadow):
                    break
                shadow = end
            free, count = free + footprint, count + gpus
        return shadow, free

    def rules_to_explain(self) -> PolicyRules:
        unchanged = not overrides(self, "schedule", Easy)
        return PolicyRules(ignores_shares=unchanged, ignores_priority=unchanged)

    # Bookkeeping.

    def begin(self, view: View) -> None:
        self._view = view
        self._queue = SubmitOrder(view)
        self._lanes: dict[Hashable, Shortlist] = {}
        self._by_size: list[Shortlist] = []  # those that are not empty
        self._newcomers: dict[int, Job] = {}  # most start at once, and so never enter a lane
        self._ends: list[_End] = []
        self._end_of: dict[int, _End] = {}

    def _lanes_with_room(self, gpus: int) -> list[Shortlist]:
        return self._by_size[: bisect_right(self._by_size, gpus, key=_SIZE)]

    def on_queued(self, job: Job) -> None:
        self._queue.add(job)
        self._newcomers[job.order] = job

    def _list_newcomers(self, view: View) -> None:
        for job in self._newcomers.values():
            name = view.lane_of(job)
            lane = self._lanes.get(name) or self._lanes.setdefault(name, Shortlist(job.gpus))
            if not lane.jobs:
                insort(self._by_size, lane, key=_SIZE)
            lane.add(job, view.expected_run_s(job))
        self._newcomers.clear()

    def on_started(self, attempt: Attempt) -> None:
        job = attempt.job
        self._queue.remove(job)
        if not self._newcomers.pop(job.order, None):
            lane = self._lanes[self._view.lane_of(job)]
            lane.remove(job)
            if not lane.jobs:
                self._by_size.remove(lane)
        time = min(attempt.start + self._view.expected_run_s(job), FOREVER)
        end = self._end_of[job.order] = (time, job.order, attempt.footprint, job.gpus)
        insort(self._ends, end)

    def on_stopped(self, attempt: Attempt, now: int) -> None:
        del self._ends[bisect_left(self._ends, self._end_of.pop(attempt.job.order))]


def _first_harmless(
    head: Job, lanes: list[Shortlist], shadow: int, free_then: Gpus, view: View
) -> Start | None:
    """The earliest job that ends by the shadow time, or stays out of the head's way."""
    short_s = shadow - view.now
    if short_s >= FOREVER:  # unlimited is never short
        short_s = FOREVER - 1
    spare = view.grid.total(free_then) - head.gpus
    best = None
    for lane in lanes:
        if lane.shortest_s > short_s and lane.gpus > spare:
            continue
        first = lane.first()
        if best and best.job.order < first.order:
            continue
        if not view.within_limits(head, beside=first) or not (placement := view.place(first)):
            continue
        short = lane.first_within(short_s)
        if short is first:
            best = Start(first, placement)
        elif lane.gpus <= spare and (
            clear := _clear_of(head, shadow, free_then, first, placement, view)
        ):
            best = Start(first, clear)
        elif short and not (best and best.job < short) and (placement := view.place(short)):
            best = Start(short, placement)
    return best


def _clear_of(
    head: Job, shadow: int, free_then: Gpus, job: Job, usual: Placement, view: View
) -> Placement | None:
    """A placement that the job can keep past the shadow time: the usual one, or else another."""
    grid = view.grid
    if view.fits(head, free_then - grid.pack(usual), shadow):
        return usual
    if view.cluster.nodes == 1 or not (reserved := view.place(head, free_then, shadow)):
        return None
    return view.place(job, grid.lesser(view.free, free_then - grid.pack(reserved)))
