"""Who gains and who pays, in tables for the page and for the terminal."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from sim.analysis.metrics import named
from sim.analysis.run_data import SIZES
from sim.model.units import human_time
from sim.report import certainty, numbers
from sim.report.comparison import Comparison
from sim.report.names import NOUNS, capital
from sim.store.study import PERIOD, Study

_WAITS = ("wait_mean_s", "wait_p90_s")
_IF_KNOWN = ("goodput_gpu_hours", "lost_gpu_hours", "goodput_value", "lost_cost")
"""A trace's own record has none of these, and a study without a price has no money."""


class Shift(NamedTuple):
    """How one cell differs from the baseline, over one grouping."""

    cell: str
    by: str
    changes: pd.DataFrame
    """Rows of `intervals.paired`."""

    def of(self, metric: str) -> pd.DataFrame:
        return self.changes[self.changes.metric == metric].set_index("group")

    def groups(self, most: int | None = None) -> list[str]:
        """Sizes in their order; others from the greatest gain to the greatest loss in mean wait."""
        names = list(self.changes.group.unique())
        if self.by == "size":
            return [size for size in SIZES.values() if size in names]
        change = self.of("wait_mean_s").difference.reindex(names).fillna(0)
        # Gains and losses take turns, so that many gains cannot crowd out those who pay.
        turn = change.abs().groupby(change > 0).rank(method="first", ascending=False)
        kept = turn.mask(change == 0).sort_values(kind="stable").index[:most]
        return list(change[kept].sort_values(kind="stable").index)

    def table(self, most: int | None = None) -> pd.DataFrame:
        """A table of text. `most` keeps the groups whose wait rises most and falls most."""
        names = self.groups(most)
        wait = self.of("wait_mean_s").reindex(names)
        columns = {
            "Jobs": self.of("jobs").before.reindex(names).map(numbers.whole),
            "Mean wait": wait.before.map(human_time) + " → " + wait.after.map(human_time),
        }
        for metric in (*_WAITS, *(name for name in _IF_KNOWN if len(self.of(name)))):
            columns[f"Δ {named(metric).title}"] = [
                numbers.difference(metric, row.before, row.difference, row.margin, brief=True)
                for row in self.of(metric).reindex(names).itertuples()
            ]
        table = pd.DataFrame(columns, names).rename_axis(capital(NOUNS[self.by]))
        table.attrs["left_out"] = self.changes.group.nunique() - len(names)
        return table


def shifts(found: Comparison) -> dict[str, list[Shift]]:
    """Each cell's shifts (in a sweep, the featured cell's), for groupings of two or more."""
    every: dict[str, list[Shift]] = {}
    for cell, own in found.changes.groupby("cell", sort=False):
        each = (Shift(cell, by, own[own.by == by]) for by in NOUNS)
        every[cell] = [shift for shift in each if shift.changes.group.nunique() > 1]
    return {cell: own for cell, own in every.items() if own}


def method(study: Study) -> Iterator[str]:
    if certainty.has_intervals(study):
        yield "Δ is the paired difference from the baseline, or “none” if neither clear nor large."
        yield (
            "Each interval holds at 95% by itself, so of twenty unchanged groups one may seem to "
            "change. A group whose jobs all came at about one time has none."
            if study.basis.interval == PERIOD
            else "Its intervals are widened so that, at 95%, all those of one column hold at once."
        )
    else:
        yield "Δ is the difference from the baseline in one replay, so it may be chance."
    if "lost_cost" in study.results:
        prices = dict.fromkeys(f"{float(run.config['price']):,g}" for run in study.runs.values())
        yield f"Money is at {' or '.join(prices)} a GPU-hour."
