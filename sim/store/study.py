"""The record of a command: one run, a comparison or a sweep."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from sim.store.run import Run

NO_PART_IN_A_PAGE = ("out", "report", "figures", "csv", "workers", "cache", "tables")
"""Keys that say only where and how results are made."""

PERIOD, TIMING, USERS = "period", "timing", "users"
"""What an interval covers: timing and the period seen; timing alone; or timing and the users."""
ALL = "all"
"""Stands for the whole run in the columns `by` and `group`."""
WHAT_OF = ["by", "group", "metric"]
"""The columns that say what a number is a value of."""


class Basis(NamedTuple):
    """What a study's intervals rest on."""

    interval: str = TIMING
    blocks: pd.DataFrame | None = None
    """Each cell's metrics with each block of the span left out. Without these, an interval for
    other periods comes from replicates that are themselves other periods."""
    too_short: bool = False
    """Whether `interval=period` was asked for, but the trace cannot give it."""


class Tables(NamedTuple):
    results: pd.DataFrame
    """A row for each cell and replicate."""
    groups: pd.DataFrame
    """A row for each cell, replicate and group of jobs."""
    basis: Basis = Basis()

    def of_cells(self, cells: Collection[str]) -> "Tables":
        results, groups, blocks = (
            None if table is None else table[table.cell.isin(cells)]
            for table in (self.results, self.groups, self.basis.blocks)
        )
        return Tables(results, groups, self.basis._replace(blocks=blocks))


def split_seed(label: str) -> tuple[str, int | None]:
    """A cell's label without `seed=N`, and that seed."""
    found = re.search(r" seed=(\d+)(?= |$)", label)
    return (
        (label[: found.start()] + label[found.end() :], int(found[1])) if found else (label, None)
    )


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a search found for one combination of the other keys. See docs/reference/what-if.md."""

    setting: dict[str, str]
    value: Any
    hopeful: Any
    safe: Any
    tried: list[Any]
    cells: list[str]
    failed: list[Any]
    violations: list[Any]
    node_price: float | None = None
    node_year_price: float | None = None

    def cell_at(self, value: Any) -> str:
        return self.cells[self.tried.index(value)]


@dataclass(frozen=True)
class Search:
    """A search along a key. Its cells' labels are without `seed=N`."""

    key: str
    values: list[Any]
    """The whole range, from the most wanted value to the least."""
    answers: list[Answer]
    beside: list[str]
    """The cells that were replayed to compare with, and not searched."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Search":
        return replace(cls(**stored), answers=[Answer(**own) for own in stored["answers"]])


@dataclass(frozen=True)
class Recommendation:
    """A sweep's choice, as in recommendation.json. See docs/reference/experiments.md."""

    objective: str
    require: list[str]
    misses: dict[str, list[str]]
    cell: str | None = None
    nearest: str | None = None
    ties: list[str] = field(default_factory=list)
    close_calls: list[str] = field(default_factory=list)
    rivals: list[str] = field(default_factory=list)
    confirmed: bool | None = None
    fresh_misses: list[str] = field(default_factory=list)
    beaten_by: list[str] = field(default_factory=list)
    interval: str = TIMING
    incumbent: str | None = None
    challenger: str | None = None
    worse: list[dict[str, Any]] = field(default_factory=list)
    saturated: bool = False
    search: Search | None = None
    """Given if the objective is a key, and not a metric."""

    @property
    def keeps_incumbent(self) -> bool:
        return self.cell is not None and self.cell == self.incumbent

    @property
    def featured(self) -> list[str]:
        """The cells that a report looks at closely, beside the first."""
        return [cell for cell in (self.cell, self.challenger, self.nearest) if cell]


@dataclass(frozen=True)
class Inference:
    """What `validate infer=true` found, as in inference.json. See the manual for each field."""

    middle_s: int
    rules: list[dict[str, Any]]
    stated: dict[str, str]
    effects: dict[str, dict[str, Any] | None]


def shown_in_a_sweep(labels: list[str], advice: Recommendation | None) -> list[str]:
    """The cells whose runs a sweep's report needs."""
    return list(dict.fromkeys([labels[0], *(advice.featured if advice else ())]))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study:
    """The results of one command: its cells' metrics, some of its runs, and its warnings."""

    kind: str
    """`run`, `compare`, `sweep` or `validate`."""
    results: pd.DataFrame
    groups: pd.DataFrame | None
    """None for a run, and for a folder that predates the table."""
    runs: dict[str, Run]
    """The first replicate of each cell; in a sweep, of the first and the featured."""
    warnings: dict[str, list[str]]
    """The warnings of each cell's first replicate."""
    general_warnings: list[str] = field(default_factory=list)
    """Warnings about the study as a whole."""
    durations: str | None = None
    """Says whose hardware durations belong to, if the cells differ in hardware."""
    varied: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each cell's varied keys, as they were typed."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cells that are left out, and why."""
    recommendation: Recommendation | None = None
    confirmation: pd.DataFrame | None = None
    """The results of the fresh replicates."""
    basis: Basis = field(default_factory=Basis)
    incumbent: str | None = None
    """The cell that is the present policy, if one is. It comes first."""
    saturated: list[str] | None = None
    """The cells whose queue keeps growing in at least half of their replicates. None for a run,
    and for a folder that predates the list."""
    sensitivity: pd.DataFrame | None = None
    """The differences under other values of each assumption."""
    inference: Inference | None = None
    queue: pd.DataFrame | None = None
    """A recorded queue's length at each sample, and the replay's."""
    seeds: int = 0
    """How many seeds stand as its replicates, once its cells have been paired by seed."""
    command: list[str] | None = None
    """The verb and arguments that repeat it, if it can be typed."""
    replays: dict[str, list[Callable[[], Run]]] = field(default_factory=dict)
    """For each cell and replicate, a function that replays it again. Not stored."""
    derived: dict[object, Any] = field(default_factory=dict, init=False)
    """What has been worked out from it, for its files, page and screen to share. Not stored."""

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def search(self) -> Search | None:
        return self.recommendation.search if self.recommendation else None

    @property
    def tables(self) -> Tables:
        return Tables(self.results, self.groups, self.basis)

    @property
    def results_of_runs(self) -> pd.DataFrame:
        """The results of only those cells that are in `runs`."""
        return self.results[self.results.cell.isin(list(self.runs))]

    @property
    def baseline(self) -> str:
        return str(self.results.cell.iloc[0])

    @property
    def varied_keys(self) -> list[str]:
        return list(dict.fromkeys(key for own in self.varied.values() for key in own))

    @property
    def replicates(self) -> int:
        return int(self.results.replicate.nunique())
