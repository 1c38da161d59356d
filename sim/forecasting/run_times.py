"""Draws how long jobs will run, from how long similar ones have.

A job's peers are, most alike first: the other tasks of its array; its user's jobs with its size and
time limit; its user's other jobs; others' jobs with its limit; and all the rest. Run times are
scaled by the ratio of the limits. A peer that still runs says only that it lasts at least so long,
which a Kaplan-Meier estimate allows for. Without that, a short history would seem all short jobs.
"""

from collections.abc import Hashable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.forecasting.present import GONE, OVER
from sim.model.units import FOREVER, HOUR, MINUTE
from sim.model.workload import optional

Floats = NDArray[np.float64]

_PEERS = (
    (("user", "array"), 20, 4.0),
    (("user", "limit", "gpus"), 30, 1.0),
    (("user",), 30, 0.3),
    (("limit",), 100, 0.03),
    ((), 200, 0.005),
)
"""For each kind of peer: what it shares with the job, how many count, and the latest's weight."""
_HALVING_WITHIN = 0.25
"""A peer's weight halves with each such part of those that count which has started since."""
_PRIOR_WEIGHT = 0.25
_PRIOR = (np.arange(16) + 0.5) / 16
"""The quantiles of a guess that needs no history: anywhere up to the limit."""
_SHARED_LUCK = {"array": 0.8, "user": 0.4}
"""How often a job takes the same quantile as the rest of its array, or of its user's like jobs."""
_KILLED_WITHIN_S = 5 * MINUTE


def draw(jobs: pd.DataFrame, now: int, forks: int, rng: np.random.Generator) -> pd.DataFrame:
    """For each job that is not over and each fork, the seconds that it has left to run."""
    table = pd.DataFrame(
        {
            "user": jobs.user.fillna(""),
            "array": optional(jobs, "array").fillna("").str.replace(r"%\d+$", "", regex=True),
            "limit": jobs.time_limit.fillna(FOREVER).astype("int64"),
            "gpus": jobs.gpus,
            "ran_s": jobs.duration,
            "start": jobs.start,
            "is_over": jobs.state == OVER,
        }
    )
    peers = _Peers(table[table.start.notna()].sort_values("start", kind="stable"))
    live = table[~jobs.state.isin([OVER, GONE])]
    luck, left = _luck(live, forks, rng), np.empty((len(live), forks), np.int64)
    for at, job in enumerate(live.itertuples(index=False)):
        in_attempt_s = 0 if job.start is pd.NA else now - job.start
        limit = FOREVER if in_attempt_s > job.limit + _KILLED_WITHIN_S else job.limit
        seconds, shares = peers.distribution(job.user, job.array, limit, job.gpus, job.ran_s)
        drawn = np.interp(luck[at], shares, seconds) - job.ran_s
        left[at] = np.clip(drawn.round(), 1, max(1, limit - in_attempt_s))
    return pd.DataFrame(left, live.index)


def _luck(live: pd.DataFrame, forks: int, rng: np.random.Generator) -> Floats:
    """A quantile for each job and fork. Jobs of one kind often turn out alike."""
    kinds = live.groupby(["user", "array", "limit", "gpus"], sort=False).ngroup().to_numpy()
    together = np.where(live["array"] != "", _SHARED_LUCK["array"], _SHARED_LUCK["user"])
    shared = rng.random((kinds.max(initial=0) + 1, forks))[kinds]
    own, chance = rng.random((2, len(live), forks))
    return np.asarray(np.where(chance < together[:, None], shared, own))


class _Peers:
    """The jobs that have started, the latest last."""

    def __init__(self, started: pd.DataFrame) -> None:
        self._ran_s, self._limits = started.ran_s.to_numpy(float), started.limit.to_numpy(float)
        self._is_over = started.is_over.to_numpy(bool)
        self._groups: list[dict[Hashable, NDArray[np.intp]]] = [
            started.groupby(list(alike)).indices if alike else {(): np.arange(len(started))}
            for alike, _, _ in _PEERS
        ]
        self.distribution = cache(self._distribution)

    def _distribution(
        self, user: str, array: str, limit: int, gpus: int, ran_s: int
    ) -> tuple[Floats, Floats]:
        """Whole run times of over `ran_s` in order, and the share of cases up to each."""
        job = {"user": user, "array": array or None, "limit": limit, "gpus": gpus}
        found, weighted = [], []
        for (alike, most, weight), groups in zip(_PEERS, self._groups, strict=True):
            name = tuple(job[column] for column in alike)
            latest = groups.get(name[0] if len(name) == 1 else name, np.arange(0))[::-1][:most]
            found.append(latest)
            weighted.append(weight * 0.5 ** (np.arange(len(latest)) / (_HALVING_WITHIN * most)))
        rows, weights = np.concatenate(found), np.concatenate(weighted)
        limits = self._limits[rows]
        scalable = (limits > 0) & (limits < FOREVER) & (limit < FOREVER)
        seconds = self._ran_s[rows] * np.where(scalable, limit / np.maximum(limits, 1), 1)
        longer = seconds > ran_s if ran_s else np.ones(len(seconds), bool)
        guesses = _guesses(ran_s, limit, max(seconds[~self._is_over[rows]], default=0))
        return _kaplan_meier(
            np.r_[seconds[longer], guesses],
            np.r_[weights[longer], np.full(len(guesses), _PRIOR_WEIGHT / len(guesses))],
            np.r_[self._is_over[rows][longer], np.ones(len(guesses), bool)],
        )


def _guesses(ran_s: int, limit: int, longest_running_s: float) -> Floats:
    """Without a limit, a job is as likely to have passed half its run time as not."""
    if ran_s < limit < FOREVER:
        return np.asarray(ran_s + (limit - ran_s) * _PRIOR)
    return np.asarray(ran_s + (ran_s or longest_running_s or HOUR) * _PRIOR / (1 - _PRIOR))


def _kaplan_meier(
    seconds: Floats, weights: Floats, is_over: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    order = np.lexsort([~is_over, seconds])
    seconds, weights, is_over = seconds[order], weights[order], is_over[order]
    is_over[-1] = True
    at_risk = weights[::-1].cumsum()[::-1]
    surviving = np.cumprod(1 - is_over * weights / at_risk)[is_over]
    shares = 1 - np.c_[np.r_[1, surviving[:-1]], surviving].ravel()
    return seconds[is_over].repeat(2), shares  # steps, so that only times which occur are drawn
