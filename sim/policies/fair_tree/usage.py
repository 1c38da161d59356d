"""Decayed usage as Slurm keeps it: charged and decayed at ticks, which start at time 0."""

from collections import defaultdict

import numpy as np

from sim.model.job import Attempt
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.tree import Association, Tree

_LN_2 = 0.693
"""As Slurm rounds it."""


class DecayedUsage:
    """Each association's usage. A run of ticks with no start or end is caught up in one step."""

    def __init__(self, tree: Tree, settings: Settings) -> None:
        half_life_s = settings.priority_decay_half_life
        self._per_second = 1 - _LN_2 / half_life_s if half_life_s else 1.0
        self._period_s = settings.priority_calc_period
        self._charges_last_piece = settings.enforce_limits
        self.tick = 0
        """The time of the latest tick."""
        self._at_tick = np.array([member.entry.usage_gpu_s for member in tree.associations], float)
        self._rates = np.zeros(len(self._at_tick))
        """The billing of the jobs that have run since the tick or before."""
        self._jobs = [0] * len(self._at_tick)
        self._started: dict[int, tuple[Association, float, int]] = {}
        self._ended: dict[int, float] = defaultdict(float)
        """The charges of jobs that have ended since the tick. They count from the next one."""

    def at_tick(self) -> list[float]:
        """The usage at the latest tick, by the associations' numbers."""
        usage: list[float] = self._at_tick.tolist()
        return usage

    def _charge(self, seconds: int) -> float:
        """The decayed charge for this many seconds, at a billing rate of 1."""
        return seconds * self._per_second**seconds

    def start(self, attempt: Attempt, user: Association, billing: float) -> None:
        self.advance(attempt.start)
        self._started[attempt.job.order] = (user, billing, attempt.start)

    def stop(self, attempt: Attempt, user: Association, billing: float, now: int) -> None:
        self.advance(now)
        if not self._started.pop(attempt.job.order, None):
            for number in user.lineage:
                self._jobs[number] -= 1
                # Exactly 0 when idle, whatever rounding has left.
                self._rates[number] = self._jobs[number] and self._rates[number] - billing
        if self._charges_last_piece:
            piece = billing * self._charge(now - max(attempt.start, self.tick))
            for number in user.lineage:
                self._ended[number] += piece

    def advance(self, now: int) -> None:
        if ticks := (now - self.tick) // self._period_s:
            self._one_tick()
            if ticks > 1:
                self._quiet_ticks(ticks - 1)

    def _one_tick(self) -> None:
        self.tick += self._period_s
        usage = self._at_tick
        for number, piece in self._ended.items():
            usage[number] += piece
        usage *= self._per_second**self._period_s
        usage += self._rates * self._charge(self._period_s)
        for user, billing, start in self._started.values():
            piece = billing * self._charge(self.tick - start)
            for number in user.lineage:
                usage[number] += piece
                self._rates[number] += billing
                self._jobs[number] += 1
        self._ended.clear()
        self._started.clear()

    def _quiet_ticks(self, count: int) -> None:
        """Catch up ticks in which no job started or ended. Their charges are a geometric series."""
        self.tick += count * self._period_s
        decay = self._per_second**self._period_s
        series = (1 - decay**count) / (1 - decay) if decay < 1 else count
        self._at_tick *= decay**count
        self._at_tick += self._rates * (self._charge(self._period_s) * series)
