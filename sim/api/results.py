"""Intervals and runs from the tables that `compare` and `sweep` return."""

import pandas as pd

from sim.analysis import carried, findings, intervals, seeds
from sim.api import carried_runs, several_traces
from sim.model.errors import InputError, some_of
from sim.store.run import Run
from sim.store.study import Tables, split_seed

_GROUP = ["by", "group"]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Each cell's mean of every metric, with a 95% interval, and what that `interval` covers.

    `table` is the results of `compare` or `sweep`, in total or by group. To tell whether two cells
    differ, use `differences`: their own intervals may overlap although they do.
    """
    return several_traces.within_each(checked(table, "summary"), _summary)


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    rows, _, basis = prepared(table)
    found = intervals.levels(rows, basis)
    names = ["cell", *_group_of(table), "metric", "mean", "margin", "replicates", "low", "high"]
    return found[[*names, "interval"]]


def differences(table: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """Each cell less the baseline, with a 95% interval, and what that `interval` covers.

    `table` is the results of `compare` or `sweep`, in total or by group. The baseline is by default
    the first cell. With `seed` in the grid, each setting is paired with the baseline seed by seed.
    Of several traces, each is compared only with itself.
    """
    table = checked(table, "differences")
    return several_traces.within_each(table, lambda own: _differences(own, baseline))


def _differences(table: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    rows, _, basis = prepared(table)
    if baseline is not None and seeds.are_paired(table.cell.unique()):
        baseline = split_seed(baseline)[0]
    found = findings.with_large_but_uncertain(intervals.paired(rows, basis, baseline))
    found["interval"] = found.pop("interval")
    return found if _group_of(table) else found.drop(columns=_GROUP)


def runs(table: pd.DataFrame, replicate: int | None = None) -> dict[str, Run]:
    """One replicate's `Run` for each cell of the table, by label; by default, its first.

    `table` is the results of `compare` or `sweep`, or some of their rows. Runs are read from `out`
    if there was one. Otherwise those that were not kept are replayed, and checked against it.
    """
    found, parts = dict[str, Run](), several_traces.split(checked(table, "runs"))
    for trace, rows in parts.items():
        with several_traces.blamed_on(trace):
            present = rows.replicate.unique().tolist()
            number = present[0] if replicate is None else replicate
            if number not in present:
                listed = some_of(map(str, present))
                raise InputError(f"The table has no replicate {number!r}. It has {listed}.")
            own = carried_runs.find(rows[rows.replicate == number], int(number))
        found |= {cell + f" trace={trace}" * (len(parts) > 1): run for cell, run in own.items()}
    return found


def _group_of(table: pd.DataFrame) -> list[str]:
    return _GROUP if set(_GROUP) <= set(table) else []


def checked(table: pd.DataFrame, caller: str) -> pd.DataFrame:
    if not (isinstance(table, pd.DataFrame) and {"cell", "replicate"} <= set(table) and len(table)):
        raise InputError(f"{caller} needs the table that compare or sweep returns.")
    return table


def prepared(table: pd.DataFrame) -> Tables:
    """One trace's table with the basis of its intervals, and its cells paired by seed."""
    if table.duplicated(["cell", "replicate", *_group_of(table)]).any():
        raise InputError("The table has a cell's replicate twice, so it cannot be paired.")
    plain, basis = carried.detached(table)
    return seeds.paired_tables(Tables(plain, None, basis))
