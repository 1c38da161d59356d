"""Quantities that change in steps over time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from sim.store.run import Run

Floats = NDArray[np.float64]


class Steps:
    """The sum of `amounts`, each counted from its start up to its end."""

    def __init__(self, starts: ArrayLike, ends: ArrayLike, amounts: ArrayLike) -> None:
        times = np.concatenate([[-1], np.asarray(starts, float), np.asarray(ends, float)])
        sizes = np.asarray(amounts, float)
        self.times, slots = np.unique(times, return_inverse=True)
        self.levels = np.bincount(slots, np.concatenate([[0], sizes, -sizes])).cumsum()
        self._areas = np.append(0, np.cumsum(self.levels[:-1] * np.diff(self.times)))

    def at(self, times: ArrayLike) -> Floats:
        return self.levels[np.searchsorted(self.times, np.asarray(times), "right") - 1]

    def area(self, times: ArrayLike) -> Floats:
        """The integral up to each time."""
        return np.asarray(np.interp(np.asarray(times, float), self.times, self._areas))

    def averages(self, edges: ArrayLike) -> Floats:
        """The time average between each edge and the next."""
        edges = np.asarray(edges, float)
        return np.asarray(np.diff(self.area(edges)) / np.diff(edges))

    def average(self, span: tuple[int, int]) -> float:
        return float(self.averages(span)[0]) if span[1] > span[0] else np.nan


def distinct(*times: ArrayLike) -> NDArray[Any]:
    """Sorted. From numpy 2.3, `unique` hashes, which is many times slower for integers."""
    every = np.sort(np.concatenate(times))
    return every[np.diff(every, prepend=-np.inf) > 0]


def capacity(run: Run) -> int:
    return int(sum(run.info["node_gpus"]))


def offline(run: Run, *columns: str) -> Steps:
    """GPUs that outages took: under repair, or idle on draining nodes, or by default both."""
    table = run.offline
    ends = np.append(table.time[1:], run.info["end_s"])[: len(table)]
    return Steps(
        table.time, ends, table[list(columns or ("repair_gpus", "drain_gpus"))].sum(axis=1)
    )


def real_capacity(run: Run) -> float:
    """The mean over the measured span, less outages. NaN if there was none."""
    return (capacity(run) - offline(run).average(measured_span(run))) or np.nan


def last_arrival(run: Run) -> int:
    submits = run.jobs.submit[run.jobs.state != "rejected"]
    return int(min(submits.max(), run.info["end_s"])) if len(submits) else 0


def measured_span(run: Run) -> tuple[int, int]:
    """From the end of the warm-up to the last arrival; if that is no time, to the run's end.

    In a closed loop the last arrival is the slowest user's, long after the others have run out of
    jobs. So the span ends where the trace does.
    """
    start, last = run.info["warmup_s"], last_arrival(run)
    last = min(last, run.info.get("span_end_s") or last)
    return start, last if last > start else max(start, run.info["end_s"])


def stays(run: Run) -> pd.DataFrame:
    """The attempts, with their jobs' sizes and accounts."""
    found = pc.index_in(pa.array(run.attempts.job_id), pa.array(run.jobs.job_id))
    rows, columns = found.fill_null(-1).to_numpy(), dict(run.attempts.items())
    for name in ("gpus", "account", "kind", "busy", "measured"):
        columns[name] = run.jobs[name].array.take(rows, allow_fill=True)
    return pd.DataFrame(columns, copy=False)


def wanted(run: Run) -> pd.DataFrame:
    """When each job wanted GPUs, whether it had them or not."""
    jobs = run.jobs.loc[run.jobs.state != "rejected", ["gpus", "account", "eligible", "end"]]
    end = jobs.end.fillna(run.info["end_s"]).astype("int64")
    return jobs[["gpus", "account"]].assign(start=jobs.eligible.clip(upper=end), end=end)


def gpus_held(spells: pd.DataFrame) -> Steps:
    return Steps(spells.start, spells.end, spells.gpus)


def uses(stays: pd.DataFrame) -> Iterator[tuple[str, Steps]]:
    """Held GPUs by what they did. An attempt restarts, runs, and then does work that it loses."""
    running, losing = stays.start + stays.restart_s, stays.end - stays.lost_s
    per_second = (stays.gpus / (losing - running)).where(losing > running, 0)

    def while_running(seconds: pd.Series) -> Steps:
        return _nonzero(running, losing, per_second * seconds)

    yield "work", while_running(stays.work_s * stays.busy)
    yield "idle_holding", while_running(stays.work_s * (1 - stays.busy))
    yield "restart", _nonzero(stays.start, running, stays.gpus)
    yield "checkpoint", while_running(stays.save_s)
    yield "lost", _nonzero(losing, stays.end, stays.gpus)
    yield "placement", while_running(losing - running - stays.work_s - stays.save_s)


def _nonzero(*columns: pd.Series) -> Steps:
    """Most attempts lose nothing, for example, and so need not be sorted."""
    starts, ends, amounts = (np.asarray(column, float) for column in columns)
    counts = (amounts != 0) & (starts != ends)
    return Steps(starts[counts], ends[counts], amounts[counts])


def stranded(run: Run) -> Steps:
    """Free or reclaimable GPUs, while some job waits only because they form no placement.

    What is reclaimable depends on who asks, so this is the most that any such job had.
    """
    spells = run.causes[run.causes.cause == "fragmentation"]
    edges = distinct(spells.start, spells.end)
    most = np.zeros(max(len(edges) - 1, 0))
    spells = spells.sort_values("stranded_gpus")
    firsts, lasts = (np.searchsorted(edges, spells[end]).tolist() for end in ("start", "end"))
    for first, last, gpus in zip(firsts, lasts, spells.stranded_gpus.tolist(), strict=True):
        most[first:last] = gpus
    return Steps(edges[:-1], edges[1:], most)
