"""Fair sharing: admission and preemption by what each side borrows at this instant."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from sim.model.cohorts import FINAL_SHARE
from sim.model.job import Job
from sim.policies.kueue.backlog import Rank, rank
from sim.policies.kueue.quota import ClusterQueue, QuotaNode, supposing
from sim.policies.kueue.trial import Trial, Victim
from sim.policies.view import View
from sim.resources.amounts import Resources


def tournament(heads: Mapping[ClusterQueue, Job]) -> ClusterQueue:
    """At each cohort, the child with the lowest share wins, counting its candidate; then rank."""
    leaders: dict[QuotaNode | None, tuple[float, Rank, ClusterQueue, int]] = {}
    rounds: dict[int, list[QuotaNode]] = {}

    def enter(node: QuotaNode, queue: ClusterQueue, order: Rank, gpus: int) -> None:
        parent = node.parent
        entry = (node.share(gpus) if parent else 0, order, queue, node.passed_up(gpus))
        if parent and parent not in leaders:
            rounds.setdefault(parent.height, []).append(parent)
        if parent not in leaders or entry < leaders[parent]:
            leaders[parent] = entry

    for queue, job in heads.items():
        enter(queue, queue, rank(job), job.gpus)
    while rounds:
        for cohort in rounds.pop(min(rounds)):
            _, order, queue, gpus = leaders[cohort]
            enter(cohort, queue, order, gpus)
    return leaders[None][2]


def search(
    job: Job,
    queue: ClusterQueue,
    candidates: list[Victim],
    free: Resources,
    view: View,
    strategies: Sequence[str],
) -> list[Victim]:
    """The victims that make room for the job; none if nothing suffices."""
    with Trial(job, queue, free, view) as trial:
        for victim in _Search(job, queue).victims(candidates, strategies):
            if trial.take(victim):
                return trial.needed()
    return []


def would_be_undone(job: Job, queue: ClusterQueue, victims: list[Victim]) -> bool:
    """Whether one of the victims, on rejoining, would beat the job in the tournament.

    A search lowers the incoming side's share by taking workloads that it may later restore.
    """
    with supposing((victim.queue, -victim.attempt.job.gpus) for victim in victims):
        return any(
            tournament({queue: job, victim.queue: victim.attempt.job}) is not queue
            for victim in victims
            if victim.queue is not queue
        )


class _Search:
    """Offers victims one at a time. The caller takes each out before it asks for the next."""

    def __init__(self, job: Job, queue: ClusterQueue) -> None:
        self._job = job
        self._queue = queue
        self._left: dict[QuotaNode, list[Victim]] = {}  # by queue, the next one last

    def victims(self, candidates: list[Victim], strategies: Sequence[str]) -> Iterator[Victim]:
        ours, refused = self._queue, []
        within_nominal = ours.usage + self._job.gpus <= ours.nominal
        for left in self._richest_queues(candidates):
            if not (left[-1].queue is ours or within_nominal):
                passes = self._test(left[-1], strategies[0])
                while left and not passes(left[-1].attempt.job.gpus):
                    refused.append(left.pop())
            if left:
                yield left.pop()
        for strategy in strategies[1:]:
            for left in self._richest_queues(refused):
                if self._test(left[-1], strategy)(left[-1].attempt.job.gpus):
                    yield left[-1]
                left.clear()  # at most one from each queue

    def _test(self, victim: Victim, strategy: str) -> Callable[[int], bool]:
        """By size, for the victim's queue. Compares the nodes just below the common ancestor."""
        ours = _share_after(self._queue.below(victim.ancestor), self._job.gpus)
        theirs = victim.queue.below(victim.ancestor)
        if strategy == FINAL_SHARE:
            return lambda gpus: ours <= _share_after(theirs, -gpus)
        return lambda gpus: ours < theirs[-1].share()

    def _richest_queues(self, candidates: Iterable[Victim]) -> Iterator[list[Victim]]:
        """Again and again, what is left in the queue that a descent from the root leads to."""
        self._left = {}
        for victim in sorted(candidates, reverse=True):
            self._left.setdefault(victim.queue, []).append(victim)
        involved = {node for queue in self._left for node in queue.path}
        while True:
            self._queue.charge(self._job.gpus)
            left = self._descend(self._queue.path[-1], involved)
            self._queue.charge(-self._job.gpus)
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
            if child not in involved or not (
                child.usage > child.total or child in self._queue.path
            ):
                continue
            share = child.share()
            if (best is None or -share <= best[0][0]) and (left := self._descend(child, involved)):
                order = (-share, not child.children, child is self._queue, left[-1])
                if best is None or order < best[0]:
                    best = (order, left)
        return best[1] if best else []


def _share_after(path: Sequence[QuotaNode], gpus: int) -> float:
    """The share of the last node, after this change in the usage of the first."""
    for node in path[:-1]:
        gpus = node.passed_up(gpus)
    return path[-1].share(gpus)
