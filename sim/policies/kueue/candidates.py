"""Which admitted workloads a waiting one could evict, by queue and priority."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.model.cohorts import ANY, FINAL_SHARE, NEVER
from sim.model.job import Attempt
from sim.policies.kueue.quota import ClusterQueue, QuotaNode
from sim.resources.holdings import NO_REACH, Holding, Ranking, Reach, Totals


class Claim(NamedTuple):
    """All that a waiting workload's right to preempt depends on."""

    queue: ClusterQueue
    gpus: int
    priority: int
    created: float
    """Its creation time, or infinity if the queue's rules ignore that."""


def may_search(queue: ClusterQueue, gpus: int, fair: bool) -> bool:
    """Whether a workload that cannot be admitted as things stand looks for victims at all."""
    if gpus > queue.potential:
        return False
    if gpus <= queue.nominal or queue.rules.borrow_within_cohort != NEVER:
        return True
    if fair and queue.rules.reclaim_within_cohort != NEVER:
        return True
    home = queue.home(gpus)
    return (home is not None and home.parent is not None) or gpus <= queue.available()


def highest_while_borrowing(queue: ClusterQueue, priority: int) -> float:
    """The highest priority that borrowWithinCohort lets the workload evict."""
    rules = queue.rules
    if rules.borrow_within_cohort == NEVER:
        return -math.inf
    threshold = rules.max_priority_threshold
    return priority - 1 if threshold is None else min(priority - 1, threshold)


class Borrowers:
    """The borrowing children of each cohort by share, summed once until usage changes.

    `strategies` is empty without fair sharing.
    """

    def __init__(self, strategies: Sequence[str]) -> None:
        self.fair = bool(strategies)
        self._ties_pass = FINAL_SHARE in strategies
        self._rankings: dict[
            tuple[QuotaNode, float], tuple[Ranking[Totals], dict[QuotaNode, Totals]]
        ] = {}

    def forget(self) -> None:
        self._rankings.clear()

    def outweighs(self, node: QuotaNode, share: float) -> bool:
        return node.usage > node.total and self._score(node) > self._bar(share)

    def reach(
        self, side: QuotaNode, cohort: QuotaNode, share: float, priority: float, plus: Reach
    ) -> Reach:
        """Adds the workloads up to this priority, under the siblings that outweigh the share."""
        found = self._rankings.get((cohort, priority))
        if found is None:
            borrowing = (child for child in cohort.children if child.usage > child.total)
            held = {child: _held(child, priority) for child in borrowing}
            ranking = Ranking((self._score(child), totals) for child, totals in held.items())
            found = self._rankings[cohort, priority] = (ranking, held)
        reach = found[0].reach_above(self._bar(share), plus)
        if reach is plus or not self.outweighs(side, share):
            return reach
        return reach.plus(found[1][side], -1)

    def _score(self, node: QuotaNode) -> float:
        """The node's share; a little more for a cohort, whose share an eviction may not lower."""
        share = node.share()
        return math.nextafter(share, math.inf) if self._ties_pass and node.children else share

    def _bar(self, share: float) -> float:
        """The score to exceed. An eviction may not lower an infinite share, so ties pass there."""
        return sys.float_info.max if share == math.inf and self._ties_pass else share


def _borrowing_queues(node: QuotaNode) -> Iterator[ClusterQueue]:
    if isinstance(node, ClusterQueue):
        yield node
    for child in node.children:
        if child.usage > child.total:
            yield from _borrowing_queues(child)


def _held(node: QuotaNode, priority: float) -> Totals:
    """The totals up to this priority in a queue, or in the queues that borrow under a cohort."""
    queues = (node,) if isinstance(node, ClusterQueue) else _borrowing_queues(node)
    return Totals(
        [held for queue in queues for level, held in queue.admitted.items() if level <= priority]
    )


class Candidates:
    """The workloads that the queue's policies allow, less those that no search could take.

    Whether each one is still a candidate after others have gone is for the search to say.
    """

    __slots__ = ("_borrowers", "_claim", "_own", "_sides", "outside", "reach")

    def __init__(self, claim: Claim, borrowers: Borrowers) -> None:
        self._claim = claim
        self._borrowers = borrowers
        self._own = False
        self._sides: list[tuple[QuotaNode, QuotaNode, float, float]] = []
        """For each cohort above: our side, the cohort, the share to outweigh, the top priority."""
        self.reach = NO_REACH
        self.outside = False
        """Whether any candidate is in another queue."""
        queue = claim.queue
        if not queue.preempts or not may_search(queue, claim.gpus, borrowers.fair):
            return
        if queue.rules.within_cluster_queue != NEVER:
            self._add_own()
        if queue.rules.reclaim_within_cohort != NEVER:
            own = self.reach
            highest = math.inf if queue.rules.reclaim_within_cohort == ANY else claim.priority - 1
            (self._add_by_share if borrowers.fair else self._add_by_quota)(highest)
            self.outside = self.reach.gpus > own.gpus

    def __iter__(self) -> Iterator[tuple[Attempt, ClusterQueue, QuotaNode]]:
        """Those that are not protected, each with its queue and the lowest node above both."""
        for queue, ancestor, highest in self._queues():
            for priority, level in queue.admitted.items():
                if priority <= highest:
                    for attempt in level.exposed.values():
                        yield attempt, queue, ancestor
        for attempt, exposed in self._newer_equals():
            if exposed:
                yield attempt, self._claim.queue, self._claim.queue

    def include(self, attempt: Attempt, queue: ClusterQueue) -> bool:
        newer = queue is self._claim.queue and attempt.job.submit > self._claim.created
        highest = next((up_to for own, _, up_to in self._queues() if own is queue), -math.inf)
        return attempt.job.priority <= highest + newer

    def _queues(self) -> Iterator[tuple[ClusterQueue, QuotaNode, float]]:
        if self._own:
            yield self._claim.queue, self._claim.queue, self._claim.priority - 1
        for side, cohort, share, highest in self._sides:
            for other in cohort.children:
                if other is not side and self._borrowers.outweighs(other, share):
                    for queue in _borrowing_queues(other):
                        yield queue, cohort, highest

    def _newer_equals(self) -> list[tuple[Attempt, bool]]:
        """The queue's newer workloads of equal priority, each with whether it is unprotected."""
        queue, _, priority, created = self._claim
        if created == math.inf or not self._own or priority not in queue.admitted:
            return []
        level = queue.admitted[priority]
        newer = (attempt for attempt in level.attempts.values() if attempt.job.submit > created)
        return [(attempt, attempt.job.order in level.exposed) for attempt in newer]

    def _add_own(self) -> None:
        self._own = True
        self.reach = NO_REACH.plus(_held(self._claim.queue, self._claim.priority - 1))
        if newer := self._newer_equals():
            held = Holding()
            for attempt, exposed in newer:
                held.add(attempt)
                if exposed:
                    held.expose(attempt)
            self.reach = self.reach.plus(held)

    def _add_by_quota(self, highest: float) -> None:
        queue, gpus, priority, _ = self._claim
        if queue.usage - self.reach.reclaimable + gpus <= queue.nominal:
            home: QuotaNode | None = queue  # in effect, since it could stop borrowing
        else:
            home = queue.home(gpus)
        up_to = highest_while_borrowing(queue, priority)
        for side in queue.path:
            if side is home:
                up_to = highest
            if up_to > -math.inf:
                self._add_siblings(side, 0, up_to)

    def _add_by_share(self, highest: float) -> None:
        """Add the siblings whose share exceeds the least that ours could be, at every level."""
        queue, gpus, _, _ = self._claim
        within_nominal = queue.usage + gpus <= queue.nominal
        change = gpus - self.reach.reclaimable
        for side in queue.path[:-1]:
            counted = self.reach.reclaimable
            self._add_siblings(side, 0 if within_nominal else side.share(change), highest)
            change = side.passed_up(change) - (self.reach.reclaimable - counted)

    def _add_siblings(self, side: QuotaNode, share: float, priority: float) -> None:
        if cohort := side.parent:
            self._sides.append((side, cohort, share, priority))
            self.reach = self._borrowers.reach(side, cohort, share, priority, self.reach)
