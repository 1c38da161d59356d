"""What each job asks of its queue, and the flavors that could give it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import product

from sim.model.cohorts import CPU, MEMORY, Quota, summable
from sim.model.job import Job
from sim.policies.kueue.nodes import FlavorNodes
from sim.policies.kueue.quota import Amounts, ClusterQueue, Ledger
from sim.policies.kueue.requests import Request
from sim.policies.view import View
from sim.resources.amounts import NodeSet

Options = tuple[Request, ...]
"""A request for each flavor of one resource group, in the order in which they are tried."""
Offer = tuple[str, Amounts]
"""A flavor, and what a job would take of it."""


class Demand:
    """The options of a workload in each resource group. The first group decides its nodes."""

    __slots__ = ("groups", "queue", "refusal", "requests", "whole")

    def __init__(
        self, queue: ClusterQueue, groups: Sequence[Options], whole: Options, refusal: str | None
    ) -> None:
        self.queue = queue
        self.groups = groups
        self.requests = whole
        """Every way to admit it."""
        self.whole = dict(zip(product(*groups), whole, strict=True))
        """The same, by the option that each takes in each group."""
        self.refusal = refusal
        """Why it can never be admitted, if that is so."""


class Demands:
    """Finds each job's demand. Jobs that ask the same of the same queue share one object."""

    def __init__(
        self, view: View, queue_of: Mapping[str, ClusterQueue], flavors: FlavorNodes
    ) -> None:
        self._view = view
        self._queue_of = queue_of
        self._flavors = flavors
        self._nodes = {name: view.resources.nodes(own) for name, own in flavors.tied.items()}
        self._known: dict[Hashable, Demand] = {}
        self._demands: dict[Hashable, Demand] = {}
        self._requests: dict[Hashable, Request] = {}

    def of(self, job: Job) -> Demand:
        gpu_type = job.gpu_type or job.asked_type
        key = (job.account, job.shape, job.cpus, job.memory_mb, gpu_type, job.gpu_fraction)
        demand = self._known.get(key)
        if demand is None:
            demand = self._known[key] = self._find(job, self._queue_of[job.account])
        return demand

    def lane_of(self, job: Job) -> Hashable:
        """Names the jobs that need the same quota and the same room on nodes."""
        return (self._view.lane_of(job), self.of(job))

    def one_gpu(self, queue: ClusterQueue) -> Request | None:
        """The request for one GPU, if that is all that the queue has quota for, in one flavor."""
        if [ledger.is_gpu for ledger in queue.ledgers.values()] != [True]:
            return None
        return self._request(queue, dict.fromkeys(queue.ledgers.values(), 1), None)

    def _find(self, job: Job, queue: ClusterQueue) -> Demand:
        first, *others = _offers(job, queue)
        usable = {flavor for flavor, _ in first}
        if gpu_type := job.gpu_type or job.asked_type:
            usable = self._flavors.open_to(gpu_type, usable)
        first = [offer for offer in first if offer[0] in usable] or first
        groups = [
            tuple(self._request(queue, part, self._nodes.get(flavor)) for flavor, part in first),
            *(tuple(self._request(queue, part, None, False) for _, part in own) for own in others),
        ]
        possible = [tuple(filter(Request.is_possible, options)) for options in groups]
        refusal = None
        if not usable:
            refusal = f"needs GPU type {gpu_type}, which ClusterQueue {queue.name} lacks"
        elif not all(possible):
            refusal = _too_large(queue, groups[possible.index(())])
        elif roomy := tuple(one for one in possible[0] if self._could_place(job, one)):
            groups = [roomy, *possible[1:]]
        else:
            refusal = f"no flavor of ClusterQueue {queue.name} has both quota and nodes for it"
        key = (*groups, refusal)
        if key not in self._demands:
            whole = tuple(map(self._joined, product(*groups)))
            self._demands[key] = Demand(queue, groups, whole, refusal)
        return self._demands[key]

    def _could_place(self, job: Job, request: Request) -> bool:
        empty = self._view.resources.capacity
        return request.nodes is None or request.usable(empty).fits(job.shape)

    def _joined(self, parts: Sequence[Request]) -> Request:
        amounts = {ledger: amount for part in parts for ledger, amount in part.amounts.items()}
        return self._request(parts[0].queue, amounts, parts[0].nodes)

    def _request(
        self, queue: ClusterQueue, amounts: Amounts, nodes: NodeSet | None, placed: bool = True
    ) -> Request:
        key = (queue, nodes, placed, *amounts.items())
        if key not in self._requests:
            self._requests[key] = Request(queue, amounts, nodes, placed)
        return self._requests[key]


def _offers(job: Job, queue: ClusterQueue) -> list[list[Offer]]:
    """The offers of each resource group that the job draws on, with its GPUs first.

    CPUs and memory are free in a queue that has no quota for them, but GPUs are not.
    """
    wanted = {CPU: job.cpus, MEMORY: job.memory_mb}
    groups: dict[int, dict[str, Amounts]] = defaultdict(lambda: defaultdict(dict))
    for ledger in queue.ledgers.values():
        if amount := wanted.get(ledger.quota.resource):
            groups[ledger.quota.group][ledger.quota.flavor][ledger] = amount
    first: list[list[Offer]] = []
    if gpus := job.gpus or summable(job.gpu_fraction):
        ledgers = [ledger for ledger in queue.ledgers.values() if ledger.is_gpu]
        numbers = {ledger.quota.group for ledger in ledgers}
        beside = groups.pop(numbers.pop(), {}) if len(numbers) == 1 else {}
        ledgers = ledgers or [Ledger(Quota("", "gpu"), queue, 0)]
        flavors = ((ledger.quota.flavor, ledger) for ledger in ledgers)
        first = [[(flavor, {own: gpus} | beside.get(flavor, {})) for flavor, own in flavors]]
    return first + [list(group.items()) for group in groups.values()] or [[("", {})]]


def _too_large(queue: ClusterQueue, options: Options) -> str:
    over = {
        "GPUs" if ledger.is_gpu else ledger.quota.resource
        for request in options
        for ledger, amount in request.amounts.items()
        if amount > ledger.potential
    }
    where = " in any one flavor" if len(options) > 1 else ""
    what = f", in {' or '.join(sorted(over))}" if over != {"GPUs"} else ""
    return f"larger than all that ClusterQueue {queue.name} owns and may borrow{where}{what}"
