"""The machines that jobs run on."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

MAX_NODES = 100_000
MAX_GPUS_PER_NODE = 10_000_000


class Node(NamedTuple):
    gpus: int
    gpu_type: str = ""
    rack: int = 0
    """Racks are numbered from 0, without gaps."""
    name: str = ""
    partitions: frozenset[str] = frozenset()
    cpus: int = 0
    """What jobs may use, like `memory_mb`. 0 means that it never runs out."""
    memory_mb: int = 0
    gpu_types: tuple[tuple[str, int], ...] = ()
    """If it has several types of GPU: each with its count. `gpu_type` then joins them with `+`."""
    shards_per_gpu: int = 0
    """The parts in which each of its GPUs can be shared."""
    features: frozenset[str] = frozenset()

    @property
    def type_counts(self) -> tuple[tuple[str, int], ...]:
        return self.gpu_types or ((self.gpu_type, self.gpus),)


@dataclass(frozen=True)
class Cluster:
    """Nodes, numbered from 0. Unless they are listed, they are equal and fill rack after rack."""

    nodes: int
    gpus_per_node: int
    """Those of the largest node."""
    nodes_per_rack: int | None = None
    listed: tuple[Node, ...] = ()
    cpus_per_node: int = 0
    """As in a Node, like the next two, for nodes that are not listed."""
    memory_mb_per_node: int = 0
    shards_per_gpu: int = 0
    exclusives: frozenset[str] = frozenset()
    """The kinds of exclusive use that its jobs ask for. A replay tracks no others."""

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Cluster":
        racks = Counter(node.rack for node in nodes)
        largest_rack = max(racks.values()) if len(racks) > 1 else None
        return cls(len(nodes), max(node.gpus for node in nodes), largest_rack, tuple(nodes))

    @cached_property
    def every_node(self) -> tuple[Node, ...]:
        """A Node for each, whether or not they are listed. Use `rack_of` for its rack."""
        usual = Node(
            self.gpus_per_node,
            cpus=self.cpus_per_node,
            memory_mb=self.memory_mb_per_node,
            shards_per_gpu=self.shards_per_gpu,
        )
        return self.listed or (usual,) * self.nodes

    @cached_property
    def node_gpus(self) -> tuple[int, ...]:
        return tuple(node.gpus for node in self.listed) or (self.gpus_per_node,) * self.nodes

    @cached_property
    def gpus(self) -> int:
        return sum(self.node_gpus)

    @cached_property
    def racks(self) -> tuple[list[int], ...]:
        """The nodes of each."""
        racks: dict[int, list[int]] = {}
        for node in range(self.nodes):
            racks.setdefault(self.rack_of(node), []).append(node)
        return tuple(racks[rack] for rack in sorted(racks))

    def rack_of(self, node: int) -> int:
        if self.listed:
            return self.listed[node].rack
        return node // self.nodes_per_rack if self.nodes_per_rack else 0

    def fewest_racks(self, nodes: int) -> int:
        """How many racks a job on this many nodes spans at best."""
        return bisect_left(self._in_largest_racks, nodes) + 1

    @cached_property
    def _in_largest_racks(self) -> list[int]:
        return list(accumulate(sorted(map(len, self.racks), reverse=True)))
