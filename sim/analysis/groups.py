"""One run by team, job size, kind and cause of waiting, and what its GPU time is worth."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from sim.analysis import fairness, metrics, quantities
from sim.analysis.metrics import rounded
from sim.analysis.run_data import RunData, size_bands
from sim.analysis.timeline import floats
from sim.model.units import HOUR
from sim.store.run import Run
from sim.store.tables import CAUSES

GROUPINGS = {"team": "account", "size": "size", "kind": "kind"}
"""For each grouping, the column of the jobs that it goes by."""
_OF_JOBS = (
    *("jobs", "wait_mean_s", "wait_p50_s", "wait_p90_s", "wait_p99_s", "wait_max_s"),
    *("wait_gpu_weighted_s", "preemptions"),
)
"""Metrics of the measured jobs alone, whose definitions therefore serve for a group too."""
_OF_TEAMS = ("fairness", "owed_delivered")
METRICS = (*_OF_JOBS, "goodput_gpu_hours", "lost_gpu_hours", *_OF_TEAMS)
MONEY = {"goodput_value": "goodput_gpu_hours", "lost_cost": "lost_gpu_hours"}
"""Each amount of money is the price times these GPU-hours."""


def summarise(run: Run) -> pd.DataFrame:
    """A row for each group. Within one grouping, counts and GPU-hours add up to the run's."""
    data = RunData(run)
    hours, tables = _gpu_hours(data), []
    for by, column in GROUPINGS.items():
        totals = hours.groupby(column, observed=True)[list(MONEY.values())].sum()
        waited = waits_by(data, by)
        names = list(dict.fromkeys([*totals.index, *waited.index]))  # a guest has no attempts
        table = waited.reindex(names).join(totals.set_axis(list(totals.index)))
        for name in _OF_TEAMS:
            table[name] = fairness.by_account(data)[name] if by == "team" else np.nan
        tables.append(table)
    table = pd.concat(tables, keys=GROUPINGS, names=["by", "group"]).astype(float)
    table = table.fillna(dict.fromkeys(["jobs", "preemptions", *MONEY.values()], 0))
    table = table.map(rounded).astype(float).reset_index()
    table = table.astype({"by": str, "group": str, "jobs": "int64", "preemptions": "int64"})
    unknown = ["preemptions", *MONEY.values()] if run.is_recorded else []
    return table.assign(**dict.fromkeys(unknown, np.nan))


def waits_by(data: RunData, by: str) -> pd.DataFrame:
    """The waits and preemptions of each team, size or kind that has measured jobs."""
    needed = data.jobs[["wait", "gpus", "duration", "preemptions"]]
    return _measure(data, needed.groupby(data.jobs[GROUPINGS[by]], observed=True), _OF_JOBS)


def waits_by_cause(data: RunData) -> pd.DataFrame:
    """The time that each cause cost the jobs that met it, and its `share` of queued GPU time."""
    seconds = {cause: data.jobs[f"wait_{cause}"] for cause in CAUSES}
    met = [(cause, own[own > 0].to_frame("wait")) for cause, own in seconds.items() if own.any()]
    table = _measure(data, met, ["jobs", "wait_mean_s", "wait_p50_s", "wait_p90_s", "wait_p99_s"])
    if table.empty:  # a page on which nothing waits still lists every cause
        return table.reindex(CAUSES).assign(share=np.nan)
    return table.assign(share=table.index.map(quantities.queued_shares(data)))


def cause_shares(data: RunData, by: str) -> pd.DataFrame:
    """Each cause's share of queued GPU time, for each team, size or kind."""
    seconds = data.jobs[[f"wait_{cause}" for cause in CAUSES]].set_axis(CAUSES, axis=1)
    gpu_s = seconds.mul(data.jobs.gpus.astype(float), axis=0)
    totals = gpu_s.groupby(data.jobs[GROUPINGS[by]], observed=True).sum()
    return totals.div(totals.sum(axis=1), axis=0).set_axis(totals.index.astype(str))


def _measure(
    data: RunData, groups: Iterable[tuple[str, pd.DataFrame]], names: Sequence[str]
) -> pd.DataFrame:
    """A row of these metrics for each group of jobs."""
    parts = {group: data.with_jobs(jobs) for group, jobs in groups}
    rows = [[metrics.named(name).of(part) for name in names] for part in parts.values()]
    return pd.DataFrame(rows, list(parts), list(names), float)


def _gpu_hours(data: RunData) -> pd.DataFrame:
    """For each job: the work kept in the measured span, and the work lost if it is measured."""
    attempts, jobs = data.attempts, data.run.jobs[data.run.jobs.state != "rejected"]
    start, end, restart_s, lost_s = floats(attempts, "start", "end", "restart_s", "lost_s")
    working, losing = start + restart_s, end - lost_s
    inside = losing.clip(*data.span) - working.clip(*data.span)
    inside /= np.where(losing > working, losing - working, np.inf)
    kept_s = attempts.work_s * attempts.busy * inside
    seconds = {"goodput_gpu_hours": kept_s, "lost_gpu_hours": lost_s * attempts.measured}
    by_job = pd.DataFrame(seconds).mul(attempts.gpus / HOUR, axis=0).groupby(attempts.job_id).sum()
    about = jobs[["job_id", "account", "kind"]].assign(size=size_bands(jobs.gpus))
    return about.join(by_job, on="job_id")


def priced(
    totals: dict[str, float], groups: pd.DataFrame, price: float | None
) -> tuple[dict[str, float], pd.DataFrame]:
    """A run's metrics and its groups, each with money added if there is a price."""
    if price is None:
        return totals, groups
    groups = groups.assign(**{name: groups[hours] * price for name, hours in MONEY.items()})
    return totals | dict(groups[groups.by == "size"][list(MONEY)].sum(min_count=1)), groups
