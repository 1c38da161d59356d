"""A timeline of what will be free, in which a policy books GPUs for waiting jobs."""

from heapq import heappop, heappush
from typing import NamedTuple

from sim.model.job import Attempt, Job, Placement
from sim.model.units import FOREVER
from sim.policies.view import View
from sim.resources.amounts import Resources
from sim.resources.slices import Slices

_LEAST_OVERRUN_S = 60


class Slot(NamedTuple):
    """A time and a place for a job."""

    job: Job
    start: int
    end: int
    placement: Placement
    footprint: Resources


class Availability:
    """What is free on each node from now on, going by time limits and by what has been booked.

    Call `start` and `stop` from `on_started` and `on_stopped`, and `update` as each pass begins.
    A job that is past its limit is expected to overrun it by as much again, or by a minute.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._running: dict[int, tuple[int, Resources]] = {}  # when each should end; what it holds
        self._limit_ends: dict[int, int] = {}
        self._slices: Slices | None = None  # kept only while something is booked
        self._first_end = FOREVER
        self._offline = view.resources.offline
        self._booked: dict[int, Slot] = {}
        self._starts: list[tuple[int, int]] = []  # a heap, in which cancelled bookings linger
        self._cancelled: dict[int, Slot] = {}

    def start(self, attempt: Attempt) -> None:
        """The job's booking, if it has one, ends here."""
        job, now, _, _, _, held = attempt
        end = self._limit_ends[job.order] = min(now + self._length_s(job), FOREVER)
        self._running[job.order] = (end, held)
        self._first_end = min(self._first_end, end)
        slot = self._booked.get(job.order)
        if slot and (slot.start, slot.end, slot.footprint) == (now, end, held):
            del self._booked[job.order]
            return
        self.cancel(job)
        self._hold(held, now, end)

    def _hold(self, held: Resources, now: int, end: int) -> None:
        if self._booked and self._slices and self._slices.has(held, now, end):
            self._slices.take(held, now, end)
        else:
            self._cancel_all()

    def _cancel_all(self) -> None:
        self._slices = None
        if self._booked:
            self._cancelled |= self._booked
            self._booked, self._starts = {}, []

    def stop(self, attempt: Attempt) -> None:
        end, held = self._running.pop(attempt.job.order)
        del self._limit_ends[attempt.job.order]
        if self._slices and self._booked:
            self._slices.give_back(held, self._view.now, end)
        else:
            self._slices = None

    def update(self) -> list[Slot]:
        """Move on to the present. If that upsets the plan, cancel and return all the bookings.

        An overrun does, or an outage, or a start on GPUs that were booked for another job.
        """
        now, offline = self._view.now, self._view.resources.offline
        if self._first_end <= now:
            self._extend_overruns(now)
        if offline is not self._offline:
            self._offline = offline
            self._cancel_all()
        if self._slices:
            self._slices.advance(now)
        cancelled, self._cancelled = self._cancelled, {}
        return sorted(cancelled.values(), key=lambda slot: (slot.start, slot.job.order))

    def _extend_overruns(self, now: int) -> None:
        for order in [order for order, (end, _) in self._running.items() if end <= now]:
            end = now + max(_LEAST_OVERRUN_S, now - self._limit_ends[order])
            held = self._running[order][1]
            self._running[order] = (end, held)
            self._hold(held, now, end)
        self._first_end = min((end for end, _ in self._running.values()), default=FOREVER)

    @property
    def bookings(self) -> list[Slot]:
        """In submit order."""
        return sorted(self._booked.values())

    def booking_of(self, job: Job) -> Slot | None:
        return self._booked.get(job.order)

    def first_booking(self) -> Slot | None:
        """The one that starts soonest."""
        while self._starts:
            start, order = self._starts[0]
            if (slot := self._booked.get(order)) and slot.start == start:
                return slot
            heappop(self._starts)
        return None

    def free_gpus_at(self, time: int) -> int:
        return self._timeline().free_at(time).gpus()

    def earliest(self, job: Job, by: int = FOREVER) -> Slot | None:
        """The first slot for the job's `expected_run_s` that no other booking is in the way of.

        None if none starts by the given time, or if a limit holds the job now.
        """
        view = self._view
        if by <= view.now and not (
            job.gpus <= view.free_gpus and view.resources.free.fits(job.shape)
        ):
            return None
        own = self._booked.get(job.order)
        if not (own and self._slices and own.start < by + self._length_s(job)):
            return self._first_slot(job, by)
        self._slices.give_back(own.footprint, own.start, own.end)
        slot = self._first_slot(job, by)
        self._slices.take(own.footprint, own.start, own.end)
        return slot

    def _first_slot(self, job: Job, by: int) -> Slot | None:
        view, now, length_s = self._view, self._view.now, self._length_s(job)
        if not self._booked and (placement := view.place(job)):
            return self._slot(job, now, placement, view.resources.free)
        if not view.within_limits(job):
            return None
        slices = self._timeline()
        for time in (*view.calendar.changes, view.holds_out_until(job)):
            if time > now:
                slices.cut(time)
        for start, free in slices.openings(job.shape, length_s, by):
            if (
                start == now and view.resources.offline_gpus
            ):  # nodes that are to come back have not yet
                free = free.common(view.resources.free)
            if placement := view.place(job, free, start):
                return self._slot(job, start, placement, free)
        return None

    def book(self, slot: Slot) -> None:
        """Keep a slot that `earliest` has just found, or that has just been cancelled."""
        self.cancel(slot.job)
        self._timeline().take(slot.footprint, slot.start, slot.end)
        self._booked[slot.job.order] = slot
        heappush(self._starts, (slot.start, slot.job.order))

    def cancel(self, job: Job) -> Slot | None:
        """Drop the job's booking, and return it."""
        self._cancelled.pop(job.order, None)
        if (slot := self._booked.pop(job.order, None)) and self._slices:
            self._slices.give_back(slot.footprint, slot.start, slot.end)
        return slot

    def _slot(self, job: Job, start: int, placement: Placement, free: Resources) -> Slot:
        end = min(start + self._length_s(job), FOREVER)
        return Slot(
            job, start, end, placement, self._view.resources.footprint(job, placement, free)
        )

    def _length_s(self, job: Job) -> int:
        state = self._view._state
        return self._view.expected_run_s(job) + state.turnaround_s + state.launch_delay_s or 1

    def _timeline(self) -> Slices:
        if not self._slices:
            now, resources = self._view.now, self._view.resources
            free = resources.free + resources.returning
            self._slices = Slices(now, free, self._running.values())
        return self._slices
