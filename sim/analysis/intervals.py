"""Means and paired differences over replicates, with their confidence intervals."""

from typing import Any

import numpy as np
import pandas as pd

from sim.model.errors import InputError, suggest

_MISS = 0.05
"""How often an interval, or any of a family of them, may miss."""
_GROUP = ["by", "group"]


def margin(spread: Any, count: Any, family: Any = 1) -> Any:
    """Half the width of Student's 95% interval for a mean; NaN from a single replicate.

    With Bonferroni's correction, all the intervals of a `family` hold at once.
    """
    from scipy.special import stdtrit

    with np.errstate(invalid="ignore", divide="ignore"):
        return stdtrit(count - 1.0, 1 - _MISS / 2 / family) * spread / np.sqrt(count)


def means(values: pd.DataFrame, *, of_groups: bool = False) -> pd.DataFrame:
    """The `mean` and `margin` of each column, from a row for each replicate.

    A total that is undefined in any replicate has no mean. A group counts in those that have it.
    """
    half_width = margin(values.std(), values.count())
    return pd.DataFrame({"mean": values.mean(skipna=of_groups), "margin": half_width})


def by_replicate(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The metric's values, with a row for each replicate and a column for each cell."""
    values = results.pivot(index="replicate", columns="cell", values=metric)
    return values[list(results.cell.unique())].astype(float)


def metric_names(table: pd.DataFrame) -> list[str]:
    after = list(table)[list(table).index("replicate") + 1 :]
    return list(table[after].select_dtypes("number"))


def _by_metric(table: pd.DataFrame, caller: str) -> tuple[pd.DataFrame, list[str]]:
    """The results with one `value` to a row, and the columns that say what it is a value of."""
    if not (isinstance(table, pd.DataFrame) and {"cell", "replicate"} <= set(table) and len(table)):
        raise InputError(f"{caller} needs the table that compare or sweep returns.")
    group = _GROUP if set(_GROUP) <= set(table) else []
    if table.duplicated(keys := ["cell", "replicate", *group]).any():
        raise InputError("The table has a cell's replicate twice, so it cannot be paired.")
    # pandas refuses a name that a column has, and a user's metric may have any but the empty one.
    long = table.melt(keys, metric_names(table), "metric", "")
    return long.assign(value=long.pop("").astype(float)), [*group, "metric"]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell's mean of every metric over the replicates, with a 95% interval.

    `table` is the results of `compare` or `sweep`, in total or by group. To tell whether two cells
    differ, use `differences`: their own intervals may overlap although they do.
    """
    long, about = _by_metric(table, "summary")
    long = long.iloc[pd.factorize(long.cell)[0].argsort(kind="stable")]
    rows = pd.MultiIndex.from_frame(long[["cell", *about]]).unique()
    values = long.pivot(index="replicate", columns=rows.names, values="value").reindex(columns=rows)
    found = means(values, of_groups="group" in about).assign(replicates=values.count())
    mean, half = found["mean"], found.margin.where(found["mean"].notna())
    return found.assign(margin=half, low=mean - half, high=mean + half).reset_index()


def differences(table: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """Each cell less the baseline, replicate by replicate, with a 95% interval.

    `table` is the results of `compare` or `sweep`, in total or by group. The baseline is by default
    the first cell. The intervals of one metric hold for all teams, sizes or kinds at once.
    """
    long, about = _by_metric(table, "differences")
    cells, grouped = list(table.cell.unique()), "group" in about
    baseline = cells[0] if baseline is None else baseline
    if baseline not in cells:
        raise InputError(f"baseline={baseline} is not a cell. {suggest(baseline, cells)}")
    before = long[long.cell == baseline].drop(columns="cell").rename(columns={"value": "before"})
    pairs = long[long.cell != baseline].merge(before, on=["replicate", *about])
    pairs = pairs.assign(change=pairs.value - pairs.before)
    # A group may have no measured job in one copy. A total that is undefined in any has no mean.
    whole = pairs.change.notna()
    if not grouped:
        whole = whole.groupby([pairs.cell, pairs.metric]).transform("all")
    rows = pairs[whole].groupby(["cell", *about], sort=False)
    found = rows.agg(
        before=("before", "mean"),
        after=("value", "mean"),
        difference=("change", "mean"),
        margin=("change", "std"),
        replicates=("change", "count"),
    ).reset_index()
    family = found.groupby(["cell", "by", "metric"]).group.transform("size") if grouped else 1
    found["margin"] = margin(found.margin, found.replicates, family)
    found.insert(1, "baseline", baseline)
    return found.assign(
        low=found.difference - found.margin,
        high=found.difference + found.margin,
        detectable=found.difference.abs() > found.margin,
    )
