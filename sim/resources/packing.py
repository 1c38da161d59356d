"""How the amounts on all nodes are stored: packed into one integer. Private to this package.

Each node has a fixed field of bits, whose top bit is spare. Taking or freeing a placement is then
one subtraction or addition, "which nodes have 4 GPUs free?" is one addition and one mask, and
trying a plan needs no copy. No question that a scheduling pass asks loops over the nodes.
"""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from sim.model.cluster import Cluster
from sim.model.job import Placement, Shape

Packed = int
"""A count for each node. Add and subtract them freely, while each stays within its node's size."""

Nodes = int
"""A set of nodes: the top bit of each member's field. Combine with `&`, `|` and `^`."""


class Packing:
    """Reads and builds the packed values of one cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._bits = cluster.gpus_per_node.bit_length() + 1
        self._top = 1 << (self._bits - 1)
        self._ones = ((1 << self._bits * cluster.nodes) - 1) // ((1 << self._bits) - 1)
        self._bias: dict[int, int] = {}
        self._digits = range(1, self._bits)  # the shifts that bring each bit of a count to the top
        self.all_nodes: Nodes = self._ones * self._top
        sizes = cluster.node_gpus
        self.by_size: dict[int, Nodes] = {
            size: self.nodes(node for node, own in enumerate(sizes) if own == size)
            for size in sorted(set(sizes), reverse=True)
        }
        """The nodes of each size, largest first."""
        self.capacity: Packed = sum(
            (nodes >> self._bits - 1) * size for size, nodes in self.by_size.items()
        )
        self.pool = cache(self.nodes)
        """`nodes`, for one of a shape's pools."""
        self.largest_job = lru_cache(1024)(self._largest_job)

    # Building values.

    def pack(self, placement: Placement) -> Packed:
        packed = 0
        for node, gpus in zip(*placement, strict=True):
            packed += gpus << node * self._bits
        return packed

    def nodes(self, numbers: Iterable[int]) -> Nodes:
        packed = bytearray(self.all_nodes.bit_length() // 8 + 1)
        for node in numbers:
            byte, bit = divmod((node + 1) * self._bits - 1, 8)
            packed[byte] |= 1 << bit
        return int.from_bytes(packed, "little")

    def only(self, node: int) -> Nodes:
        return self._top << node * self._bits

    def mask(self, nodes: Nodes) -> int:
        """The bits that hold these nodes' counts."""
        return nodes - (nodes >> self._bits - 1)

    def within(self, gpus: Packed, nodes: Nodes) -> Packed:
        """The same counts on these nodes, and 0 elsewhere."""
        return gpus & self.mask(nodes)

    def lesser(self, a: Packed, b: Packed) -> Packed:
        """The smaller of the two counts on each node."""
        b_is_less = ((a | self.all_nodes) - b) & self.all_nodes
        return self.within(b, b_is_less) + self.within(a, self.all_nodes ^ b_is_less)

    # Reading counts.

    def on(self, gpus: Packed, node: int) -> int:
        return (gpus >> node * self._bits) & (self._top - 1)

    def total(self, gpus: Packed) -> int:
        if gpus < self._top:  # only the first node has any
            return gpus
        return sum((gpus >> bit & self._ones).bit_count() << bit for bit in range(self._bits - 1))

    # Finding nodes.

    def at_least(self, gpus: Packed, count: int) -> Nodes:
        """The nodes that have `count` or more: adding the bias carries into their top bits."""
        bias = self._bias.get(count)
        if bias is None:
            bias = self._bias[count] = self._ones * max(self._top - count, 0)
        return (gpus + bias) & self.all_nodes

    def whole(self, gpus: Packed) -> Nodes:
        """The nodes that have all their GPUs."""
        return ((gpus | self.all_nodes) - self.capacity) & self.all_nodes

    def useful(self, gpus: Packed, shape: Shape) -> Nodes:
        """The nodes that have enough for some part of the shape."""
        return self.at_least(gpus, 1 if shape.mixes_sizes else shape.narrow or shape.wide)

    def first(self, nodes: Nodes) -> int:
        return (nodes ^ nodes - 1).bit_length() // self._bits - 1

    def members(self, nodes: Nodes) -> Iterator[int]:
        while nodes:
            yield self.first(nodes)
            nodes &= nodes - 1

    def flags(self, nodes: Nodes) -> NDArray[np.uint8]:
        """An array with 1 for each node in the set, and 0 for the others."""
        bits = self.all_nodes.bit_length()
        packed = np.frombuffer(nodes.to_bytes(bits // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=bits, bitorder="little")[self._bits - 1 :: self._bits]

    def tightest(self, gpus: Packed, nodes: Nodes) -> int:
        """Of these nodes, the lowest-numbered among those that have the fewest GPUs.

        From the counts' highest bit to their lowest, it keeps the nodes that lack it, if any do.
        """
        if not nodes & nodes - 1:
            return nodes.bit_length() // self._bits - 1
        for shift in self._digits:
            nodes = nodes ^ (nodes & gpus << shift) or nodes
        return self.first(nodes)

    def emptiest(self, gpus: Packed, nodes: Nodes) -> int:
        """Of these nodes, the lowest-numbered among those that have the most GPUs."""
        if nodes & nodes - 1:
            for shift in self._digits:
                nodes = nodes & gpus << shift or nodes
        return self.first(nodes)

    # What fits.

    def fits(self, gpus: Packed, shape: Shape) -> bool:
        if shape.pools:
            return any(self.holds(self.within(gpus, self.pool(p)), shape) for p in shape.pools)
        if shape.nodes == 1:
            return self.at_least(gpus, shape.wide) != 0
        return self.holds(gpus, shape)

    def holds(self, gpus: Packed, shape: Shape) -> bool:
        """Whether the shape would fit if it could use any node."""
        if shape.mixes_sizes:
            return self.largest_job(gpus) >= shape.gpus
        if shape.shares_nodes:  # a node with room for three workers is counted three times
            rooms = range(shape.wide, self._top, shape.wide)
            return sum(self.at_least(gpus, room).bit_count() for room in rooms) >= shape.nodes
        return self.at_least(gpus, shape.wide).bit_count() >= shape.wide_nodes and (
            not shape.narrow or self.at_least(gpus, shape.narrow).bit_count() >= shape.nodes
        )

    def _largest_job(self, gpus: Packed) -> int:
        """The GPUs of all the whole nodes, and of the emptiest of the others."""
        whole = self.whole(gpus)
        partial = self.at_least(gpus, 1) ^ whole
        largest = self.on(gpus, self.emptiest(gpus, partial)) if partial else 0
        for size, nodes in self.by_size.items():
            largest += (whole & nodes).bit_count() * size
        return largest
