"""How often intervals hold the long-run difference: `make coverage` rewrites their table.

A long trace is cut into successive periods, and two policies are compared on each. The long-run
difference is the mean of the periods' differences.

Usage: python -m reports.coverage FOLDER    (the one that holds the public traces)
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import sim
from reports.pages import MANUAL, fill, markdown
from sim.model.units import DAY

KINDS = {
    "means": ("wait_mean_s", "wait_gpu_weighted_s", "lost_gpu_hours", "preemptions"),
    "percentiles": ("wait_p90_s", "wait_p99_s"),
    "shares": ("utilization", "goodput", "fragmentation", "lost_share", "fairness_worst"),
}
_PERIODS = 12
_PAGE = MANUAL / "experiments.md"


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
        results = pd.read_parquet(out / "results.parquet")
        results.attrs = {}  # which leaves the timing interval
        timing = sim.differences(results).set_index("metric").margin
        found["timing_margin"] = found.metric.map(timing).where(found.by == "all")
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
    found["timing_holds"] = (found.difference - long_run).abs() <= found.timing_margin
    return found[found.margin.notna() & (spread > 0)]


def _cases(data: Path) -> Iterator[tuple[str, pd.DataFrame, int, dict[str, Any]]]:
    """Yield a name, the jobs, the days of a period, and any further keys."""
    venus = sim.load_trace(
        data / "helios_venus_6_months.csv.gz", since="14d"
    )  # at first it is idle
    kth = sim.load_trace(data / "KTH-SP2-filtered.swf.gz")
    for days in (56, 26):
        yield "Lab, 88 GPUs", lab(88, 40, 20, days), days, {}
        yield "Lab, 32 GPUs", lab(32, 10, 21, days), days, {}
        yield "KTH", kth, days, {}
        for nodes in (80, 135):
            yield f"Venus, {nodes} nodes", venus, days, {"cluster": {"nodes": nodes}}


def _row(name: str, days: int, found: pd.DataFrame) -> list[str]:
    kinds = (found[found.kind == kind] for kind in (*KINDS, "groups"))
    cells = [
        f"{own.holds.sum()} of {len(own)}, ×{own.width.mean():.1f}" if len(own) else "none"
        for own in kinds
    ]
    totals = found[found.by == "all"]
    shares = [f"{totals[column].mean():.0%}" for column in ("holds", "timing_holds")]
    return [name, f"{found.period.nunique()} of {days} d", *cells, *shares]


def main(data: str) -> None:
    rows = []
    with TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        for name, jobs, days, keys in _cases(Path(data)):
            found = by_period(jobs, days, Path(out), workers=None, **keys)
            rows.append(_row(name, days, judged(found[found.interval == "period"])))
            print(*rows[-1], sep=" | ", flush=True)
    header = [
        "Trace",
        "Periods",
        "Means",
        "Percentiles",
        "Shares",
        "Groups",
        "All totals",
        "By timing",
    ]
    fill(_PAGE, {"coverage": markdown(header, rows, labels=2)})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
