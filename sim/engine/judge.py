"""Notes, during a replay, what stands between waiting jobs and the GPUs.

Jobs with the same rights share one outlook: four GPU counts and a flag, from which the cause of
waiting follows for a job of any size. So the cost does not grow with the depth of the queue.
`causes.py` turns the outlooks into seconds afterwards.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from sim.engine.packing import layout
from sim.model.job import Job
from sim.policies.base import Policy, overrides
from sim.policies.view import State, View

OUTLOOK = layout(6)
"""Time, largest job that has a placement, the same if no node were closed, GPUs free or
reclaimable, the same if nothing were protected, over budget."""
WAIT = layout(4)
"""The job's row, its GPUs, start of the wait, end of the wait."""
SUPPLY = layout(5)
"""Time, free GPUs, largest job that fits on them, and the same two with the GPUs that the
best-placed waiting job could reclaim."""

_REMEMBERED = 1024


class Peers:
    """Waiting jobs that have the same rights, and all a compact shape or all one fixed shape."""

    __slots__ = (
        *("any_size", "judged_on", "latest", "outlooks", "sample", "smallest", "waiting"),
        "waits",
    )

    def __init__(self, sample: Job, any_size: bool) -> None:
        self.sample = sample
        self.any_size = any_size
        self.smallest = sample.gpus
        self.waiting: dict[int, Job] = {}
        self.latest: tuple[int, ...] | None = None
        self.judged_on: int | None = None
        """The free GPUs then, which are all that matters unless there are other causes."""
        self.outlooks = bytearray()
        self.waits = bytearray()


class Notes(NamedTuple):
    peers: dict[Hashable, Peers]
    supply: bytearray


class Judge:
    def __init__(self, policy: Policy, state: State, view: View, has_outages: bool) -> None:
        self._policy = policy
        self._state = state
        self._view = view
        self._grid = state.placer.grid
        self._active: dict[Peers, None] = {}
        self._regrouped: list[Job] = []
        self._largest_on = lru_cache(_REMEMBERED)(self._grid.largest)
        self._preempts = policy.preempts
        self._has_budgets = overrides(policy, "over_budget")
        self._has_more_causes = self._has_budgets or has_outages
        self._has_groups = self._preempts or self._has_budgets or overrides(policy, "peer_group")
        self._peers: dict[Hashable, Peers] = {}
        self._supply = bytearray()
        self.notes = Notes(self._peers, self._supply)
        self.since: dict[int, tuple[Peers, int]] = {}
        """For each job that has been left waiting, by order."""

    def after_pass(self, everyone: bool, sample: bool) -> None:
        """Judge the newcomers that are left waiting, or everyone; `sample` adds to the supply."""
        state = self._state
        judged = self._active if everyone else {}
        for order in state.joined:
            if order in state.queue:
                judged[self._enter(state.queue[order], order)] = None
        while self._regrouped:
            job = self._regrouped.pop(0)
            if job.order in state.queue:
                judged[self._enter(job, job.order)] = None
        most = free_gpus = state.free_gpus
        where = free = state.free
        for peers in judged:
            if self._preempts:
                footprint, reclaimable, protected = self._policy.reach(peers.sample, self._view)
                count, gpus = free_gpus + reclaimable, free + footprint if reclaimable else free
                self._judge(peers, count, gpus, protected)
                if count > most:
                    most, where = count, gpus
            elif peers.judged_on is not free or self._has_more_causes:
                peers.judged_on = free
                self._judge(peers, free_gpus, free, 0)
        if sample:
            on_free = self._largest_on(free)
            on_most = on_free if where is free else self._largest_on(where)
            self._supply += SUPPLY.pack(state.now, free_gpus, on_free, most, on_most)

    def _enter(self, job: Job, order: int) -> Peers:
        shape, gpus = job.shape, job.gpus
        any_size = shape.compact and not shape.pools
        key: Hashable = None if any_size else shape
        if self._has_groups:
            key = (self._policy.peer_group(job), key)
        peers = self._peers.get(key)
        if peers is None:
            peers = self._peers[key] = Peers(job, any_size)
        if not peers.waiting:
            self._active[peers], peers.smallest, peers.judged_on = None, gpus, None
        elif gpus < peers.smallest:
            peers.smallest, peers.judged_on = gpus, None
        peers.sample = peers.waiting[order] = job
        self.since[order] = (peers, self._state.now)
        return peers

    def leave(self, job: Job) -> None:
        """A job in `since` starts, or the replay ends."""
        order = job.order
        peers, since = self.since.pop(order)
        peers.waits += WAIT.pack(job.row, job.gpus, since, self._state.now)
        del peers.waiting[order]
        if not peers.waiting:
            del self._active[peers]
        elif peers.sample is job:
            peers.sample = next(reversed(peers.waiting.values()))

    def regroup(self, job: Job) -> None:
        """The job's rights have changed."""
        if job.order in self.since:
            self.leave(job)
            self._regrouped.append(job)

    def _judge(self, peers: Peers, count: int, gpus: int, protected: int) -> None:
        """Takes the GPUs that are free or reclaimable, as a count and packed."""
        state, job = self._state, peers.sample
        # Counts below the smallest job change no cause, so they are not worth a row.
        if count + protected < peers.smallest:
            placeable = enough = unprotected = 0
        elif not peers.any_size and job.shape.pools:
            placeable, enough, unprotected = self._in_pools(job, gpus, protected)
        elif count < peers.smallest:
            placeable, enough, unprotected = 0, 0, count + protected
        else:
            placeable = self._largest_on(gpus) if peers.any_size else self._placeable(job, gpus)
            enough, unprotected = count, count + protected
        all_open = 0
        if state.offline_gpus and count + state.offline_gpus >= peers.smallest:
            all_open = self._placeable(job, gpus + state.offline)
        over_budget = self._has_budgets and bool(self._policy.over_budget(job))
        outlook = (placeable, all_open, enough, unprotected, over_budget)
        if outlook != peers.latest:
            peers.latest = outlook
            peers.outlooks += OUTLOOK.pack(
                state.now, placeable, all_open, enough, unprotected, over_budget
            )

    def _placeable(self, job: Job, gpus: int) -> int:
        """The largest of the job's peers that has a placement on these GPUs."""
        if job.shape.compact and not job.shape.pools:
            return self._largest_on(gpus)
        return job.gpus * self._grid.fits(gpus, job.shape)

    def _in_pools(self, job: Job, gpus: int, protected: int) -> tuple[int, int, int]:
        """The counts of an outlook, on only the nodes that the job may use."""
        grid, now = self._grid, self._state.now

        def most(gpus: int) -> int:
            return max(grid.total(grid.within(gpus, pool)) for pool in job.shape.pools)

        count = most(gpus)
        if count >= job.gpus:
            return self._placeable(job, gpus), count, count
        if count + protected < job.gpus:
            return 0, 0, 0
        for attempt in self._state.running.values():
            if attempt.protected_until > now and self._policy.may_preempt(job, attempt, self._view):
                gpus += attempt.footprint
        return 0, 0, most(gpus)
