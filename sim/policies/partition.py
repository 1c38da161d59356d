"""Static partitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from sim.model.accounts import ROOT, lineage
from sim.model.errors import InputError, some_of
from sim.model.job import Job
from sim.model.policy_rules import PolicyRules
from sim.policies.base import Decision, Policy, Start
from sim.policies.parts.queue import SubmitOrder
from sim.policies.view import View
from sim.resources.amounts import NodeSet


@dataclass(eq=False)
class _Part:
    owner: str
    nodes: NodeSet
    queue: SubmitOrder


class Partition(Policy):
    """Each account owns `quota` GPUs as whole nodes, and runs FIFO on them. Nothing is lent.

    An account without a quota uses the nodes of the nearest one above it that has one.
    """

    steady = True
    indexes_owners = True

    def schedule(self, view: View) -> Iterator[Decision]:
        for part in self._parts:
            while (head := part.queue.head()) and (
                placement := view.place(head, view.resources.free.on(part.nodes))
            ):
                part.queue.remove(head)
                yield Start(head, placement)

    def refuses(self, job: Job) -> str | None:
        part = self._part_of.get(job.account)
        if part is None:
            return f"account {job.account} has no quota"
        if not self._capacity.on(part.nodes).fits(job.shape):
            return f"larger than the partition of {part.owner}"
        return None

    def begin(self, view: View) -> None:
        self._capacity = view.resources.capacity
        self._assumed: list[str] = []
        parts, first = {}, 0
        for owner, count in (_nodes_by_quota(view) or self._nodes_by_weight(view)).items():
            nodes = view.resources.nodes(range(first, first + count))
            parts[owner] = _Part(owner, nodes, SubmitOrder(view))
            first += count
        self._parts = list(parts.values())
        self._part_of = {
            account.path: parts[path]
            for account in view.accounts
            for path in lineage(account.path)
            if path in parts  # from the top down, so the nearest owner wins
        }

    def on_queued(self, job: Job) -> None:
        self._part_of[job.account].queue.add(job)

    def rules_to_explain(self) -> PolicyRules:
        return PolicyRules(ignores_priority=True, uses_account_quotas=True, queues_by_account=True)

    def assumptions(self) -> list[str]:
        return self._assumed

    def _nodes_by_weight(self, view: View) -> dict[str, int]:
        """One node each, then each further node to whoever is furthest below its share."""
        shares, nodes = view.accounts.shares(), view.cluster.nodes
        due = {
            top.path: shares[top.path] * nodes
            for top in view.accounts.children(ROOT)
            if shares[top.path]
        }
        if len(due) > nodes:
            raise InputError(
                f"policy=partition needs a node for each of {len(due):,} accounts, and "
                f"cluster.nodes is {nodes:,}."
            )
        counts = {path: max(1, int(share)) for path, share in due.items()}
        while (spare := nodes - sum(counts.values())) != 0:
            sign = 1 if spare > 0 else -1
            movable = (path for path in counts if counts[path] + sign > 0)
            counts[max(movable, key=lambda path: sign * (due[path] - counts[path]))] += sign
        listed = some_of(f"{path} {count}" for path, count in counts.items())
        self._assumed.append(
            f"No quotas were given, so partitions follow weights. Nodes: {listed}."
        )
        return counts


def _nodes_by_quota(view: View) -> dict[str, int]:
    """How many nodes each quota takes. They go in order, and a quota must take whole ones."""
    size, sizes = view.cluster.gpus_per_node, view.cluster.node_gpus
    quotas = view.accounts.own_quotas()
    for path, own in quotas.items():
        quota = view.accounts[path].quota or 0
        if own < 0:
            raise InputError(
                f"In accounts.file, the quotas below {path} exceed its own of {quota}."
            )
        if quota % size and min(sizes) == size:
            raise InputError(
                f"policy=partition gives out whole nodes of {size} GPUs, but accounts.file has a "
                f"quota of {quota} for {path}. Did you mean {max(1, round(quota / size)) * size}?"
            )
    if (total := sum(quotas.values())) > view.cluster.gpus:
        raise InputError(
            f"The quotas in accounts.file add up to {total:,} GPUs, and the cluster has "
            f"{view.cluster.gpus:,}. policy=partition needs "
            + ("more nodes." if view.cluster.listed else f"cluster.nodes={total // size}.")
        )
    ends = {gpus: count for count, gpus in enumerate(accumulate(sizes, initial=0))}
    counts, given = {}, 0
    for path, quota in quotas.items():
        if given + quota not in ends:
            raise InputError(
                f"policy=partition gives out whole nodes, in order, and those from node "
                f"{ends[given]} on do not add up to the quota of {quota} for {path}."
            )
        counts[path], given = ends[given + quota] - ends[given], given + quota
    return counts
