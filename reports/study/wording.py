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
    return numbers.shown(row.metric)(row[side])


def change(row: pd.Series) -> str:
    return numbers.interval(row.metric, row.change, row.margin, change=True)


def marked(row: pd.Series) -> str:
    """The change, in bold if it is clear."""
    return f"**{change(row)}**" if row.clear else change(row)


def from_to(row: pd.Series) -> str:
    return f"from {level(row, 'before')} to {level(row)}"


def up(row: pd.Series) -> str:
    return claim(row.clear and row.change > 0, row) + from_to(row)


def down(row: pd.Series) -> str:
    return claim(row.clear and row.change < 0, row) + from_to(row)


def unclear(row: pd.Series) -> str:
    return claim(not row.clear, row) + change(row)


def relative(row: pd.Series) -> str:
    """The size of a clear change, as a part of the level before."""
    return claim(row.clear, row) + f"{abs(row.change) / row.before:.0%}"


def variants(row: pd.Series) -> pd.DataFrame:
    """The same change under each other assumption that was tried."""
    names = {name: row[name] for name in ("baseline", "cell", "metric")}
    found = results.rows(f"sensitivity_{row.baseline}", row.site, variant="*", **names)
    return found[found.variant != ""]


def overturning(row: pd.Series) -> pd.DataFrame:
    """The variants under which the change vanishes, or goes the other way."""
    others = variants(row)
    return others[others.outcome.isin([VANISHES, FLIPS]) | (others.change * row.change <= 0)]


def survives(*rows: pd.Series) -> str:
    """Claim that each change is clear, and keeps its sign on every seed and under every variant."""
    for row in rows:
        claim(row.clear and row.least * row.most > 0, row)
        claim(len(variants(row)) and overturning(row).empty, variants(row))
    return ""
