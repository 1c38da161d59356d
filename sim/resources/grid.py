"""A count of GPUs for every node, packed into one integer.

Each node has a fixed field of bits. Taking or freeing a placement is then one subtraction or
addition, "which nodes have 4 GPUs free?" is one addition and one mask, and trying a plan needs no
copy. No question that a scheduling pass asks loops over the nodes.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from sim.model.cluster import Cluster
from sim.model.job import Placement, Shape

Gpus = int
"""Packed counts. Add and subtract them freely, while each stays from 0 to the node's size."""

Nodes = int
"""A set of nodes: the top bit of each member's field. Combine with `&`, `|` and `^`."""


class Grid:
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
            size: self.some(node for node, own in enumerate(sizes) if own == size)
            for size in sorted(set(sizes), reverse=True)
        }
        """The nodes of each size, largest first."""
        self.all_gpus: Gpus = sum(
            (nodes >> self._bits - 1) * size for size, nodes in self.by_size.items()
        )

    def pack(self, placement: Placement) -> Gpus:
        nodes, counts = placement
        if len(nodes) == 1:
            return counts[0] << nodes[0] * self._bits
        packed = 0
        for node, gpus in zip(nodes, counts, strict=True):
            packed += gpus << node * self._bits
        return packed

    def flags(self, mask: Gpus) -> NDArray[np.uint8]:
        """For each node, whether it is in a mask that `of_use` gave."""
        bits = self.all_nodes.bit_length()
        packed = np.frombuffer(mask.to_bytes(bits // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=bits, bitorder="little")[:: self._bits]

    def node_range(self, first: int, count: int) -> Nodes:
        return self.all_nodes & (((1 << count * self._bits) - 1) << first * self._bits)

    def some(self, members: Iterable[int]) -> Nodes:
        packed = bytearray(self.all_nodes.bit_length() // 8 + 1)
        for node in members:
            byte, bit = divmod((node + 1) * self._bits - 1, 8)
            packed[byte] |= 1 << bit
        return int.from_bytes(packed, "little")

    def only(self, node: int) -> Nodes:
        return self._top << node * self._bits

    def on(self, gpus: Gpus, node: int) -> int:
        return (gpus >> node * self._bits) & (self._top - 1)

    def within(self, gpus: Gpus, nodes: Nodes) -> Gpus:
        """The same counts on these nodes, and 0 elsewhere."""
        return gpus & (nodes - (nodes >> self._bits - 1))

    def at_least(self, gpus: Gpus, count: int) -> Nodes:
        """The nodes that have `count` or more: adding the bias carries into their top bits."""
        bias = self._bias.get(count)
        if bias is None:
            bias = self._bias[count] = self._ones * max(self._top - count, 0)
        return (gpus + bias) & self.all_nodes

    def whole(self, gpus: Gpus) -> Nodes:
        """The nodes that have all their GPUs."""
        return ((gpus | self.all_nodes) - self.all_gpus) & self.all_nodes

    def total(self, gpus: Gpus) -> int:
        if gpus < self._top:  # only the first node has any
            return gpus
        return sum((gpus >> bit & self._ones).bit_count() << bit for bit in range(self._bits - 1))

    def covers(self, gpus: Gpus, wanted: Gpus) -> bool:
        """Whether every node has as many as are wanted there: none borrows its top bit."""
        return ((gpus | self.all_nodes) - wanted) & self.all_nodes == self.all_nodes

    def lesser(self, a: Gpus, b: Gpus) -> Gpus:
        """The smaller count on each node."""
        b_is_less = ((a | self.all_nodes) - b) & self.all_nodes
        return self.within(b, b_is_less) + self.within(a, self.all_nodes ^ b_is_less)

    def first(self, nodes: Nodes) -> int:
        return (nodes ^ nodes - 1).bit_length() // self._bits - 1

    def members(self, nodes: Nodes) -> Iterator[int]:
        while nodes:
            yield self.first(nodes)
            nodes &= nodes - 1

    def tightest(self, gpus: Gpus, nodes: Nodes) -> int:
        """The lowest-numbered of these nodes among those that have the fewest.

        From the counts' highest bit to their lowest, keep the nodes that lack it, if any do.
        """
        if not nodes & nodes - 1:
            return nodes.bit_length() // self._bits - 1
        for shift in self._digits:
            nodes = nodes ^ (nodes & gpus << shift) or nodes
        return self.first(nodes)

    def emptiest(self, gpus: Gpus, nodes: Nodes) -> int:
        """The lowest-numbered of these nodes among those that have the most."""
        if nodes & nodes - 1:
            for shift in self._digits:
                nodes = nodes & gpus << shift or nodes
        return self.first(nodes)

    def fits(self, gpus: Gpus, shape: Shape) -> bool:
        if shape.pools:
            return any(self.holds(self.within(gpus, pool), shape) for pool in shape.pools)
        if shape.nodes == 1:
            return self.at_least(gpus, shape.wide) != 0
        return self.holds(gpus, shape)

    def holds(self, gpus: Gpus, shape: Shape) -> bool:
        """`fits`, whatever the shape's pools."""
        if shape.elastic:
            return self.largest(gpus) >= shape.gpus
        return self.at_least(gpus, shape.wide).bit_count() >= shape.wide_nodes and (
            not shape.narrow or self.at_least(gpus, shape.narrow).bit_count() >= shape.nodes
        )

    def of_use(self, gpus: Gpus, shape: Shape) -> Gpus:
        """A mask of the nodes that have enough for some part of the shape."""
        return self.within(
            -1, self.at_least(gpus, 1 if shape.elastic else shape.narrow or shape.wide)
        )

    def largest(self, gpus: Gpus) -> int:
        """The largest job of whole nodes and a remainder. On equal nodes, smaller ones fit too."""
        whole = self.whole(gpus)
        partial = self.at_least(gpus, 1) ^ whole
        largest = self.on(gpus, self.emptiest(gpus, partial)) if partial else 0
        for size, nodes in self.by_size.items():
            largest += (whole & nodes).bit_count() * size
        return largest
