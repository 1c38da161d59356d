"""What counted against each limit over time, from a run's tables alone."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis.timeline import Floats, Steps, with_requests
from sim.model import limits
from sim.model.units import MINUTE
from sim.store.run import Run

_SLACK = 1e-6
_LIMIT = ["limit", "setting"]


class LimitUse:
    """An attempt counts from when it was granted, before any handover, until it has left."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @cached_property
    def counted(self) -> pd.DataFrame:
        """A row for each attempt and limit: the columns of the limit, and the attempt's."""
        run = self._run
        attempts = run.attempts[["job_id", "end", "nodes", "node_gpus", "turn"]].assign(
            start=run.attempts.start - run.attempts.handover_s,
            partition=run.attempts.partition.fillna(""),
        )
        attempts = with_requests(run, attempts)[[*attempts, "limit_class", "time_limit"]]
        return attempts.merge(run.limits, on=["limit_class", "partition"])

    def most_at(self, claim: Any, times: Floats) -> Floats | float:
        """What the claim's limit allows at these times."""
        if (rows := self._changes.get((claim.limit, claim.setting))) is None:
            return float(claim.most)
        time, most = (self._run.limit_changes[name].to_numpy()[rows] for name in ("time", "most"))
        return np.asarray(most[np.searchsorted(time, times, "right") - 1])

    @cached_property
    def _changes(self) -> dict[Any, Any]:
        return dict(self._run.limit_changes.groupby(_LIMIT).indices)

    def holds_on(self, job_id: str, start: int, end: int) -> Iterator[tuple[Any, int]]:
        """Yield each limit that starting the job would have broken in this span, and for how long.

        Limits on minutes are judged at each start and end, and a hundred times besides.
        """
        run = self._run
        request = next(run.requests[run.requests.job_id == job_id].itertuples())
        own = run.limits[(run.limits.limit_class == request.limit_class) & run.limits.enforced]
        for claim in own.drop_duplicates(_LIMIT).itertuples():
            others = self.counted[
                (self.counted.limit == claim.limit) & (self.counted.setting == claim.setting)
            ]
            changes = np.concatenate([others.start, others.end, np.linspace(start, end, 101) // 1])
            edges = np.unique(np.append(changes, run.limit_changes.time).clip(start, end))
            now = claim._replace(most=self.most_at(claim, edges[:-1]))
            broken = would_break(now, request.time_limit, others, edges[:-1])
            if seconds := int(np.diff(edges)[broken].sum()):
                yield claim, seconds

    def broken(self) -> Iterator[tuple[str, str]]:
        """Yield a limit's setting and a job's id, for each start that broke an enforced limit."""
        for _, rows in self.counted.groupby(_LIMIT):
            for row in rows[rows.enforced].itertuples():
                before = rows[rows.turn < row.turn]
                times = np.array([row.start])
                claim = row._replace(most=self.most_at(row, times))
                if would_break(claim, row.time_limit, before, times, row.nodes)[0]:
                    yield row.setting, row.job_id


def would_break(
    claim: Any, time_limit_s: int, others: pd.DataFrame, times: Floats, nodes: tuple[int, ...] = ()
) -> NDArray[np.bool_]:
    """At each time, whether a job with this claim would have been over its limit, beside others.

    For a limit on nodes, it is taken to use new ones unless its `nodes` are given.
    """
    if claim.kind in (limits.HELD, limits.THROTTLE, limits.HOURS, limits.TOO_WIDE):
        steps = Steps(others.start, others.end, others.amount)
        used = steps.levels[np.searchsorted(steps.times, times, "right") - 1] + claim.amount
    elif claim.kind == limits.NODES:
        running = (others.nodes[(others.start <= at) & (at < others.end)] for at in times)
        counts = [len(set(nodes).union(*own)) for own in running]
        used = np.array(counts, float) + (0 if nodes else claim.amount)
    else:
        spent = np.array([_spent(claim, others, at) for at in times]) * (
            claim.kind != limits.REMAINING
        )
        if claim.kind == limits.SPENT:
            return np.asarray(spent >= claim.most + _SLACK * bool(nodes))
        left_s = np.array([_left_s(others, at) for at in times])
        used = spent + (left_s + claim.amount * time_limit_s) / MINUTE
    return np.asarray(used > claim.most + 2 * _SLACK)


def _spent(claim: Any, others: pd.DataFrame, time: float) -> float:
    since = max((reset for reset in claim.resets if reset <= time), default=0)
    start, end = (others[edge].to_numpy(float).clip(since, time) for edge in ("start", "end"))
    seconds = end - start
    if half_life_s := claim.half_life_s:
        left = np.exp2((end - time) / half_life_s) - np.exp2((start - time) / half_life_s)
        seconds = left * half_life_s / math.log(2)
    return float(others.amount.to_numpy() @ seconds / MINUTE)


def _left_s(others: pd.DataFrame, time: float) -> float:
    running = others[(others.start <= time) & (time < others.end)]
    return float(running.amount @ (running.start + running.time_limit - time).clip(lower=0))
