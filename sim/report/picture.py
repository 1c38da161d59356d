"""The first page's picture: each group's average wait before and after, on one scale.

It is laid out here and drawn by a template, so that it fits a phone and costs no time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from sim.analysis.findings import BETTER, GAINS, HARMS, WORSE
from sim.analysis.run_data import SIZES
from sim.model.units import DAY, HOUR, MINUTE, WEEK
from sim.report import names
from sim.report.comparison import Comparison

_MOST = {"size": 7, "qos": 3, "partition": 3, "gpu_type": 2, "kind": 2, "team": 6}
_MOST_ROWS = 14
_TICKS = {
    1: "1 s",
    10: "10 s",
    MINUTE: "1 min",
    10 * MINUTE: "10 min",
    HOUR: "1 h",
    6 * HOUR: "6 h",
    DAY: "1 d",
    WEEK: "7 d",
    50 * DAY: "50 d",
    500 * DAY: "500 d",
}
_MOST_TICKS = 5


class Row(NamedTuple):
    by: str
    group: str
    before_s: float
    after_s: float
    text: str
    tone: str
    """`gain`, `loss` or `level`."""
    is_clear: bool


class Picture:
    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        waits = [wait for row in rows for wait in (row.before_s, row.after_s)]
        longest = max([10, *waits])
        ticks = [tick for tick in _TICKS if tick <= longest][-_MOST_TICKS:]
        self._least, self._most = ticks[0], 1.3 * longest
        self.ticks = [(self.place(tick), _TICKS[tick]) for tick in ticks]
        if min(waits, default=0) < self._least:
            self.ticks[0] = (self.ticks[0][0], f"≤{self.ticks[0][1]}")

    def place(self, wait_s: float) -> float:
        """Percent of the width, on a logarithmic scale."""
        ratio = math.log(max(wait_s, self._least) / self._least, self._most / self._least)
        return round(3 + 94 * ratio, 1)

    @property
    def sections(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            found.setdefault(names.capital(names.NOUNS[row.by]), []).append(row)
        return found


def tone(finding: str) -> str:
    return "gain" if finding in GAINS else "loss" if finding in HARMS else "level"


def of_study(found: Comparison) -> Picture:
    """Every size, and of each other grouping the groups that change most, or that wait longest."""
    waits = group_waits(found)
    kept = {by: most_telling(waits[waits.by == by], most) for by, most in _MOST.items()}
    for by in ("gpu_type", "partition", "kind"):  # which give way to teams, unless they pay
        if sum(map(len, kept.values())) > _MOST_ROWS and not kept[by].finding.isin(HARMS).any():
            del kept[by]
    kept["team"] = most_telling(
        kept["team"], max(3, _MOST_ROWS - sum(map(len, kept.values())) + len(kept["team"]))
    )
    kept["size"] = kept["size"].sort_values(
        "group", key=lambda own: own.map(list(SIZES.values()).index)
    )
    return of_rows(found, pd.concat(kept.values()))


def group_waits(found: Comparison) -> pd.DataFrame:
    """The groups' changes in mean wait. For a lone cell, its waits stand before and after."""
    if found.featured:
        return found.group_waits
    rows = [
        (by, group, metric, mean, mean, 0.0, "")
        for (_, by, group, metric), (mean, _) in found.levels.items()
        if metric == "wait_mean_s" and mean >= 0
    ]
    table = pd.DataFrame(
        rows, columns=["by", "group", "metric", "before", "after", "difference", "finding"]
    )
    return table[table.groupby("by").group.transform("size") > 1]


def most_telling(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Those who pay and those who gain take turns, the clear ones first. Gains end up on top."""
    weight = rows.finding.isin([BETTER, WORSE]) * 1 + rows.finding.isin([*GAINS, *HARMS])
    rows = rows.assign(weight=weight, size=rows.difference.abs(), pays=rows.difference > 0)
    rows = rows.sort_values(["weight", "size", "after"], ascending=False, kind="stable")
    rows = rows.assign(turn=rows.groupby("pays").cumcount(), matters=rows.weight > 0)
    kept = rows.sort_values(
        ["matters", "turn", "pays"], ascending=[False, True, False], kind="stable"
    )
    return kept.head(most).sort_values("difference", kind="stable")


def of_rows(found: Comparison, changes: pd.DataFrame) -> Picture:
    def text(row: pd.Series) -> str:
        if found.featured:
            return " → ".join(found.before_and_after(row))
        return found.shown(found.baseline, (row.by, row.group, row.metric))

    return Picture(
        [
            Row(
                row.by,
                row.group,
                row.before,
                row.after,
                text(row),
                tone(row.finding),
                row.finding in (BETTER, WORSE),
            )
            for _, row in changes.iterrows()
        ]
    )
