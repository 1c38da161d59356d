"""The report's figures, as matplotlib figures. docs/reports.md describes each.

Each function takes a `Run`, a list of them, or a mapping from labels to them.
"""

from collections.abc import Callable, Mapping, Sequence

from matplotlib.figure import Figure

from sim.model import keys
from sim.model.errors import InputError
from sim.report.figures import breakdowns, over_time, style
from sim.report.figures import waits as wait_figures
from sim.report.report_data import MOST_RUNS_DRAWN, ReportData
from sim.store.run import Run

__all__ = [
    "budgets",
    "budgets_over_time",
    "causes",
    "fragmentation",
    "gpu_hours",
    "load",
    "nodes",
    "waits",
    "waits_by_cause",
    "waits_by_kind",
    "waits_by_size",
    "waits_by_team",
]

_Runs = Run | Sequence[Run] | Mapping[str, Run]


def waits(runs: _Runs) -> Figure:
    """The share of jobs that wait longer than any given time."""
    return _draw(runs, wait_figures.overall)


def waits_by_size(runs: _Runs) -> Figure:
    """The median, p90, p99 and mean wait of each size of job."""
    return _draw(runs, wait_figures.by_group, "size")


def waits_by_team(runs: _Runs) -> Figure:
    """The median, p90, p99 and mean wait of the 20 teams that asked for the most GPU time."""
    return _draw(runs, wait_figures.by_group, "team")


def waits_by_kind(runs: _Runs) -> Figure:
    """The median, p90, p99 and mean wait of batch and interactive jobs."""
    return _draw(runs, wait_figures.by_group, "kind")


def waits_by_cause(runs: _Runs) -> Figure:
    """The median, p90, p99 and mean of the time that each cause cost the jobs that met it."""
    return _draw(runs, wait_figures.by_group, "cause", simulated=True)


def causes(runs: _Runs, by: str = "size") -> Figure:
    """Each cause's share of queued GPU time, by `size`, `team` or `kind`."""
    by = keys.choice("by", by, ("size", "team", "kind"))
    return _draw(runs, breakdowns.causes, by, simulated=True)


def load(runs: _Runs) -> Figure:
    """GPUs in use, demand and any outages, over time."""
    return _draw(runs, over_time.load)


def fragmentation(runs: _Runs) -> Figure:
    """Free and reclaimable GPUs against the largest job that could start, over time."""
    return _draw(runs, over_time.fragmentation, simulated=True)


def budgets(runs: _Runs) -> Figure:
    """Used against granted GPU-hours, down the tree of accounts."""
    return _draw(runs, breakdowns.budgets)


def budgets_over_time(runs: _Runs) -> Figure:
    """The 8 largest teams' use, demand and grant, with borrowing and bursts."""
    return _draw(runs, over_time.budgets_over_time)


def gpu_hours(runs: _Runs) -> Figure:
    """Where the cluster's GPU-hours went."""
    return _draw(runs, breakdowns.gpu_hours, simulated=True)


def nodes(runs: _Runs) -> Figure:
    """Which team held each node, over time."""
    return _draw(runs, over_time.nodes, simulated=True)


def _draw(runs: _Runs, draw: Callable[..., Figure], *more: str, simulated: bool = False) -> Figure:
    report = ReportData(_labelled(runs))
    if simulated and not report.simulated:
        raise InputError(
            "Recorded history does not say why jobs waited, where they ran or what they lost."
        )
    with style.house_style():
        return draw(report, *more)


def _labelled(runs: _Runs) -> dict[str, Run]:
    listed = list(runs.values()) if isinstance(runs, Mapping) else runs
    listed = listed if isinstance(listed, Sequence) else [listed]
    if not listed or not all(isinstance(run, Run) for run in listed):
        raise InputError("A figure takes runs from simulate or load_run: one, a list or a mapping.")
    if len(listed) > MOST_RUNS_DRAWN:
        raise InputError(f"A figure takes up to {MOST_RUNS_DRAWN} runs, not {len(listed)}.")
    labels = map(str, runs) if isinstance(runs, Mapping) else (run.info["policy"] for run in listed)
    labelled = dict(zip(labels, listed, strict=True))
    if len(labelled) < len(listed):
        raise InputError('Two runs have the same name. Label them: {"short": ..., "long": ...}.')
    return labelled
