"""Decayed usage as Slurm keeps it: charged and decayed at ticks."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC

import numpy as np

from sim.model.job import Attempt
from sim.model.resets import next_reset
from sim.policies.fair_tree.bills import Bills
from sim.policies.fair_tree.settings import Settings
from sim.policies.fair_tree.tree import Association, Tree

_LN_2 = 0.693
"""As Slurm rounds it."""


class DecayedUsage:
    """Each association's usage. A run of ticks with no start or end is caught up in one step."""

    def __init__(self, tree: Tree, settings: Settings, bills: Bills, epoch_s: int) -> None:
        half_life_s = settings.priority_decay_half_life
        self._per_second = 1 - _LN_2 / half_life_s if half_life_s else 1.0
        self._period_s = settings.priority_calc_period
        self._charges_last_piece = settings.enforce_limits
        self._bills = bills
        self.tick = 0
        """The time of the latest tick. The first is at time 0, or is the last before it."""
        if (started := settings.controller_started) and epoch_s:
            started_s = int(started.replace(tzinfo=started.tzinfo or UTC).timestamp())
            self.tick = -((epoch_s - started_s) % self._period_s)
        self._reset_period, self._epoch_s = settings.priority_usage_reset_period, epoch_s
        self._reset = next_reset(self._reset_period, 0, epoch_s)
        self._first_tick = self.tick
        self._raw = np.array([member.entry.raw_usage for member in tree.associations], float)
        """The usage from before the trace, in the site's units and before any decay."""
        self._at_tick = np.zeros(len(self._raw))
        self._rates = np.zeros(len(self._at_tick))
        """The billing of the jobs that have run since the tick or before."""
        self._jobs = [0] * len(self._at_tick)
        self._started: dict[int, tuple[Association, float, int]] = {}
        self._billed: dict[int, tuple[Association, float]] = {}
        self._ended: dict[int, float] = defaultdict(float)
        """The charges of jobs that have ended since the tick. They count from the next one."""

    def at_tick(self) -> list[float]:
        """The usage at the latest tick, by the associations' numbers."""
        usage = self._at_tick
        if self._bills.inherits_usage:
            left = self._per_second ** (self.tick - self._first_tick)
            usage = usage + self._raw * (left * self._bills.per_raw_usage)
        listed: list[float] = usage.tolist()
        return listed

    def set(self, usage: Mapping[int, float], now: int) -> None:
        """Replace the usage up to the latest tick by the site's own, by association number."""
        self.advance(now)
        self._at_tick[:] = self._raw[:] = 0
        self._at_tick[list(usage)] = list(usage.values())
        self._ended.clear()

    def _charge(self, seconds: int) -> float:
        """The decayed charge for this many seconds, at a billing rate of 1."""
        return seconds * self._per_second**seconds

    def start(self, attempt: Attempt, user: Association, billing: float) -> None:
        self.advance(attempt.start)
        self._started[attempt.job.order] = (user, billing, attempt.start)
        self._billed[attempt.job.order] = (user, billing)

    def stop(self, attempt: Attempt, now: int) -> None:
        self.advance(now)
        user, billing = self._billed.pop(attempt.job.order)
        if not self._started.pop(attempt.job.order, None):
            for number in user.lineage:
                self._jobs[number] -= 1
                # Exactly 0 when idle, whatever rounding has left.
                self._rates[number] = self._jobs[number] and self._rates[number] - billing
        if self._charges_last_piece:
            piece = billing * self._charge(now - max(attempt.start, self.tick))
            for number in user.lineage:
                self._ended[number] += piece

    @property
    def next_tick(self) -> int:
        return int(self.tick + self._period_s)

    def advance(self, now: int) -> None:
        """The first tick at or after a reset zeroes all usage, and then charges running jobs."""
        while self._reset <= now - (now - self.tick) % self._period_s:
            self._ticks_until(self._reset - 1)
            self._at_tick[:] = self._raw[:] = 0
            self._ended.clear()
            self._one_tick()
            self._reset = next_reset(self._reset_period, self.tick, self._epoch_s)
        self._ticks_until(now)

    def _ticks_until(self, time: int) -> None:
        if ticks := (time - self.tick) // self._period_s:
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
