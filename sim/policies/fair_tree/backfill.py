"""One pass of Slurm's backfill, in which every job that cannot start reserves whole nodes."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from sim.model.job import Job
from sim.model.units import FOREVER
from sim.policies.fair_tree.classes import JobClass
from sim.policies.fair_tree.pending import Lane, Pending
from sim.policies.fair_tree.running import UNLIMITED_S, Running, StartEstimates
from sim.policies.fair_tree.settings import Settings
from sim.policies.view import View
from sim.resources.amounts import NodeSet
from sim.resources.timeline import NodeReservations
from sim.resources.victims import Plan

_Needs = tuple[Lane, bool]
"""A job's lane, and whether it still holds out for a compact placement."""


class Backfill:
    """Goes down the queue. A job starts if that delays no reservation, and otherwise reserves."""

    def __init__(self, settings: Settings, pending: Pending, running: Running, view: View) -> None:
        self._settings = settings
        self._pending = pending
        self._running = running
        self._view = view
        self._now = view.now
        self._is_narrowed = bool(view.calendar.windows) or view.limits.narrow_nodes
        self._reservations = NodeReservations(
            view.now, view.resources.all_nodes, settings.bf_resolution, view.calendar.changes
        )
        self._tasks_reserved: Counter[tuple[str, JobClass]] = Counter()
        """By array and partition. Once one of its tasks finds no nodes, the rest are not tried."""
        self._tested: Counter[str] = Counter()
        self._reserved: Counter[str] = Counter()
        self._not_before: dict[_Needs, dict[int, int]] = {}
        """For each need and length, a time before which no job that long or longer has room."""
        self._reset_caches()

    def starts(self) -> Iterator[tuple[Job, Plan]]:
        """Yield the jobs to start. The caller starts each before it asks for the next."""
        jobs = self._pending.in_order(self._passed_over)
        for job, lane in islice(jobs, self._settings.bf_max_job_test):
            self._tested[job.user] += 1
            length_s = min(self._view.expected_run_s(job), UNLIMITED_S)
            if plan := self._start_now(job, lane, length_s):
                yield job, plan
                self._reset_caches()
                if plan.victims:  # nothing else in a pass makes room
                    self._not_before.clear()
            else:
                has_reserved = self._reserve(job, lane, length_s)
                self._tasks_reserved[job.array, lane.kind] += 1 if has_reserved else FOREVER
                if not has_reserved:
                    continue
            if not self._any_could_start():
                return

    def _passed_over(self, job: Job, lane: Lane) -> bool:
        settings, view = self._settings, self._view
        if job.array and (tasks := self._tasks_reserved[job.array, lane.kind]):
            return tasks >= min(settings.bf_max_job_array_resv, view.limits.tasks_allowed(job))
        most = settings.bf_max_job_user
        return 0 < most <= self._tested[job.user] or not lane.within_limits(job, view)

    def _start_now(self, job: Job, lane: Lane, length_s: int) -> Plan | None:
        if lane not in self._hopeful:
            return None
        return self._running.plan(job, lane.kind, self._open_for(job, lane, self._now, length_s))

    def _open_for(self, job: Job, lane: Lane, start: int, length_s: int) -> NodeSet:
        """The nodes that neither this pass nor the site has reserved against the job."""
        nodes = self._reservations.open_for(start, length_s)
        return nodes & lane.open_to(job, self._view, start) if self._is_narrowed else nodes

    def _reserve(self, job: Job, lane: Lane, length_s: int) -> bool:
        """Reserve nodes for the job, if the limits and the window allow. Returns whether it did."""
        partition = lane.kind.partition_name
        if 0 < self._settings.bf_job_part_count_reserve <= self._reserved[partition]:
            return False
        needs = (lane, self._view.holds_out_until(job) > self._now)
        if (needs, length_s) in self._in_vain:
            return False
        if found := self._earliest(job, needs, length_s):
            self._reservations.add(*found, length_s)
            self._reserved[partition] += 1
            self._in_vain.clear()
        else:
            self._in_vain.add((needs, length_s))
        return found is not None

    def _earliest(self, job: Job, needs: _Needs, length_s: int) -> tuple[NodeSet, int] | None:
        """Nodes that stay unreserved for the job's time limit, and when, if within the window.

        As in Slurm, it tries from now and then from each time at which nodes of its partition come
        out of a reservation. The site's own reservations are judged as of the time tried, so a
        job may reserve nodes for a start at which maintenance will not let it have them.
        """
        resources, lane = self._view.resources, needs[0]
        estimates = self._estimates_for(lane)
        partition = resources.partitions.get(lane.kind.partition_name)
        reservations, horizon = self._reservations, self._now + self._settings.bf_window + 1
        known = self._not_before.setdefault(needs, {})
        time = max([at for length, at in known.items() if length <= length_s], default=self._now)
        hopeless = True
        while time < horizon:
            until = min(reservations.next_opening(time, partition), horizon)
            nodes = self._open_for(job, lane, time, length_s)
            nodes = nodes if partition is None else nodes & partition
            if estimates.timeline.fits_before(job, until, nodes):
                hopeless = False
                start, free = estimates.of(job, needs, nodes)
                start = max(start, time, self._now + 1)
                if start < until and (placement := resources.place(job, free, self._now)):
                    taken = resources.nodes(placement.nodes)
                    if start == time or not taken - reservations.open_for(start, length_s):
                        return taken, start
                    time = start
                    continue
            time = until
            if hopeless:
                known[length_s] = time
        return None

    # Caches and early exits, which change no decision.

    def _reset_caches(self) -> None:
        self._hopeful = dict.fromkeys(lanes_with_room(self._pending, self._running, self._view))
        self._estimates: dict[JobClass | None, StartEstimates] = {}
        self._in_vain: set[tuple[_Needs, int]] = set()
        """The needs and lengths that have found no nodes since the latest reservation."""

    def _estimates_for(self, lane: Lane) -> StartEstimates:
        key = lane.kind if self._running.reach(lane.kind).reclaimable else None
        if key not in self._estimates:
            self._estimates[key] = self._running.estimates(lane.kind)
        return self._estimates[key]

    def _any_could_start(self) -> bool:
        """Whether the reservations so far leave room now for the shortest job of any lane."""
        resources = self._view.resources
        while self._hopeful:
            lane = next(reversed(self._hopeful))
            length_s, job = lane.by_length[0]
            nodes = self._open_for(job, lane, self._now, min(length_s, UNLIMITED_S))
            room = resources.free.with_reclaimed(self._running.reach(lane.kind)).on(nodes)
            if resources.fits(job, room, FOREVER):
                return True
            del self._hopeful[lane]
        return False


def lanes_with_room(pending: Pending, running: Running, view: View) -> Iterator[Lane]:
    """The lanes whose jobs might start now, if no other job came first."""
    resources = view.resources
    for lane in pending.lanes.values():
        reach = running.reach(lane.kind)
        if lane.gpus <= resources.free_gpus + reach.reclaimable:
            job = lane.by_length[0][1]
            room = resources.free.with_reclaimed(reach)
            if lane.within_limits(job, view) and resources.fits(job, room, FOREVER):
                yield lane
