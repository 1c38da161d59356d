"""Kueue's ClusterQueues and cohorts as they are configured."""

from dataclasses import dataclass
from typing import NamedTuple

CPU = "cpu"
MEMORY = "memory"

STRICT_FIFO = "StrictFIFO"
NEVER = "Never"
LOWER_PRIORITY = "LowerPriority"
NEWER_EQUAL = "LowerOrNewerEqualPriority"
ANY = "Any"
FINAL_SHARE = "LessThanOrEqualToFinalShare"
INITIAL_SHARE = "LessThanInitialShare"
MAY_STOP = "MayStopSearch"
TRY_NEXT = "TryNextFlavor"
BORROWING_FIRST = "BorrowingOverPreemption"
PREEMPTION_FIRST = "PreemptionOverBorrowing"

CHOICES = {
    "queueing_strategy": ("BestEffortFIFO", STRICT_FIFO),
    "within_cluster_queue": (NEVER, LOWER_PRIORITY, NEWER_EQUAL),
    "reclaim_within_cohort": (NEVER, LOWER_PRIORITY, ANY),
    "borrow_within_cohort": (NEVER, LOWER_PRIORITY),
}
STRATEGY_LISTS = ((FINAL_SHARE, INITIAL_SHARE), (FINAL_SHARE,), (INITIAL_SHARE,))
"""The lists of fair-sharing strategies that Kueue accepts; the first is the usual one."""


@dataclass(frozen=True)
class QueueRules:
    """How a ClusterQueue orders, preempts and chooses flavors, with Kueue's defaults."""

    queueing_strategy: str = "BestEffortFIFO"
    within_cluster_queue: str = NEVER
    reclaim_within_cohort: str = NEVER
    borrow_within_cohort: str = NEVER
    max_priority_threshold: int | None = None
    when_can_borrow: str = MAY_STOP
    when_can_preempt: str = TRY_NEXT
    preference: str = BORROWING_FIRST

    @property
    def preempts(self) -> bool:
        return self.within_cluster_queue != NEVER or self.reclaim_within_cohort != NEVER

    @property
    def contradictory(self) -> bool:
        """Kueue refuses a queue that may preempt while borrowing, but may not reclaim."""
        return self.borrow_within_cohort != NEVER and self.reclaim_within_cohort == NEVER


class Quota(NamedTuple):
    """What is owned of one resource in one flavor: GPUs, CPUs or MiB. None is no limit."""

    flavor: str
    resource: str
    nominal: float = 0
    borrowing_limit: float | None = None
    lending_limit: float | None = None
    group: int = 0
    """The number of its resource group. A workload gets one flavor for all of a group."""

    @property
    def is_gpu(self) -> bool:
        return is_gpu(self.resource)


@dataclass(frozen=True)
class Member:
    """A ClusterQueue or a cohort."""

    name: str
    cohort: str | None = None
    """The cohort directly above."""
    quotas: tuple[Quota, ...] = ()
    """In the order in which flavors are tried."""
    weight: float = 1


@dataclass(frozen=True)
class Layout:
    """Trees of cohorts, whose leaves are ClusterQueues."""

    cohorts: list[Member]
    queues: list[tuple[Member, QueueRules]]

    @property
    def members(self) -> list[Member]:
        return [*self.cohorts, *(queue for queue, _ in self.queues)]

    @property
    def quotas(self) -> list[Quota]:
        return [quota for member in self.members for quota in member.quotas]


def is_gpu(resource: str) -> bool:
    """Whether a Kubernetes resource is whole GPUs, like `nvidia.com/gpu`."""
    return resource.rpartition("/")[2].lower() == "gpu"


def summable(amount: float) -> float:
    """Round down to a binary fraction, so that adding and subtracting amounts leaves no error."""
    return amount * 2**20 // 1 / 2**20
