"""Conservative backfilling (Mu'alem and Feitelson, IEEE TPDS, 2001).

Departures from the paper: a reservation is of GPUs on certain nodes, and not of a count. A job that
overruns is not killed, so the others are planned anew, as they are after an outage. And the paper
compresses the whole plan after every finish, which takes time in the square of the queue's depth.
Here a queue that stays deep is compressed less often, unless `exact` is set. In between, a job is
moved only if it can start at once, the shortest first. No promise is broken by that.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sim.policies import (
    Attempt,
    Availability,
    Decision,
    Job,
    Policy,
    RankedQueue,
    Reserve,
    Start,
    View,
    Wake,
    key,
)

_MOVES_PER_FINISH, _MOST_MOVES_SAVED = 0.5, 2000
"""The allowance for compression, counted in reservations that are looked at."""


@dataclass(kw_only=True, eq=False)
class Conservative(Policy):
    """Each job is promised a start as it arrives, and no later job may delay it."""

    exact: bool = key(False, "flag", "Compress the plan after every finish, however slow that is.")

    steady = True
    uses_time_limits = True

    def __post_init__(self) -> None:
        self.is_exact = self.read_key("exact")

    def begin(self, view: View) -> None:
        self.plan = Availability(view)
        self.unbooked = RankedQueue(view, lambda job, view: job.order, group=view.expected_run_s)
        self.by_length = RankedQueue(view, lambda job, view: view.expected_run_s(job))
        self.allowance: float = _MOST_MOVES_SAVED
        self.has_gaps, self.put_off, self.woken_at = False, 0, -1

    def schedule(self, view: View) -> Iterator[Decision]:
        for slot in self.plan.update():
            yield from self.move_up(slot.job, view)
        if self.has_gaps:
            yield from self.compress(view)
        while (first := self.plan.first_booking()) and first.start <= view.now:
            yield from self.move_up(first.job, view)
        for job in self.unbooked or ():
            yield from self.move_up(job, view)
            if promise := self.plan.booking_of(job):
                yield Reserve(job, promise.placement, promise.start)
            elif job in self.unbooked:
                self.unbooked.pass_over(job)
        if (first := self.plan.first_booking()) and first.start != self.woken_at:
            self.woken_at = first.start
            yield Wake(first.start)

    def move_up(self, job: Job, view: View) -> Iterator[Start]:
        """Give the job the earliest slot that delays nobody. One that a limit holds has none."""
        self.plan.cancel(job)
        if job in self.unbooked:
            self.unbooked.remove(job)
        if not (slot := self.plan.earliest(job)):
            self.unbooked.add(job)
        elif slot.start == view.now:
            yield Start(job, slot.placement)
        else:
            self.plan.book(slot)

    def compress(self, view: View) -> Iterator[Start]:
        self.has_gaps, booked = False, len(self.by_length) - len(self.unbooked)
        if self.is_exact or booked <= self.allowance:
            self.allowance -= booked
            for slot in self.plan.bookings:
                yield from self.move_up(slot.job, view)
            return
        self.put_off += 1
        for job in self.by_length if view.free_gpus else ():
            if job in self.unbooked:
                continue
            if found := self.plan.earliest(job, by=view.now):
                yield Start(job, found.placement)
            else:
                self.by_length.pass_over(job)

    def assumptions(self) -> list[str]:
        text = f"For speed, compressing the plan was put off {self.put_off:,} times."
        return [f"{text} policy.exact=true never does that."] if self.put_off else []

    def on_queued(self, job: Job) -> None:
        self.unbooked.add(job)
        self.by_length.add(job)

    def on_started(self, attempt: Attempt) -> None:
        self.plan.start(attempt)
        self.by_length.remove(attempt.job)
        if attempt.job in self.unbooked:
            self.unbooked.remove(attempt.job)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        self.plan.stop(attempt)
        if self.allowance < _MOST_MOVES_SAVED + len(self.by_length):
            self.allowance += _MOVES_PER_FINISH
        self.has_gaps = True
