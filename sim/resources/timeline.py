"""The future as a backfill scheduler plans it: what comes free when, and what is reserved."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Container, Iterable
from functools import reduce
from heapq import merge
from itertools import accumulate
from operator import and_

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER
from sim.resources.amounts import NodeSet, Resources
from sim.resources.packing import Packed
from sim.resources.state import ClusterState

_Release = tuple[int, int, Packed, int]
"""When a running job is expected to end, its order, what it holds, and its GPUs."""


class Releases:
    """The running jobs, in order of the time at which each is expected to end."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._in_order: list[_Release] = []
        self._by_job: dict[int, _Release] = {}

    def add(self, attempt: Attempt, end: int) -> None:
        job = attempt.job
        release = self._by_job[job.order] = (end, job.order, attempt.footprint._packed, job.gpus)
        insort(self._in_order, release)

    def remove(self, attempt: Attempt) -> None:
        del self._in_order[bisect_left(self._in_order, self._by_job.pop(attempt.job.order))]

    def first_fit_around(
        self, job: Job, now: int, times: Iterable[int], fits: Callable[[Job, Resources, int], bool]
    ) -> tuple[int, Resources]:
        """As `first_fit`, by a test whose answer may also change at some other later times."""
        state = self._state
        time, free = now, (state.free + state.returning)._packed
        others = sorted((at, 0, 0, 0) for at in (*times, job.submit + state.max_wait_s))
        for end, _, held, _ in merge(self._in_order, others):
            if end > time:
                if fits(job, Resources(free, state._packing), time):
                    break
                time = end
            free += held
        return time, Resources(free, state._packing)

    def first_fit(self, job: Job, now: int) -> tuple[int, Resources]:
        """When the job first fits, and what is free then. An overdue job is taken to end now."""
        state, needed = self._state, job.gpus
        time, free, free_gpus = now, state.free._packed, state.free_gpus
        releases: Iterable[_Release] = self._in_order
        if (holds_out_until := job.submit + state.max_wait_s) > now:
            releases = merge(releases, [(holds_out_until, 0, 0, 0)])
        for end, _, held, gpus in releases:
            if end > time:
                if free_gpus >= needed and state._fits(job, free, time):
                    break
                time = end
            free, free_gpus = free + held, free_gpus + gpus
        return time, Resources(free, state._packing)

    def timeline(self, free: Resources, now: int, evicted: Container[int] = ()) -> "Timeline":
        """Starts from `free`, which already includes the jobs whose orders are in `evicted`."""
        left = [release for release in self._in_order if release[1] not in evicted]
        ends, held = [release[0] for release in left], [release[2] for release in left]
        return Timeline(self._state, now, ends, held, (free + self._state.returning)._packed)


class Timeline:
    """What is free after each running job in turn has ended, as expected at one instant."""

    def __init__(
        self, state: ClusterState, now: int, ends: list[int], held: list[Packed], free: Packed
    ) -> None:
        self.ends = ends
        self._state = state
        self._now = now
        self._held = held
        self._free = list(accumulate(held, initial=free))

    def fits_before(self, job: Job, time: int, nodes: NodeSet) -> bool:
        """Whether the job fits on these nodes once the jobs that end before this time are gone."""
        free = self._free[bisect_left(self.ends, time)] & nodes._mask
        return free != 0 and self._state._fits(job, free, self._now)

    def ends_needed(self, job: Job, nodes: NodeSet) -> int:
        """How many jobs must end before this one fits on these nodes. It must fit at some time."""

        def fits(free: Packed) -> bool:
            return self._state._fits(job, free & nodes._mask, self._now)

        needed = bisect_left(self._free, True, key=fits)
        if needed == len(self._free):  # holding out for a rack, it may fit only on fewer GPUs
            needed = list(map(fits, self._free)).index(True)
        return needed

    def next_on(self, nodes: NodeSet, place: int) -> int | None:
        """The first place in `ends`, from this one on, whose job frees something on these nodes."""
        return next(
            (at for at in range(place, len(self.ends)) if self._held[at] & nodes._mask), None
        )

    def previous_on(self, nodes: NodeSet, place: int) -> int:
        """The last such place up to this one. There must be one."""
        while not self._held[place] & nodes._mask:
            place -= 1
        return place

    def free_now(self, nodes: NodeSet) -> Resources:
        return Resources(self._free[0] & nodes._mask, self._state._packing)

    def free_after(self, place: int, nodes: NodeSet) -> Resources:
        """What is free on these nodes once the jobs up to this place in `ends` are gone."""
        return Resources(self._free[place + 1] & nodes._mask, self._state._packing)


class NodeReservations:
    """Whole nodes that are promised for spans of time, from `now` on."""

    def __init__(
        self, now: int, nodes: NodeSet, resolution_s: int, changes: Iterable[int] = ()
    ) -> None:
        self._resolution_s = resolution_s
        # Time is cut into slices, each with its start and the nodes that are not reserved in it.
        self._starts = [now]
        self._open = [nodes._mask]
        self._changes = set(changes)  # in the site's own calendar
        self._openings = sorted(self._changes)  # and the end of each reservation

    def open_for(self, start: int, length_s: int) -> NodeSet:
        """The nodes that nobody has reserved in this span, or from the instant that it ends."""
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, start + length_s, first + 1)
        return NodeSet(reduce(and_, self._open[first:last]))

    def next_opening(self, after: int, among: NodeSet | None) -> int:
        """The next time at which a reservation ends; with `among`, one that frees some of those."""
        openings = self._openings
        for index in range(bisect_right(openings, after), len(openings)):
            if among is None or (time := openings[index]) in self._changes:
                return openings[index]
            at = bisect_left(self._starts, time)
            if self._open[at] & ~self._open[at - 1] & among._mask:
                return time
        return FOREVER

    def add(self, nodes: NodeSet, start: int, length_s: int) -> None:
        """Reserve the nodes, for a span that is rounded outwards to the resolution."""
        end = start + max(1, length_s)
        end += -end % self._resolution_s
        first = self._cut(max(start - start % self._resolution_s, self._starts[0]))
        last = self._cut(end)
        others = ~nodes._mask
        self._open[first:last] = [unreserved & others for unreserved in self._open[first:last]]
        if end not in self._openings:
            insort(self._openings, end)

    def _cut(self, time: int) -> int:
        """The index of the slice that starts at this time, which is made if need be."""
        index = bisect_right(self._starts, time)
        if self._starts[index - 1] == time:
            return index - 1
        self._starts.insert(index, time)
        self._open.insert(index, self._open[index - 1])
        return index
