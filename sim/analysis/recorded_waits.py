"""Where the real waiting went, as far as the record and the site's known rules can say."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis import timeline
from sim.analysis.limit_use import LimitUse
from sim.analysis.run_data import RunData
from sim.analysis.timeline import Floats, Steps
from sim.model import limits

MEANINGS = {
    "hold": "Not yet eligible",
    "outage": "The cluster, or the GPUs that it needed, were closed or about to close",
    "cluster full": "Too few GPUs were idle",
    "limit": "There was room, but starting it would have broken a cap",
    "calendar": "There was room, but it was outside its start hours or near a reservation",
    "unexplained": "There was room, and no known rule held it; others may have been ahead",
}
"""Each second of waiting has the first of these causes that applies."""
CAUSES = list(MEANINGS)
_MOST_MOMENTS = 2 * 10**6
"""Waits are judged second by second, or else at about this many evenly spaced moments."""
_CLOSURES = ("outage", "maintenance")


def by_job(data: RunData, job_ids: pd.Series) -> pd.DataFrame:
    """For each of these jobs of a recorded run, its seconds of waiting by cause."""
    jobs = data.run.jobs.iloc[timeline.rows_of(job_ids, data.run.jobs)].reset_index(drop=True)
    rows, times, weights = _moments(data, jobs)
    causes = _causes(data, jobs, rows, times)
    seconds = np.bincount(rows * len(CAUSES) + causes, weights, len(jobs) * len(CAUSES))
    table = pd.DataFrame(seconds.reshape(-1, len(CAUSES)), jobs.job_id, CAUSES, float)
    return table.assign(hold=jobs.hold.to_numpy(float))


def _moments(data: RunData, jobs: pd.DataFrame) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Moments within the jobs' waits: each one's job, its time, and the seconds it stands for."""
    attempts = data.attempts.assign(row=timeline.rows_of(data.attempts.job_id, jobs))
    attempts = attempts[attempts.row >= 0].sort_values(["row", "start"])
    since = attempts.groupby("row").end.shift().to_numpy(float)
    since = np.where(np.isnan(since), jobs.eligible.to_numpy()[attempts.row], since)
    lengths = (attempts.start.to_numpy() - since).clip(min=0)
    counts = np.ceil(lengths / max(1, lengths.sum() / _MOST_MOMENTS)).astype(int)
    waits = np.repeat(np.arange(len(lengths)), counts)
    steps = lengths[waits] / counts[waits]
    places = np.arange(len(waits)) - (counts.cumsum() - counts)[waits]
    return attempts.row.to_numpy(np.intp)[waits], since[waits] + (places + 0.5) * steps, steps


def _causes(
    data: RunData, jobs: pd.DataFrame, rows: NDArray[np.intp], times: Floats
) -> NDArray[np.intp]:
    run = data.run
    wanted = data.held.at(times) + jobs.gpus.to_numpy(float)[rows]
    installed, closed = np.full(len(times), float(data.capacity)), np.zeros(len(times))
    if len(run.capacity):
        places = np.searchsorted(run.capacity.time, times, "right") - 1
        installed, closed = (
            run.capacity[name].to_numpy()[places] for name in ("gpus", "closed_gpus")
        )
    is_full = wanted > installed
    is_out, is_capped, is_off = (
        (closed >= installed) | (~is_full & (wanted > installed - closed)),
        *np.zeros((2, len(times)), bool),
    )
    if len(run.requests):
        asked = run.requests.iloc[timeline.rows_of(jobs.job_id, run.requests)]
        reach = times + asked.time_limit.to_numpy()[rows]
        for window in run.calendar.itertuples():
            is_own = (asked.reservation == window.name).to_numpy(bool)[rows]
            is_near = (times >= window.announced) & (times < window.end) & (reach > window.start)
            marked = is_out if window.name in _CLOSURES else is_off
            marked |= is_near & ~is_own & ~is_full
        _mark_limits(data, asked.limit_class.to_numpy()[rows], times, is_capped, is_off)
    return np.select([is_out, is_full, is_capped, is_off], [1, 2, 3, 4], 5)


def _mark_limits(
    data: RunData,
    classes: NDArray[np.intp],
    times: Floats,
    is_capped: NDArray[np.bool_],
    is_off: NDArray[np.bool_],
) -> None:
    """Caps on minutes and on nodes are left out, as the record has no placements or balances."""
    use, claims = LimitUse(data.run), data.run.limits
    claims = claims[
        claims.enforced & claims.kind.isin([limits.HELD, limits.THROTTLE, limits.HOURS])
    ]
    moments_of = pd.Series(classes).groupby(classes).indices
    claims = claims[claims.limit_class.isin(list(moments_of)) & (claims.partition == "")]
    counted = use.counted.groupby(["limit", "setting"]).indices
    start, end, amount = timeline.floats(use.counted, "start", "end", "amount")
    for names, own in claims.groupby(["limit", "setting"]):
        each = [moments_of[number] for number in own.limit_class]
        at, first = np.concatenate(each), next(own.itertuples())
        others = counted.get(names, [])
        used = Steps(start[others], end[others], amount[others]).at(times[at])
        used += np.repeat(own.amount.to_numpy(), list(map(len, each)))
        marked = is_off if first.kind == limits.HOURS else is_capped
        marked[at] |= used > use.most_at(first, times[at]) + 1e-6
