"""Fair sharing: admission and preemption by what each side borrows at this instant."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from sim.model.cohorts import FINAL_SHARE
from sim.model.job import Job
from sim.policies.kueue.backlog import Rank, rank
from sim.policies.kueue.quota import Amounts, QuotaNode, charge, passed_up
from sim.policies.kueue.requests import Request, supposing
from sim.policies.kueue.trial import Trial, Victim
from sim.policies.view import View
from sim.resources.amounts import Resources


def tournament(heads: Mapping[Request, Job]) -> Request:
    """At each cohort, the child with the lowest share wins, counting its candidate; then rank."""
    leaders: dict[QuotaNode | None, tuple[float, Rank, Request, Amounts]] = {}
    rounds: dict[int, list[QuotaNode]] = {}

    def enter(node: QuotaNode, request: Request, order: Rank, change: Amounts) -> None:
        parent = node.parent
        entry = (node.share(change) if parent else 0, order, request, change)
        if parent and parent not in leaders:
            rounds.setdefault(parent.height, []).append(parent)
        if parent not in leaders or entry < leaders[parent]:
            leaders[parent] = entry

    for request, job in heads.items():
        enter(request.queue, request, rank(job), request.amounts)
    while rounds:
        for cohort in rounds.pop(min(rounds)):
            _, order, request, change = leaders[cohort]
            enter(cohort, request, order, passed_up(change) if cohort.parent else {})
    return leaders[None][2]


def search(
    job: Job,
    request: Request,
    candidates: list[Victim],
    free: Resources,
    view: View,
    strategies: Sequence[str],
) -> list[Victim]:
    """The victims that make room for the job; none if nothing suffices."""
    with Trial(job, request, free, view) as trial:
        for victim in _Search(request).victims(candidates, strategies):
            if trial.take(victim):
                return trial.needed()
    return []


def would_be_undone(job: Job, request: Request, victims: list[Victim]) -> bool:
    """Whether one of the victims, on rejoining, would beat the job in the tournament.

    A search lowers the incoming side's share by taking workloads that it may later restore.
    """
    with supposing((victim.request for victim in victims), -1):
        return any(
            tournament({request: job, victim.request: victim.attempt.job}) is not request
            for victim in victims
            if victim.queue is not request.queue
        )


class _Search:
    """Offers victims one at a time. The caller takes each out before it asks for the next."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._queue = request.queue
        self._left: dict[QuotaNode, list[Victim]] = {}  # by queue, the next one last

    def victims(self, candidates: list[Victim], strategies: Sequence[str]) -> Iterator[Victim]:
        ours, refused = self._queue, []
        within_nominal = not self._request.borrowing() & self._request.contended()
        for left in self._richest_queues(candidates):
            if not (left[-1].queue is ours or within_nominal):
                passes = self._test(left[-1], strategies[0])
                while left and not passes(left[-1].request):
                    refused.append(left.pop())
            if left:
                yield left.pop()
        for strategy in strategies[1:]:
            for left in self._richest_queues(refused):
                if self._test(left[-1], strategy)(left[-1].request):
                    yield left[-1]
                left.clear()  # at most one from each queue

    def _test(self, victim: Victim, strategy: str) -> Callable[[Request], bool]:
        """For workloads of the victim's queue. Compares the nodes below the common ancestor."""
        ours = _share_after(self._queue.below(victim.ancestor), self._request.amounts, 1)
        theirs = victim.queue.below(victim.ancestor)
        if strategy == FINAL_SHARE:
            return lambda held: ours <= _share_after(theirs, held.amounts, -1)
        return lambda held: ours < theirs[-1].share()

    def _richest_queues(self, candidates: Iterable[Victim]) -> Iterator[list[Victim]]:
        """Again and again, what is left in the queue that a descent from the root leads to."""
        self._left = {}
        for victim in sorted(candidates, reverse=True):
            self._left.setdefault(victim.queue, []).append(victim)
        involved = {node for queue in self._left for node in queue.path}
        while True:
            charge(self._request.amounts)
            left = self._descend(self._queue.path[-1], involved)
            charge(self._request.amounts, -1)
            if not left:
                return
            queue = left[-1].queue
            yield left
            if not left:
                involved.discard(queue)

    def _descend(self, node: QuotaNode, involved: set[QuotaNode]) -> list[Victim]:
        """To the borrowing child with the highest share. The incoming queue's path is always open.

        Ties go to cohorts, then to the better candidate.
        """
        if not node.children:
            return self._left.get(node, [])
        best: tuple[tuple[float, bool, bool, Victim], list[Victim]] | None = None
        for child in node.children:
            if child not in involved or not (child.borrows or child in self._queue.path):
                continue
            share = child.share()
            if (best is None or -share <= best[0][0]) and (left := self._descend(child, involved)):
                order = (-share, not child.children, child is self._queue, left[-1])
                if best is None or order < best[0]:
                    best = (order, left)
        return best[1] if best else []


def _share_after(path: Sequence[QuotaNode], change: Amounts, sign: int) -> float:
    """The share of the last node, once the first has gained (1) or lost (-1) this usage."""
    for _ in path[:-1]:
        change, sign = passed_up(change, sign), 1
    return path[-1].share(change, sign)
