"""The study's results as one table, `results.csv`, from which its page and figures are made.

A row is a `metric` of one `group` of jobs in one `cell`: its mean `after`, and the `margin` of its
95% interval. If the row has a `baseline`, that cell's mean is `before`, the margin is that of the
paired change, and `least` and `most` are the extreme changes among the seeds or copies. If it has a
`variant`, it is a replay under that other assumption, with its `outcome`. The cell `record` is what
really happened.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import pandas as pd

import sim
from reports.study.experiments import Experiment
from sim.analysis import findings, intervals, robustness
from sim.analysis.run_data import size_bands
from sim.api.results import prepared
from sim.store.study import ALL

FILE = Path(__file__).with_name("results.csv")
HEADLINES = ("wait_mean_s", "wait_p90_s", "wait_gpu_weighted_s", "fairness_worst", "lost_share")
_SESSIONS = ("interactive_interrupted_share", "interactive_lost_gpu_hours", "idle_holding_share")
_METRICS = {
    "policies": (*HEADLINES, "goodput", "preemptions_max", "jobs_abandoned"),
    "tails": ("wait_mean_s", "wait_p90_s", "wait_max_s"),
    "sensitivity": HEADLINES,
    "settings": (*HEADLINES, "preemptions"),
    "placement": ("placement_share", "wait_mean_s"),
    "hardware": ("hardware_share", "wait_mean_s"),
    "regimes": (
        *("repairs_needing_person", "drain_mean_s", "outage_share", "burst_multiple"),
        *("interactive_first_wait_p90_s", *_SESSIONS, *HEADLINES, "goodput"),
    ),
    "remedies": _SESSIONS,
    "gaming": ("gaming_gain_s", "gaming_cost_s"),
}
_FURTHER_BASELINES = ("submit_order", "shortest_limit", "no_preemption", "fair_share")
_NAMES = ["topic", "site", "variant", "baseline", "cell", "group", "metric"]
_VALUES = ["before", "after", "margin", "least", "most", "interval", "outcome"]


def _totals(results: pd.DataFrame, baselines: Iterable[str]) -> Iterator[pd.DataFrame]:
    yield sim.summary(results).rename(columns={"mean": "after"})
    paired = prepared(results).results
    for baseline in baselines:
        changes = sim.differences(results, baseline)
        each = {name: intervals.by_replicate(paired, name) for name in changes.metric.unique()}
        own = [
            each[row.metric][row.cell] - each[row.metric][baseline] for row in changes.itertuples()
        ]
        yield changes.assign(least=[one.min() for one in own], most=[one.max() for one in own])


def _record(experiment: Experiment) -> pd.DataFrame:
    """The recorded waits of the jobs that the baseline's replay measures."""
    replayed = sim.load_run(min(experiment.folder.glob("runs/before*/0"))).jobs
    jobs = sim.load_trace(experiment.site.keys["trace.file"])
    jobs = jobs[jobs.job_id.isin(replayed.job_id[replayed.measured])]
    waits = jobs.start - jobs.submit
    totals = {
        "wait_mean_s": waits.mean(),
        "wait_p90_s": waits.quantile(0.9),
        "wait_max_s": waits.max(),
    }
    by_size = waits.groupby(size_bands(jobs.gpus), observed=True).mean()
    found = [(ALL, *own) for own in totals.items()]
    found += [(size, "wait_mean_s", wait_s) for size, wait_s in by_size.items()]
    return pd.DataFrame(found, columns=["group", "metric", "after"]).assign(cell="record")


def _rows(experiment: Experiment) -> pd.DataFrame:
    folder, kind = experiment.folder, experiment.topic.partition("_")[0]
    baselines = [next(iter(experiment.cells)), *_FURTHER_BASELINES * (kind == "policies")]
    changes = pd.read_parquet(folder / "differences.parquet")
    if experiment.sensitivity:
        others = pd.read_parquet(folder / "sensitivity.parquet")
        tables = [changes, robustness.outcomes(findings.graded(changes), others)]
        tables = [table[table.by == ALL] for table in tables]
    else:
        tables = list(_totals(pd.read_parquet(folder / "results.parquet"), baselines))
        if kind in ("policies", "settings", "regimes"):
            tables.append(changes.query("by == 'size' and metric == 'wait_mean_s'"))
        if kind == "tails":
            tables.append(_record(experiment))
    rows = pd.concat(tables).assign(topic=experiment.topic, site=experiment.site.name)
    rows = rows.reindex(columns=[*_NAMES, *_VALUES]).fillna({"group": ALL})
    return rows[rows.metric.isin(_METRICS[kind])]


def write(experiments: Iterable[Experiment]) -> None:
    pd.concat(map(_rows, experiments)).to_csv(FILE, index=False, float_format="%.6g")
    read.cache_clear()


@cache
def read() -> pd.DataFrame:
    """With each row's `change`, and whether that is `clear`: its interval leaves out 0."""
    table = pd.read_csv(FILE, dtype=dict.fromkeys(_NAMES, str)).fillna(dict.fromkeys(_NAMES, ""))
    table["change"] = table.after - table.before
    return table.assign(clear=table.change.abs() > table.margin)


def rows(topic: str, site: str, **names: str) -> pd.DataFrame:
    """The rows with these names; unless they say otherwise, totals under the usual assumptions."""
    table, names = read(), {"topic": topic, "site": site, "group": ALL, "variant": ""} | names
    wanted = {column: name for column, name in names.items() if name != "*"}
    return table[(table[list(wanted)] == list(wanted.values())).all(axis=1)]


def one(
    topic: str, site: str, cell: str, metric: str, baseline: str = "", **names: str
) -> pd.Series:
    """A cell's level; or with `baseline`, its change from that."""
    found = rows(topic, site, cell=cell, metric=metric, baseline=baseline, **names)
    if len(found) != 1:
        raise LookupError(f"{len(found)} results for {topic}, {site}, {cell}, {metric}, {baseline}")
    return found.iloc[0]
