"""Metrics as people read them: names, units and intervals."""

import math
from collections.abc import Callable

from sim.analysis import directions
from sim.analysis.objectives import Measure
from sim.model.units import DAY, HOUR, MINUTE, human_time, time_unit
from sim.report import topics

HEADLINES = {
    "wait_mean_s": "Mean wait",
    "wait_p50_s": "Median wait",
    "wait_p90_s": "p90 wait",
    "wait_p99_s": "p99 wait",
    "wait_gpu_weighted_s": "Mean wait, by GPU time",
    "utilization": "Utilization",
    "goodput": "Goodput",
    "placement_share": "Lost to placement or hardware",
    "fragmentation": "Fragmentation",
    "queued_share_fragmentation": "Queued for fragmentation",
    "queued_share_protection": "Queued for protection",
    "fairness_worst": "Worst team, used / entitled",
    "preemptions": "Preemptions",
    "lost_gpu_hours": "Lost GPU-hours",
    "goodput_value": "Value of goodput",
    "lost_cost": "Cost of lost work",
    "jobs_abandoned": "Abandoned jobs",
    "offered_load": "Offered load",
    "backlog_growth_gpus_per_day": "Queue growth, GPUs a day",
}
"""The rows of the summary. One that the results lack is left out."""
_TITLES = (
    HEADLINES
    | topics.TITLES
    | {
        "lost_share": "Lost work, of capacity",
        "goodput_gpu_hours": "Goodput, GPU-hours",
        "fairness": "Used / entitled",
    }
)


def percent(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{round(value, 3) + 0.0:.1%}"


def whole(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    if 0 < abs(value) < 0.01:
        return "<0.01" if value > 0 else "0"
    return (f"{value:.2g}" if 0 < abs(value) < 10 else f"{value + 0.0:,.0f}").replace("-", "−")


def clock_unit(end_s: float) -> tuple[int, str]:
    """The unit of a time axis that is this long, in seconds and by name."""
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (0, "second"))
    return next((size or 1, name) for size, name in units if end_s >= 3 * size)


def moment(time_s: float, end_s: float) -> str:
    """A place on such an axis."""
    size, name = clock_unit(end_s)
    return f"{name} {time_s / size:,.1f}"


def _ratio(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.2f}"


def title(measure: Measure) -> str:
    name = _TITLES.get(measure.metric, measure.metric)
    return f"{name} ({measure.group})" if measure.by else name


def shown(metric: str) -> Callable[[float], str]:
    if directions.is_time(metric):
        return lambda seconds: human_time(seconds).replace("-", "−")
    return percent if directions.is_share(metric) else _ratio if metric == "offered_load" else whole


def unit_of(metric: str, value: float) -> tuple[float, str]:
    """The unit to show a value of this size in, and its size."""
    if directions.is_time(metric):
        return time_unit(0 if math.isnan(value) else value)
    return (0.01, "%") if directions.is_share(metric) else (1, "")


def exact(metric: str, value: float, *, change: bool = False) -> str:
    """Four figures, for a value that is held against a limit."""
    if math.isnan(value):
        return "n/a"
    size, unit = unit_of(metric, value)
    amount = f"{float(f'{value / size:.4g}'):{'+' * change},.10g}"
    return _with_unit(amount, unit, change=change)


def interval(metric: str, mean: float, margin: float, *, change: bool = False) -> str:
    """Both numbers in one unit, to the place where the margin begins."""
    if math.isnan(mean):
        return "n/a"
    size, unit = unit_of(metric, max(abs(mean), margin))
    sign = "+" * change
    if not margin > 1e-9 * abs(mean):
        places = 0 if abs(mean / size) >= (100 if unit == "%" else 10) or not mean else 1
        amount = f"{mean / size:{sign},.{places + (0 < abs(mean / size) < 1)}f}"
        return _with_unit(amount + " ± 0" * bool(change and margin >= 0), unit, change=change)
    least = 10 if change else 2  # a difference gets two figures, so that its verdict is evident
    places = next((n for n in range(3) if margin / size >= least * 10**-n), 2)
    if change and 0 < abs(mean) - margin < 2 * size / 10**places:
        places += 1  # or rounding might show an interval that includes 0
    bound = math.ceil(margin / size * 10**places - 1e-9) / 10**places
    middle = round(mean / size, places) + 0.0
    return _with_unit(f"{middle:{sign},.{places}f} ± {bound:,.{places}f}", unit, change=change)


def difference(metric: str, mean: float, margin: float, *, brief: bool = False) -> str:
    """Without replicates there is no margin, and so no verdict."""
    if not abs(mean) <= margin:
        return interval(metric, mean, margin, change=True)
    detail = f" ({interval(metric, mean, margin, change=True)})" if margin else ""
    return "none" if brief else f"none detectable{detail}"


def _with_unit(amount: str, unit: str, *, change: bool) -> str:
    suffix = unit if unit == "%" and not change else f" {unit.replace('%', 'pt')}"
    return (amount.replace("-", "−") + suffix).rstrip()
