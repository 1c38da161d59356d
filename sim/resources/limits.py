"""Counts running work against the limits, and says which limit holds a job."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import NamedTuple

from sim.model.job import Job, Placement
from sim.model.limits import HELD, NODES, REMAINING, SPENT, THROTTLE, Limit, LimitClass, Option
from sim.model.units import FOREVER, MINUTE
from sim.resources.amounts import NodeSet
from sim.resources.state import ClusterState

_SLACK = 1e-6
"""Absorbs the rounding in sums of fractions."""


class Tally:
    """What counts against one limit on what jobs hold."""

    __slots__ = ("limit", "most", "opened", "to_wake", "used")

    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.most = limit.most + _SLACK
        self.used: float = 0
        self.opened = 0
        """The last time at which a job left it while it was full."""
        self.to_wake: list[tuple[list[int], int]] = []
        """Lists, each with the limit class to add to it when a job next leaves."""

    def allows(self, amount: float, job: Job, now: int) -> bool:
        return self.used + amount <= self.most

    def add(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        self.used += amount

    def remove(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        if self.used >= self.limit.most:
            self.opened = now
        self.used -= amount
        while self.to_wake:
            woken, limit_class = self.to_wake.pop()
            woken.append(limit_class)

    def state(self) -> dict[str, object]:
        """A copy of all that `remove` may change."""
        names = (name for cls in type(self).__mro__ for name in getattr(cls, "__slots__", ()))
        return {name: copy(getattr(self, name)) for name in names if name != "limit"}

    def allows_from(self, amount: float, job: Job, now: int) -> int:
        """When it will allow the job, if nothing runs from now on."""
        return now

    def bars(self, amount: float, job: Job) -> bool:
        """Whether it never allows the job. Nothing may count against it yet."""
        return not self.allows(amount, job, 0)


class _DatedTally(Tally):
    """Its limit changes at given times. A lower one stops no job that is already running."""

    __slots__ = ()

    def allows(self, amount: float, job: Job, now: int) -> bool:
        return self.used + amount <= self.limit.changes[self._place(now)][1] + _SLACK

    def _place(self, now: int) -> int:
        return bisect_right(self.limit.changes, (now, math.inf)) - 1

    def allows_from(self, amount: float, job: Job, now: int) -> int:
        changes = self.limit.changes
        later = (changes[place] for place in range(self._place(now), len(changes)))
        return next((max(time, now) for time, most in later if amount <= most + _SLACK), FOREVER)

    def bars(self, amount: float, job: Job) -> bool:
        return self.allows_from(amount, job, job.submit) == FOREVER


class _NodeTally(Tally):
    """Counts a node once, however many jobs are on it."""

    __slots__ = ("jobs_on",)

    def __init__(self, limit: Limit) -> None:
        super().__init__(limit)
        self.jobs_on: Counter[int] = Counter()

    def allows(self, amount: float, job: Job, now: int) -> bool:
        return amount <= self.most

    def add(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        self.jobs_on.update(placement.nodes)

    def remove(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        self.jobs_on -= Counter(placement.nodes)


class _MinutesTally(Tally):
    """Counts amounts times minutes: those spent, those left of time limits, or both."""

    __slots__ = ("_ends", "_since", "_spent")

    def __init__(self, limit: Limit) -> None:
        super().__init__(limit)
        self._ends: dict[int, tuple[float, int]] = {}  # by running job, its amount and its limit
        self._spent, self._since = 0.0, 0

    def allows(self, amount: float, job: Job, now: int) -> bool:
        kind = self.limit.kind
        spent = 0 if kind == REMAINING else self._spent_at(now)
        if kind == SPENT:
            return spent < self.limit.most
        left_s = sum(own * max(0, end - now) for own, end in self._ends.values())
        return spent + (left_s + amount * job.time_limit_s) / MINUTE <= self.most

    def add(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        self._spent, self._since = self._spent_at(now), now
        self._ends[job.order] = (amount, now + job.time_limit_s)
        self.used += amount

    def remove(self, amount: float, job: Job, placement: Placement, now: int) -> None:
        self._spent, self._since = self._spent_at(now), now
        del self._ends[job.order]
        self.used = self.used - amount if self._ends else 0

    def _spent_at(self, now: int) -> float:
        limit, spent, since = self.limit, self._spent, self._since
        while limit.next_reset and (reset := limit.next_reset(since)) <= now:
            spent, since = 0, reset
        if not limit.half_life_s:
            return spent + self.used * (now - since) / MINUTE
        left = math.exp2((since - now) / limit.half_life_s)
        return spent * left + self.used * (1 - left) * limit.half_life_s / math.log(2) / MINUTE

    def allows_from(self, amount: float, job: Job, now: int) -> int:
        limit = self.limit
        if self.allows(amount, job, now):
            return now
        time = limit.next_reset(now) if limit.next_reset else FOREVER
        room = limit.most - (0 if limit.kind == SPENT else amount * job.time_limit_s / MINUTE)
        if limit.half_life_s and room > 0:
            time = min(
                time, now + 1 + int(limit.half_life_s * math.log2(self._spent_at(now) / room))
            )
        return time


_TALLIES: dict[str, type[Tally]] = {HELD: Tally, THROTTLE: Tally, NODES: _NodeTally}
_Claims = tuple[tuple[Tally, float], ...]


class TalliedOption(NamedTuple):
    """An Option, with the tallies of its limits."""

    partition: str
    nodes: NodeSet | None
    on_amounts: _Claims
    """The enforced claims on what jobs hold, which are most and are quick to check."""
    others: _Claims
    counted: _Claims


class LimitTracker:
    """Every limit's tally. A job's `limit_class` is its place in `classes`."""

    def __init__(self, classes: Sequence[LimitClass], resources: ClusterState) -> None:
        self._resources = resources
        self._classes: Sequence[LimitClass] = ()
        self._tallies: dict[Limit, Tally] = {}
        self._options: list[tuple[TalliedOption, ...]] = []
        self._running: dict[int, tuple[TalliedOption, Placement]] = {}
        self.has_limits = False
        self.are_timed = False
        """Whether time alone can lift a hold, at any moment."""
        self.changes = set[int]()
        """The times at which some limit changes."""
        self.narrow_nodes = False
        """Whether a job that they allow may be allowed on only some of its nodes."""
        self.unthrottled: dict[str, int] = {}
        """For each task of a throttled array that has started, when its throttle last opened."""
        self.chosen: dict[tuple[int, int], str] = {}
        """By row and time, the partition of each start that had a choice."""
        self.laned = set(range(len(classes)))
        """The classes that have lanes of their own in a queue. A waiting job's never joins them."""
        self.extend(classes)

    def extend(self, classes: Sequence[LimitClass]) -> None:
        """Go by a list of classes that begins with those that it has."""
        for number in range(len(self._options), len(classes)):
            options = classes[number]
            self._options.append(tuple(map(self._option, options)))
            if self.has_limits or len(options) > 1 or options[0].claims:
                self.laned.add(number)
        self._classes = classes
        self.has_limits = bool(classes)

    def _option(self, option: Option) -> TalliedOption:
        counted, on_amounts, others = (list[tuple[Tally, float]]() for _ in range(3))
        for limit, amount, enforced in option.claims:
            if (tally := self._tallies.get(limit)) is None:
                kind = _DatedTally if limit.changes else _TALLIES.get(limit.kind, _MinutesTally)
                tally = self._tallies[limit] = kind(limit)
                self.are_timed |= kind is _MinutesTally
                self.changes.update(time for time, _ in limit.changes[1:])
                self.narrow_nodes |= limit.kind == NODES
            counted.append((tally, amount))
            if enforced:
                (on_amounts if type(tally) is Tally else others).append((tally, amount))
        nodes = self._resources.partitions.get(option.partition) if option.partition else None
        self.narrow_nodes |= nodes is not None
        return TalliedOption(
            option.partition, nodes, tuple(on_amounts), tuple(others), tuple(counted)
        )

    def emptied(self) -> "LimitTracker":
        """The same limits, with nothing running."""
        return LimitTracker(self._classes, self._resources)

    # Questions.

    def holding(self, job: Job, now: int) -> Tally | None:
        """The tally that keeps the job from starting, if one does in each of its partitions."""
        found = None
        for option in self._options[job.limit_class]:
            for found, amount in option.on_amounts:
                if found.used + amount > found.most:
                    break
            else:
                if not option.others or (found := _holding(option, job, now)) is None:
                    return None
        return found

    def barring(self, job: Job) -> Tally | None:
        """On an idle cluster, a tally that never allows the job, if one does in each partition.

        Partitions whose nodes could never hold it do not count.
        """
        found, options = None, self._options[job.limit_class]
        for option in options:
            nodes = option.nodes if len(options) > 1 else None
            if nodes is not None and not self._resources.capacity.on(nodes).fits(job.shape):
                continue
            claims = (*option.on_amounts, *option.others)
            if not (found := next((own for own, amount in claims if own.bars(amount, job)), None)):
                return None
        return found

    def wake_on_release(self, job: Job, tally: Tally, woken: list[int]) -> bool:
        """Add the job's class to `woken` when another job leaves the tally that holds it.

        Returns False, and does nothing, if something else might let the job start sooner.
        """
        if is_only_way := type(tally) is Tally and len(self._options[job.limit_class]) == 1:
            tally.to_wake.append((woken, job.limit_class))
        return is_only_way

    def claim(self, job: Job, tally: Tally) -> float:
        """The most that the job counts for against the tally, in any of its partitions."""
        return max(dict(option.counted).get(tally, 0) for option in self._options[job.limit_class])

    @contextmanager
    def without(self, job: Job, now: int) -> Iterator[None]:
        """Answer, for a moment, as if this running job had stopped."""
        saved = []
        if running := self._running.get(job.order):
            for tally, amount in running[0].counted:
                saved.append((tally, tally.state()))
                tally.to_wake = []
                tally.remove(amount, job, running[1], now)
        try:
            yield
        finally:
            for tally, state in reversed(saved):
                for name, value in state.items():
                    setattr(tally, name, value)

    def allow_both(self, job: Job, beside: Job) -> bool:
        """Whether the limits on what jobs hold would let the job start if the other had."""
        theirs = dict(self._options[beside.limit_class][0].counted)
        return any(
            all(t.used + own + theirs.get(t, 0) <= t.most for t, own in option.on_amounts)
            for option in self._options[job.limit_class]
        )

    def nodes_for(self, job: Job, now: int, partition: str = "") -> NodeSet:
        """The nodes on which they let the job start; with `partition`, in that one alone."""
        found = NodeSet(0)
        for option in self._options[job.limit_class]:
            if option.partition in (partition or option.partition, ""):
                found |= self._nodes_of(option, job, now)
        return found

    def _nodes_of(self, option: TalliedOption, job: Job, now: int) -> NodeSet:
        """A job that might take the count of nodes over a cap keeps to those already counted."""
        if _holding(option, job, now):
            return NodeSet(0)
        nodes = self._resources.all_nodes if option.nodes is None else option.nodes
        for tally, amount in option.others:
            if isinstance(tally, _NodeTally) and len(tally.jobs_on) + amount > tally.most:
                nodes &= self._resources.nodes(tally.jobs_on)
        return nodes

    def option_for(self, job: Job, placement: Placement, now: int) -> TalliedOption | None:
        """The first of the job's partitions in which they allow this placement."""
        options = self._options[job.limit_class]
        if not self.narrow_nodes:
            return options[0]
        wanted = self._resources.nodes(placement.nodes)
        return next((own for own in options if not wanted - self._nodes_of(own, job, now)), None)

    def option_taken(self, job: Job, placement: Placement) -> TalliedOption:
        """The partition of a job that is known to run here, whether or not they allow that."""
        options, held = self._options[job.limit_class], self._resources.nodes(placement.nodes)
        fitting = (own for own in options if own.nodes is None or not held - own.nodes)
        return next(fitting, options[0])

    def tasks_allowed(self, job: Job) -> float:
        """How many more tasks of the job's array its throttle lets run."""
        claims = self._options[job.limit_class][0].on_amounts if self.has_limits else ()
        rooms = (own.limit.most - own.used for own, _ in claims if own.limit.kind == THROTTLE)
        return next(rooms, math.inf)

    def partitions_for(self, job: Job) -> list[str]:
        """The partitions that the job may choose from; one blank if it has no choice."""
        options = self._options[job.limit_class] if self.narrow_nodes else ()
        return [option.partition for option in options] or [""]

    def partition_of(self, job: Job) -> str:
        """The partition that a running job is in."""
        running = self._running.get(job.order)
        return (running and running[0].partition) or job.partition

    def next_allowing(self, jobs: Iterable[Job], now: int) -> int:
        """When they first allow one of these jobs, if nothing runs from now on."""
        return min(
            max([now, *(tally.allows_from(amount, job, now) for tally, amount in option.others)])
            for job in jobs
            for option in self._options[job.limit_class]
        )

    # Changes.

    def start(self, job: Job, placement: Placement, option: TalliedOption, now: int) -> None:
        self._running[job.order] = (option, placement)
        if option.partition:
            self.chosen[job.row, now] = option.partition
        if job.array:
            self.note_throttle(job, now)
        for tally, amount in option.counted:
            tally.add(amount, job, placement, now)

    def stop(self, job: Job, now: int) -> None:
        if running := self._running.pop(job.order, None):  # unless it began before any limit did
            for tally, amount in running[0].counted:
                tally.remove(amount, job, running[1], now)

    def note_throttle(self, job: Job, now: int) -> None:
        """As in Slurm, a waiting task has been eligible since its array was last at its limit."""
        for tally, amount in self._options[job.limit_class][0].on_amounts:
            if tally.limit.kind == THROTTLE:
                since = tally.opened if tally.allows(amount, job, now) else now
                self.unthrottled.setdefault(job.job_id, since)


def _holding(option: TalliedOption, job: Job, now: int) -> Tally | None:
    for tally, amount in option.on_amounts:
        if tally.used + amount > tally.most:
            return tally
    for tally, amount in option.others:
        if not tally.allows(amount, job, now):
            return tally
    return None
