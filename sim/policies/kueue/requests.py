"""What a workload would take from its queue, once its flavors are chosen."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sim.model.job import Job
from sim.policies.kueue.quota import Amounts, ClusterQueue, QuotaNode, charge, passed_up
from sim.policies.view import View
from sim.resources.amounts import NodeSet, Resources


class Request:
    """Amounts from a queue's ledgers, and the nodes that go with them. Equal ones are one object.

    `nodes` is None if any will do. A request that is not `placed` is the part of a workload in a
    further resource group, which is only a matter of quota.
    """

    __slots__ = ("amounts", "nodes", "placed", "queue", "uses")

    def __init__(
        self, queue: ClusterQueue, amounts: Amounts, nodes: NodeSet | None, placed: bool = True
    ) -> None:
        self.queue = queue
        self.amounts = amounts
        self.nodes = nodes
        self.placed = placed
        self.uses = sum(ledger.bit for ledger in amounts)

    def is_possible(self) -> bool:
        """Whether there would be quota for it if nothing else ran."""
        return all(amount <= ledger.potential for ledger, amount in self.amounts.items())

    def lacking(self) -> int:
        """The bits of the ledgers in which too little is available."""
        bits = 0
        for ledger, amount in self.amounts.items():
            if amount > ledger.available():
                bits |= ledger.bit
        return bits

    def contended(self) -> int:
        """What its victims must use: the quota that it lacks or, if it lacks only nodes, any."""
        return self.uses if len(self.amounts) == 1 else self.lacking() or self.uses

    def borrowing(self) -> int:
        """The bits of the ledgers that it would take beyond their nominal quota."""
        bits = 0
        for ledger, amount in self.amounts.items():
            if ledger.usage + amount > ledger.nominal:
                bits |= ledger.bit
        return bits

    def home(self) -> QuotaNode:
        """The lowest node that has room for all of it without borrowing; or else the root."""
        node: QuotaNode = self.queue
        amounts = self.amounts
        while node.parent and any(own.usage + part > own.total for own, part in amounts.items()):
            node, amounts = node.parent, passed_up(amounts)
        return node

    def borrow_level(self) -> int:
        """How far up the tree it borrows, in the resource that goes furthest."""
        level = 0
        for ledger, amount in self.amounts.items():
            level = max(level, ledger.home(amount).height)
        return level

    def usable(self, free: Resources) -> Resources:
        return free if self.nodes is None else free.on(self.nodes)

    def has_room(self, job: Job, free: Resources, view: View) -> bool:
        """Whether the job has a placement among these resources."""
        return not self.placed or view.fits(job, self.usable(free))


@contextmanager
def supposing(requests: Iterable[Request], sign: int) -> Iterator[None]:
    """Add the requests to usage (1), or take them out (-1), for the length of a `with` block."""
    made = list(requests)
    for request in made:
        charge(request.amounts, sign)
    try:
        yield
    finally:
        for request in made:
            charge(request.amounts, -sign)
