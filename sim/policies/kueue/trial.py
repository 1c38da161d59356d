"""A search for victims in progress: workloads are taken out until the incoming one fits."""

from typing import NamedTuple

from sim.model.job import Attempt, Job
from sim.policies.kueue.quota import ClusterQueue, QuotaNode, charge
from sim.policies.kueue.requests import Request
from sim.policies.view import View
from sim.resources.amounts import Resources


class Victim(NamedTuple):
    """Sorts as Kueue prefers them: lowest priority, then most recently admitted, then UID."""

    priority: int
    since: int
    uid: str
    attempt: Attempt
    request: Request
    queue: ClusterQueue
    ancestor: QuotaNode
    """The lowest node above both this queue and the incoming one."""


class Trial:
    """Until the end of a `with` block, usage leaves out the workloads that have been taken."""

    def __init__(
        self, job: Job, request: Request, free: Resources, view: View, may_borrow: bool = True
    ) -> None:
        self._job = job
        self._request = request
        self._free = free
        self._view = view
        self._may_borrow = may_borrow
        self._taken: list[Victim] = []

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *error: object) -> None:
        for victim in self._taken:
            charge(victim.request.amounts)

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
        charge(victim.request.amounts, sign)
        held = victim.attempt.footprint
        self._free = self._free - held if sign > 0 else self._free + held

    def _fits(self) -> bool:
        """Whether the incoming workload fits, both within its quota and on the nodes."""
        request = self._request
        return (
            (self._may_borrow or not request.borrowing())
            and not request.lacking()
            and request.has_room(self._job, self._free, self._view)
        )
