"""Which nodes a job gets. Any of these works with any policy."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice

from sim.model.cluster import Cluster
from sim.model.job import Job, Placement, Shape
from sim.resources.grid import Gpus, Grid, Nodes
from sim.resources.racks import Offer, fewest_racks


class BestFit:
    """The node with the fewest free GPUs that suffice; for a larger job, the fewest racks."""

    def __init__(self, cluster: Cluster, max_wait_s: int = 0) -> None:
        self.cluster = cluster
        self.grid = Grid(cluster)
        self.racks = list(map(self.grid.some, cluster.racks))
        self.max_wait_s = max_wait_s if len(self.racks) > 1 else 0
        self._on_one_node = cache(lambda node, gpus: Placement((node,), (gpus,)))

    def holds_out(self, job: Job, now: int) -> bool:
        """Whether the job still refuses to span more racks than its size needs."""
        return now < job.submit + self.max_wait_s and job.shape.nodes > 1

    def fits(self, job: Job, free: Gpus, now: int) -> bool:
        if self.max_wait_s and self.holds_out(job, now):
            return self.place(job, free, now) is not None
        return self.grid.fits(free, job.shape)

    def place(self, job: Job, free: Gpus, now: int) -> Placement | None:
        grid, shape = self.grid, job.shape
        if shape.nodes == 1:
            roomy = grid.at_least(free, shape.gpus)
            if shape.pools:
                roomy &= shape.pools[0]
            if not roomy:
                return None
            return self._on_one_node(self._choose(free, roomy), shape.gpus)
        for pool in shape.pools or (0,):
            there = grid.within(free, pool) if shape.pools else free
            if grid.holds(there, shape):
                found = self._across(there, shape)
                if not (self.holds_out(job, now) and self._is_scattered(found.nodes)):
                    return found
        return None

    def _is_scattered(self, nodes: tuple[int, ...]) -> bool:
        return len(set(map(self.cluster.rack_of, nodes))) > self.cluster.fewest_racks(len(nodes))

    def _across(self, free: Gpus, shape: Shape) -> Placement:
        """An elastic job takes nodes of one size if it can, and otherwise the largest first."""
        if not shape.elastic:
            return Placement(tuple(self._nodes(free, shape)), shape.parts)
        grid = self.grid
        for size, nodes in grid.by_size.items():
            equal, there = Shape.of(shape.gpus, size), grid.within(free, nodes)
            if grid.holds(there, equal):
                return self._across(there, equal)
        taken, left = {}, shape.gpus
        while left:
            node = grid.emptiest(free, grid.at_least(free, left) or grid.whole(free))
            taken[node] = min(left, grid.on(free, node))
            left -= taken[node]
            free = grid.within(free, grid.all_nodes ^ grid.only(node))
        return Placement(tuple(taken), tuple(taken.values()))

    def _choose(self, free: Gpus, nodes: Nodes) -> int:
        return self.grid.tightest(free, nodes)

    def _nodes(self, free: Gpus, shape: Shape) -> list[int]:
        """A node for each part of a multi-node shape that fits."""
        grid = self.grid
        if len(self.racks) > 1:
            free = grid.within(free, fewest_racks(self._offers(free, shape), shape))
        if not shape.compact:
            return self._part_by_part(free, shape)
        chosen = list(islice(grid.members(grid.at_least(free, shape.wide)), shape.wide_nodes))
        if shape.narrow:
            taken = sum(map(grid.only, chosen))
            chosen.append(grid.emptiest(free, grid.at_least(free, shape.narrow) ^ taken))
        return chosen

    def _part_by_part(self, free: Gpus, shape: Shape) -> list[int]:
        chosen: list[int] = []
        taken = 0
        for gpus in shape.parts:
            roomy = self._narrow_down(self.grid.at_least(free, gpus) ^ taken, chosen)
            chosen.append(self._choose(free, roomy))
            taken |= self.grid.only(chosen[-1])
        return chosen

    def _narrow_down(self, nodes: Nodes, chosen: list[int]) -> Nodes:
        return nodes

    def _offers(self, free: Gpus, shape: Shape) -> Iterable[Offer]:
        wide = self.grid.at_least(free, shape.wide)
        usable = self.grid.at_least(free, shape.narrow or shape.wide)
        for rack in self.racks:
            if here := usable & rack:
                count = here.bit_count()
                yield Offer((wide & rack).bit_count() if shape.narrow else count, count, rack)


class FirstFit(BestFit):
    """The lowest-numbered nodes with room, whatever their racks."""

    def _choose(self, free: Gpus, nodes: Nodes) -> int:
        return self.grid.first(nodes)

    def _nodes(self, free: Gpus, shape: Shape) -> list[int]:
        return self._part_by_part(free, shape)


class Spread(FirstFit):
    """The emptiest node; a larger job takes each node from a rack that it uses least."""

    def _choose(self, free: Gpus, nodes: Nodes) -> int:
        return self.grid.emptiest(free, nodes)

    def _narrow_down(self, nodes: Nodes, chosen: list[int]) -> Nodes:
        used = Counter(map(self.cluster.rack_of, chosen))
        offered = [(used[n], nodes & rack) for n, rack in enumerate(self.racks) if nodes & rack]
        least = min(count for count, _ in offered)
        return sum(here for count, here in offered if count == least)


class Pack(BestFit):
    """Best fit that fills the fullest rack first, so that others stay whole for large jobs."""

    def _choose(self, free: Gpus, nodes: Nodes) -> int:
        grid = self.grid
        fewest = grid.on(free, grid.tightest(free, nodes))
        tied = nodes & ~grid.at_least(free, fewest + 1)
        idle = grid.whole(free)
        racks = (rack for rack in self.racks if rack & tied)
        return grid.first(tied & min(racks, key=lambda rack: (rack & idle).bit_count()))

    def _offers(self, free: Gpus, shape: Shape) -> Iterable[Offer]:
        return sorted(super()._offers(free, shape), key=lambda offer: offer.wide)


PLACERS = {"best_fit": BestFit, "first_fit": FirstFit, "spread": Spread, "pack": Pack}
