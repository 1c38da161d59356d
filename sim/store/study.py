"""The record of a command: one run, a comparison or a sweep."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from sim.store.run import Run

NO_PART_IN_A_PAGE = ("out", "report", "figures", "csv", "workers", "cache")
"""Keys that say only where and how results are made."""


class Tables(NamedTuple):
    results: pd.DataFrame
    """A row for each cell and replicate."""
    groups: pd.DataFrame
    """A row for each cell, replicate and team, size or kind."""


@dataclass(frozen=True)
class Recommendation:
    """A sweep's choice, as in recommendation.json. docs/sweep.md explains each field."""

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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Study:
    """The results of one command: its cells' metrics, some of its runs, and its warnings."""

    kind: str
    """`run`, `compare`, `sweep` or `validate`."""
    results: pd.DataFrame
    groups: pd.DataFrame | None
    """None for a run, and for a folder that predates the table."""
    runs: dict[str, Run]
    """The first replicate of each cell; in a stored sweep, of the first and the recommended."""
    warnings: dict[str, list[str]]
    """The warnings of each cell's first replicate."""
    general_warnings: list[str] = field(default_factory=list)
    """Warnings about the study as a whole."""
    varied: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each cell's varied keys, as they were typed."""
    failures: dict[str, str] = field(default_factory=dict)
    """The cells that are left out, and why."""
    recommendation: Recommendation | None = None
    confirmation: pd.DataFrame | None = None
    """The results of the fresh replicates."""
    command: list[str] | None = None
    """The verb and arguments that repeat it, if it can be typed."""

    @property
    def first(self) -> Run:
        return next(iter(self.runs.values()))

    @property
    def tables(self) -> Tables:
        return Tables(self.results, self.groups)

    @property
    def results_of_runs(self) -> pd.DataFrame:
        """The results of only those cells that are in `runs`."""
        return self.results[self.results.cell.isin(list(self.runs))]

    @property
    def varied_keys(self) -> list[str]:
        return list(dict.fromkeys(key for own in self.varied.values() for key in own))

    @property
    def replicates(self) -> int:
        return int(self.results.replicate.nunique())
