"""One pass of Slurm's backfill, in which every job that cannot start reserves whole nodes."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from sim.model.job import Job
from sim.model.units import FOREVER
from sim.policies.fair_tree.classes import JobClass
from sim.policies.fair_tree.pending import Lane, Pending
from sim.policies.fair_tree.reservations import Reservations
from sim.policies.fair_tree.running import UNLIMITED_S, Releases, Running
from sim.policies.fair_tree.settings import Settings
from sim.policies.view import Plan, View
from sim.resources.grid import Nodes

_Needs = tuple[Lane, bool]
"""A job's lane, and whether it still holds out for a compact placement."""


class Backfill:
    def __init__(self, settings: Settings, pending: Pending, running: Running, view: View) -> None:
        self._settings = settings
        self._pending = pending
        self._running = running
        self._view = view
        self._now = view.now
        self._reservations = Reservations(view.now, view.grid.all_nodes, settings.bf_resolution)
        self._tested: Counter[str] = Counter()
        self._reserved: Counter[str] = Counter()
        self._not_before: dict[_Needs, dict[int, int]] = {}
        """By length, a time before which no job that is as long or longer has room."""
        self._look_afresh()

    def starts(self) -> Iterator[tuple[Job, Plan]]:
        """Each must be carried out before the next is asked for."""
        jobs = self._pending.in_order(self._passed_over)
        for job in islice(jobs, self._settings.bf_max_job_test):
            self._tested[job.user] += 1
            lane = self._pending.lane_of(job)
            length_s = min(self._view.expected_run_s(job), UNLIMITED_S)
            if plan := self._start_now(job, lane, length_s):
                yield job, plan
                self._look_afresh()
                if plan.victims:  # nothing else in a pass makes room
                    self._not_before.clear()
            elif not self._reserve(job, lane, length_s):
                continue
            if not self._any_could_start():
                return

    def _passed_over(self, job: Job, kind: JobClass) -> bool:
        most = self._settings.bf_max_job_user
        return 0 < most <= self._tested[job.user] or not self._view.within_limits(job)

    def _start_now(self, job: Job, lane: Lane, length_s: int) -> Plan | None:
        if lane not in self._hopeful:
            return None
        return self._running.plan(job, lane.kind, self._reservations.open_for(self._now, length_s))

    def _reserve(self, job: Job, lane: Lane, length_s: int) -> bool:
        """Returns whether it did."""
        partition = lane.kind.partition_name
        if 0 < self._settings.bf_job_part_count_reserve <= self._reserved[partition]:
            return False
        needs = (lane, self._view.settles_at(job) > self._now)
        if (needs, length_s) in self._in_vain:
            return False
        if found := self._earliest(job, needs, length_s):
            self._reservations.add(*found, length_s)
            self._reserved[partition] += 1
            self._in_vain.clear()
        else:
            self._in_vain.add((needs, length_s))
        return found is not None

    def _earliest(self, job: Job, needs: _Needs, length_s: int) -> tuple[Nodes, int] | None:
        """Nodes that stay unreserved for the job's time limit, and when, if within the window."""
        view, reservations, releases = self._view, self._reservations, self._releases_for(needs[0])
        openings, horizon = reservations.openings, self._now + self._settings.bf_window + 1
        known = self._not_before.setdefault(needs, {})
        time = max([at for length, at in known.items() if length <= length_s], default=self._now)
        index, hopeless = bisect_left(openings, time + 1), True
        while time < horizon:
            until = min(openings[index], horizon) if index < len(openings) else horizon
            nodes = reservations.open_for(time, length_s)
            free = view.grid.within(releases.free_before(until), nodes)
            if free and view.fits(job, free, self._now):
                hopeless = False
                start, free = releases.expected_start(job, needs, nodes)
                start = max(start, time, self._now + 1)
                if start < until and (placement := view.place(job, free)):
                    taken = sum(map(view.grid.only, placement.nodes))
                    if start == time or not taken & ~reservations.open_for(start, length_s):
                        return taken, start
                    time = start
                    continue
            time, index = until, index + 1
            if hopeless:
                known[length_s] = time
        return None

    # What spares work and changes no decision.

    def _look_afresh(self) -> None:
        self._hopeful = dict.fromkeys(lanes_with_room(self._pending, self._running, self._view))
        self._releases: dict[JobClass | None, Releases] = {}
        self._in_vain: set[tuple[_Needs, int]] = set()
        """With a length, what has found no nodes since the latest reservation."""

    def _releases_for(self, lane: Lane) -> Releases:
        key = lane.kind if self._running.reach(lane.kind).reclaimable else None
        if key not in self._releases:
            self._releases[key] = self._running.releases(lane.kind)
        return self._releases[key]

    def _any_could_start(self) -> bool:
        """Once the shortest job of each lane is shut out, the rest of the plan decides nothing."""
        view = self._view
        while self._hopeful:
            lane = next(reversed(self._hopeful))
            length_s, job = lane.by_length[0]
            nodes = self._reservations.open_for(self._now, min(length_s, UNLIMITED_S))
            room = view.free + self._running.reach(lane.kind).footprint
            if view.fits(job, view.grid.within(room, nodes), FOREVER):
                return True
            del self._hopeful[lane]
        return False


def lanes_with_room(pending: Pending, running: Running, view: View) -> Iterator[Lane]:
    """The lanes whose jobs might start now, if no other job came first."""
    count, free = view.free_gpus, view.free
    for lane in pending.lanes.values():
        footprint, reclaimable, _ = running.reach(lane.kind)
        if lane.gpus <= count + reclaimable:
            job = lane.by_length[0][1]
            if view.fits(job, free + footprint, FOREVER) and view.within_limits(job):
                yield lane
