"""What an attempt costs a budget, where GPU types have weights or classes of jobs have factors."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from sim.model.cluster import Node
from sim.model.errors import InputError, some_of, suggest
from sim.model.job import Attempt, Needs
from sim.model.policy_rules import ChargeRules
from sim.policies.parts.usage import Amount, exact, shared_part
from sim.policies.view import View


class _MixedNode:
    """Follows which GPUs are taken on a node of several types, by the rule that gives them out."""

    def __init__(self, node: Node, weights: Mapping[str, Amount]) -> None:
        self._types = [name for name, count in node.gpu_types for _ in range(count)]
        self._weights = [weights[name] for name in self._types]
        self._shards = node.shards_per_gpu or 1
        self._left = [self._shards] * node.gpus
        self._taken: dict[int, tuple[list[int], int, Amount]] = {}
        self.idle = sum(self._weights)
        """The weight of the GPUs that no job holds whole."""

    def take(self, order: int, count: int, needs: Needs) -> Amount:
        """Take the first free GPUs that suit, or shards of the fullest. Returns their weight."""
        wanted = needs.shards or self._shards
        suitable = sorted(
            (left, gpu)
            for gpu, left in enumerate(self._left)
            if left >= wanted and (not needs.gpu_types or self._types[gpu] in needs.gpu_types)
        )
        gpus = [gpu for _, gpu in suitable[: count or bool(needs.shards)]]
        for gpu in gpus:
            self._left[gpu] -= wanted
        weight = sum(self._weights[gpu] for gpu in gpus)
        self._taken[order] = (gpus, wanted, whole := weight if count else 0)
        self.idle -= whole
        return weight

    def give_back(self, order: int) -> None:
        gpus, shards, whole = self._taken.pop(order)
        for gpu in gpus:
            self._left[gpu] += shards
        self.idle += whole


class GpuWeights:
    """Weighs the GPUs that attempts hold, and those that outages take."""

    def __init__(self, weights: Mapping[str, float], view: View) -> None:
        self._resources = view.resources
        self._nodes = view.cluster.every_node
        types = sorted({name for node in set(self._nodes) for name, _ in node.type_counts})
        given = {name.lower(): exact(weight) for name, weight in weights.items()}
        _refuse_unknown(weights, types)
        self._weights = {name: given.get(name.lower(), 1) for name in types}
        self.unweighted = [name or "untyped" for name in types if name.lower() not in given]
        self.by_node = [
            sum(self._weights[name] * count for name, count in node.type_counts)
            for node in self._nodes
        ]
        """The weight of all the GPUs of each node."""
        self.total = sum(self.by_node)
        if not self.total:
            raise InputError("policy.gpu_weights gives every GPU a weight of 0.")
        self._mixed: dict[int, _MixedNode] = {}
        alike: dict[Amount, list[int]] = defaultdict(list)
        for number, node in enumerate(self._nodes):
            if node.gpu_types:
                self._mixed[number] = _MixedNode(node, self._weights)
            else:
                alike[self._weights[node.gpu_type]].append(number)
        self._alike = {weight: view.resources.nodes(nodes) for weight, nodes in alike.items()}

    def on_mixed_nodes(self, attempt: Attempt) -> bool:
        return not self._mixed.keys().isdisjoint(attempt.placement.nodes)

    def take(self, attempt: Attempt) -> Amount:
        """The weight of what a new attempt holds."""
        job, (nodes, counts) = attempt.job, attempt.placement
        weight: Amount = 0
        for node, count in zip(nodes, counts, strict=True):
            if mixed := self._mixed.get(node):
                weight += mixed.take(job.order, count, job.shape.needs or Needs())
            else:
                weight += (count or 1) * self._weights[self._nodes[node].gpu_type]
        return weight if job.gpus else shared_part(job) * weight / len(nodes)

    def give_back(self, attempt: Attempt) -> None:
        for node in self._mixed.keys() & attempt.placement.nodes:
            self._mixed[node].give_back(attempt.job.order)

    def offline(self, gpus: int) -> Amount:
        """The weight of the GPUs that are out of service, of which there are this many."""
        resources = self._resources
        if gpus != resources.offline_gpus:  # a policy that takes over is told of past outages
            return Fraction(gpus * self.total, resources.cluster.gpus)
        offline = resources.offline
        plain = sum(weight * offline.on(nodes).gpus() for weight, nodes in self._alike.items())
        return plain + sum(node.idle for n, node in self._mixed.items() if offline.gpus_on(n))


def _refuse_unknown(weights: Mapping[str, float], types: list[str]) -> None:
    known = [name for name in types if name]
    for name in weights:
        if name.lower() not in map(str.lower, known):
            hint = suggest(name, known) if known else "Give types in cluster.node_groups."
            raise InputError(f"policy.gpu_weights.{name}: the cluster has no such GPU type. {hint}")


class Charges:
    """Charges each attempt its weighted GPUs, times the factors of its QOS, partition and kind."""

    def __init__(
        self,
        gpu_weights: Mapping[str, float],
        factors: Mapping[str, Mapping[str, float]],
        view: View,
    ) -> None:
        self._gpu_weights, self._factors = gpu_weights, factors
        self._view = view
        self._weights = GpuWeights(gpu_weights, view) if gpu_weights else None
        self.capacity: Amount = self._weights.total if self._weights else view.cluster.gpus
        self._by_class: dict[tuple[str, str, str], Amount] = {}
        self._unmatched = {(field, name) for field, named in factors.items() for name in named}
        self._turn = 0
        self._by_turn: list[tuple[int, float]] = []
        self._offline: list[tuple[int, float]] = []

    def start(self, attempt: Attempt) -> Amount:
        job, weights = attempt.job, self._weights
        amount = weights.take(attempt) if weights else job.gpus or shared_part(job)
        chooses = "," in job.partition and "partition" in self._factors
        amount *= self._factor(
            job.qos, self._ran_in(attempt) if chooses else job.partition, job.kind
        )
        if chooses or (weights and weights.on_mixed_nodes(attempt)):
            self._by_turn.append((self._turn, float(amount)))
        self._turn += 1
        return amount

    def stop(self, attempt: Attempt) -> None:
        if self._weights:
            self._weights.give_back(attempt)

    def offline(self, gpus: int, now: int) -> Amount:
        """What the cluster's capacity loses while this many GPUs are out of service."""
        if not self._weights:
            return gpus
        lost = self._weights.offline(gpus)
        self._offline.append((now, float(lost)))
        return lost

    def _ran_in(self, attempt: Attempt) -> str:
        """The one that its limits chose; or else the first named that has all its nodes."""
        named = self._view.limits.partition_of(attempt.job).split(",")
        nodes = self._view.cluster.every_node
        having = (
            name
            for name in named
            if all(name in nodes[node].partitions for node in attempt.placement.nodes)
        )
        return next(having, named[0])

    def _factor(self, qos: str, partition: str, kind: str) -> Amount:
        if (factor := self._by_class.get((qos, partition, kind))) is None:
            factor = 1
            for field, name in (("qos", qos.lower()), ("partition", partition), ("kind", kind)):
                factor *= exact(self._factors.get(field, {}).get(name, 1))
                self._unmatched.discard((field, name))
            self._by_class[qos, partition, kind] = factor
        return factor

    def rules(self) -> ChargeRules:
        return ChargeRules(
            gpu_weights=dict(self._gpu_weights),
            factors={field: dict(named) for field, named in self._factors.items()},
            node_weights=list(map(float, self._weights.by_node if self._weights else ())),
            offline=self._offline,
            by_turn=self._by_turn,
        )

    def assumptions(self) -> Iterator[str]:
        if self._unmatched:
            listed = some_of(f"{field} {name}" for field, name in sorted(self._unmatched))
            yield f"These in policy.charge match no job that ran, and so did nothing: {listed}."
        if self._weights and (listed := some_of(self._weights.unweighted)):
            yield f"GPU types that policy.gpu_weights does not name weigh 1: {listed}."
        yield "Budgets count weighted charges. Fairness and other metrics count plain GPU time."
