"""Figures for a paper, as matplotlib figures. docs/reference/reports.md describes each.

Most take a `Run`, a list of them, or a mapping from labels to them. `differences`, `means` and
`heat_map` take the results of `compare` or `sweep`. `width` is in inches: by default, one column.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

import pandas as pd
from matplotlib.figure import Figure

from sim.api import drawn_results
from sim.model import keys
from sim.model.errors import InputError
from sim.report.figures import breakdowns, over_time, paper, style
from sim.report.figures import waits as wait_figures
from sim.report.report_data import ReportData
from sim.store.run import Run

__all__ = [
    "budgets",
    "budgets_over_time",
    "causes",
    "completion_times",
    "differences",
    "fragmentation",
    "gpu_hours",
    "heat_map",
    "load",
    "means",
    "nodes",
    "waits",
    "waits_by_cause",
    "waits_by_kind",
    "waits_by_size",
    "waits_by_team",
]

_Runs = Run | Sequence[Run] | Mapping[str, Run]
_COLUMN, _NARROWEST = style.COLUMN, 3


def differences(
    results: pd.DataFrame,
    metric: str | None = None,
    baseline: str | None = None,
    *,
    width: float = _COLUMN,
) -> Figure:
    """Each cell less the baseline, with its 95% interval. Each trace and group has a panel.

    `metric` is by default a sweep's objective, or else `jct_mean_s`.
    """
    with _on_paper(width):
        return paper.fit(drawn_results.interval_plot(results, metric, baseline, paired=True))


def means(results: pd.DataFrame, metric: str | None = None, *, width: float = _COLUMN) -> Figure:
    """Each cell's mean, with its 95% interval. Cells may differ though their intervals overlap."""
    with _on_paper(width):
        return paper.fit(drawn_results.interval_plot(results, metric, None, paired=False))


def heat_map(
    results: pd.DataFrame,
    metric: str | None = None,
    *,
    x: str | None = None,
    width: float = _COLUMN,
) -> Figure:
    """A metric over the one or two keys in which the rows vary. `x` is the key that goes across."""
    with _on_paper(width):
        return paper.fit(drawn_results.heat_map(results, metric, x))


def completion_times(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The share of jobs that complete within any given time: the CDF of job completion time."""
    return _draw(runs, width, wait_figures.completion_times)


def waits(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The share of jobs that wait longer than any given time."""
    return _draw(runs, width, wait_figures.overall)


def waits_by_size(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The median, p90, p99 and mean wait of each size of job."""
    return _draw(runs, width, wait_figures.by_group, "size")


def waits_by_team(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The median, p90, p99 and mean wait of the teams that asked for the most GPU time."""
    return _draw(runs, width, wait_figures.by_group, "team")


def waits_by_kind(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The median, p90, p99 and mean wait of batch and interactive jobs."""
    return _draw(runs, width, wait_figures.by_group, "kind")


def waits_by_cause(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The median, p90, p99 and mean of the time that each cause cost the jobs that met it."""
    return _draw(runs, width, wait_figures.by_group, "cause", simulated=True)


def causes(runs: _Runs, by: str = "size", *, width: float = _COLUMN) -> Figure:
    """Each cause's share of queued GPU time, by `size`, `team` or `kind`."""
    by = keys.choice("by", by, ("size", "team", "kind"))
    return _draw(runs, width, breakdowns.causes, by, simulated=True)


def load(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """GPUs in use, demand and any outages, over time."""
    return _draw(runs, width, over_time.load)


def fragmentation(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """Free and reclaimable GPUs against the largest job that could start, over time."""
    return _draw(runs, width, over_time.fragmentation, simulated=True)


def budgets(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """Used against granted GPU-hours, down the tree of accounts."""
    return _draw(runs, width, breakdowns.budgets)


def budgets_over_time(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """The largest teams' use, demand and grant, with borrowing and bursts."""
    return _draw(runs, width, over_time.budgets_over_time)


def gpu_hours(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """Where the cluster's GPU-hours went."""
    return _draw(runs, width, breakdowns.gpu_hours, simulated=True)


def nodes(runs: _Runs, *, width: float = _COLUMN) -> Figure:
    """Which team held each node, over time."""
    return _draw(runs, width, over_time.nodes, simulated=True)


def _on_paper(width: float) -> AbstractContextManager[None]:
    return style.house_style(keys.number("width, in inches,", width, _NARROWEST))


def _draw(
    runs: _Runs, width: float, draw: Callable[..., Figure], *more: str, simulated: bool = False
) -> Figure:
    with _on_paper(width):
        report = ReportData(_labelled(runs))
        if simulated and not report.simulated:
            raise InputError(
                "Recorded history does not say why jobs waited, where they ran or what they lost."
            )
        return paper.fit(draw(report, *more))


def _labelled(runs: _Runs) -> dict[str, Run]:
    listed = list(runs.values()) if isinstance(runs, Mapping) else runs
    listed = listed if isinstance(listed, Sequence) else [listed]
    if not listed or not all(isinstance(run, Run) for run in listed):
        raise InputError(
            "This figure takes runs: one, a list or a mapping. sim.runs gives those of a table."
        )
    if len(listed) > style.MOST_ON_PAPER:
        raise InputError(f"A figure takes up to {style.MOST_ON_PAPER} runs, not {len(listed)}.")
    labels = map(str, runs) if isinstance(runs, Mapping) else (run.info["policy"] for run in listed)
    labelled = dict(zip(labels, listed, strict=True))
    if len(labelled) < len(listed):
        raise InputError('Two runs have the same name. Label them: {"short": ..., "long": ...}.')
    return {brief: labelled[label] for label, brief in paper.brief(list(labelled)).items()}
