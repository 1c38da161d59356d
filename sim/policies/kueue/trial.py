"""A search for victims in progress: workloads are taken out until the incoming one fits."""

from typing import NamedTuple

from sim.model.job import Attempt, Job
from sim.policies.kueue.quota import ClusterQueue, QuotaNode
from sim.policies.view import View
from sim.resources.amounts import Resources


class Victim(NamedTuple):
    """Sorts as Kueue prefers them: lowest priority, then most recently admitted, then UID."""

    priority: int
    since: int
    uid: str
    attempt: Attempt
    queue: ClusterQueue
    ancestor: QuotaNode
    """The lowest node above both this queue and the incoming one."""


class Trial:
    """Until the end of a `with` block, usage leaves out the workloads that have been taken."""

    def __init__(
        self, job: Job, queue: ClusterQueue, free: Resources, view: View, may_borrow: bool = True
    ) -> None:
        self.queue = queue
        self._job = job
        self._free = free
        self._view = view
        self._may_borrow = may_borrow
        self._taken: list[Victim] = []

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *error: object) -> None:
        for victim in self._taken:
            victim.queue.charge(victim.attempt.job.gpus)

    def take(self, victim: Victim) -> bool:
        """Take the workload out. Returns whether the incoming one then fits."""
        self._taken.append(victim)
        self._move(victim, -1)
        return self._fits()

    def needed(self) -> list[Victim]:
        """The victims that remain after each that can be spared is put back, the latest first."""
        for at in reversed(range(len(self._taken) - 1)):
            self._move(self._taken[at], 1)
            if self._fits():
                del self._taken[at]
            else:
                self._move(self._taken[at], -1)
        return self._taken

    def _move(self, victim: Victim, sign: int) -> None:
        victim.queue.charge(sign * victim.attempt.job.gpus)
        held = victim.attempt.footprint
        self._free = self._free - held if sign > 0 else self._free + held

    def _fits(self) -> bool:
        """Whether the incoming workload fits, both within its quota and on the nodes."""
        job, queue = self._job, self.queue
        return (
            (self._may_borrow or queue.usage + job.gpus <= queue.nominal)
            and job.gpus <= queue.available()
            and self._view.resources.fits(job, self._free, self._view.now)
        )
