"""Which of a comparison's conclusions hold under other assumptions, and which do not."""

from typing import Any

import pandas as pd

from sim.analysis import findings
from sim.analysis.findings import BETTER, GAINS, HARMS, WORSE
from sim.store.study import WHAT_OF

HOLDS, VANISHES, APPEARS, FLIPS = "holds", "vanishes", "appears", "flips"
_WEIGHTS = {HOLDS: 0, APPEARS: 1, VANISHES: 3, FLIPS: 10}
_REMNANT = 0.25
"""A change has vanished if less than this part of it is left, and that is not detectable."""


def outcomes(changes: pd.DataFrame, sensitivity: pd.DataFrame) -> pd.DataFrame:
    """The variants' rows for these graded changes, each with an `outcome`.

    That goes by the size of a change. One that merely crosses the edge of its interval `holds`,
    since chance alone does that.
    """
    was = changes[["cell", *WHAT_OF, "before", "after", "difference", "finding"]]
    both = findings.graded(sensitivity).merge(was, on=["cell", *WHAT_OF], suffixes=("", "_was"))
    return both.assign(outcome=list(map(_outcome, both.itertuples())))


def _outcome(row: Any) -> str:
    was_material = findings.is_material(row.metric, row.before_was, row.after_was)
    is_material = findings.is_material(row.metric, row.before, row.after)
    was_found, is_found = (own in (*GAINS, *HARMS) for own in (row.finding_was, row.finding))
    if not was_material:
        return APPEARS if row.finding in (BETTER, WORSE) else HOLDS
    left = row.difference / row.difference_was
    if left < 0 and is_material and (was_found or is_found):
        return FLIPS
    is_gone = left < _REMNANT and row.finding not in (BETTER, WORSE)
    if was_found:
        return VANISHES if is_gone else HOLDS
    return APPEARS if row.finding in (BETTER, WORSE) else HOLDS


def most_telling_first(found: pd.DataFrame) -> pd.DataFrame:
    """The outcomes other than `holds`: those of the assumption that changes most come first."""
    weight = found.outcome.map(_WEIGHTS) * (1 + 3 * found.finding_was.isin([BETTER, WORSE]))
    ranked = found.assign(total=weight.groupby(found.assumption).transform("sum"), weight=weight)
    ranked = ranked[weight > 0].sort_values(["total", "weight"], ascending=False, kind="stable")
    return ranked.drop(columns=["total", "weight"])
