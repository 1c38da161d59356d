"""How often intervals hold the long-run difference: `make coverage` rewrites docs/compare.md.

A long trace is cut into successive periods, and two policies are compared on each. The long-run
difference is the mean of the periods' differences.
"""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import sim
from sim.model.units import DAY

KINDS = {
    "means": ("wait_mean_s", "wait_gpu_weighted_s", "lost_gpu_hours", "preemptions"),
    "percentiles": ("wait_p90_s", "wait_p99_s"),
    "shares": ("utilization", "goodput", "fragmentation", "lost_share", "fairness_worst"),
}
_PERIODS = 12


def lab(gpus: int, users: int, seed: int, days: int) -> pd.DataFrame:
    return sim.load_trace({"gpus": gpus, "users": users, "span": f"{_PERIODS * days}d"}, seed=seed)


def by_period(jobs: pd.DataFrame, days: int, out: Path, **keys: Any) -> pd.DataFrame:
    """The differences of each whole period: of KINDS' totals, and of each group's mean wait."""
    kind_of = {metric: kind for kind, metrics in KINDS.items() for metric in metrics}
    tables = []
    for period in range(min(_PERIODS, (jobs.submit.max() + DAY) // (days * DAY))):
        own = jobs[jobs.submit // (days * DAY) == period]
        with warnings.catch_warnings(action="ignore", category=sim.ReplayWarning):
            sim.compare(own, out=out, report=False, cache=False, **keys)
        found = pd.read_parquet(out / "differences.parquet")
        is_group = found.by.isin(["team", "size"]) & (found.metric == "wait_mean_s")
        kinds = found.metric.map(kind_of).where(found.by == "all").mask(is_group, "groups")
        tables.append(found.assign(period=period, kind=kinds).dropna(subset="kind"))
    return pd.concat(tables, ignore_index=True)


def judged(found: pd.DataFrame) -> pd.DataFrame:
    """Add whether each interval `holds` the long-run difference, and its relative `width`.

    That is half the interval, over the standard deviation between periods. Rows are left out if
    they have no interval, or if their difference never varies.
    """
    periods = found.groupby(["by", "group", "metric"]).difference
    long_run, spread = periods.transform("mean"), periods.transform("std")
    found = found.assign(holds=long_run.between(found.low, found.high), width=found.margin / spread)
    return found[found.margin.notna() & (spread > 0)]
