"""Intervals from the tables that `compare` and `sweep` return."""

import pandas as pd

from sim.analysis import carried, findings, intervals, seeds
from sim.model.errors import InputError
from sim.store.study import Tables, split_seed

_GROUP = ["by", "group"]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell's mean of every metric, with a 95% interval, and what that `interval` covers.

    `table` is the results of `compare` or `sweep`, in total or by group. To tell whether two cells
    differ, use `differences`: their own intervals may overlap although they do.
    """
    rows, _, basis = _prepared(table, "summary")
    found = intervals.levels(rows, basis)
    names = ["cell", *_group_of(table), "metric", "mean", "margin", "replicates", "low", "high"]
    return found[[*names, "interval"]]


def differences(table: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """Each cell less the baseline, with a 95% interval, and what that `interval` covers.

    `table` is the results of `compare` or `sweep`, in total or by group. The baseline is by default
    the first cell. With `seed` in the grid, each setting is paired with the baseline seed by seed.
    """
    rows, _, basis = _prepared(table, "differences")
    if baseline is not None and seeds.are_paired(table.cell.unique()):
        baseline = split_seed(baseline)[0]
    found = findings.with_large_but_uncertain(intervals.paired(rows, basis, baseline))
    found["interval"] = found.pop("interval")
    return found if _group_of(table) else found.drop(columns=_GROUP)


def _group_of(table: pd.DataFrame) -> list[str]:
    return _GROUP if set(_GROUP) <= set(table) else []


def _prepared(table: pd.DataFrame, caller: str) -> Tables:
    if not (isinstance(table, pd.DataFrame) and {"cell", "replicate"} <= set(table) and len(table)):
        raise InputError(f"{caller} needs the table that compare or sweep returns.")
    if table.duplicated(["cell", "replicate", *_group_of(table)]).any():
        raise InputError("The table has a cell's replicate twice, so it cannot be paired.")
    plain, basis = carried.detached(table)
    return seeds.paired_tables(Tables(plain, None, basis))
