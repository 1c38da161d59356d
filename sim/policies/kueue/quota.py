"""The tree of cohorts and ClusterQueues: who owns what, and how much of it is in use."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from sim.model.cohorts import Layout, QueueRules, Quota
from sim.model.job import Attempt
from sim.resources.holdings import Holding


class QuotaNode:
    """A cohort or a ClusterQueue. All amounts are GPUs."""

    def __init__(self, quota: Quota) -> None:
        self.quota = quota
        self.name = quota.name
        self.nominal = quota.nominal
        self.weight = quota.weight
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.path: tuple[QuotaNode, ...] = ()
        """From this node up to the root."""
        self.height = 0
        self.total = 0
        """Its nominal quota, and what its children lend."""
        self.private = 0
        """The part of the total that it does not lend."""
        self.ceiling = math.inf
        """The total and the borrowing limit together."""
        self.usage = 0
        """For a cohort, what its children use beyond their private quota."""

    def derive_totals(self) -> None:
        """Work out the constants of this node and of those below it."""
        self.path = (self, *self.parent.path) if self.parent else (self,)
        for child in self.children:
            child.derive_totals()
        self.height = max((child.height + 1 for child in self.children), default=0)
        self.total = self.nominal + sum(child.total - child.private for child in self.children)
        if self.parent and self.quota.lending_limit is not None:
            self.private = max(0, self.total - self.quota.lending_limit)
        if self.quota.borrowing_limit is not None:
            self.ceiling = self.total + self.quota.borrowing_limit

    def passed_up(self, gpus: int) -> int:
        """How much of this change in usage the parent sees. Private quota is spent first."""
        if not self.private:
            return gpus
        return max(0, self.usage + gpus - self.private) - max(0, self.usage - self.private)

    def charge(self, gpus: int) -> None:
        """Add usage or, with a negative amount, free it."""
        for node in self.path:
            above = node.passed_up(gpus) if node.private else gpus
            node.usage += gpus
            gpus = above

    def available(self) -> float:
        """The most that could be admitted now."""
        if self.parent is None:
            return self.total - self.usage
        room = self.parent.available()
        if self.private > self.usage:
            room += self.private - self.usage
        return room if room < self.ceiling - self.usage else self.ceiling - self.usage

    @cached_property
    def potential(self) -> float:
        """The most that could be admitted if nothing else ran."""
        if self.parent is None:
            return self.total
        return min(self.ceiling, self.private + self.parent.potential)

    def home(self, gpus: int) -> "QuotaNode | None":
        """The lowest node on the path that has room for a workload without borrowing."""
        for node in self.path:
            if node.usage + gpus <= node.total:
                return node
            gpus = node.passed_up(gpus)
        return None

    def borrow_level(self, gpus: int) -> int:
        return (self.home(gpus) or self.path[-1]).height

    def share(self, change: int = 0) -> float:
        """What it borrows over its weight, after this change in usage.

        Kueue also divides by what the parent could lend, but compares only siblings.
        """
        borrowed = self.usage + change - self.total
        if borrowed <= 0:
            return 0
        return borrowed / self.weight if self.weight else math.inf


class Level(Holding):
    """The admitted workloads of one queue and priority."""

    __slots__ = ("attempts",)

    def __init__(self) -> None:
        super().__init__()
        self.attempts: dict[int, Attempt] = {}

    def add(self, attempt: Attempt) -> None:
        super().add(attempt)
        self.attempts[attempt.job.order] = attempt

    def remove(self, attempt: Attempt) -> None:
        super().remove(attempt)
        del self.attempts[attempt.job.order]


class ClusterQueue(QuotaNode):
    """A leaf of the tree, in which workloads wait and are admitted."""

    def __init__(self, quota: Quota, rules: QueueRules) -> None:
        super().__init__(quota)
        self.rules = rules
        self.preempts = rules.preempts
        self.admitted: dict[int, Level] = {}
        """By priority. Kept only where some queue preempts."""

    def below(self, ancestor: QuotaNode) -> tuple[QuotaNode, ...]:
        """The path from this queue up to the ancestor, without the ancestor."""
        return self.path[: -len(ancestor.path)]


def build_trees(layout: Layout) -> dict[str, ClusterQueue]:
    """The queues by name, each linked into its tree."""
    cohorts = {quota.name: QuotaNode(quota) for quota in layout.cohorts}
    queues = {quota.name: ClusterQueue(quota, rules) for quota, rules in layout.queues}
    nodes = [*cohorts.values(), *queues.values()]
    for node in nodes:
        if node.quota.cohort is not None:
            node.parent = cohorts[node.quota.cohort]
            node.parent.children.append(node)
    for node in nodes:
        if node.parent is None:
            node.derive_totals()
    return queues


@contextmanager
def supposing(changes: Iterable[tuple[ClusterQueue, int]]) -> Iterator[None]:
    """Change the usage of some queues for the length of a `with` block."""
    made = list(changes)
    for queue, gpus in made:
        queue.charge(gpus)
    try:
        yield
    finally:
        for queue, gpus in made:
            queue.charge(-gpus)
