"""What is free on the cluster, and where a job would go."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate
from numbers import Integral

from sim.model.errors import PolicyError
from sim.model.job import Attempt, Job, Placement, Shape
from sim.model.units import FOREVER
from sim.resources.amounts import NodeSet, Resources
from sim.resources.holdings import NO_REACH, Reach
from sim.resources.packing import Packed
from sim.resources.placement import BestFit

_blank = object.__new__
"""Makes an object in half the time of its constructor, for what happens at every start and end."""


class ClusterState:
    """The resources of a cluster at one instant. Only the engine changes it."""

    def __init__(self, placer: BestFit) -> None:
        self._placer = placer
        self._packing = packing = placer.packing
        self._closed = 0
        self.own_rule: Callable[[Job, dict[int, int]], Placement | None] | None = None
        """A policy's own placement rule, which is asked wherever the usual one finds room."""
        self.cluster = placer.cluster
        self.max_wait_s = placer.max_wait_s
        """How long after its submission a job refuses to span more racks than it needs."""
        self.footprints_vary = packing.depends_on_free
        """Whether two jobs of one shape may hold different things with the same placement."""
        self.all_nodes = NodeSet(packing.mask(packing.all_nodes))
        listed = list(enumerate(self.cluster.listed))
        self.partitions = {
            name: self.nodes(number for number, node in listed if name in node.partitions)
            for name in {name for _, node in listed for name in node.partitions}
        }
        self.capacity = Resources(packing.capacity, packing)
        self.free = self.capacity
        """What is idle on the nodes that take work."""
        self.free_gpus = self.cluster.gpus
        self.offline = Resources(0, packing)
        """What is idle on the nodes that are down or draining."""
        self.offline_gpus = 0
        self.returning = self.offline
        """The part of that which the calendar promises back, so that backfill may plan with it."""
        self.uninstalled = self.offline
        """The part of `offline` that the site does not have at present."""

    def emptied(self) -> "ClusterState":
        """The same cluster, with nothing running and every node open."""
        return ClusterState(self._placer)

    def beyond(self, gpus: int) -> tuple[NodeSet, Resources]:
        """All but the cluster's first so many GPUs: whole nodes, and part of one more."""
        sizes, part = self.cluster.node_gpus, Resources(0, self._packing)
        totals = list(accumulate(sizes))
        node = bisect_right(totals, gpus)
        if node < len(sizes) and (missing := totals[node] - gpus) < sizes[node]:
            place, shape = Placement((node,), (missing,)), Shape.of(missing, missing)
            part = Resources(
                self._packing.footprint(place, shape, self.capacity._packed), self._packing
            )
            node += 1
        return self.nodes(range(node, len(sizes))), part

    def fits_in_first(self, gpus: int, shape: Shape) -> bool:
        """Whether the shape has a place on the empty cluster's first so many GPUs."""
        whole, part = self.beyond(gpus)
        return self._packing.fits((self.capacity.on(self.all_nodes - whole) - part)._packed, shape)

    def nodes(self, numbers: Iterable[int]) -> NodeSet:
        return NodeSet(self._packing.mask(self._packing.nodes(numbers)))

    def footprint(self, job: Job, placement: Placement, free: Resources | None = None) -> Resources:
        """What the job would hold with this placement, out of what is free now or in `free`."""
        packed = self._packing.footprint(placement, job.shape, (free or self.free)._packed)
        return Resources(packed, self._packing)

    def has_room(self, job: Job, placement: Placement, free: Resources) -> bool:
        """Whether the job could take this very placement on these resources."""
        return free.covers(self.footprint(job, placement, free)) and self._packing.admits(
            free._packed, job.shape, placement
        )

    def is_closed(self, node: int) -> bool:
        return bool(self._packing.on(self._closed, node))

    def has_closed(self, nodes: Iterable[int]) -> bool:
        return bool(self._closed) and any(map(self.is_closed, nodes))

    def is_idle(self, node: int) -> bool:
        """Whether no job holds any of the node, open or closed."""
        held = self._packing.capacity - self.free._packed - self.offline._packed
        return not self._packing.within(held, self._packing.only(node))

    # What fits where.

    def fits(self, job: Job, free: Resources, now: int) -> bool:
        """Whether the job would take a placement on these resources at this time."""
        return self._fits(job, free._packed, now)

    def _fits(self, job: Job, free: Packed, now: int) -> bool:
        if self._closed:
            free &= ~self._closed
        if self.max_wait_s and self._placer.holds_out(job, now):
            return self._placer.place(job, free, now) is not None
        return self._packing.fits(free, job.shape)

    def within_reach(self, shape: Shape, reach: Reach) -> bool:
        """Whether the shape would fit if every unprotected job in the reach were evicted."""
        return shape.gpus <= self.free_gpus + reach.reclaimable and self._packing.fits(
            self.free._packed + reach._packed, shape
        )

    def largest_job(self, reach: Reach = NO_REACH) -> int:
        """The GPUs of the largest job that fits once the unprotected jobs in the reach are gone."""
        free = self.free._packed
        return self._packing.largest_job(free + reach._packed if reach.reclaimable else free)

    def place(self, job: Job, free: Resources, now: int) -> Placement | None:
        """Where the placement rule puts the job on these resources, if anywhere."""
        usable = free._packed & ~self._closed if self._closed else free._packed
        if self.own_rule is None:
            return self._placer.place(job, usable, now)
        usual = self._placer.place(job, usable, now)
        return usual and self._by_own_rule(job, usable, usual)

    def deciding_nodes(self, job: Job, nodes: NodeSet, now: int) -> NodeSet:
        """Those of these nodes without which the job might not be placed on them as it is now."""
        if self.own_rule is None and self._placer.ignores_other_nodes(job):
            placement = self.place(job, self.free.on(nodes), now)
            return self.nodes(placement.nodes) if placement else nodes
        return nodes

    def _by_own_rule(self, job: Job, free: Packed, usual: Placement) -> Placement:
        packing, shape = self._packing, job.shape
        if not (self.own_rule and job.gpus):
            return usual
        room, nodes = packing.room(free, shape), packing.all_nodes
        if shape.pools:
            nodes = packing.pool(next(own for own in shape.pools if own.issuperset(usual.nodes)))
        members = packing.members(nodes & packing.at_least(room, 1))
        offered = {node: packing.on(room, node) for node in members}
        chosen = self.own_rule(job, dict(offered))
        if chosen is None:
            return usual
        if not self.could_hold(chosen) or any(
            gpus > offered.get(node, 0) for node, gpus in zip(*chosen, strict=True)
        ):
            raise PolicyError(
                f"chose {chosen!r} for job {job.job_id}, which is not a Placement on the free GPUs "
                "that choose_nodes was offered."
            )
        return chosen

    def could_hold(self, placement: object) -> bool:
        """Whether it is a Placement that takes some GPUs of each of its nodes, and they exist."""
        if not isinstance(placement, Placement):
            return False
        (nodes, gpus), sizes = placement, self.cluster.node_gpus
        return 0 < len(nodes) == len(set(nodes)) == len(gpus) and all(
            0 <= node < len(sizes) and 0 < count <= sizes[node]
            for node, count in zip(nodes, gpus, strict=True)
        )

    def place_alone(self, job: Job, gpus: int) -> Placement | None:
        """Where the usual rule would put the job on an empty cluster, if it had this many GPUs."""
        shape = job.shape
        if gpus != job.gpus:
            if not isinstance(gpus, Integral) or gpus < 1:
                return None
            sizes = self.cluster.node_gpus
            size = max(map(sizes.__getitem__, shape.pools[0])) if shape.pools else max(sizes)
            shape = replace(Shape.of(int(gpus), size), pools=shape.pools)
        sized = job._replace(gpus=shape.gpus, shape=shape)
        return self._placer.place(sized, self._packing.capacity, FOREVER)

    # Changes.

    def allocate(self, job: Job, footprint: Resources) -> None:
        free = _blank(Resources)
        free._packed, free._packing = self.free._packed - footprint._packed, self._packing
        self.free = free
        self.free_gpus -= job.gpus

    def release(self, attempt: Attempt) -> None:
        free = _blank(Resources)
        free._packed, free._packing = self.free._packed + attempt.footprint._packed, self._packing
        self.free = free
        self.free_gpus += attempt.job.gpus

    def set_closed(
        self, nodes: NodeSet, announced: NodeSet, absent: tuple[NodeSet, Resources] | None = None
    ) -> bool:
        """Take what is idle on these nodes offline, and put that of all others back in service.

        It is left to the calendar to keep jobs off the `announced` ones. What is `absent`, as
        `beyond` gives it, goes offline as it comes free. Returns whether anything changed.
        """
        self._closed = (nodes - announced)._mask
        idle = self.free + self.offline
        self.returning, offline = idle.on(announced), idle.on(nodes)
        if absent:
            whole, part = absent
            self.returning -= self.returning.common(part)
            offline += (idle - offline).common(part)
            self.uninstalled = offline.on(whole) + offline.common(part)
        if offline == self.offline:
            return False
        idle_gpus = self.free_gpus + self.offline_gpus
        self.offline, self.offline_gpus = offline, offline.gpus()
        self.free, self.free_gpus = idle - offline, idle_gpus - self.offline_gpus
        return True
