"""Which admitted workloads a waiting one could evict, by queue and priority."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.model.cohorts import ANY, FINAL_SHARE, NEVER
from sim.model.job import Attempt
from sim.policies.kueue.quota import ClusterQueue, Node
from sim.policies.parts.victims import NO_REACH, Holding, Ladder, Reach


class Claim(NamedTuple):
    """All that a waiting workload's right to preempt depends on."""

    queue: ClusterQueue
    gpus: int
    priority: int
    created: float
    """Infinite where it makes no difference."""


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
        self._ladders: dict[tuple[Node, float], tuple[Ladder[Holding], dict[Node, Holding]]] = {}

    def forget(self) -> None:
        self._ladders.clear()

    def outweighs(self, node: Node, share: float) -> bool:
        return node.usage > node.total and self._score(node) > self._bar(share)

    def reach(self, side: Node, cohort: Node, share: float, priority: float, plus: Reach) -> Reach:
        """Adds the workloads up to this priority, under the siblings that outweigh the share."""
        found = self._ladders.get((cohort, priority))
        if found is None:
            held = {one: _held(one, priority) for one in cohort.children if one.usage > one.total}
            ladder = Ladder((self._score(one), holding) for one, holding in held.items())
            found = self._ladders[cohort, priority] = (ladder, held)
        reach = found[0].reach_above(self._bar(share), plus)
        if reach is plus or not self.outweighs(side, share):
            return reach
        own = found[1][side]
        protected = reach.protected - own.gpus + own.reclaimable
        return Reach(
            reach.footprint - own.footprint, reach.reclaimable - own.reclaimable, protected
        )

    def _score(self, node: Node) -> float:
        """An equal share may pass the first strategy, since a cohort's need not fall."""
        share = node.share()
        return math.nextafter(share, math.inf) if self._ties_pass and node.children else share

    def _bar(self, share: float) -> float:
        """Nor need an infinite one."""
        return sys.float_info.max if share == math.inf and self._ties_pass else share


def _borrowing_queues(node: Node) -> Iterator[ClusterQueue]:
    if isinstance(node, ClusterQueue):
        yield node
    for child in node.children:
        if child.usage > child.total:
            yield from _borrowing_queues(child)


def _held(node: Node, priority: float) -> Holding:
    """The totals up to this priority in a queue, or in the queues that borrow under a cohort."""
    held = Holding()
    for queue in (node,) if isinstance(node, ClusterQueue) else _borrowing_queues(node):
        for level, holding in queue.admitted.items():
            if level <= priority:
                held.footprint += holding.footprint
                held.reclaimable += holding.reclaimable
                held.gpus += holding.gpus
    return held


class Candidates:
    """The workloads that the queue's policies allow, less those that no search could take.

    Whether each one is still a candidate after others have gone is for the search to say.
    """

    __slots__ = ("_borrowers", "_claim", "_own", "_sides", "outside", "reach")

    def __init__(self, claim: Claim, borrowers: Borrowers) -> None:
        self._claim = claim
        self._borrowers = borrowers
        self._own = False
        self._sides: list[tuple[Node, Node, float, float]] = []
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
            self.outside = self.reach != own

    def __iter__(self) -> Iterator[tuple[Attempt, ClusterQueue, Node]]:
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
        highest = next((up_to for one, _, up_to in self._queues() if one is queue), -math.inf)
        return attempt.job.priority <= highest + newer

    def _queues(self) -> Iterator[tuple[ClusterQueue, Node, float]]:
        if self._own:
            yield self._claim.queue, self._claim.queue, self._claim.priority - 1
        for side, cohort, share, highest in self._sides:
            for other in cohort.children:
                if other is not side and self._borrowers.outweighs(other, share):
                    for queue in _borrowing_queues(other):
                        yield queue, cohort, highest

    def _newer_equals(self) -> list[tuple[Attempt, bool]]:
        """Each with whether its protection is over."""
        queue, _, priority, created = self._claim
        if created == math.inf or not self._own or priority not in queue.admitted:
            return []
        level = queue.admitted[priority]
        newer = (one for one in level.attempts.values() if one.job.submit > created)
        return [(one, one.job.order in level.exposed) for one in newer]

    def _add_own(self) -> None:
        self._own = True
        held = _held(self._claim.queue, self._claim.priority - 1)
        for attempt, exposed in self._newer_equals():
            held.add(attempt)
            if exposed:
                held.expose(attempt)
        self.reach = Reach(held.footprint, held.reclaimable, held.gpus - held.reclaimable)

    def _add_by_quota(self, highest: float) -> None:
        queue, gpus, priority, _ = self._claim
        if queue.usage - self.reach.reclaimable + gpus <= queue.nominal:
            home: Node | None = queue  # in effect, since it could stop borrowing
        else:
            home = queue.home(gpus)
        up_to = highest_while_borrowing(queue, priority)
        for side in queue.path:
            if side is home:
                up_to = highest
            if up_to > -math.inf:
                self._add_siblings(side, 0, up_to)

    def _add_by_share(self, highest: float) -> None:
        """Our side's share is at its least when every candidate on that side has gone."""
        queue, gpus, _, _ = self._claim
        within_nominal = queue.usage + gpus <= queue.nominal
        change = gpus - self.reach.reclaimable
        for side in queue.path[:-1]:
            counted = self.reach.reclaimable
            self._add_siblings(side, 0 if within_nominal else side.share(change), highest)
            change = side.passed_up(change) - (self.reach.reclaimable - counted)

    def _add_siblings(self, side: Node, share: float, priority: float) -> None:
        if cohort := side.parent:
            self._sides.append((side, cohort, share, priority))
            self.reach = self._borrowers.reach(side, cohort, share, priority, self.reach)
