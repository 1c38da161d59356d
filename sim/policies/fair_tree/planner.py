"""The reservations of one backfill pass, which are made in order but only when they matter."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from sim.model.units import FOREVER
from sim.policies.fair_tree.classes import JobClass
from sim.policies.fair_tree.pending import Lane, Waiting
from sim.policies.fair_tree.running import Running, StartEstimates
from sim.policies.fair_tree.settings import Settings
from sim.policies.view import View
from sim.resources.amounts import NodeSet
from sim.resources.timeline import NodeReservations, Timeline
from sim.resources.victims import Plan

_LANE = attrgetter("lane")
_FEW = 12
"""Up to this many lanes, each searches the gaps that Slurm's estimates miss for itself."""
_Needs = tuple[Lane, bool]
"""A job's lane, and whether it still holds out for a compact placement."""
_Reserved = tuple[NodeSet, int]
"""The nodes of a reservation, and its start."""


class _Search(NamedTuple):
    """The times from and until which a job sought a start, among so many reservations."""

    first: int
    last: int
    reservations: int


class Planner:
    """Each blocked job reserves as it would have at its turn, whatever has started since."""

    def __init__(self, settings: Settings, running: Running, view: View) -> None:
        self._settings = settings
        self._running = running
        self._view = view
        self._now = view.now
        self._horizon = view.now + settings.bf_window + 1
        self.is_narrowed = bool(view.calendar.windows) or view.limits.narrow_nodes
        """Whether the site closes some nodes to some jobs."""
        self._reservations = NodeReservations(
            view.now, view.resources.all_nodes, settings.bf_resolution, view.calendar.changes
        )
        self.blocked: list[Waiting] = []
        """Append each job that is tested and does not start."""
        self._turns: list[Waiting] = []
        """The blocked jobs, of which the first `_done` have had their turn to reserve."""
        self._done = 0
        self._as_of: list[dict[JobClass, StartEstimates]] = []
        """For each of those, the running jobs as of its turn."""
        self._estimates: dict[JobClass | None, StartEstimates] = {}
        self.tasks_reserved: Counter[tuple[str, JobClass]] = Counter()
        """By array and partition. Once one of its tasks finds no nodes, it is FOREVER or more."""
        self._reserved: Counter[str] = Counter()
        self._not_before: dict[_Needs, dict[int, int]] = {}
        """For each need and length, a time before which no job that long or longer has room."""
        self._too_long_s: dict[Lane, int] = {}
        """The least length for which that time is beyond the window."""
        self._too_large: dict[JobClass, list[tuple[int, int]]] = {}
        """The same across lanes, as GPUs and length, for shapes in which only size matters."""
        self._searched: dict[tuple[_Needs, int, StartEstimates], _Search] = {}

    def open_for(self, waiting: Waiting, start: int) -> NodeSet:
        """The nodes that neither the site nor, so far, this pass has reserved against the job."""
        nodes = self._reservations.open_for(start, waiting.length_s)
        if self.is_narrowed:
            return nodes & waiting.lane.open_to(waiting.job, self._view, start)
        return nodes

    def reserves_any(self, nodes: NodeSet, length_s: int) -> bool:
        """Whether a further reservation takes one of these nodes within this time from now."""
        self._take_in_blocked()
        end = self._now + length_s
        too_late = end - end % self._settings.bf_resolution + self._settings.bf_resolution
        # Each reservation may leave a rival without the nodes that it needs, and so harmless.
        for rivals_end in self._ends_of_rivals(nodes, too_late):
            found = self._next_reservation(rivals_end)
            if found and found[1] < too_late and found[0] & nodes:
                return True
        return False

    def before_start(self, plan: Plan) -> None:
        """A job is about to start. Victims, and limits on nodes, change more than the estimates."""
        self._take_in_blocked()
        if plan.victims or self._view.limits.narrow_nodes:
            list(self.catch_up())
        if plan.victims:  # nothing else in a pass makes room
            self._not_before.clear()
            self._too_long_s.clear()
            self._too_large.clear()
        self._estimates.clear()

    def catch_up(self) -> Iterator[_Reserved]:
        """Let every blocked job reserve, as the reservations are read."""
        self._take_in_blocked()
        return iter(partial(self._next_reservation, len(self._turns)), None)

    def _take_in_blocked(self) -> None:
        if blocked := self.blocked:
            kinds = {lane.kind for lane in set(map(_LANE, blocked))}
            self._turns += blocked
            self._as_of += repeat({kind: self._estimates_for(kind) for kind in kinds}, len(blocked))
            blocked.clear()

    def _estimates_for(self, kind: JobClass) -> StartEstimates:
        key = kind if self._running.reach(kind).reclaimable else None
        if key not in self._estimates:
            self._estimates[key] = self._running.estimates(kind)
        return self._estimates[key]

    def _ends_of_rivals(self, nodes: NodeSet, time: int) -> Iterator[int]:
        """The turn after that of the last job that might use one of the nodes before the time.

        It is given anew after each reservation, until no such job is left to reserve.
        """
        every, turns = self._view.resources.all_nodes, self._turns
        harmless: dict[Lane, int] = {}  # from this length up, as of the `latest` estimates
        latest, done = None, self._done
        for turn in range(len(turns) - 1, done - 1, -1):
            if (as_of := self._as_of[turn]) is not latest:
                latest, harmless = as_of, {}
            elif harmless.get(turns[turn].lane, FOREVER) <= turns[turn].length_s:
                continue
            if turn < self._done:
                return
            _, _, job, lane, length_s = turns[turn]
            might_use = as_of[lane.kind].timeline.might_use
            if not might_use(job, nodes, every, time):
                harmless[lane] = 0
                continue
            # Whenever it starts before the time, it needs its nodes for this long after it.
            beyond_s = self._now + length_s - time
            while beyond_s < 0 or might_use(
                job, nodes, self._reservations.open_for(time, beyond_s), time
            ):
                yield turn + 1
                if turn < self._done:
                    return
            harmless[lane] = length_s

    def _next_reservation(self, end: int) -> _Reserved | None:
        """Give jobs their turns, up to this one, until one of them reserves."""
        holds_out, too_long_s = self._view.resources.max_wait_s, self._too_long_s
        in_vain: set[tuple[Lane, int, StartEstimates]] = set()
        for turn in range(self._done, end):
            _, _, job, lane, length_s = waiting = self._turns[turn]
            found = None
            if length_s < too_long_s.get(lane, FOREVER) and (
                (like := (lane, length_s, self._as_of[turn][lane.kind])) not in in_vain or holds_out
            ):
                found = self._reserve(waiting, like[2])
                in_vain.add(like)
            if job.array:
                self.tasks_reserved[job.array, lane.kind] += 1 if found else FOREVER
            if found:
                self._done = turn + 1
                return found
        self._done = end
        return None

    def _reserve(self, waiting: Waiting, estimates: StartEstimates) -> _Reserved | None:
        """Reserve nodes for the job, if the limits and the window allow."""
        partition = waiting.lane.kind.partition_name
        if 0 < self._settings.bf_job_part_count_reserve <= self._reserved[partition]:
            return None
        if waiting.job.shape.only_size_matters:
            for gpus, length_s in self._too_large.get(waiting.lane.kind, ()):
                if gpus <= waiting.lane.gpus and length_s <= waiting.length_s:
                    return None
        if found := self._earliest(waiting, estimates):
            self._reservations.add(*found, waiting.length_s)
            self._reserved[partition] += 1
        return found

    def _earliest(self, waiting: Waiting, estimates: StartEstimates) -> _Reserved | None:
        """Nodes that stay unreserved for the job's time limit, and when, if within the window.

        As in Slurm, it tries from now and then from each time at which nodes of its partition come
        out of a reservation. It leaves out the times at which like jobs have tried in vain.
        """
        (_, _, job, lane, length_s), resources = waiting, self._view.resources
        reservations, timeline, horizon = self._reservations, estimates.timeline, self._horizon
        partition = resources.partitions.get(lane.kind.partition_name)
        needs = (lane, job.submit + resources.max_wait_s > self._now)
        known = self._not_before.setdefault(needs, {})
        first = since = max([self._now, *[at for own, at in known.items() if own <= length_s]])
        before = self._searched.get((needs, length_s, estimates))
        if before and before.first == first:
            since = max(first, reservations.last_unaffected(*before[1:], length_s, partition))
        hopeless, found, last = since == first, None, horizon
        for time, until, nodes in reservations.chances(
            timeline, job, length_s, since, horizon, partition
        ):
            if self.is_narrowed:
                nodes &= lane.open_to(job, self._view, time)
            if timeline.fits_before(job, until, nodes):
                found = self._between(time, until, waiting, needs, nodes, estimates)
                if hopeless and (found or self._has_gap(time, until, waiting, nodes, timeline)):
                    first, hopeless = time, False
                if found:
                    last = time
                    break
        known[length_s] = horizon if hopeless else first
        if hopeless and not resources.max_wait_s:
            self._too_long_s[lane] = length_s
            if job.shape.only_size_matters and job.gpus and not self.is_narrowed:
                self._too_large.setdefault(lane.kind, []).append((lane.gpus, length_s))
        self._searched[needs, length_s, estimates] = _Search(first, last, len(reservations))
        return found

    def _has_gap(
        self, time: int, until: int, waiting: Waiting, nodes: NodeSet, timeline: Timeline
    ) -> bool:
        """Whether exact estimates would find a start between two times, where Slurm's found none.

        If not, then neither will any longer or larger job, whatever else is reserved by its turn.
        """
        job = waiting.job
        # With few lanes that saves less than it costs. One that holds out may fit on fewer nodes.
        if len(self._not_before) <= _FEW or self._view.resources.max_wait_s:
            return True
        while needed := timeline.ends_needed(job, nodes):
            start = max(time, timeline.ends[needed - 1])
            left = nodes & self._reservations.open_for(start, waiting.length_s)
            if left == nodes:
                break
            if not timeline.fits_before(job, until, nodes := left):
                return False
        return True

    def _between(
        self,
        time: int,
        until: int,
        waiting: Waiting,
        needs: _Needs,
        nodes: NodeSet,
        estimates: StartEstimates,
    ) -> _Reserved | None:
        """A start between two times, for a job that will fit on the nodes open from the first.

        The site's own reservations are judged as of the time tried, so a job may reserve nodes for
        a start at which maintenance will not let it have them.
        """
        job, resources = waiting.job, self._view.resources
        while True:
            start, taken = estimates.of(job, needs, nodes)
            start = max(start, time, self._now + 1)
            if start >= until or taken is None:
                return None
            if start == time or not taken - self._reservations.open_for(start, waiting.length_s):
                return taken, start
            time, nodes = start, self.open_for(waiting, start)
            nodes &= resources.partitions.get(waiting.lane.kind.partition_name, nodes)
            if not estimates.timeline.fits_before(job, until, nodes):
                return None
