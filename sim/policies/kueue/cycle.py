"""One scheduling cycle: a head from each queue is classified, ordered and served."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import sub
from typing import NamedTuple

from sim.model.cohorts import ANY
from sim.model.job import Job, Placement
from sim.policies.base import Evict, Start
from sim.policies.kueue.backlog import Backlog, rank
from sim.policies.kueue.candidates import may_search
from sim.policies.kueue.fair_sharing import tournament
from sim.policies.kueue.preemption import Preemption
from sim.policies.kueue.quota import ClusterQueue, supposing
from sim.policies.kueue.trial import Victim
from sim.policies.view import View
from sim.resources.amounts import Resources

Promises = dict[ClusterQueue, tuple[Job, Resources]]
"""Preemptors, each with the GPUs on nodes that it has cleared."""


class Head(NamedTuple):
    """A head as it was classified. If it neither fits nor has victims, it has failed."""

    job: Job
    queue: ClusterQueue
    fits: bool = False
    victims: list[Victim] | None = None
    books: int = 0
    """The quota that a failed head keeps from the later heads of this cycle."""


class Cycle:
    """One cycle. It honours what the cycle before `promised`, and leaves `promises` to the next."""

    def __init__(
        self,
        view: View,
        backlogs: Mapping[ClusterQueue, Backlog],
        preemption: Preemption,
        promised: Promises,
    ) -> None:
        self._view = view
        self._backlogs = backlogs
        self._preemption = preemption
        self._promised = promised
        self._booked: list[tuple[ClusterQueue, int]] = []
        self._booked_on_nodes: list[Resources] = []
        self._evicted: dict[int, tuple[ClusterQueue, int]] = {}
        self.promises: Promises = {}

    def run(self, jobs: Mapping[ClusterQueue, Job]) -> Iterator[Start | Evict]:
        """`jobs` has the head of each queue."""
        if self._promised:
            self._promised = {q: p for q, p in self._promised.items() if jobs.get(q) is p[0]}
        heads = [self._classify(job, queue) for queue, job in jobs.items()]
        hopeful = sum(bool(head.fits or head.victims) for head in heads)
        for head in heads:
            if not (head.fits or head.victims):
                self._backlogs[head.queue].park()
        for head in self._in_order([h for h in heads if h.fits or h.victims or h.books]):
            if not hopeful:
                break
            if head.books:
                self._book(head.queue, head.books)
                continue
            hopeful -= 1
            self._promised.pop(head.queue, None)
            yield from self._admit(head) if head.fits else self._preempt(head)
        for queue, gpus in self._booked:
            queue.charge(-gpus)
        if self._booked:
            self._preemption.forget()

    # Classify each head against the same snapshot.

    def _classify(self, job: Job, queue: ClusterQueue) -> Head:
        view = self._view
        if not view.within_limits(job):
            return Head(job, queue)
        if fits(job, queue, view):
            return Head(job, queue, fits=True)
        if queue.preempts and (
            victims := self._preemption.victims(job, queue, view.resources.free)
        ):
            return Head(job, queue, victims=victims)
        fair = bool(self._preemption.strategies)
        if queue.rules.reclaim_within_cohort == ANY or not may_search(queue, job.gpus, fair):
            return Head(job, queue)
        # It could not be sure of reclaiming what others would borrow now, so it books that.
        return Head(job, queue, books=int(max(0, min(job.gpus, queue.ceiling - queue.usage))))

    # Order them.

    def _in_order(self, heads: list[Head]) -> Iterator[Head]:
        if len(heads) < 2:
            return iter(heads)
        if self._preemption.strategies:
            return self._by_tournament({head.queue: head for head in heads})
        return iter(sorted(heads, key=lambda head: (_borrow_level(head), rank(head.job))))

    def _by_tournament(self, heads: dict[ClusterQueue, Head]) -> Iterator[Head]:
        """Replay the tournament after each head. Victims count as usage until the cycle ends."""
        jobs = {queue: head.job for queue, head in heads.items()}
        while jobs:
            with supposing(self._evicted.values()):
                winner = tournament(jobs)
            del jobs[winner]
            yield heads[winner]

    # Serve them. One that no longer fits stays head, and is tried again in the next cycle.

    def _admit(self, head: Head) -> Iterator[Start]:
        job, queue = head.job, head.queue
        if job.gpus <= queue.available() and (placement := self._place(head, self._free())):
            yield Start(job, placement, funded=queue.usage + job.gpus <= queue.nominal)

    def _preempt(self, head: Head) -> Iterator[Evict]:
        job, queue, victims, view = head.job, head.queue, head.victims or [], self._view
        if any(victim.attempt.job.order in self._evicted for victim in victims):
            room = job.gpus <= queue.available() and view.resources.fits(
                job, self._free(), view.now
            )
            victims = [] if room else self._preemption.victims(job, queue, self._free())
        with supposing(_freed(victims)):
            free = sum((victim.attempt.footprint for victim in victims), self._free())
            placement = self._place(head, free) if job.gpus <= queue.available() else None
        if placement is None:
            return
        if victims:
            yield Evict(job, [victim.attempt for victim in victims])
            self._backlogs[queue].stick(job)
        for victim in victims:
            self._evicted[victim.attempt.job.order] = (victim.queue, victim.attempt.job.gpus)
        footprint = view.resources.footprint(job, placement)
        self._book(queue, job.gpus)
        self._booked_on_nodes.append(footprint)
        self.promises[queue] = (job, footprint)

    def _book(self, queue: ClusterQueue, gpus: int) -> None:
        """Count these GPUs as used by the queue for the rest of this cycle."""
        queue.charge(gpus)
        self._booked.append((queue, gpus))
        self._preemption.forget()

    def _free(self) -> Resources:
        return reduce(sub, self._booked_on_nodes, self._view.resources.free)

    def _place(self, head: Head, free: Resources) -> Placement | None:
        """Place the head, avoiding nodes that a preemptor has cleared and still has quota for."""
        if self._promised:
            with supposing([(head.queue, head.job.gpus)]):
                for queue, (job, footprint) in self._promised.items():
                    if job.gpus <= queue.available():
                        free -= free.common(footprint)
        return self._view.place(head.job, free)


def fits(job: Job, queue: ClusterQueue, view: View) -> bool:
    """Whether the job fits both within the available quota and on free GPUs."""
    return (
        job.gpus <= view.free_gpus
        and job.gpus <= queue.available()
        and view.resources.fits(job, view.resources.free, view.now)
    )


def _freed(victims: list[Victim]) -> list[tuple[ClusterQueue, int]]:
    return [(victim.queue, -victim.attempt.job.gpus) for victim in victims]


def _borrow_level(head: Head) -> int:
    """How far up the tree the head borrows, once its victims are gone."""
    if not head.victims:
        return head.queue.borrow_level(head.job.gpus)
    with supposing(_freed(head.victims)):
        return head.queue.borrow_level(head.job.gpus)
