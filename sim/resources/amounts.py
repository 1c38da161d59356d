"""The two values in which the engine and policies speak of the cluster. Neither ever changes."""

import numpy as np
from numpy.typing import NDArray

from sim.model.job import Shape
from sim.resources.holdings import Reach
from sim.resources.packing import Packed, Packing


class NodeSet:
    """Some of a cluster's nodes. They combine with `&`, `|` and `-`, as sets do."""

    __slots__ = ("_mask",)

    def __init__(self, mask: int) -> None:
        self._mask = mask

    def __sub__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._mask & ~other._mask)

    def __and__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._mask & other._mask)

    def __or__(self, other: "NodeSet") -> "NodeSet":
        return NodeSet(self._mask | other._mask)

    def __bool__(self) -> bool:
        return self._mask != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeSet) and self._mask == other._mask

    def __hash__(self) -> int:
        return hash(self._mask)


class Resources:
    """An amount on each node: what is free, what a job holds, or what would be free after a plan.

    Amounts add and subtract node by node.
    """

    __slots__ = ("_packed", "_packing")

    def __init__(self, packed: Packed, packing: Packing) -> None:
        self._packed = packed
        self._packing = packing

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(self._packed + other._packed, self._packing)

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(self._packed - other._packed, self._packing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self._packed == other._packed

    def __hash__(self) -> int:
        return hash(self._packed)

    def __repr__(self) -> str:
        return f"<Resources of {self.gpus():,} GPUs>"

    def on(self, nodes: NodeSet) -> "Resources":
        """The part that is on these nodes."""
        return Resources(self._packed & nodes._mask, self._packing)

    def with_reclaimed(self, reach: Reach) -> "Resources":
        """This, and what the unprotected jobs in the reach hold."""
        return Resources(self._packed + reach._packed, self._packing) if reach.reclaimable else self

    def common(self, other: "Resources") -> "Resources":
        """What both have: the smaller amount on each node."""
        return Resources(self._packing.lesser(self._packed, other._packed), self._packing)

    def covers(self, wanted: "Resources") -> bool:
        """Whether every node has at least what is wanted there."""
        tops = self._packing.tops  # a field that has too little borrows its top bit
        return ((self._packed | tops) - wanted._packed) & tops == tops

    def fits(self, shape: Shape) -> bool:
        """Whether a job of this shape has a placement here."""
        return self._packing.fits(self._packed, shape)

    def starved_gpus(self, shape: Shape) -> int | None:
        """If the shape lacks only CPUs or memory here: the GPUs that it therefore cannot use."""
        return self._packing.starved(self._packed, shape)

    def gpus(self) -> int:
        return self._packing.total(self._packed)

    def gpus_on(self, node: int) -> int:
        return self._packing.on(self._packed, node)

    def gpus_in_best_pool(self, shape: Shape) -> int:
        """The most GPUs in any one of the pools that a job of this shape is held to."""
        packing = self._packing
        in_pools = (packing.within(self._packed, packing.pool(pool)) for pool in shape.pools)
        return max(map(packing.total, in_pools))

    def largest_job(self) -> int:
        """The GPUs of the largest job that fits here as whole nodes and a remainder."""
        return self._packing.largest_job(self._packed)

    def useful_nodes(self, shape: Shape) -> NDArray[np.uint8]:
        """For each node, 1 if it has enough for some part of the shape, and otherwise 0."""
        return self._packing.flags(self._packing.useful(self._packed, shape))
