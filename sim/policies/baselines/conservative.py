"""Conservative backfilling (Mu'alem and Feitelson, IEEE TPDS, 2001).

Departures from the paper: a reservation is of GPUs on certain nodes, and not of a count. A job that
overruns is not killed, so the others are planned anew, as they are after an outage.
"""

from collections.abc import Iterator

from sim.policies import (
    Attempt,
    Availability,
    Decision,
    Job,
    Policy,
    RankedQueue,
    Slot,
    Start,
    View,
    Wake,
)


class Conservative(Policy):
    """Each job is promised a start as it arrives, and no later job may delay it."""

    steady = True
    uses_time_limits = True

    def schedule(self, view: View) -> Iterator[Decision]:
        for slot in self.plan.update():
            self.unbooked.add(self.slots.pop(slot.job.order).job)
        for slot in list(self.slots.values()):
            if self.has_room or slot.start <= view.now:
                self.plan.cancel(slot.job)
                del self.slots[slot.job.order]
                if found := self.plan.earliest(slot.job):
                    yield from self.take(found, view)
                else:
                    self.unbooked.add(slot.job)
        self.has_room = False
        for job in self.unbooked:
            if found := self.plan.earliest(job):
                self.unbooked.remove(job)
                yield from self.take(found, view)
            else:
                self.unbooked.pass_over(job)
        if self.slots:
            yield Wake(min(slot.start for slot in self.slots.values()))

    def take(self, slot: Slot, view: View) -> Iterator[Decision]:
        if slot.start == view.now:
            yield Start(slot.job, slot.placement)
        else:
            self.plan.book(slot)
            self.slots[slot.job.order] = slot

    def begin(self, view: View) -> None:
        self.plan = Availability(view)
        self.unbooked = RankedQueue(view, lambda job, view: job.order)
        self.slots: dict[int, Slot] = {}
        self.has_room: bool = False

    def on_queued(self, job: Job) -> None:
        self.unbooked.add(job)

    def on_started(self, attempt: Attempt) -> None:
        self.plan.start(attempt)

    def on_stopped(self, attempt: Attempt, now: int) -> None:
        self.plan.stop(attempt)
        self.has_room = True
