"""A run's metrics with each block of its measured span left out in turn: a block jackknife.

How much a value depends on any one block shows how much it would differ in another period.
"""

import numpy as np
import pandas as pd

from sim.analysis import groups, metrics
from sim.analysis.run_data import BLOCKS, RunData
from sim.model.units import DAY
from sim.store.study import ALL, WHAT_OF

LEAST_SPAN_S, LEAST_JOBS = 18 * DAY, 100
"""With less, blocks are so short or so empty that they understate how far periods differ."""
COLUMNS = [f"without_{block + 1}" for block in range(BLOCKS)]

_TOTALS = {
    *("jobs", "jobs_measured", "jobs_preempted", "preemptions", "interactive_jobs", "drains"),
    *("node_failures", "repairs_needing_person", "attempts_failed", "attempts_drained"),
    *("goodput_gpu_hours", "lost_gpu_hours", "restart_gpu_hours", "outage_gpu_hours"),
    *("interactive_lost_gpu_hours", "burst_hours", "resizes"),
}
"""These grow with the span, so what the other blocks give is scaled up to the whole."""
_OF_THIS_TRACE = {
    *("jobs_read", "jobs_generated", "jobs_skipped", "jobs_finished", "jobs_unfinished"),
    *("jobs_abandoned", "jobs_rejected", "offered_load", "backlog_growth_gpus_per_day"),
    *("wait_max_s", "demand_peak", "preemptions_max", "drain_max_s"),
    *("makespan_s", "finish_time_fairness_max"),
}
"""Extremes, and facts of the whole replay. Blocks say nothing of what they would be elsewhere."""


def left_out(data: RunData) -> pd.DataFrame | None:
    """A row for each metric of the run and of each group; None if the trace is too short.

    `blocks` counts those in which the group has jobs, since the others say nothing of it.
    """
    submits = np.histogram(data.jobs.submit, data.block_edges)[0]
    if data.measured_s < LEAST_SPAN_S or submits.sum() - submits.max() < LEAST_JOBS:
        return None
    of_run = [metrics.named(name) for name in metrics.NAMES if name not in _OF_THIS_TRACE]
    values = [
        np.append([metric.of(part) for metric in of_run], groups.values(part))
        for part in map(data.without, range(BLOCKS))
    ]
    names = [(ALL, ALL, metric.name) for metric in of_run]
    names += [(by, group, name) for by, group in groups.index(data) for name in groups.METRICS]
    table = pd.DataFrame(names, columns=WHAT_OF)
    scale = np.where(table.metric.isin(_TOTALS), BLOCKS / (BLOCKS - 1), 1)
    table[COLUMNS] = (np.array(values) * scale).T
    others = table.loc[table.metric == "jobs", COLUMNS].to_numpy()
    with_jobs = (others < others.sum(axis=1, keepdims=True) / (BLOCKS - 1) - 0.5).sum(axis=1)
    table["blocks"] = np.append([BLOCKS] * len(of_run), with_jobs.repeat(len(groups.METRICS)))
    return table[~table.metric.isin(_OF_THIS_TRACE)].reset_index(drop=True)


def priced(table: pd.DataFrame, price: float | None) -> pd.DataFrame:
    """The table with rows for money added, if there is a price."""
    if price is None:
        return table
    money = {hours: name for name, hours in groups.MONEY.items()}
    rows = table[(table.by != ALL) & table.metric.isin(money)]
    rows = rows.assign(metric=rows.metric.map(money), **rows[COLUMNS] * price)
    totals = rows[rows.by == "size"].groupby("metric", as_index=False)[COLUMNS].sum(min_count=1)
    return pd.concat(
        [table, rows, totals.assign(by=ALL, group=ALL, blocks=BLOCKS)], ignore_index=True
    )


def averaged(tables: pd.DataFrame) -> pd.DataFrame:
    """The mean over each cell's replicates, from their tables one below the other."""
    return tables.groupby(["cell", *WHAT_OF], sort=False, as_index=False).mean(numeric_only=True)


def of_rows(
    table: pd.DataFrame | None, rows: pd.DataFrame, less: str | None = None
) -> pd.DataFrame | None:
    """The table's row for each of `rows`, blank if it has none; or that less another cell's."""
    if table is None:
        return None
    table = table[table.metric.isin(rows.metric.unique())]
    own = rows[["cell", *WHAT_OF]].merge(table, how="left")
    if less is None:
        return own
    other = rows[WHAT_OF].merge(table[table.cell == less], how="left")
    return (own[COLUMNS] - other[COLUMNS]).assign(blocks=np.minimum(own.blocks, other.blocks))
