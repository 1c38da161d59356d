"""Running totals of what groups of jobs hold, which tell quickly whether preemption could help."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Generic, TypeVar

from sim.model.job import Attempt
from sim.resources.packing import Packed

_SCORE, _GROUP, _RECLAIMABLE = itemgetter(0), itemgetter(1), attrgetter("reclaimable")


class Reach:
    """What is held by the running jobs that some waiting job outranks.

    `reclaimable` counts the GPUs of the unprotected ones, and `protected` those of the others.
    Here, a job without whole GPUs counts as one, so that a total of 0 always means no jobs.
    """

    __slots__ = ("_packed", "protected", "reclaimable")

    def __init__(self, packed: Packed = 0, reclaimable: int = 0, protected: int = 0) -> None:
        self._packed = packed
        self.reclaimable = reclaimable
        self.protected = protected

    @property
    def gpus(self) -> int:
        return self.reclaimable + self.protected

    @classmethod
    def of(cls, attempts: Iterable[Attempt], now: int) -> "Reach":
        packed = reclaimable = protected = 0
        for attempt in attempts:
            if attempt.protected_until > now:
                protected += attempt.job.gpus or 1
            else:
                packed += attempt.footprint._packed
                reclaimable += attempt.job.gpus or 1
        return cls(packed, reclaimable, protected)

    @classmethod
    def of_all(cls, parts: Iterable["Reach"]) -> "Reach":
        """The sum of reaches that have no job in common."""
        packed = reclaimable = protected = 0
        for part in parts:
            packed += part._packed
            reclaimable += part.reclaimable
            protected += part.protected
        return cls(packed, reclaimable, protected)

    def without(self, part: "Reach") -> "Reach":
        return Reach(
            self._packed - part._packed,
            self.reclaimable - part.reclaimable,
            self.protected - part.protected,
        )

    def plus(self, held: "Totals", sign: int = 1) -> "Reach":
        """This reach with another group of jobs in it; or, with a sign of -1, without it."""
        return Reach(
            self._packed + sign * held._packed,
            self.reclaimable + sign * held.reclaimable,
            self.protected + sign * (held.gpus - held.reclaimable),
        )


NO_REACH = Reach()


class Totals:
    """The GPUs of a group of attempts that are outranked together, and the unprotected part."""

    __slots__ = ("_packed", "gpus", "reclaimable")

    def __init__(self, parts: Iterable["Totals"] = ()) -> None:
        self._packed = self.reclaimable = self.gpus = 0
        for part in parts:
            self._packed += part._packed
            self.reclaimable += part.reclaimable
            self.gpus += part.gpus


def count_exposed(groups: Iterable[Totals], attempt: Attempt, sign: int) -> None:
    """Count an unprotected attempt into the reclaimable part of each group (1), or out (-1)."""
    gpus, packed = sign * (attempt.job.gpus or 1), sign * attempt.footprint._packed
    for group in groups:
        group.reclaimable += gpus
        group._packed += packed


class Holding(Totals):
    """Totals that follow the attempts as they start, lose their protection and stop."""

    __slots__ = ("exposed",)

    def __init__(self) -> None:
        super().__init__()
        self.exposed: dict[int, Attempt] = {}
        """The unprotected attempts, by their jobs' order."""

    def add(self, attempt: Attempt) -> None:
        self.gpus += attempt.job.gpus or 1

    def expose(self, attempt: Attempt) -> None:
        self.exposed[attempt.job.order] = attempt
        count_exposed([self], attempt, 1)

    def remove(self, attempt: Attempt) -> None:
        self.gpus -= attempt.job.gpus or 1
        if self.exposed.pop(attempt.job.order, None):
            count_exposed([self], attempt, -1)


Group = TypeVar("Group", bound=Totals)


class Ranking(Generic[Group]):
    """Groups of attempts in order of a score, to sum those above any threshold without a scan."""

    def __init__(self, scored: Iterable[tuple[float, Group]]) -> None:
        self._scored = sorted(scored, key=_SCORE)
        self._scores = list(map(_SCORE, self._scored))
        self._sums = [(0, 0, 0)]  # of the highest 0, 1, 2 ... groups, as far as any was asked for
        self._reaches: dict[int, Reach] = {}  # the same, for those that were

    def above(self, score: float) -> list[tuple[float, Group]]:
        return self._scored[bisect_right(self._scores, score) :]

    def reclaimable_from(self, score: float) -> int:
        """The unprotected GPUs of the groups with this score or a higher one."""
        groups = map(_GROUP, self._scored[bisect_left(self._scores, score) :])
        return sum(map(_RECLAIMABLE, groups))

    def reach_above(self, score: float, plus: Reach = NO_REACH) -> Reach:
        """What the groups with a higher score hold, added to `plus`."""
        count = len(self._scores) - bisect_right(self._scores, score)
        if not count:
            return plus
        if plus is NO_REACH and count in self._reaches:
            return self._reaches[count]
        sums = self._sums
        packed, reclaimable, protected = sums[count if count < len(sums) else -1]
        for _, group in self._scored[-len(sums) : -count - 1 : -1]:
            if group.reclaimable:
                packed += group._packed
                reclaimable += group.reclaimable
            protected += group.gpus - group.reclaimable
            sums.append((packed, reclaimable, protected))
        if plus is NO_REACH:
            reach = self._reaches[count] = Reach(packed, reclaimable, protected)
            return reach
        packed = packed + plus._packed if reclaimable else plus._packed
        return Reach(packed, reclaimable + plus.reclaimable, protected + plus.protected)
