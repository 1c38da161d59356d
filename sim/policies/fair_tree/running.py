"""The running jobs: when Slurm expects their GPUs back, and which of them a job may evict."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import accumulate

from sim.model.job import Attempt, Job
from sim.model.units import DAY
from sim.policies.fair_tree.classes import JobClass, JobClasses
from sim.policies.fair_tree.settings import Settings
from sim.policies.parts.victims import NO_REACH, Holding, Reach
from sim.policies.view import Plan, View, plan_eviction
from sim.resources.grid import Gpus, Nodes

UNLIMITED_S = 365 * DAY
"""What Slurm plans with for a job that has no time limit."""

_BATCH_S = 30


class Releases:
    """What is free after each running job in turn has reached its time limit."""

    def __init__(
        self, ends: list[int], held: list[Gpus], free: Gpus, view: View, settings: Settings
    ) -> None:
        self._ends = ends
        self._held = held
        self._free = list(accumulate(held, initial=free))
        self._view = view
        self._linear_s = settings.bf_window_linear
        self._epoch_s = settings.epoch_s
        self._expected: dict[tuple[Hashable, Nodes], tuple[int, Gpus]] = {}

    def free_before(self, time: int) -> Gpus:
        return self._free[bisect_left(self._ends, time)]

    def expected_start(self, job: Job, needs: Hashable, nodes: Nodes) -> tuple[int, Gpus]:
        """Jobs with the same `needs` fit in the same places, and share an answer."""
        if (found := self._expected.get((needs, nodes))) is None:
            found = self._expected[needs, nodes] = self._estimate(job, nodes)
        return found

    def _estimate(self, job: Job, nodes: Nodes) -> tuple[int, Gpus]:
        """Slurm's coarse estimate for a job that fits on these nodes in the end, and its GPUs.

        Jobs are released in ever longer batches, and the estimate is the last end in the first
        batch after which the job fits. A job past its limit is expected to end at any moment.
        """
        view, held, now = self._view, self._held, self._view.now
        mask = view.grid.within(-1, nodes)

        def fits(free: Gpus) -> bool:
            return view.fits(job, free & mask, now)

        needed = bisect_left(self._free, True, key=fits)
        if needed == len(self._free):  # holding out for a rack, it may fit only on fewer GPUs
            needed = list(map(fits, self._free)).index(True)
        if not needed:
            return now, self._free[0] & mask
        first = next(index for index, gpus in enumerate(held) if gpus & mask)
        batch_end = self._batch_end(self._ends[first], self._ends[needed - 1])
        released = bisect_right(self._ends, batch_end)
        while not held[released - 1] & mask:
            released -= 1
        return max(self._ends[released - 1], now + 1), self._free[released] & mask

    def _batch_end(self, first_end: int, end: int) -> int:
        base, margin = first_end + _BATCH_S - (self._epoch_s + first_end) % _BATCH_S, _BATCH_S
        if self._linear_s:
            beyond = max(0, end - base - margin)
            return base + margin + beyond + -beyond % self._linear_s
        while base + margin < end:
            margin *= 2
        return base + margin


class Running:
    def __init__(self, settings: Settings, classes: JobClasses, view: View) -> None:
        self._settings = settings
        self._classes = classes
        self._view = view
        self._preempts = settings.preempt_type != "none"
        # In step with each other, by the end of the time limit.
        self._keys: list[tuple[int, int]] = []
        self._ends: list[int] = []
        self._held: list[Gpus] = []
        self._holdings: dict[JobClass, Holding] = defaultdict(Holding)
        self._reaches: dict[JobClass, Reach] = {}
        self.footprint: Gpus = 0

    def _key(self, attempt: Attempt) -> tuple[int, int]:
        length_s = min(self._view.expected_run_s(attempt.job), UNLIMITED_S)
        return (attempt.start + length_s, attempt.job.order)

    def add(self, attempt: Attempt) -> None:
        key = self._key(attempt)
        index = bisect_left(self._keys, key)
        self._keys.insert(index, key)
        self._ends.insert(index, key[0])
        self._held.insert(index, attempt.footprint)
        self.footprint += attempt.footprint
        if self._preempts:
            self._holdings[self._classes.of(attempt.job)].add(attempt)
            self._reaches.clear()

    def expose(self, attempt: Attempt) -> None:
        self._holdings[self._classes.of(attempt.job)].expose(attempt)
        self._reaches.clear()

    def remove(self, attempt: Attempt) -> None:
        index = bisect_left(self._keys, self._key(attempt))
        del self._keys[index], self._ends[index], self._held[index]
        self.footprint -= attempt.footprint
        if self._preempts:
            kind = self._classes.of(attempt.job)
            self._holdings[kind].remove(attempt)
            if not self._holdings[kind].gpus:
                del self._holdings[kind]
            self._reaches.clear()

    def releases(self, kind: JobClass) -> Releases:
        """Victims count as gone, but those still exempt are expected to run to their limits."""
        view, held, reach = self._view, self._held.copy(), self.reach(kind)
        if reach.reclaimable:
            gone = {victim.job.order for victim in self._exposed(kind)}
            held = [
                0 if key[1] in gone else gpus for key, gpus in zip(self._keys, held, strict=True)
            ]
        free = view.free + reach.footprint
        return Releases(self._ends.copy(), held, free, view, self._settings)

    def reach(self, kind: JobClass) -> Reach:
        if not self._preempts:
            return NO_REACH
        if kind not in self._reaches:
            holdings = list(self._outranked(kind))
            self._reaches[kind] = Reach(
                sum(one.footprint for one in holdings),
                sum(one.reclaimable for one in holdings),
                sum(one.gpus - one.reclaimable for one in holdings),
            )
        return self._reaches[kind]

    def plan(self, job: Job, kind: JobClass, nodes: Nodes) -> Plan | None:
        """A start on these nodes now: on free GPUs, or else by evicting."""
        view, within = self._view, self._view.grid.within
        if placement := view.place(job, within(view.free, nodes)):
            return Plan(placement, ())
        reach = self.reach(kind)
        most = within(view.free + reach.footprint, nodes) if reach.reclaimable else 0
        if not (most and view.fits(job, most, view.now)):
            return None
        candidates = sorted(self._exposed(kind), key=self._preference)
        return plan_eviction(view, job, candidates, nodes=nodes)

    def _preference(self, victim: Attempt) -> tuple[int, ...]:
        """The lowest QOS or tier, then the fewest nodes, then the oldest."""
        job = victim.job
        if self._settings.youngest_first:
            return (-victim.start, -job.order)
        rank = self._classes.victim_rank(self._classes.of(job))
        return (rank, len(victim.placement.nodes), job.order)

    def _outranked(self, kind: JobClass) -> Iterator[Holding]:
        return (one for other, one in self._holdings.items() if self._classes.preempts(kind, other))

    def _exposed(self, kind: JobClass) -> Iterator[Attempt]:
        return (attempt for one in self._outranked(kind) for attempt in one.exposed.values())
