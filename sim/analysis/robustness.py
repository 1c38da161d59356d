"""Which of a comparison's conclusions hold under other assumptions, and which do not."""

import pandas as pd

from sim.analysis import findings
from sim.analysis.findings import BETTER, WORSE
from sim.store.study import WHAT_OF

HOLDS, FADES, APPEARS, FLIPS = "holds", "fades", "appears", "flips"
_WEIGHTS = {HOLDS: 0, FADES: 1, APPEARS: 10, FLIPS: 100}


def outcomes(changes: pd.DataFrame, sensitivity: pd.DataFrame) -> pd.DataFrame:
    """The variants' rows for these graded changes, each with an `outcome`.

    A clear change `flips` if it becomes material the other way, and `fades` if it is no longer
    clear. Any other `flips` too if it was material and is now clear the other way, and otherwise
    `appears` if it becomes clear.
    """
    was = changes[["cell", *WHAT_OF, "before", "after", "finding"]]
    both = findings.graded(sensitivity).merge(was, on=["cell", *WHAT_OF], suffixes=("", "_was"))
    return both.assign(outcome=list(map(_outcome, (row for _, row in both.iterrows()))))


def _outcome(row: pd.Series) -> str:
    was_clear, is_clear = (own in (BETTER, WORSE) for own in (row.finding_was, row.finding))
    is_reversed = (
        row.difference * (row.after_was - row.before_was) < 0
        and findings.is_material(row.metric, row.before, row.after)
        and findings.is_material(row.metric, row.before_was, row.after_was)
    )
    if is_reversed and (was_clear or is_clear):
        return FLIPS
    return HOLDS if was_clear == is_clear else FADES if was_clear else APPEARS


def most_telling_first(found: pd.DataFrame) -> pd.DataFrame:
    """The outcomes other than `holds`: those of the assumption that changes most come first."""
    weight = found.outcome.map(_WEIGHTS)
    ranked = found.assign(total=weight.groupby(found.assumption).transform("sum"), weight=weight)
    ranked = ranked[weight > 0].sort_values(["total", "weight"], ascending=False, kind="stable")
    return ranked.drop(columns=["total", "weight"])
