"""Running attempts in order of a rank, with the totals of those behind any place in it."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import Any

from sim.model.job import Attempt
from sim.resources.holdings import NO_REACH, Reach

Standing = tuple[Any, int]
"""A rank, and the job's order, which settles ties."""


class Lineup:
    """`attempts` and `gpus` are parallel lists, with the lowest standing first."""

    def __init__(self, members: Iterable[tuple[Standing, Attempt]] = ()) -> None:
        ranked = sorted(members, key=itemgetter(0))
        self._standings = [standing for standing, _ in ranked]
        self.attempts = [attempt for _, attempt in ranked]
        self.gpus = [attempt.job.gpus for attempt in self.attempts]
        self.standing = {standing[1]: standing for standing in self._standings}
        """By the job's order."""
        self._held = [attempt.footprint._packed for attempt in self.attempts]
        self._counts = [gpus or 1 for gpus in self.gpus]  # as a Reach counts them
        # The totals of the last 0, 1, 2 ... attempts, as far as any was asked for.
        self._held_sums, self._count_sums = [0], [0]

    def add(self, attempt: Attempt, standing: Standing) -> None:
        at, job = self.place_of(standing), attempt.job
        self._forget_sums(len(self.attempts) - at)
        self.standing[job.order] = standing
        self.attempts.insert(at, attempt)
        self.gpus.insert(at, job.gpus)
        self._standings.insert(at, standing)
        self._held.insert(at, attempt.footprint._packed)
        self._counts.insert(at, job.gpus or 1)

    def remove(self, order: int) -> Attempt:
        at = self.place_of(self.standing.pop(order))
        del self.gpus[at], self._standings[at], self._held[at], self._counts[at]
        self._forget_sums(len(self.gpus) - at)
        return self.attempts.pop(at)

    def _forget_sums(self, unchanged: int) -> None:
        del self._held_sums[unchanged + 1 :], self._count_sums[unchanged + 1 :]

    def place_of(self, standing: Standing) -> int:
        """How many attempts come before this standing."""
        return bisect_left(self._standings, standing)

    def behind(self, standing: Standing) -> Reach:
        """What the attempts that come after this standing hold, all counted as reclaimable."""
        size, at = len(self._standings), bisect_left(self._standings, standing)
        if at == size:
            return NO_REACH
        held, counts = self._held_sums, self._count_sums
        if size - at >= len(held):
            end = size - len(held) + 1
            held[-1:] = accumulate(reversed(self._held[at:end]), initial=held[-1])
            counts[-1:] = accumulate(reversed(self._counts[at:end]), initial=counts[-1])
        return Reach(held[size - at], counts[size - at])
