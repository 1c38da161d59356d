"""What a study found, as its first page, its teams' pages and the terminal need it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.analysis import (
    findings,
    groups,
    intervals,
    objectives,
    run_warnings,
    timeline,
    user_metrics,
)
from sim.analysis.findings import BETTER, WORSE
from sim.report import names, numbers
from sim.store.study import ALL, PERIOD, WHAT_OF, Study, Tables

What = tuple[str, str, str]
"""A grouping, a group and a metric."""
MEAN_WAIT: What = (ALL, ALL, "wait_mean_s")

_HEADLINES = (
    *("wait_mean_s", "wait_p90_s", "wait_gpu_weighted_s"),
    *("goodput", "fairness_worst", "lost_gpu_hours"),
)
_MOST_ASKED = 3
_MOST_BESIDE = 2
"""How many cells stand beside the baseline on a first page."""
_CHOICES = ("policy", "placement", "limits", "cluster", "accounts", "site", "scenario")
"""The keys that an operator decides. The others describe the work, or what is assumed of it."""


class Change(NamedTuple):
    """One graded difference of a cell from the baseline."""

    cell: str
    by: str
    group: str
    metric: str
    before: float
    after: float
    difference: float
    margin: float
    detectable: bool
    finding: str

    @property
    def what(self) -> What:
        return self.by, self.group, self.metric


def as_changes(graded: pd.DataFrame) -> list[Change]:
    return list(map(Change, *(graded[name].tolist() for name in Change._fields)))


class Comparison:
    """A study's cells against its first: all of them, or of a sweep the one that it features."""

    def __init__(self, study: Study) -> None:
        self.study, self.baseline = study, study.baseline
        self.cells: list[str] = list(study.results.cell.unique())
        if study.kind == "sweep":
            featured = study.recommendation.featured if study.recommendation else []
            self.cells = list(dict.fromkeys([self.baseline, *featured]))
        tables = study.tables.of_cells(self.cells)
        if tables.groups is None:
            firsts = (groups.summarise(run).assign(cell=label) for label, run in study.runs.items())
            table = pd.concat(firsts).assign(replicate=0)
            tables = tables._replace(
                groups=table[["cell", "replicate", "by", "group", *groups.METRICS]]
            )
        self.tables: Tables = tables

    @classmethod
    def of(cls, study: Study) -> "Comparison":
        """The study's one comparison, so that its intervals are found once."""
        if cls not in study.derived:
            study.derived[cls] = cls(study)
        found: Comparison = study.derived[cls]
        return found

    @cached_property
    def all_paired(self) -> pd.DataFrame:
        """Every cell's differences from the baseline, in total and by group."""
        return intervals.all_paired(self.tables)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """The differences that a report may show."""
        changes = self.all_paired
        is_redrawn = self.study.basis.interval == PERIOD and self.study.basis.blocks is None
        return (
            changes[changes.by != "user"] if is_redrawn else changes
        )  # each draw has other people

    @cached_property
    def levels(self) -> dict[tuple[str, ...], tuple[float, float]]:
        """The mean and its margin, by cell, grouping, group and metric."""
        results, by_group, basis = self.tables
        parts = [intervals.levels(table, basis) for table in (results, by_group) if len(table)]
        found = pd.concat(parts)
        keys = zip(*(found[name].tolist() for name in ("cell", *WHAT_OF)), strict=True)
        return dict(
            zip(keys, zip(found["mean"].tolist(), found.margin.tolist(), strict=True), strict=True)
        )

    def mean(self, cell: str, what: What) -> float:
        return self.levels.get((cell, *what), (np.nan,))[0]

    def shown(self, cell: str, what: What, margin: float = np.nan) -> str:
        """The mean, with the digits that the `margin` of its change supports.

        Without one, or beside one that dwarfs it, the mean's own interval decides.
        """
        mean, own = self.levels.get((cell, *what), (np.nan, np.nan))
        return numbers.rough(what[2], mean, margin if margin <= 3 * abs(mean) else own)

    def side_by_side(self, cells: Sequence[str], what: What, margin: float) -> list[str]:
        """The baseline's mean and those of these cells, as they are `shown` together."""
        every = (self.baseline, *cells)
        texts = [self.shown(cell, what, margin) for cell in every]
        return numbers.told_apart(what[2], [self.mean(cell, what) for cell in every], texts)

    def before_and_after(self, change: Change) -> tuple[str, str]:
        before, after = self.side_by_side([change.cell], change.what, change.margin)
        return before, after

    def name(self, cell: str) -> str:
        return self._names.get(cell) or names.of_cell(self.study, cell)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {cell: names.of_cell(self.study, cell) for cell in self.cells}

    def heading(self, cell: str) -> str:
        """The name with a capital, unless it is a user's own label."""
        return cell if (name := self.name(cell)) == cell else names.capital(name)

    @cached_property
    def headlines(self) -> list[What]:
        """The handful of figures to decide by, after any objective; then money, and users' own.

        Those that are 0 or unknown throughout are left out.
        """
        has_p90 = self.mean(self.baseline, (ALL, ALL, "jobs_measured")) >= 10
        wanted = [(ALL, ALL, name) for name in _HEADLINES if has_p90 or name != "wait_p90_s"]
        wanted = [what for what in wanted if what[2] not in self._diluted]
        kept = [
            what
            for what in wanted
            if what == MEAN_WAIT or any(abs(self.mean(cell, what)) > 0 for cell in self.cells)
        ]
        results = self.study.results
        asked = [*results.columns.intersection(["lost_cost"]), *user_metrics.names_in(results)]
        usual = list(dict.fromkeys([*filter(None, [self.objective]), *kept]))[: len(_HEADLINES)]
        return list(dict.fromkeys([*usual, *((ALL, ALL, name) for name in asked[:_MOST_ASKED])]))

    @property
    def objective(self) -> What | None:
        if (chosen := self.study.recommendation) is None or chosen.search:
            return None
        measure = objectives.parse_objective(chosen.objective).measure
        return measure.by or ALL, measure.group or ALL, measure.metric

    def of_headlines(self, cell: str) -> pd.DataFrame:
        """The cell's graded changes in the headlines, in their order."""
        wanted = pd.DataFrame(self.headlines, columns=WHAT_OF)
        found = findings.graded(wanted.merge(self.changes[self.changes.cell == cell]))
        if (chosen := self.study.recommendation) is None or self.objective is None:
            return found
        worse = objectives.parse_objective(chosen.objective).worse
        own = (found[WHAT_OF] == list(self.objective)).all(axis=1)
        return found.assign(finding=found.finding.mask(own, findings.graded(found, worse).finding))

    @cached_property
    def beside(self) -> list[str]:
        """The cells to show beside the baseline. The first is the one that the verdict is about.

        That is a sweep's choice, or else the cell with the most clear gains over clear losses.
        """

        def merit(cell: str) -> tuple[int, float]:
            found = self.of_headlines(cell).finding
            gains = int((found == BETTER).sum() - (found == WORSE).sum())
            return -gains, np.nan_to_num(self.mean(cell, MEAN_WAIT), nan=np.inf)

        return sorted(self.cells[1:], key=merit)[:_MOST_BESIDE]

    @property
    def featured(self) -> str | None:
        return self.beside[0] if self.beside else None

    @cached_property
    def of_featured(self) -> pd.DataFrame:
        return self.changes[self.changes.cell == self.featured]

    @cached_property
    def harms(self) -> pd.DataFrame:
        return findings.harms(self.of_featured[~self.of_featured.metric.isin(self._diluted)])

    @cached_property
    def _diluted(self) -> list[str]:
        """Metrics that fall merely because nodes are added for the same work."""
        sizes = {timeline.capacity(run) for run in self.study.runs.values()}
        adds = any(
            run.config["cluster"].get("add", {}).get("nodes") for run in self.study.runs.values()
        )
        return ["goodput"] if adds and len(sizes) > 1 else []

    @cached_property
    def group_waits(self) -> pd.DataFrame:
        """The featured cell's graded changes in mean wait, for the groupings of two or more."""
        rows = self.of_featured[self.of_featured.metric == "wait_mean_s"]
        return findings.graded(rows[rows.groupby("by").group.transform("size") > 1])

    def is_saturated(self, cell: str) -> bool:
        if self.study.saturated is None:
            return run_warnings.is_saturated(self.study.runs[cell])
        return cell in self.study.saturated

    @property
    def is_a_choice(self) -> bool:
        """Whether the cells differ in things to choose, and not in what the work is like."""
        keys = (key.partition(".")[0] for key in self.study.varied_keys)
        is_replayed = not any(run.is_recorded for run in self.study.runs.values())
        return is_replayed and all(key in _CHOICES for key in keys)
