"""The tree of cohorts and ClusterQueues: who owns what, and how much of it is in use."""

import math
from collections import defaultdict
from functools import cached_property

from sim.model.cohorts import Layout, Member, QueueRules, Quota
from sim.model.job import Attempt
from sim.resources.holdings import Holding

Amounts = dict["Ledger", float]
"""So much in each of some ledgers of one node."""

EVERY_QUOTA = -1
"""The set that holds every ledger's `bit`."""

_LEAST_WEIGHT = 2.0**-512
"""Stands for 0: its share exceeds that of any other weight, yet grows with what it borrows."""


class Ledger:
    """A node's quota and usage of one resource in one flavor."""

    def __init__(self, quota: Quota, node: "QuotaNode", bit: int) -> None:
        self.quota = quota
        self.node = node
        self.bit = bit
        """Stands for its flavor and resource. A set of those is a sum of bits."""
        self.is_gpu = quota.is_gpu
        self.nominal = quota.nominal
        self.parent: Ledger | None = None
        """The parent's ledger of the same flavor and resource."""
        self.total = quota.nominal
        """Its nominal quota, and what the node's children lend."""
        self.private: float = 0
        """The part of the total that it does not lend."""
        self.ceiling = math.inf
        """The total and the borrowing limit together."""
        self.usage: float = 0
        """For a cohort, what its children use beyond their private quota."""

    def lend_to(self, parent: "Ledger") -> None:
        """Join the parent's ledger, once this one's total is complete."""
        self.parent = parent
        if self.quota.lending_limit is not None:
            self.private = max(0, self.total - self.quota.lending_limit)
        if self.quota.borrowing_limit is not None:
            self.ceiling = self.total + self.quota.borrowing_limit
        parent.total += self.total - self.private

    def passed_up(self, amount: float) -> float:
        """How much of this change in usage the parent sees. Private quota is spent first."""
        if not self.private:
            return amount
        return max(0, self.usage + amount - self.private) - max(0, self.usage - self.private)

    def charge(self, amount: float) -> None:
        """Add usage or, with a negative amount, free it."""
        ledger = self
        while parent := ledger.parent:
            above = ledger.passed_up(amount) if ledger.private else amount
            ledger.usage += amount
            if ledger.usage > ledger.total:
                ledger.node.borrows |= ledger.bit
            else:
                ledger.node.borrows &= ~ledger.bit
            ledger, amount = parent, above
        ledger.usage += amount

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

    def home(self, amount: float) -> "QuotaNode":
        """The lowest node that has room for the amount without borrowing; or else the root."""
        ledger = self
        while ledger.parent and ledger.usage + amount > ledger.total:
            ledger, amount = ledger.parent, ledger.passed_up(amount)
        return ledger.node


class QuotaNode:
    """A cohort or a ClusterQueue."""

    def __init__(self, member: Member, bits: dict[tuple[str, str], int]) -> None:
        self.member = member
        self.name = member.name
        self.weight = member.weight or _LEAST_WEIGHT
        self.parent: QuotaNode | None = None
        self.children: list[QuotaNode] = []
        self.path: tuple[QuotaNode, ...] = ()
        """From this node up to the root."""
        self.height = 0
        ledgers = (Ledger(quota, self, bits[quota[:2]]) for quota in member.quotas)
        self.ledgers = {ledger.bit: ledger for ledger in ledgers}
        """By bit. A cohort has one for each flavor and resource below it."""
        self.borrows = 0
        """The bits of the ledgers whose usage is above their total."""

    def derive_totals(self) -> None:
        """Work out the constants of this node and of those below it."""
        self.path = (self, *self.parent.path) if self.parent else (self,)
        for child in self.children:
            child.derive_totals()
            for bit, ledger in child.ledgers.items():
                if bit not in self.ledgers:
                    self.ledgers[bit] = Ledger(Quota(*ledger.quota[:2]), self, bit)
                ledger.lend_to(self.ledgers[bit])
        self.height = max((child.height + 1 for child in self.children), default=0)

    def share(self, change: Amounts | None = None, sign: int = 1) -> float:
        """What it borrows of its dominant resource over its weight, after this change in usage."""
        if not (change or self.borrows):
            return 0
        most: float = 0
        for worth, ledgers in self._by_resource:
            borrowed: float = 0
            for ledger in ledgers:
                over = ledger.usage - ledger.total
                if change and ledger in change:
                    over += sign * change[ledger]
                if over > 0:
                    borrowed += over
            if borrowed * worth > most:
                most = borrowed * worth
        return most / self.weight

    @cached_property
    def _by_resource(self) -> list[tuple[float, list[Ledger]]]:
        """For each resource: what one unit of it adds to a share, and the ledgers of its flavors.

        Kueue divides by what the parent could lend. Only siblings are compared, so each is also
        multiplied by the least of those amounts, which keeps the shares of one resource exact.
        """
        lendable = self.parent.lendable if self.parent else {}
        ledgers = defaultdict(list)
        for ledger in self.ledgers.values():
            if ledger.quota.resource in lendable:
                ledgers[ledger.quota.resource].append(ledger)
        return [(min(lendable.values()) / lendable[name], own) for name, own in ledgers.items()]

    @cached_property
    def lendable(self) -> dict[str, float]:
        """The most that it could give its children of each resource, over all flavors."""
        nearest = {bit: own for node in self.path[::-1] for bit, own in node.ledgers.items()}
        amounts: dict[str, float] = defaultdict(int)
        for ledger in nearest.values():
            amounts[ledger.quota.resource] += ledger.potential
        return {resource: amount for resource, amount in amounts.items() if amount}


def passed_up(change: Amounts, sign: int = 1) -> Amounts:
    """The change in the parent's usage that follows from this one in a node's."""
    return {own.parent: own.passed_up(sign * part) for own, part in change.items() if own.parent}


def charge(amounts: Amounts, sign: int = 1) -> None:
    for ledger, amount in amounts.items():
        ledger.charge(sign * amount)


def add_to(total: Amounts, amounts: Amounts, sign: int = 1) -> None:
    for ledger, amount in amounts.items():
        total[ledger] = total.get(ledger, 0) + sign * amount


class Level(Holding):
    """The admitted workloads of one queue and priority that use the same flavors and resources."""

    __slots__ = ("attempts", "freeable")

    def __init__(self) -> None:
        super().__init__()
        self.attempts: dict[int, tuple[Attempt, Amounts]] = {}
        self.freeable: Amounts = {}
        """The quota that the unprotected ones hold."""

    def admit(self, attempt: Attempt, amounts: Amounts) -> None:
        self.add(attempt)
        self.attempts[attempt.job.order] = (attempt, amounts)

    def expose(self, attempt: Attempt) -> None:
        super().expose(attempt)
        add_to(self.freeable, self.attempts[attempt.job.order][1])

    def remove(self, attempt: Attempt) -> None:
        _, amounts = self.attempts.pop(attempt.job.order)
        if attempt.job.order in self.exposed:
            add_to(self.freeable, amounts, -1)
        super().remove(attempt)


class ClusterQueue(QuotaNode):
    """A leaf of the tree, in which workloads wait and are admitted."""

    def __init__(self, member: Member, bits: dict[tuple[str, str], int], rules: QueueRules) -> None:
        super().__init__(member, bits)
        self.rules = rules
        self.preempts = rules.preempts
        self.admitted: dict[tuple[int, int], Level] = {}
        """By priority and the bits of the ledgers used. Kept only where some queue preempts."""

    def below(self, ancestor: QuotaNode) -> tuple[QuotaNode, ...]:
        """The path from this queue up to the ancestor, without the ancestor."""
        return self.path[: -len(ancestor.path)]

    def levels(self, using: int, highest: float) -> list[Level]:
        """The workloads up to this priority that use any of these ledgers."""
        return [
            level
            for (priority, uses), level in self.admitted.items()
            if priority <= highest and uses & using
        ]


def build_trees(layout: Layout) -> dict[str, ClusterQueue]:
    """The queues by name, each linked into its tree."""
    kinds = dict.fromkeys(quota[:2] for quota in layout.quotas)
    bits = {kind: 1 << number for number, kind in enumerate(kinds)}
    cohorts = {member.name: QuotaNode(member, bits) for member in layout.cohorts}
    queues = {member.name: ClusterQueue(member, bits, rules) for member, rules in layout.queues}
    nodes = [*cohorts.values(), *queues.values()]
    for node in nodes:
        if node.member.cohort is not None:
            node.parent = cohorts[node.member.cohort]
            node.parent.children.append(node)
    for node in nodes:
        if node.parent is None:
            node.derive_totals()
    return queues
