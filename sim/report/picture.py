"""The first page's picture: each group's average wait before and after, on one scale.

It is laid out here and drawn by a template, so that it fits a phone and costs no time.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from sim.analysis.findings import BETTER, GAINS, HARMS, WORSE
from sim.analysis.run_data import SIZES
from sim.model.units import DAY, HOUR, MINUTE, WEEK
from sim.report import names
from sim.report.comparison import Change, Comparison, as_changes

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
    waits, sizes = group_waits(found), list(SIZES.values())
    kept = {
        by: most_telling([row for row in waits if row.by == by], most) for by, most in _MOST.items()
    }
    for by in ("gpu_type", "partition", "kind"):  # which give way to teams, unless they pay
        if sum(map(len, kept.values())) > _MOST_ROWS and not any(
            row.finding in HARMS for row in kept[by]
        ):
            del kept[by]
    teams = kept.pop("team")
    kept["team"] = most_telling(teams, max(3, _MOST_ROWS - sum(map(len, kept.values()))))
    kept["size"].sort(key=lambda row: sizes.index(row.group))
    return of_rows(found, [row for own in kept.values() for row in own])


def group_waits(found: Comparison) -> list[Change]:
    """The groups' changes in mean wait. For a lone cell, its waits stand before and after."""
    if found.featured:
        return as_changes(found.group_waits)
    rows = [
        Change(cell, by, group, metric, mean, mean, 0, math.nan, False, "")
        for (cell, by, group, metric), (mean, _) in found.levels.items()
        if metric == "wait_mean_s" and mean >= 0
    ]
    sizes = Counter(row.by for row in rows)
    return [row for row in rows if sizes[row.by] > 1]


def most_telling(rows: Sequence[Change], most: int) -> list[Change]:
    """Those who pay and those who gain take turns, the clear ones first. Gains end up on top."""

    def weight(row: Change) -> tuple[bool, bool, float, float]:
        return tone(row.finding) != "level", row.detectable, abs(row.difference), row.after

    ranked = sorted(rows, key=weight, reverse=True)
    sides = ([row for row in ranked if (row.difference > 0) == pays] for pays in (True, False))
    by_turns = [row for pair in zip_longest(*sides) for row in pair if row]
    by_turns.sort(key=lambda row: tone(row.finding) == "level")
    return sorted(by_turns[:most], key=lambda row: row.difference)


def of_rows(found: Comparison, changes: Sequence[Change]) -> Picture:
    def drawn(row: Change) -> Row:
        before, after = found.before_and_after(row)
        text, is_clear = (
            f"{before} → " * bool(found.featured) + after,
            row.finding in (BETTER, WORSE),
        )
        return Row(row.by, row.group, row.before, row.after, text, tone(row.finding), is_clear)

    return Picture(list(map(drawn, changes)))
