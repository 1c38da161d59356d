"""What a page's figures, tables and sentences draw on, each part computed when first needed."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from sim.analysis import budgets, episodes, groups, timeline, waits
from sim.analysis.run_data import RunData
from sim.analysis.timeline import Floats
from sim.report.figures import style
from sim.store.run import Run
from sim.store.study import Study
from sim.store.tables import CAUSES

ByLabel = Mapping[str, pd.DataFrame]
"""One table for each run."""

MOST_RUNS_DRAWN, MOST_TEAMS_DRAWN, MOST_EPISODES = 6, 20, 5
_STEPS, _FEW_JOBS = 240, 100


class ReportData:
    """The runs on one page, by label, with the colours, time axis and rows that they share."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self.edges = _edges(runs)
        self.runs = {label: RunData(run) for label, run in runs.items()}
        self.drawn = dict(list(self.runs.items())[:MOST_RUNS_DRAWN])
        self.colours = style.colours(list(runs)[: MOST_RUNS_DRAWN + 1])  # beyond, they repeat
        self.first = next(iter(runs.values()))
        self._groups: pd.DataFrame | None = None
        self._waits: dict[str, ByLabel] = {}

    @classmethod
    def of(cls, study: Study) -> "ReportData":
        """For a study's page, on which the waits by group are means over the replicates."""
        report = cls(study.runs)
        report._groups = study.groups
        if study.kind == "sweep":
            report.colours |= dict.fromkeys(list(study.runs)[1:], style.RECOMMENDED)
        return report

    @property
    def simulated(self) -> dict[str, RunData]:
        """The drawn runs that know why jobs waited, where they ran and what they lost."""
        return {label: data for label, data in self.drawn.items() if not data.run.is_recorded}

    @cached_property
    def episodes(self) -> dict[str, list[episodes.Episode]]:
        """Each simulated run's worst episodes of fragmentation, within the time axis."""
        return {
            label: episodes.worst(data, (data.run.info["warmup_s"], self.edges[-1]), MOST_EPISODES)
            for label, data in self.simulated.items()
        }

    @cached_property
    def teams(self) -> list[str]:
        """The teams, by the GPU time that they asked for, on which all replays of a trace agree."""
        tables = (data.run.jobs for data in self.runs.values())
        asked = [(jobs.gpus * jobs.duration.astype(float)).groupby(jobs.account) for jobs in tables]
        most = pd.concat([own.sum() for own in asked]).groupby(level=0).max()
        return list(most.sort_values(ascending=False, kind="stable").index)

    @cached_property
    def team_colours(self) -> dict[str, str]:
        """Colours for the largest teams, as far as the palette goes."""
        return dict(zip(self.teams, style.TEAM_COLOURS, strict=False))

    def waits(self, by: str) -> ByLabel:
        """Each run's waits by `team`, `size`, `kind` or `cause`."""
        if by not in self._waits:
            labels = self.simulated if by == "cause" else self.runs
            self._waits[by] = {label: self._waits_of(label, by) for label in labels}
        return self._waits[by]

    def _waits_of(self, label: str, by: str) -> pd.DataFrame:
        if by == "cause":
            return groups.waits_by_cause(self.runs[label])
        if self._groups is None:
            return groups.waits_by(self.runs[label], by)
        own = self._groups[(self._groups.cell == label) & (self._groups.by == by)]
        means = own.drop(columns="replicate").groupby("group").mean(numeric_only=True)
        return means[means.jobs > 0]

    def rows(self, by: str) -> list[str]:
        """The groups that have measured jobs, in their order on the page."""
        found = {row for table in self.waits(by).values() for row in table.index}
        order = {"team": self.teams, "size": waits.SIZES.values(), "cause": CAUSES}
        return list(dict.fromkeys([*filter(found.__contains__, order.get(by, ())), *sorted(found)]))

    @cached_property
    def tree(self) -> list[str]:
        """Every account, in the order of the tree."""
        used = pd.concat([budgets.by_account(data).used for data in self.runs.values()])
        return budgets.in_tree_order(used.groupby(level=0).max())


def _edges(runs: Mapping[str, Run]) -> Floats:
    """The steps of every time axis: up to the last arrival, or for a handful of jobs the end."""
    ends = (
        run.info["end_s"] if len(run.jobs) < _FEW_JOBS else timeline.measured_span(run)[1]
        for run in runs.values()
    )
    return np.linspace(0, max(1, *ends), _STEPS + 1)
