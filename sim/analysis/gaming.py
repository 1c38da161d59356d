"""What users gain by playing the rules, against the same users behaving honestly."""

from heapq import heappop, heappush

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis import timeline
from sim.analysis.run_data import RunData
from sim.analysis.statistics import mean
from sim.store.run import Run
from sim.store.tables import conform, empty


def serve_guests(run: Run, guests: pd.DataFrame) -> pd.DataFrame:
    """Schedule the jobs inside squatters' jobs. Each runs whenever its host does and has room.

    A guest whose host is rejected is not measured, like any job that can never run.
    """
    rejected = set(run.jobs.job_id[run.jobs.state == "rejected"])
    attempts = dict(list(run.attempts[run.attempts.job_id.isin(guests.host)].groupby("job_id")))
    sizes = run.jobs.gpus.set_axis(run.jobs.job_id)
    end_s, served = run.info["end_s"], [empty("guests")]
    for host, own in guests.groupby("host"):
        held = attempts.get(host, run.attempts.iloc[:0])
        opens = np.append(held.start + held.restart_s, end_s)
        closes = np.append(held.end, end_s)
        clock = np.append(0, np.cumsum(closes - opens))  # the host's running time at each open
        submit = own.submit.to_numpy().clip(max=end_s)
        first = np.searchsorted(closes[:-1], submit, "right")
        ready_at = clock[first] + np.maximum(submit - opens[first], 0)
        start_at = _take_turns(own.assign(ready=ready_at), sizes[host])
        first = np.clip(np.searchsorted(clock, start_at, "right") - 1, first, len(opens) - 1)
        start = np.minimum(opens[first] + start_at - clock[first], end_s)
        done_at = start_at + own.duration.to_numpy()
        last = np.clip(np.searchsorted(clock, done_at) - 1, first, len(opens) - 1)
        end = np.minimum(opens[last] + done_at - clock[last], end_s)
        in_time = own.measured & (own.submit <= end_s) & (host not in rejected)
        own = own.assign(start=start, end=end, interruptions=last - first, measured=in_time)
        served.append(conform("guests", own))
    return conform("guests", pd.concat(served).sort_values("submit", kind="stable"))


def _take_turns(guests: pd.DataFrame, free: int) -> NDArray[np.int64]:
    """The guests' starts on the host's clock. They go in order, each once there is room."""
    running: list[tuple[int, int]] = []
    starts, now = [], 0
    for ready, duration, gpus in guests[["ready", "duration", "gpus"]].to_numpy(int).tolist():
        now = max(now, ready)
        while free < gpus:
            end, freed = heappop(running)
            now, free = max(now, end), free + freed
        free -= gpus
        heappush(running, (now + duration, gpus))
        starts.append(now)
    return np.array(starts, np.int64)


def against_honest(run: Run, honest: Run, tactics: pd.DataFrame) -> pd.DataFrame:
    """Each job's delay with and without gaming, for the jobs that both replays measure."""
    names = tactics.dot(tactics.columns + " ").str.strip()
    both = _delays(run).join(_delays(honest).delay.rename("honest_delay"), how="inner")
    return conform("gaming", both.assign(tactics=names).reset_index())


def _delays(run: Run) -> pd.DataFrame:
    """Time from submission to end, less the work done: waits, restarts, lost work and slowdown."""
    jobs = RunData(run).jobs.set_index("job_id")
    whole = run.jobs.part_of.fillna(run.jobs.job_id).set_axis(run.jobs.job_id)
    work_s = run.attempts.work_s.groupby(run.attempts.job_id.map(whole)).sum()
    present = jobs.end.fillna(run.info["end_s"]) - jobs.submit
    delay = present - work_s.reindex(jobs.index, fill_value=0)
    return jobs[["user"]].assign(delay=delay.mask(jobs.index.isin(run.guests.job_id), jobs.wait))


def _mean_delays(data: RunData, *, gamers: bool) -> tuple[float, float]:
    """The mean delay of the gamers' or the others' jobs: as replayed, and if all are honest."""
    table = data.run.gaming
    own = np.asarray(table.tactics != "", bool) == gamers
    if len(table) and data is not data.whole:
        own &= timeline.rows_of(table.job_id, data.jobs) >= 0
    return mean(table.delay.to_numpy()[own]), mean(table.honest_delay.to_numpy()[own])


def gain(data: RunData) -> float:
    gamed, honest = _mean_delays(data, gamers=True)
    return honest - gamed


def cost(data: RunData) -> float:
    gamed, honest = _mean_delays(data, gamers=False)
    return gamed - honest


def resistance(data: RunData) -> float:
    """Resistance is 1 where gaming gains nothing, and 0 where it removes all of the delay."""
    gamed, honest = _mean_delays(data, gamers=True)
    return 1.0 if honest <= 0 else float(np.clip(gamed / honest, 0, 1))
