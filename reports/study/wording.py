"""Results as words. A function that names a direction raises if the result does not show it."""

import pandas as pd

from reports.study import results
from reports.study.experiments import AI2, LONESTAR, VENUS
from sim.analysis.robustness import FLIPS, VANISHES
from sim.report import numbers

SITE_NAMES = {VENUS: "Venus", LONESTAR: "Lonestar6", AI2: "`trace=ai2`"}
CELL_NAMES = {
    "before": "Before",
    "submit_order": "Submit order",
    "shortest_limit": "Shortest limit first",
    "no_preemption": "Budgets, no preemption",
    "fair_tree": "Slurm Fair Tree",
    "kueue": "Kueue",
    "fair_share": "Budgets",
    "fair_share_plus": "Extended budgets",
}
NO_RESUMING = "a quarter of the jobs cannot resume"
CONTROLS = ("submit_order", "shortest_limit", "no_preemption")
METRIC_NAMES = {
    "wait_mean_s": "Mean wait",
    "wait_p90_s": "p90 wait",
    "wait_gpu_weighted_s": "Wait by GPU time",
    "fairness_worst": "Worst team",
    "lost_share": "Lost work",
}


class OutdatedClaimError(Exception):
    """The page says something that the results no longer support."""


def claim(is_true: object, about: object = "") -> str:
    if not is_true:
        raise OutdatedClaimError(f"Rewrite a sentence of page.md.jinja.\n{about}")
    return ""


def level(row: pd.Series, side: str = "after") -> str:
    text = numbers.shown(row.metric)(row[side])
    return "<0.1%" if text == "0.0%" and row[side] > 0 else text


def change(row: pd.Series) -> str:
    return numbers.interval(row.metric, row.change, row.margin, change=True)


def marked(row: pd.Series) -> str:
    """The change, in bold if it is clear."""
    return f"**{change(row)}**" if row.clear else change(row)


def from_to(row: pd.Series) -> str:
    return f"from {level(row, 'before')} to {level(row)}"


def rises(row: pd.Series) -> pd.Series:
    claim(row.clear and row.change > 0, row)
    return row


def falls(row: pd.Series) -> pd.Series:
    claim(row.clear and row.change < 0, row)
    return row


def unclear(row: pd.Series) -> pd.Series:
    claim(not row.clear, row)
    return row


def up(row: pd.Series) -> str:
    return from_to(rises(row))


def down(row: pd.Series) -> str:
    return from_to(falls(row))


def fall_in_percent(row: pd.Series) -> str:
    return f"{-falls(row).change / row.before:.0%}"


def variants(row: pd.Series) -> pd.DataFrame:
    """The same change under each other assumption that made a difference to either side."""
    names = {name: row[name] for name in ("baseline", "cell", "metric")}
    found = results.rows(f"sensitivity_{row.baseline}", row.site, variant="*", **names)
    levels = found[["before", "after"]]
    is_as_usual = levels.isin(levels[found.variant == ""].to_dict("list")).all(axis=1)
    return found[~is_as_usual]


def under(variant: str, row: pd.Series) -> pd.Series:
    """The same change under that other assumption."""
    names = (row.site, row.cell, row.metric, row.baseline)
    return results.one(f"sensitivity_{row.baseline}", *names, variant=variant)


def overturning(row: pd.Series) -> list[str]:
    """The variants under which the change vanishes, or goes the other way."""
    others = variants(row)
    is_gone = others.outcome.isin([VANISHES, FLIPS]) | (others.change * row.change <= 0)
    return list(others.variant[is_gone])


def lasts(row: pd.Series, *unless: str) -> pd.Series:
    """Claim that a change is clear, and holds on every seed and under every variant but these."""
    claim(row.clear and row.least * row.change > 0 and row.most * row.change > 0, row)
    claim(len(variants(row)) and overturning(row) == list(unless), variants(row))
    return row
