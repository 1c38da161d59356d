"""Finds victims by either method, and remembers answers until the cluster changes."""

import math
from collections.abc import Sequence

from sim.model.cohorts import NEWER_EQUAL
from sim.model.job import Job
from sim.policies.kueue import classical, fair_sharing
from sim.policies.kueue.candidates import Borrowers, Candidates, Claim
from sim.policies.kueue.quota import ClusterQueue
from sim.policies.kueue.trial import Victim
from sim.policies.view import View
from sim.resources.amounts import Resources


class Preemption:
    """Searches classically or, given the `strategies` of fair sharing, by those."""

    def __init__(self, view: View, strategies: Sequence[str]) -> None:
        self.strategies = strategies
        self._view = view
        self._borrowers = Borrowers(strategies)
        self._candidates: dict[tuple[ClusterQueue, int, int, float], Candidates] = {}
        self._victims: dict[int, list[Victim]] = {}
        self.evicted: dict[int, set[int]] = {}
        """Whom each job has evicted since a job last ended. It does not evict them again.

        Kueue's rules let some workloads evict each other for ever, and this ends such a loop.
        """
        self.wary: set[ClusterQueue] = set()
        """Queues whose victims have won their GPUs straight back. They now check for that."""

    def forget(self) -> None:
        """Drop every remembered answer, as usage, protection or the free GPUs have changed."""
        self._candidates.clear()
        self._victims.clear()
        self._borrowers.forget()

    def forget_victims(self) -> None:
        """Drop the remembered victims, since time may change what fits and who may be evicted."""
        self._victims.clear()

    def candidates(self, job: Job, queue: ClusterQueue, gpus: int | None = None) -> Candidates:
        """Whom the job may evict; with `gpus`, as if it were of that size."""
        created = job.submit if queue.rules.within_cluster_queue == NEWER_EQUAL else math.inf
        claim = (queue, gpus or job.gpus, job.priority, created)
        found = self._candidates.get(claim)
        if found is None:
            found = self._candidates[claim] = Candidates(Claim(*claim), self._borrowers)
        return found

    def victims(self, job: Job, queue: ClusterQueue, free: Resources) -> list[Victim]:
        """The victims that make room for a job which does not fit; none if nothing suffices."""
        found = self._victims.get(job.order)
        if found is None:
            found = self._victims[job.order] = self._search(job, queue, free)
        return found

    def _search(self, job: Job, queue: ClusterQueue, free: Resources) -> list[Victim]:
        view, candidates = self._view, self.candidates(job, queue)
        reach = candidates.reach
        if (
            not reach.reclaimable
            or job.gpus > min(view.free_gpus, queue.available()) + reach.reclaimable
            or not view.resources.fits(job, free.with_reclaimed(reach), view.now)
        ):
            return []
        spared = self.evicted.get(job.order, ())
        now = view.now
        ordered = sorted(
            Victim(attempt.job.priority, -attempt.start, attempt.job.job_id, attempt, its, ancestor)
            for attempt, its, ancestor in candidates
            if attempt.start < now and attempt.job.order not in spared
        )
        if not self.strategies:
            return classical.search(job, queue, ordered, free, view)
        found = fair_sharing.search(job, queue, ordered, free, view, self.strategies)
        futile = found and queue in self.wary and fair_sharing.would_be_undone(job, queue, found)
        return [] if futile else found
