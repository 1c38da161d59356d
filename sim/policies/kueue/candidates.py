"""Which admitted workloads a waiting one could evict, by queue, priority and flavor."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.model.cohorts import ANY, FINAL_SHARE, NEVER
from sim.model.job import Attempt
from sim.policies.kueue.quota import (
    EVERY_QUOTA,
    Amounts,
    ClusterQueue,
    QuotaNode,
    add_to,
    passed_up,
)
from sim.policies.kueue.requests import Request
from sim.resources.holdings import NO_REACH, Holding, Ranking, Reach, Totals


class Claim(NamedTuple):
    """All that a waiting workload's right to preempt depends on."""

    request: Request
    priority: int
    created: float
    """Its creation time, or infinity if the queue's rules ignore that."""


def may_search(request: Request, fair: bool) -> bool:
    """Whether a workload that cannot be admitted as things stand looks for victims at all."""
    rules = request.queue.rules
    while_borrowing = rules.borrow_within_cohort != NEVER or (
        fair and rules.reclaim_within_cohort != NEVER
    )
    for ledger, amount in request.amounts.items():
        if amount > ledger.potential or not (
            amount <= ledger.nominal
            or while_borrowing
            or ledger.home(amount).parent
            or amount <= ledger.available()
        ):
            return False
    return True


def highest_while_borrowing(queue: ClusterQueue, priority: int) -> float:
    """The highest priority that borrowWithinCohort lets the workload evict."""
    rules = queue.rules
    if rules.borrow_within_cohort == NEVER:
        return -math.inf
    threshold = rules.max_priority_threshold
    return priority - 1 if threshold is None else min(priority - 1, threshold)


class Side(NamedTuple):
    """A node on a waiting workload's path, and what may be evicted under its siblings."""

    node: QuotaNode
    cohort: QuotaNode
    contended: int
    share: float
    """A sibling's share must exceed this."""
    highest: float
    """The highest priority."""


class Borrowers:
    """The borrowing children of each cohort by share, summed once until usage changes.

    `strategies` is empty without fair sharing.
    """

    def __init__(self, strategies: Sequence[str]) -> None:
        self.fair = bool(strategies)
        self._ties_pass = FINAL_SHARE in strategies
        self._rankings: dict[
            tuple[QuotaNode, int, float], tuple[Ranking[Totals], dict[QuotaNode, Totals]]
        ] = {}

    def forget(self) -> None:
        self._rankings.clear()

    def queues(self, side: Side) -> Iterator[ClusterQueue]:
        """The queues that borrow, under the siblings that outweigh the side's share."""
        for other in self._children(side.cohort, side.contended):
            if other is not side.node and self._score(other) > side.share:
                yield from self._under(other, side.contended)

    def reach(self, side: Side, plus: Reach) -> Reach:
        """Adds the workloads of those queues that the side may evict."""
        node, cohort, contended, share, highest = side
        found = self._rankings.get((cohort, contended, highest))
        if found is None:
            children = self._children(cohort, contended)
            held = {child: self._held(child, contended, highest) for child in children}
            ranking = Ranking((self._score(child), totals) for child, totals in held.items())
            found = self._rankings[cohort, contended, highest] = (ranking, held)
        reach = found[0].reach_above(share, plus)
        if reach is plus or node not in found[1] or self._score(node) <= share:
            return reach
        return reach.plus(found[1][node], -1)

    def _children(self, cohort: QuotaNode, contended: int) -> list[QuotaNode]:
        """Those that borrow what is contended. Under fair sharing, a cohort may borrow anything."""
        of_cohorts = EVERY_QUOTA if self.fair else contended
        return [
            child
            for child in cohort.children
            if child.borrows and child.borrows & (of_cohorts if child.children else contended)
        ]

    def _under(self, node: QuotaNode, contended: int) -> list[ClusterQueue]:
        if isinstance(node, ClusterQueue):
            return [node]
        children = self._children(node, contended)
        return [queue for child in children for queue in self._under(child, contended)]

    def _held(self, node: QuotaNode, contended: int, highest: float) -> Totals:
        if isinstance(node, ClusterQueue):
            return Totals(node.levels(contended, highest))
        return Totals(
            self._held(queue, contended, highest) for queue in self._under(node, contended)
        )

    def _score(self, node: QuotaNode) -> float:
        """The node's share; a little more where an eviction may not lower it, so that ties pass."""
        if not self.fair:
            return 1
        may_stay = self._ties_pass and (node.children or len(node.ledgers) > 1)
        return math.nextafter(node.share(), math.inf) if may_stay else node.share()


class Candidates:
    """The workloads that the queue's policies allow, less those that no search could take.

    Whether each one is still a candidate after others have gone is for the search to say.
    """

    __slots__ = ("_borrowers", "_claim", "_contended", "_own", "_sides", "outside", "reach")

    def __init__(self, claim: Claim, borrowers: Borrowers) -> None:
        self._claim = claim
        self._borrowers = borrowers
        self._contended = 0
        self._own = False
        self._sides: list[Side] = []
        self.reach = NO_REACH
        self.outside = False
        """Whether any candidate is in another queue."""
        request, queue = claim.request, claim.request.queue
        if not queue.preempts or not may_search(request, borrowers.fair):
            return
        self._contended = request.contended()
        change = request.amounts
        if queue.rules.within_cluster_queue != NEVER:
            change = self._add_own()
        if queue.rules.reclaim_within_cohort != NEVER:
            own = self.reach
            highest = math.inf if queue.rules.reclaim_within_cohort == ANY else claim.priority - 1
            (self._add_by_share if borrowers.fair else self._add_by_quota)(highest, change)
            self.outside = self.reach.gpus > own.gpus

    def __iter__(self) -> Iterator[tuple[Attempt, ClusterQueue, QuotaNode]]:
        """Those that are not protected, each with its queue and the lowest node above both."""
        for queue, ancestor, highest in self._queues():
            for level in queue.levels(self._contended, highest):
                for attempt in level.exposed.values():
                    yield attempt, queue, ancestor
        ours = self._claim.request.queue
        for attempt, _, exposed in self._newer_equals():
            if exposed:
                yield attempt, ours, ours

    def include(self, attempt: Attempt, held: Request) -> bool:
        queue = held.queue
        newer = queue is self._claim.request.queue and attempt.job.submit > self._claim.created
        highest = next((up_to for own, _, up_to in self._queues() if own is queue), -math.inf)
        return bool(held.uses & self._contended) and attempt.job.priority <= highest + newer

    def _queues(self) -> Iterator[tuple[ClusterQueue, QuotaNode, float]]:
        if self._own:
            ours = self._claim.request.queue
            yield ours, ours, self._claim.priority - 1
        for side in self._sides:
            for queue in self._borrowers.queues(side):
                yield queue, side.cohort, side.highest

    def _newer_equals(self) -> list[tuple[Attempt, Amounts, bool]]:
        """The queue's newer workloads of equal priority, with their quota and if unprotected."""
        request, own_priority, created = self._claim
        if created == math.inf or not self._own:
            return []
        return [
            (attempt, amounts, attempt.job.order in level.exposed)
            for (priority, uses), level in request.queue.admitted.items()
            if priority == own_priority and uses & self._contended
            for attempt, amounts in level.attempts.values()
            if attempt.job.submit > created
        ]

    def _add_own(self) -> Amounts:
        """Returns the change in the queue's usage if the workload took the place of them all."""
        request, priority, _ = self._claim
        self._own = True
        change = request.amounts.copy()
        for level in request.queue.levels(self._contended, priority - 1):
            self.reach = self.reach.plus(level)
            add_to(change, level.freeable, -1)
        if newer := self._newer_equals():
            held = Holding()
            for attempt, amounts, exposed in newer:
                held.add(attempt)
                if exposed:
                    held.expose(attempt)
                    add_to(change, amounts, -1)
            self.reach = self.reach.plus(held)
        return change

    def _add_by_quota(self, highest: float, change: Amounts) -> None:
        request, priority, _ = self._claim
        could_stop_borrowing = all(
            own.usage + change[own] <= own.nominal for own in request.amounts
        )
        home = request.queue if could_stop_borrowing else request.home()
        up_to = highest_while_borrowing(request.queue, priority)
        for node in request.queue.path[:-1]:
            if node is home:
                up_to = highest
            if up_to > -math.inf:
                self._add_siblings(node, 0, up_to)

    def _add_by_share(self, highest: float, change: Amounts) -> None:
        """Add the siblings whose share exceeds the least that ours could be, at every level."""
        request = self._claim.request
        borrows = request.borrowing() & self._contended
        for node in request.queue.path[:-1]:
            if self._sides and borrows:
                change = self._passed_up(change, self._sides[-1])
            self._add_siblings(node, node.share(change) if borrows else 0, highest)

    def _passed_up(self, change: Amounts, side: Side) -> Amounts:
        """The least change in the cohort's usage: with all the candidates of this side gone."""
        above, ledgers = passed_up(change), side.cohort.ledgers
        for queue in self._borrowers.queues(side):
            for level in queue.levels(side.contended, side.highest):
                add_to(above, {ledgers[own.bit]: part for own, part in level.freeable.items()}, -1)
        return above

    def _add_siblings(self, node: QuotaNode, share: float, highest: float) -> None:
        if node.parent:
            self._sides.append(Side(node, node.parent, self._contended, share, highest))
            self.reach = self._borrowers.reach(self._sides[-1], self.reach)
