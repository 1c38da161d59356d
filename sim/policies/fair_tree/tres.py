"""How much of each of Slurm's trackable resources a job has, and a partition."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sim.model.cluster import Cluster, Node
from sim.model.job import Job, Placement
from sim.sites.slurm.billing import CPU, GPU, MEMORY, NODE, SHARD, amounts


class Tres:
    """Amounts by TRES. `site_nodes` are those of slurm.conf, which may have some without GPUs."""

    def __init__(self, cluster: Cluster, site_nodes: Mapping[str, Node]) -> None:
        self._nodes, self._node_gpus = cluster.every_node, cluster.gpus_per_node
        alike = (node._replace(name="", rack=0) for node in _whole_site(cluster, site_nodes))
        everything = Counter(alike) or {self._nodes[0]: cluster.nodes}
        self.total: dict[str, float] = defaultdict(float)
        self._by_partition: dict[str, dict[str, float]] = {}
        for node, count in everything.items():
            partitions = (
                self._by_partition.setdefault(name, defaultdict(float)) for name in node.partitions
            )
            for total in (self.total, *partitions):
                for tres, amount in _of_node(node):
                    total[tres] += amount * count
        self._shards_per_gpu = max(node.shards_per_gpu for node in everything)

    def of_partition(self, name: str) -> Mapping[str, float]:
        """A partition that no node is in spans them all, as it does in placement."""
        return self._by_partition.get(name, self.total)

    def asked(self, job: Job) -> dict[str, float]:
        """A request counts under a type of GPU only if it names one."""
        nodes = -(-job.gpus // self._node_gpus) if job.shape.shares_nodes else job.shape.nodes
        return _of_job(job, max(1, nodes), job.gpu_type or job.asked_type, self._shards_per_gpu)

    def held(self, job: Job, placement: Placement) -> dict[str, float]:
        """What the job has on these nodes. Its GPUs count under their own types."""
        first = self._nodes[placement.nodes[0]]
        shared_type = "" if job.gpus else _types_for(job, first)[0][0]
        held = _of_job(job, len(set(placement.nodes)), shared_type, first.shards_per_gpu)
        for number, left in zip(placement.nodes, placement.gpus, strict=True):
            for name, count in _types_for(job, self._nodes[number]):
                tres, taken = f"{GPU}:{name.lower()}", min(left, count)
                held[tres] = held.get(tres, 0) + taken
                left -= taken
        return held


def _whole_site(cluster: Cluster, site_nodes: Mapping[str, Node]) -> Iterator[Node]:
    """The listed nodes and, if they are the site's, its nodes without GPUs."""
    for node in cluster.listed:
        stated = site_nodes.get(node.name, node)
        yield node._replace(
            cpus=stated.cpus or node.cpus, memory_mb=stated.memory_mb or node.memory_mb
        )
    if any(node.name in site_nodes for node in cluster.listed):
        yield from (node for node in site_nodes.values() if not node.gpus)


def _types_for(job: Job, node: Node) -> Sequence[tuple[str, int]]:
    """The node's GPUs that the job may have, in the order in which Slurm gives them out."""
    named = job.gpu_type.split(",")
    return [pair for pair in node.gpu_types if pair[0] in named] or node.type_counts


def _of_job(job: Job, nodes: int, gpu_type: str, shards_per_gpu: int) -> dict[str, float]:
    """A part of a GPU is so many shards, if the node has them, and otherwise that part."""
    return amounts(
        cpus=job.cpus,
        memory_mb=job.memory_mb,
        nodes=nodes,
        gpus=job.gpus or (0 if shards_per_gpu else job.gpu_fraction),
        gpu_type=gpu_type,
        shards=job.gpu_fraction * shards_per_gpu,
    )


def _of_node(node: Node) -> Iterator[tuple[str, int]]:
    yield from ((CPU, node.cpus), (MEMORY, node.memory_mb), (NODE, 1))
    for name, count in node.type_counts:
        for tres, amount in ((GPU, count), (SHARD, count * node.shards_per_gpu)):
            yield from ((tres, amount), (f"{tres}:{name.lower()}", amount))
