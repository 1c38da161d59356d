"""What users ask of metrics (`objective=wait_p90_s`, `require=lost_share<2%`), and the verdict."""

import math
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from sim.analysis import groups, intervals, metrics
from sim.analysis.metrics import HIGHER, LOWER, Unit, worsening
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.units import seconds_in
from sim.store.study import Tables

EVERY = "*"
_MEASURE = re.compile(r"(\w+)\s*(?:\[\s*(\w+)\s*=(.+)\])?")
_LIMIT = re.compile(r"(.+?)\s*(<=|>=|<|>)\s*([^<>\]]+)")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Measure(NamedTuple):
    """A metric of the whole run, or of one group, as in `wait_p90_s[team=vision]`."""

    metric: str
    by: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        return f"{self.metric}[{self.by}={self.group}]" if self.by else self.metric

    @property
    def title(self) -> str:
        title = metrics.named(self.metric).title
        group = f"worst {self.by}" if self.group == EVERY else self.group
        return f"{title} ({group})" if self.by else title

    def estimates(self, tables: Tables) -> pd.DataFrame:
        """Each cell's `mean`, `margin` and `spread` over the replicates; NaN without a value."""
        found = intervals.levels(self._values(tables), tables.basis).set_index("cell")
        return found[["mean", "margin", "spread"]].reindex(tables.results.cell.unique())

    def changes(self, tables: Tables, baseline: str, family: int) -> pd.DataFrame:
        """Each cell's difference from the baseline, with `family` intervals holding at once."""
        found = intervals.paired(self._values(tables), tables.basis, baseline, max(family, 1))
        return found.set_index("cell")

    def _values(self, tables: Tables) -> pd.DataFrame:
        rows, about = self._rows(tables), ["cell", "replicate"]
        if self.by:
            rows, about = rows[rows.group == self.group], [*about, "by", "group"]
        return rows.reindex(columns=[*about, self.metric])

    def each(self, tables: Tables) -> list["Measure"]:
        """Expand a group of `*` into a measure for each group that has a value."""
        rows = self._rows(tables)
        if self.group != EVERY or self.metric not in rows:
            return [self]
        names = rows.group[rows[self.metric].notna()].unique()
        return [self._replace(group=name) for name in names] or [self]

    def _rows(self, tables: Tables) -> pd.DataFrame:
        return tables.groups[tables.groups.by == self.by] if self.by else tables.results

    def check(self, key: str, names: Collection[str], *, priced: bool) -> None:
        """Raise unless the results will have this measure. `names` are a run's metrics."""
        if self.metric in groups.MONEY:
            if not priced:
                raise InputError(f"{key}: {self.metric} needs price=, the cost of a GPU-hour.")
        elif self.metric not in (known := groups.METRICS if self.by else names):
            what = f"a metric by {self.by}" if self.by else "a metric"
            raise InputError(f"{key}: {self.metric} is not {what}. {suggest(self.metric, known)}")


class Limit(NamedTuple):
    """A bound on a measure, as in `lost_share < 2%`."""

    measure: Measure
    sign: str
    bound: float
    written: str
    """The bound, as the user gave it."""

    def __str__(self) -> str:
        return f"{self.measure} {self.sign} {self.written}"

    def holds(self, value: float) -> bool:
        return bool(_TESTS[self.sign](value, self.bound))

    def excess(self, value: float) -> float:
        """How far a value is on the wrong side of the bound; negative on the right side."""
        return value - self.bound if self.sign.startswith("<") else self.bound - value

    def each(self, tables: Tables) -> Iterator["Limit"]:
        return (self._replace(measure=measure) for measure in self.measure.each(tables))

    def nearest(self, tables: Tables) -> pd.DataFrame:
        """The measure's estimates. For a group of `*`, each cell's are those of its worst."""
        each = pd.concat([measure.estimates(tables) for measure in self.measure.each(tables)])
        each = each.sort_values("mean", ascending=self.sign.startswith(">"), kind="stable")
        return each[~each.index.duplicated()].reindex(tables.results.cell.unique())


class Objective(NamedTuple):
    """A measure to make as good as possible, and the direction in which it gets worse."""

    measure: Measure
    worse: str

    def __str__(self) -> str:
        return f"{'min' if self.worse == HIGHER else 'max'}:{self.measure}"

    def costs(self, tables: Tables) -> pd.Series:
        """Each cell's mean, signed so that lower is better."""
        return self.measure.estimates(tables)["mean"] * worsening(self.worse, 1)

    def clearly_apart(
        self, tables: Tables, cell: str, others: Sequence[str]
    ) -> tuple[list[str], list[str]]:
        """Of the others, those detectably better than the cell, and those detectably worse."""
        found = self.measure.changes(tables, cell, len(others))
        costs = found.difference[found.detectable].reindex(others) * worsening(self.worse, 1)
        return list(costs.index[costs < 0]), list(costs.index[costs > 0])


class Verdict(NamedTuple):
    """The outcome of one metric, limit or trace of a scenario, against the baseline file."""

    scenario: str
    check: str
    """What was checked: a metric, a limit, `trace` or `replay`."""
    status: str
    """`ok`, `better`, `worse`, `limit`, `missing`, `setting`, `jobs`, `trace` or `error`."""
    metric: str = ""
    old: float = math.nan
    new: float = math.nan
    allowed: float = math.nan
    """The tolerance, or a limit's bound."""
    excess: float = math.nan
    """How far the new value is beyond what is allowed; below 0 if it is within."""
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "better")


def parse_measure(key: str, text: object) -> Measure:
    if not (match := _MEASURE.fullmatch(str(text).strip())):
        raise InputError(f"{key}: {text} is not like wait_p90_s or wait_p90_s[team=vision].")
    metric, by, group = match.groups()
    if by is None:
        return Measure(metric)
    if by not in groups.GROUPINGS:
        raise InputError(f"{key}: there are no groups by {by}. {suggest(by, groups.GROUPINGS)}")
    # The bands of size are written with a dash that keyboards lack.
    return Measure(metric, by, group.strip().replace("-", "–") if by == "size" else group.strip())


def parse_objective(text: object) -> Objective:
    prefix, rest = str(text)[:4], str(text)[4:]
    worse = {"min:": HIGHER, "max:": LOWER}.get(prefix)
    measure = parse_measure("objective", rest if worse else text)
    if measure.group == EVERY:
        raise InputError(f"objective={text} names many groups. Name one, or use it in require.")
    # Without a direction it is returned as it is, so that a misspelling is reported first.
    return Objective(measure, worse or metrics.named(measure.metric).worse)


def parse_limits(key: str, given: object) -> list[Limit]:
    """Read limits from a list, or from text with commas between them."""
    if isinstance(given, list | tuple):
        return [limit for item in given for limit in parse_limits(key, item)]
    texts = [] if given is None else re.split(r",(?![^\[]*\])", str(given))
    limits = []
    for text in texts:
        if not (match := _LIMIT.fullmatch(text.strip())):
            raise InputError(
                f"{key}: {text} is not a limit like lost_share<2% or wait_p90_s[team=*]<=4h. "
                "In a shell, put it in quotes."
            )
        measure = parse_measure(key, match[1])
        limits.append(Limit(measure, match[2], amount(key, measure.metric, match[3]), match[3]))
    return limits


def amount(key: str, metric: str, written: object) -> float:
    """Read a number in the metric's unit or, where the unit allows, a percentage or a duration."""
    text, unit = str(written).strip(), metrics.named(metric).unit
    if text.endswith("%"):
        if unit is not Unit.SHARE:
            hint = f" {suggest(metric, metrics.BUILT_IN)} A share of your own must end in _share."
            hint *= metric not in metrics.BUILT_IN
            raise InputError(f"{key}: {metric} is not a share, so it cannot be {text}.{hint}")
        return keys.number(f"{key}: {metric}", text[:-1], -math.inf) / 100
    if unit is Unit.SECONDS and (seconds := seconds_in(text)) is not None:
        return seconds
    return keys.number(f"{key}: {metric}", text, -math.inf)
