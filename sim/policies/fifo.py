"""First in, first out."""

from collections.abc import Iterator

from sim.model.job import Job
from sim.model.policy_rules import PolicyRules
from sim.policies.base import Decision, Policy, Start, overrides
from sim.policies.parts.queue import SubmitOrder
from sim.policies.view import View


class Fifo(Policy):
    """Jobs start in submit order, and one that does not fit blocks all those behind it."""

    steady = True

    def begin(self, view: View) -> None:
        self._queue = SubmitOrder(view)

    def on_queued(self, job: Job) -> None:
        self._queue.add(job)

    def schedule(self, view: View) -> Iterator[Decision]:
        while (head := self._queue.head()) and (placement := view.place(head)):
            self._queue.remove(head)
            yield Start(head, placement)

    def rules_to_explain(self) -> PolicyRules:
        unchanged = not overrides(self, "schedule", Fifo)
        return PolicyRules(ignores_shares=unchanged, ignores_priority=unchanged)
