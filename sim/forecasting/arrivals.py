"""Draws the jobs that have yet to be submitted, by repeating stretches of recent history."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.model.units import DAY, WEEK

RECENT_S = 4 * WEEK
_STRETCHES = 8
"""A history of under two days is repeated in stretches of this part of it."""
_MOST_JOBS = 10_000
_THURSDAY = 3
"""The weekday of 1 January 1970, counting from Monday."""


@dataclass(frozen=True)
class Arrivals:
    """Recent jobs, and how far ahead they are repeated."""

    times: NDArray[np.int64]
    """When each became eligible, in order."""
    now: int
    epoch_s: int
    span_s: int
    """How far back the history goes."""
    horizon_s: int
    kept: float
    """The share of the jobs that is repeated: that of their work which the cluster got done.

    The rest is the present queue. To repeat it too would assume that the queue grows for ever.
    """

    @classmethod
    def of(
        cls, times: pd.Series, kept: float, now: int, epoch_s: int, horizon_s: float
    ) -> "Arrivals":
        span_s = max(1, min(now, RECENT_S))
        most_s = _MOST_JOBS * span_s / max(1, kept * len(times))
        horizon_s = min(horizon_s, most_s, RECENT_S) * bool(len(times))
        return cls(times.to_numpy(np.int64), now, epoch_s, span_s, round(horizon_s), kept)

    def draw(self, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Return which of the recent jobs come again, and when, in order."""
        by_days = self.span_s >= 2 * DAY
        length_s = DAY if by_days else max(1, self.span_s // _STRETCHES)
        ahead = np.arange(0, self.horizon_s, length_s)
        if by_days:
            back = np.array([self._like_day(int(own), rng) for own in ahead], np.int64)
        else:
            back = rng.integers(length_s, self.span_s, len(ahead), endpoint=True)
        firsts = self.times.searchsorted(self.now - back, "right")
        counts = self.times.searchsorted(self.now - back + length_s, "right") - firsts
        rows = np.arange(counts.sum()) + (firsts - counts.cumsum() + counts).repeat(counts)
        times = self.times[rows] + (ahead + back).repeat(counts)
        luck = (
            rng.random()
        )  # what has gone on for so long is as likely as not to last as long again
        lasts_s = max(self.now, 1) * luck / (1 - luck)
        kept = (times <= self.now + min(lasts_s, self.horizon_s)) & (
            rng.random(len(rows)) < self.kept
        )
        return rows[kept], times[kept]

    def _like_day(self, ahead_s: int, rng: np.random.Generator) -> int:
        """How far back an earlier day begins. Recent ones are likelier, and weekends match."""
        back = DAY * np.arange(1, self.span_s // DAY + 1)
        midday = self.epoch_s + self.now + DAY // 2 + np.r_[ahead_s, -back]
        is_weekend = (midday // DAY + _THURSDAY) % 7 >= 5
        alike = is_weekend[1:] == is_weekend[0]
        weights = 0.5 ** (back / WEEK) * (alike | ~alike.any())
        return int(rng.choice(back, p=weights / weights.sum()))
