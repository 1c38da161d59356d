"""The tables of Ai2's regimes and of `fair_share_plus`."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from reports.budgets.experiments import RULES, VENUS
from reports.pages import markdown
from sim.analysis import intervals
from sim.report import numbers

Results = Mapping[str, pd.DataFrame]

_OF_AI2 = {  # a measure's title, and what Ai2 reported before and after
    "utilization": ("Occupancy", "98%", "98%"),
    "demand_mean": ("Demand, over capacity", "2 to 3", "2 to 3"),
    "wait_p50_s": ("Median wait", "5 min", "24 s"),
    "wait_p90_s": ("p90 wait", "2.8 h", "1.8 h"),
    "debug_wait_p90_s": ("p90 wait of debug jobs", "2 h", "30 s"),
    "owed_delivered": ("Owed hours delivered", "", "98%"),
    "teams_served": ("Teams of 15 at 95% or more", "", "13"),
    "owed_delivered_worst": ("The worst team", "", "90%"),
    "unfunded_share": ("Unfunded share", "", "18%"),
    "repairs_needing_person": ("Repairs that need a person", "", "−74%"),
}
_TARGETS = {  # a measure's title, and the change that is aimed for
    "lost_share": ("Lost work", -0.35),
    "wait_largest_s": ("Wait, over 32 GPUs", -0.4),
    "wait_gpu_weighted_s": ("Wait by GPU time", -0.2),
    "wait_mean_s": ("Mean wait", 0),
}
_NO_WORSE = {
    "debug_wait_p90_s": "Debug p90",
    "goodput": "Goodput",
    "fairness_worst": "Worst team, used / entitled",
    "owed_delivered_worst": "Worst team, owed hours",
}
_PAYERS = {
    "wait_small_s": "Mean wait, 1 to 7 GPUs",
    "wait_small_long_s": "Of those, jobs of over an hour",
    "wait_node_s": "Mean wait, 8 GPUs",
    "wait_medium_s": "Mean wait, 9 to 32 GPUs",
    "wait_p90_s": "p90 wait",
    "preemptions": "Preemptions",
    "interactive_interrupted_share": "Sessions interrupted",
    "interactive_lost_gpu_hours": "GPU-hours of lost sessions",
}


def _mean(values: pd.Series) -> tuple[float, float]:
    return values.mean(), intervals.margin(values.std(), values.count())


def _level(table: pd.DataFrame, cell: str, metric: str) -> str:
    return numbers.interval(metric, *_mean(table.loc[cell][metric]))


def _change(table: pd.DataFrame, metric: str, before: str = "fair_share") -> str:
    """The level before, and the paired difference from it."""
    old, new = (table.loc[cell][metric] for cell in (before, "fair_share_plus"))
    if old.isna().all():
        return "n/a"
    change = numbers.interval(metric, *_mean(new - old), change=True)
    return f"{numbers.shown(metric)(old.mean())}: {change}"


def _relative(table: pd.DataFrame, cell: str, metric: str) -> tuple[float, float]:
    """The change in the mean over seeds, and its margin, as parts of `fair_share`'s mean."""
    old, new = (table.loc[name][metric] for name in ("fair_share", cell))
    ratio = new.mean() / old.mean()
    return ratio - 1, _mean(new - ratio * old)[1] / old.mean()


def _percent(change: float) -> str:
    return f"{change:+.0%}".replace("-", "−")


def regimes(table: pd.DataFrame) -> str:
    header = ["", "Ai2 before", "`ai2_old`", "Ai2 after", "`ai2_new`", "`ai2_plus`"]
    rows = []
    for metric, (title, before, after) in _OF_AI2.items():
        old, new, plus = (_level(table, f"ai2_{name}", metric) for name in ("old", "new", "plus"))
        rows.append([title, before, old, after, new, plus])
    return markdown(header, rows)


def targets(results: Results) -> str:
    def aimed(table: pd.DataFrame, metric: str, aim: float) -> str:
        change, margin = _relative(table, "fair_share_plus", metric)
        if math.isnan(change):
            return "n/a"
        old = numbers.shown(metric)(table.loc["fair_share"][metric].mean())
        return f"{old}: {_percent(change)} ± {100 * margin:.0f}" + " **missed**" * bool(
            change > aim
        )

    def rows() -> Iterator[list[str]]:
        most = (table.preemptions_max.groupby(level=0).max() for table in results.values())
        worst = (f"{own['fair_share']:.0f}, now {own['fair_share_plus']:.0f}" for own in most)
        yield ["Most evictions of one job, on any seed", "20", *worst]
        for metric, (title, aim) in _TARGETS.items():
            cells = (aimed(table, metric, aim) for table in results.values())
            yield [title, _percent(aim) if aim else "No worse", *cells]
        against = _change(results[VENUS], "wait_gpu_weighted_s", "fair_tree")
        yield ["By GPU time, against `fair_tree`", "No worse", against, *[""] * (len(results) - 1)]
        for metric, title in _NO_WORSE.items():
            yield [title, "No worse", *(_change(table, metric) for table in results.values())]

    return markdown(["", "Target", *results], rows(), labels=2)


def payers(results: Results) -> str:
    rows = (
        [title, *(_change(table, metric) for table in results.values())]
        for metric, title in _PAYERS.items()
    )
    return markdown(["", *results], rows)


def rules_alone(results: Results) -> str:
    """Each cell has one change for each workload. Bold ones' intervals leave out 0."""
    metrics = {"preemptions_max": "Most evictions"} | {
        m: title for m, (title, _) in _TARGETS.items()
    }

    def cell(rule: str, metric: str) -> Iterator[str]:
        for table in results.values():
            change, margin = _relative(table, rule, metric)
            text = _percent(change).removesuffix("%")
            yield f"**{text}**" if abs(change) > margin else text

    rows = ([f"`{rule}`", *(", ".join(cell(rule, name)) for name in metrics)] for rule in RULES)
    return markdown(["Rule", *metrics.values()], rows)
