"""Dominant resource fairness (Ghodsi et al., NSDI '11), over GPUs, CPUs and memory.

Departures from the paper: tasks are whole jobs that must fit on nodes, and one that does not is
passed over, where the paper's algorithm stops. Users have equal weights. A job without a user
counts for its account.
"""

from collections import defaultdict
from collections.abc import Iterator

from sim.policies import Attempt, Job, Policy, RankedQueue, Start, View


class Drf(Policy):
    """Serves the user whose largest share of any one resource is least. Nothing is preempted."""

    steady = True

    def schedule(self, view: View) -> Iterator[Start]:
        while jobs := self.queue.with_room():
            job = min(jobs, key=lambda job: (self.dominant_share(_owner(job)), job.order))
            placement = view.place(job)
            assert placement
            yield Start(job, placement)

    def dominant_share(self, owner: tuple[str, str]) -> float:
        pairs = zip(self.held[owner], self.totals, strict=True)
        return max(held / total for held, total in pairs if total)

    def begin(self, view: View) -> None:
        nodes = view.cluster.every_node
        cpus, memory_mb = sum(node.cpus for node in nodes), sum(node.memory_mb for node in nodes)
        self.totals = (view.cluster.gpus * _PARTS, cpus, memory_mb)
        self.held: dict[tuple[str, str], tuple[int, int, int]] = defaultdict(lambda: (0, 0, 0))
        self.queue = RankedQueue(view, lambda job, view: job.order, group=_owner)

    def on_queued(self, job: Job) -> None:
        self.queue.add(job)

    def on_started(self, attempt: Attempt) -> None:
        self.queue.remove(attempt.job)
        self._count(attempt.job, 1)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        self._count(attempt.job, -1)

    def _count(self, job: Job, sign: int) -> None:
        gpus, cpus, memory_mb = self.held[_owner(job)]
        gpus += sign * round((job.gpus + job.gpu_fraction) * _PARTS)
        self.held[_owner(job)] = (gpus, cpus + sign * job.cpus, memory_mb + sign * job.memory_mb)


_PARTS = 10**6
"""GPUs are counted in whole millionths, so that fractions leave no rounding error behind."""


def _owner(job: Job) -> tuple[str, str]:
    return (job.user, "" if job.user else job.account)
