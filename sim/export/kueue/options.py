"""For each policy, the shape of queues and the keys of `kueue` that come nearest."""

from collections.abc import Iterator

from sim.config.cell import Cell
from sim.export import omissions
from sim.export.target import Option
from sim.model.cohorts import ANY, LOWER_PRIORITY, NEVER, STRICT_FIFO
from sim.model.schema import read_keys
from sim.policies import Easy, FairShare, FairTree, Kueue, Partition, Priority

SHAPE = "shape"
"""Not a key of `kueue`: it says how the GPUs are divided, and is one of the five below."""
OWN = "own"
"""As the cell has them, for it runs under `kueue` itself."""
BY_SHARE = "by_share"
POOLED = "pooled"
"""Nobody owns any, so that weights alone decide."""
ONE_QUEUE = "one_queue"
ISOLATED = "isolated"
USES_PRIORITY = "uses_priority"

_PLAIN = {
    "queueing_strategy": "BestEffortFIFO",
    "within_cluster_queue": NEVER,
    "reclaim_within_cohort": NEVER,
    "borrow_within_cohort": NEVER,
    "fair_sharing": False,
}
_STRICT = Option("strict order", {"queueing_strategy": STRICT_FIFO})
_PASSING = Option("passing over blocked jobs", {"queueing_strategy": "BestEffortFIFO"})


class KueueOptions:
    def __init__(self, cell: Cell, *, has_manifests: bool, has_caps: bool) -> None:
        """`has_caps` says that the GPUs of some account are capped."""
        self._cell, self._has_manifests, self._has_caps = cell, has_manifests, has_caps
        self.omitted: list[str] = []
        self.choices = list(self._choices())

    def _choices(self) -> Iterator[list[Option]]:
        policy = self._cell.new_policy()
        if isinstance(policy, Kueue):
            yield [Option("", read_keys(policy, Kueue) | {SHAPE: OWN, USES_PRIORITY: True})]
        elif isinstance(policy, FairShare | FairTree):
            yield from self._for_shares(policy)
        elif isinstance(policy, Priority):
            self.omitted.append("the protection of jobs that may not be preempted")
            keys = {SHAPE: ONE_QUEUE, USES_PRIORITY: True, "within_cluster_queue": LOWER_PRIORITY}
            yield [Option("", _PLAIN | keys)]
            across = ("reclaim_within_cohort", "borrow_within_cohort")
            yield from self._for_caps(dict.fromkeys(across, LOWER_PRIORITY))
        elif isinstance(policy, Partition):
            self.omitted.append("each account's own nodes: Kueue gives it a count of GPUs")
            yield [Option("", _PLAIN | {SHAPE: ISOLATED, **_STRICT.keys})]
        else:
            yield [Option("", _PLAIN | {SHAPE: ONE_QUEUE, **_STRICT.keys})]
            if isinstance(policy, Easy):
                self.omitted.append("backfill by time limits, which Kueue knows nothing of")
                yield [_STRICT, _PASSING]
            yield from self._for_caps({})

    def _for_caps(self, keys: dict[str, str]) -> Iterator[list[Option]]:
        """One queue keeps one order, and only separate queues can have caps."""
        if self._has_caps and not self._has_manifests:
            separate = Option("a queue for each account", {SHAPE: POOLED, **keys})
            yield [separate, Option("one queue without caps", {})]

    def _for_shares(self, policy: FairShare | FairTree) -> Iterator[list[Option]]:
        yield [Option("", _PLAIN | {SHAPE: BY_SHARE, USES_PRIORITY: True, "fair_sharing": True})]
        if isinstance(policy, FairShare):
            window, protection = (
                omissions.typed(f"policy.{key}", self._cell.config.policy[key])
                for key in ("window", "max_protection")
            )
            self.omitted.append(f"past usage ({window}): Kueue weighs only what is held now")
            self.omitted += [f"protection from preemption ({protection})"] * policy.preempt
            self.omitted += omissions.of_policy(self._cell, ("window", "max_protection", "preempt"))
        else:
            self.omitted.append("past usage, Slurm's priority factors, backfill and preemption")
            self.omitted += omissions.of_policy(self._cell, ("qos_file",))
        self.omitted.append("fairness among the users of one account")
        if not isinstance(policy, FairShare) or policy.preempt:
            reclaiming = Option("preemption of borrowers", {"reclaim_within_cohort": ANY})
            yield [Option("no preemption", {}), reclaiming]
        if not self._has_manifests:
            yield [Option("quotas by share", {}), Option("weights without quotas", {SHAPE: POOLED})]
        yield [_PASSING, _STRICT]
