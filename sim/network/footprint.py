"""Where a group of ranks is: its GPUs on each node, and which nodes share NVLink or a rack."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sim.model.cluster import MAX_NODES
from sim.network.hardware import Hardware


class NodeGpus(NamedTuple):
    """A job's GPUs on one node, with the numbers of that node's NVLink domain and rack."""

    gpus: int
    domain: int
    rack: int


class Footprint(NamedTuple):
    """A placement, reduced to what affects a collective. Ranks go in the order of the nodes."""

    nodes: tuple[NodeGpus, ...]
    degraded: float = 1.0
    """The share of its bandwidth that the worst link has left."""
    other_jobs: int = 0
    """Other jobs whose traffic leaves one of these racks."""
    concurrent_groups: int = 1
    """Groups of the same job that use these nodes' NICs at the same time, this one included."""

    @classmethod
    def on(cls, nodes: Sequence[int], gpus: Sequence[int], hardware: Hardware) -> "Footprint":
        """Number racks and domains from 0, so that placements of one shape are equal."""
        per_rack, per_domain = hardware.nodes_per_rack or MAX_NODES, hardware.nvlink_nodes
        racks = _renumbered([node // per_rack for node in nodes])
        domains = _renumbered([node // per_domain for node in nodes])
        return cls(_in_rank_order(racks, domains, tuple(gpus)))

    @classmethod
    def compact(cls, gpus: Sequence[int], hardware: Hardware) -> "Footprint":
        """Return the footprint on consecutive nodes, from node 0."""
        return cls.on(range(len(gpus)), gpus, hardware)

    @property
    def ranks(self) -> int:
        return sum(node.gpus for node in self.nodes)


def _renumbered(numbers: list[int]) -> tuple[int, ...]:
    """Renumber from 0 without gaps, keeping the order."""
    new = {number: index for index, number in enumerate(sorted(set(numbers)))}
    return tuple([new[number] for number in numbers])


@lru_cache(4096)
def _in_rank_order(
    racks: tuple[int, ...], domains: tuple[int, ...], gpus: tuple[int, ...]
) -> tuple[NodeGpus, ...]:
    """Order a job's nodes: the fullest rack first, and in it the fullest domain."""
    nodes = list(map(NodeGpus, gpus, domains, racks))
    in_rack, in_domain = Counter[int](), Counter[int]()
    for node in nodes:
        in_rack[node.rack] += node.gpus
        in_domain[node.domain] += node.gpus
    nodes.sort(key=lambda n: (-in_rack[n.rack], n.rack, -in_domain[n.domain], n.domain, -n.gpus))
    new_domain = {old: new for new, old in enumerate(dict.fromkeys(n.domain for n in nodes))}
    new_rack = {old: new for new, old in enumerate(dict.fromkeys(n.rack for n in nodes))}
    return tuple(NodeGpus(n.gpus, new_domain[n.domain], new_rack[n.rack]) for n in nodes)
