"""Reasons, found in a run's results, not to take its numbers at face value."""

from collections.abc import Iterator

import pandas as pd

from sim.analysis import timeline
from sim.model.errors import some_of
from sim.model.units import DAY, counted, human_time
from sim.store.run import Run

_THRASHING = 20
"""A job is thrashing once this many of its attempts were preempted before saving any work."""


def find(run: Run) -> Iterator[str]:
    metrics, jobs = run.metrics, run.jobs
    abandoned = jobs.job_id[jobs.state == "abandoned"]
    if len(abandoned):
        outcomes = run.attempts.outcome[run.attempts.job_id.isin(abandoned)]
        evicted = (outcomes == "preempted").mean() >= 0.5
        cause = "jobs kept evicting each other" if evicted else "outages interrupted them"
        yield (
            f"Abandoned {counted(len(abandoned), 'job')} ({some_of(abandoned, 5)}): {cause} "
            "faster than they could save their work. This flatters the waits."
        )
    yield from _thrashing(run, abandoned)
    if rejected := run.info["rejected"]:
        reasons = (why if len(rejected) == 1 else f"{why} ({n:,})" for why, n in rejected.items())
        count = counted(sum(rejected.values()), "job")
        yield f"Rejected {count} that can never run: {some_of(reasons, 4)}."
    rejected_ids = jobs.job_id[jobs.state == "rejected"]
    if stranded := len(run.guests) and int(run.guests.host.isin(rejected_ids).sum()):
        yield f"Rejected idle jobs would have held {counted(stranded, 'job')}, now left unmeasured."
    if unfinished := int(metrics["jobs_unfinished"]):
        yield (
            f"The replay stopped after {human_time(run.info['end_s'])} with "
            f"{counted(unfinished, 'job')} unfinished. Their waits count only until then."
        )
    yield from _saturation(run)


def _thrashing(run: Run, abandoned: pd.Series) -> Iterator[str]:
    saved_nothing = (run.attempts.outcome == "preempted") & (run.attempts.work_s == 0)
    if saved_nothing.sum() < _THRASHING:
        return
    futile = run.attempts.job_id[saved_nothing].value_counts()
    if len(futile := futile[futile >= _THRASHING].drop(abandoned, errors="ignore")):
        yield (
            f"Jobs kept evicting each other: {counted(len(futile), 'job')} lost {_THRASHING} or "
            f"more attempts before reaching a checkpoint (at worst {futile.max():,})."
        )


def _saturation(run: Run) -> Iterator[str]:
    metrics = run.metrics
    start, end = timeline.measured_span(run)
    load, growth = metrics["offered_load"], metrics["backlog_growth_gpus_per_day"]
    piling_up = growth * (end - start) / DAY > timeline.capacity(run)
    if (end - start) * 10 < run.info["end_s"] - start:
        yield (
            f"All measured jobs arrive within {human_time(end - start)}. Utilization, "
            "fragmentation and fairness cover only that time, and say little of the whole run."
        )
    elif run.config["assume"]["closed_loop"] or run.config["assume"]["backlog"]:
        yield (
            "Submissions follow the schedule, so each policy sees other arrivals, and a slow one "
            "is sent less work. Compare throughput as well as waits."
        )
    elif (load >= 1 or piling_up) and metrics["wait_max_s"] > 0:
        trend = "and the queue is steady"
        if abs(growth) > 0.5:
            way = "and the queue grows" if growth > 0 else "although the queue shrinks"
            trend = f"{way} by {counted(round(abs(growth)), 'GPU')} a day"
        yield (
            f"The cluster is {'saturated' if load >= 1 else 'falling behind'}: the offered load is "
            f"{load:.2f} {trend}. In that state, waits depend on the trace's length."
        )
