"""Means and paired differences, with 95% intervals. See docs/reference/experiments.md."""

from typing import Any

import numpy as np
import pandas as pd

from sim.analysis import blocks
from sim.analysis.run_data import BLOCKS
from sim.model.errors import InputError, suggest
from sim.store.study import ALL, PERIOD, TIMING, WHAT_OF, Basis, Tables

_MISS = 0.05
"""How often an interval, or any of a family of them, may miss."""
_GROUP = ["by", "group"]
_WORK_DONE = (
    *("utilization", "goodput", "goodput_gpu_hours", "goodput_value"),
    *("throughput_gpu_hours_per_day", "throughput_jobs_per_day"),
)
"""Metrics of which a policy that gets less in one block may get that much more in the next."""


def margin(spread: Any, count: Any, family: Any = 1) -> Any:
    """Half the width of Student's 95% interval for a mean; NaN from a single replicate.

    With Bonferroni's correction, all the intervals of a `family` hold at once.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        return _students_t(count, family) * spread / np.sqrt(count)


def _students_t(count: Any, family: Any) -> Any:
    if not np.any(count > 1):  # as for one replay, which then need not wait for scipy
        return count * family * np.nan
    from scipy.special import stdtrit

    return stdtrit(count - 1.0, 1 - _MISS / 2 / family)


def means(values: pd.DataFrame) -> pd.DataFrame:
    """The `mean` and `margin` of each column, from a row for each replicate."""
    half_width = margin(values.std(), values.count())
    return pd.DataFrame({"mean": values.mean(skipna=False), "margin": half_width})


def by_replicate(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The metric's values, with a row for each replicate and a column for each cell."""
    values = results.pivot(index="replicate", columns="cell", values=metric)
    return values[list(results.cell.unique())].astype(float)


def metric_names(table: pd.DataFrame) -> list[str]:
    after = list(table)[list(table).index("replicate") + 1 :]
    return list(table[after].select_dtypes("number"))


def _split(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns that say whose each row is, and its values. A total is of the group `all`."""
    table = table.reset_index(drop=True)
    whose = table.reindex(columns=["cell", "replicate", *_GROUP], fill_value=ALL)
    return whose, table[metric_names(table)].astype(float)


def _over_replicates(
    whose: pd.DataFrame, values: pd.DataFrame, **more: pd.DataFrame
) -> pd.DataFrame:
    """A row for each metric, cell and group: `mean`, `spread`, `replicates`, and `more` means.

    A group counts in the copies that have it. A total that is undefined in any has no mean.
    """
    rows = whose.groupby(["cell", *_GROUP], sort=False).ngroup()
    names = whose.drop(columns="replicate")[~rows.duplicated()]
    own = values.groupby(rows)
    columns = {"mean": own.mean(), "spread": own.std(), "replicates": own.count()}
    columns |= {
        name: part.where(values.notna()).groupby(rows).mean() for name, part in more.items()
    }
    is_defined = own.count().eq(own.size(), axis=0) | (whose.by != ALL).all()
    columns["mean"], columns["spread"] = (columns[n].where(is_defined) for n in ("mean", "spread"))
    found = names.iloc[np.tile(np.arange(len(names)), values.shape[1])].reset_index(drop=True)
    found["metric"] = values.columns.repeat(len(names))
    return found.assign(**{name: part.to_numpy().T.ravel() for name, part in columns.items()})


def levels(table: pd.DataFrame, basis: Basis) -> pd.DataFrame:
    """Each cell's `mean` of every metric, with its `margin`, `spread` and kind of `interval`."""
    found = _over_replicates(*_split(table))
    found = found.iloc[pd.factorize(found.cell)[0].argsort(kind="stable")].reset_index(drop=True)
    found = _with_margins(found, basis, blocks.of_rows(basis.blocks, found), family=1)
    return found.assign(low=found["mean"] - found.margin, high=found["mean"] + found.margin)


def paired(
    table: pd.DataFrame, basis: Basis, baseline: str | None = None, family: int | None = None
) -> pd.DataFrame:
    """Each cell less the baseline, copy by copy, with the intervals of `family` holding at once.

    By default each interval for other periods stands alone. The others, which are far narrower,
    hold for all the groups of one grouping at once.
    """
    (whose, values), cells = _split(table), list(table.cell.unique())
    baseline = cells[0] if baseline is None else baseline
    if baseline not in cells:
        raise InputError(f"baseline={baseline} is not a cell. {suggest(baseline, cells)}")
    rows = whose.assign(row=whose.index)
    firsts = rows[rows.cell == baseline].drop(columns="cell").rename(columns={"row": "first_row"})
    pairs = rows[rows.cell != baseline].merge(firsts)
    after, before = (values.loc[own].set_axis(pairs.index) for own in (pairs.row, pairs.first_row))
    found = _over_replicates(pairs[list(whose)], after - before, before=before, after=after)
    found = found.dropna(subset="mean", ignore_index=True).rename(columns={"mean": "difference"})
    found = found[["cell", *WHAT_OF, "before", "after", "difference", "spread", "replicates"]]
    if family is None and basis.interval != PERIOD:
        family = found.groupby(["cell", "by", "metric"]).group.transform("size")
    left_out = blocks.of_rows(basis.blocks, found, less=baseline)
    found = _with_margins(found, basis, left_out, 1 if family is None else family)
    found.insert(1, "baseline", baseline)
    return found.drop(columns="spread").assign(
        low=found.difference - found.margin,
        high=found.difference + found.margin,
        detectable=found.difference.abs() > found.margin,
    )


def all_paired(tables: Tables, baseline: str | None = None) -> pd.DataFrame:
    """The differences of the totals, and then those of the groups."""
    baseline = baseline or tables.results.cell.iloc[0]
    has_groups = tables.groups is not None and baseline in set(tables.groups.cell)
    parts = (tables.results, tables.groups) if has_groups else (tables.results,)
    return pd.concat([paired(part, tables.basis, baseline) for part in parts], ignore_index=True)


def _with_margins(
    found: pd.DataFrame, basis: Basis, left_out: pd.DataFrame | None, family: Any
) -> pd.DataFrame:
    """Add each row's `margin`, and the name of its `interval`: timing, where blocks say nothing."""
    half_width, interval = margin(found.spread, found.replicates, family), basis.interval
    if left_out is not None:
        error = _jackknife_error(left_out[blocks.COLUMNS].to_numpy())
        if "difference" in found:
            passing = _passing_error(left_out[blocks.COLUMNS].to_numpy())
            error = np.where(found.metric.isin(_WORK_DONE), np.minimum(error, passing), error)
        error = np.maximum(error, (found.spread / np.sqrt(found.replicates)).fillna(0))
        known = left_out.blocks.notna()
        half_width = half_width.mask(known, _students_t(left_out.blocks, family) * error)
        interval = np.where(known, PERIOD, TIMING)  # type: ignore[assignment]
    found = found.assign(interval=interval)
    found.insert(list(found).index("replicates"), "margin", half_width)
    return found


def _jackknife_error(left_out: Any) -> Any:
    """The standard error of each row's value, from its values without each block.

    A busy spell can outlast a block, and neighbours then agree too well. So the error is at least
    that of overlapping batches of two, which is the same on average if blocks are independent.
    """
    gaps = (BLOCKS - 1) * (left_out - left_out.mean(axis=1, keepdims=True))
    singly = (gaps**2).sum(axis=1) / (BLOCKS * (BLOCKS - 1))
    pairs = (gaps[:, 1:] + gaps[:, :-1]) / 2
    in_pairs = 2 * (pairs**2).sum(axis=1) / ((BLOCKS - 1) * (BLOCKS - 2))
    return np.sqrt(np.maximum(singly, in_pairs))


def _passing_error(left_out: Any) -> Any:
    """The standard error of a difference in work done, if one policy merely does it earlier.

    The lead then rises and falls without growing, and the difference is the lead at the span's end
    less that at its start. The jackknife would count each rise and its fall as separate chances.
    """
    by_block = left_out.sum(axis=1, keepdims=True) - (BLOCKS - 1) * left_out
    lead = np.pad(by_block.cumsum(axis=1) / BLOCKS, ((0, 0), (1, 0)))
    return np.sqrt(2) * lead.std(axis=1, ddof=1)
