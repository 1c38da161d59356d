"""Finds victims by either method, and remembers answers until the cluster changes."""

import math
from collections.abc import Sequence

from sim.model.cohorts import NEWER_EQUAL
from sim.model.job import Job
from sim.policies.kueue import classical, fair_sharing
from sim.policies.kueue.candidates import Borrowers, Candidates, Claim
from sim.policies.kueue.quota import ClusterQueue
from sim.policies.kueue.requests import Request
from sim.policies.kueue.trial import Victim
from sim.policies.view import View
from sim.resources.amounts import Resources
from sim.resources.holdings import Reach


class Preemption:
    """Searches classically or, given the `strategies` of fair sharing, by those."""

    def __init__(self, view: View, strategies: Sequence[str]) -> None:
        self.strategies = strategies
        self._view = view
        self._borrowers = Borrowers(strategies)
        self._candidates: dict[tuple[Request, int, float], Candidates] = {}
        self._victims: dict[tuple[int, Request], list[Victim]] = {}
        self.held: dict[int, Request] = {}
        """The request with which each running job was admitted."""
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

    def candidates(self, job: Job, request: Request) -> Candidates:
        """Whom the job may evict to make room for this request."""
        by_age = request.queue.rules.within_cluster_queue == NEWER_EQUAL
        claim = (request, job.priority, job.submit if by_age else math.inf)
        found = self._candidates.get(claim)
        if found is None:
            found = self._candidates[claim] = Candidates(Claim(*claim), self._borrowers)
        return found

    def victims(self, job: Job, request: Request, free: Resources) -> list[Victim]:
        """The victims that make room for a job which does not fit; none if nothing suffices."""
        found = self._victims.get((job.order, request))
        if found is None:
            found = self._victims[job.order, request] = self._search(job, request, free)
        return found

    def _search(self, job: Job, request: Request, free: Resources) -> list[Victim]:
        view, candidates = self._view, self.candidates(job, request)
        if not self._could_suffice(job, request, free, candidates.reach):
            return []
        spared = self.evicted.get(job.order, ())
        now, held = view.now, self.held
        ordered = sorted(
            Victim(one.job.priority, -one.start, one.job.job_id, one, held[one.job.order], its, top)
            for one, its, top in candidates
            if one.start < now and one.job.order not in spared
        )
        if not self.strategies:
            return classical.search(job, request, ordered, free, view)
        found = fair_sharing.search(job, request, ordered, free, view, self.strategies)
        wary = found and request.queue in self.wary
        return [] if wary and fair_sharing.would_be_undone(job, request, found) else found

    def _could_suffice(self, job: Job, request: Request, free: Resources, reach: Reach) -> bool:
        """Whether evicting every candidate would free enough GPUs, and a placement."""
        if not (gpus := reach.reclaimable):
            return False
        if request.placed and job.gpus > self._view.free_gpus + gpus:
            return False
        for ledger, amount in request.amounts.items():
            if ledger.is_gpu and amount > ledger.available() + gpus:
                return False
        return request.has_room(job, free.with_reclaimed(reach), self._view)
