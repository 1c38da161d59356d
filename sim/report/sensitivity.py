"""The outcome of `sensitivity=true`, in sentences and tables."""

from typing import Any

import pandas as pd

from sim.analysis import robustness
from sim.analysis.findings import BETTER, WORSE
from sim.analysis.robustness import APPEARS, FLIPS, HOLDS, VANISHES
from sim.model.text import listed
from sim.report import names, numbers
from sim.report.comparison import Change, Comparison
from sim.store.study import WHAT_OF, Study

_MOST_NAMED = 2
_WORDS = {FLIPS: "Reverses", VANISHES: "Vanishes", APPEARS: "Appears"}


def _outcomes(found: Comparison, cell: str | None) -> pd.DataFrame:
    """How each headline fares under each variant; and each clear change for a class of job."""
    if found.study.sensitivity is None or cell is None:
        return pd.DataFrame(columns=["assumption", "variant", "outcome", "finding_was", *WHAT_OF])
    claims = [found.of_headlines(cell)]
    if cell == found.featured:
        waits = found.group_waits
        claims.append(waits[waits.finding.isin([BETTER, WORSE]) & ~waits.by.isin(["team", "user"])])
    return robustness.outcomes(pd.concat(claims).drop_duplicates(WHAT_OF), found.study.sensitivity)


def reversal_of(found: Comparison, change: Change) -> tuple[str, str] | None:
    """An assumption and its variant under which the change flips, if there is one."""
    rows = _outcomes(found, found.featured)
    rows = rows[(rows[WHAT_OF] == list(change.what)).all(axis=1) & (rows.outcome == FLIPS)]
    return (rows.assumption.iloc[0], rows.variant.iloc[0]) if len(rows) else None


def _subject(row: Any) -> str:
    return names.of_measure(row.by, row.group, row.metric)


def _arrow(metric: str, before: float, after: float, margin: float) -> str:
    texts = [numbers.rough(metric, value, margin) for value in (before, after)]
    return " → ".join(numbers.told_apart(metric, (before, after), texts))


def sentences(found: Comparison) -> list[str]:
    """What does not hold, what does, and which fact is worth finding out."""
    rows = _outcomes(found, found.featured)
    if rows.empty:
        return []
    changed = robustness.most_telling_first(rows)
    said = [
        f"If {row.variant}, {'a' if row.outcome == APPEARS else 'the'} change in "
        f"{_subject(row)} {_WORDS[row.outcome].lower()} "
        f"({_arrow(row.metric, row.before, row.after, row.margin)})."
        for row in changed.drop_duplicates("assumption").head(_MOST_NAMED).itertuples()
    ]
    claims = rows[rows.finding_was.isin([BETTER, WORSE])]
    firm = claims[
        (claims.outcome == HOLDS).groupby([claims[key] for key in WHAT_OF]).transform("all")
    ]
    tried = f"all {rows.variant.nunique()} other values of {listed(list(rows.assumption.unique()))}"
    each = [
        f"{_subject(row)} {'rises' if row.difference > 0 else 'falls'}"
        for row in firm.drop_duplicates(WHAT_OF).itertuples()
    ]
    if each:
        said.append(f"Under {tried}, {listed(each, most=3)}.")
    elif len(claims):
        said.append(f"No clear change holds under {tried}.")
    elif len(changed) and not rows.finding.isin([BETTER, WORSE]).any():
        said.append(f"Under {tried}, no change is clear either.")
    if len(changed):
        said.insert(0, f"Most worth finding out: the real {changed.assumption.iloc[0]}.")
    else:
        said.append(f"No conclusion changes under {tried}, so none needs finding out.")
    return said


def tables(found: Comparison) -> dict[str, pd.DataFrame]:
    """For each cell, a table of text: each conclusion, and the variants under which it changes."""
    each = {cell: _outcomes(found, cell) for cell in found.cells[1:]}
    return {cell: _table(rows) for cell, rows in each.items() if len(rows)}


def _table(rows: pd.DataFrame) -> pd.DataFrame:
    lines = {}
    for _, own in rows.groupby(WHAT_OF, sort=False):
        first = own.iloc[0]
        changes = [
            f"{_WORDS[row.outcome]} if {row.variant} "
            f"({_arrow(row.metric, row.before, row.after, row.margin)})."
            for row in robustness.most_telling_first(own).itertuples()
        ]
        was = _arrow(first.metric, first.before_was, first.after_was, float("nan"))
        notes = " ".join(changes) or "Holds throughout."
        lines[names.capital(_subject(first)[4:])] = [was, first.finding_was, notes]
    columns = ["As assumed", "Finding", "Under other values"]
    return pd.DataFrame(lines.values(), pd.Index(lines, name="Conclusion"), columns)


def for_python(study: Study) -> list[dict[str, Any]]:
    """A record for each conclusion under each variant."""
    assert study.sensitivity is not None
    found = Comparison.of(study)
    rows = pd.concat([_outcomes(found, cell) for cell in study.sensitivity.cell.unique()])
    columns = ["cell", "assumption", "setting", *WHAT_OF, "before", "after", "finding", "outcome"]
    return list(rows[columns].to_dict("records"))
