"""What figures, tables and sentences draw on. Each part is worked out once, when first needed."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from sim.analysis import budgets, bursts, episodes, spending, timeline, waits
from sim.analysis.groups import GROUPINGS
from sim.analysis.timeline import Floats
from sim.report.figures import style
from sim.store.run import Run
from sim.store.study import Study
from sim.store.tables import CAUSES

Tables = Mapping[str, pd.DataFrame]
"""One table for each run, by label."""

MOST_RUNS_DRAWN, MOST_TEAMS_DRAWN, MOST_EPISODES = 6, 20, 5
_STEPS, _FEW_JOBS = 240, 100
_WAIT_COLUMNS = ["jobs", "wait_mean_s", "wait_p50_s", "wait_p90_s", "wait_p99_s"]


class Reading:
    """Of one run."""

    def __init__(self, run: Run, end_s: float) -> None:
        self.run, self._end_s = run, end_s

    @cached_property
    def jobs(self) -> pd.DataFrame:
        return waits.measured(self.run)

    @cached_property
    def stays(self) -> pd.DataFrame:
        return timeline.stays(self.run)

    @cached_property
    def wanted(self) -> pd.DataFrame:
        return timeline.wanted(self.run)

    @cached_property
    def budgets(self) -> pd.DataFrame:
        return budgets.down_the_tree(self.run)

    @cached_property
    def bursts(self) -> dict[str, bursts.Bursts]:
        return {team: own for team, own in bursts.by_team(self.run) if own.hours}

    @cached_property
    def gpu_hours(self) -> pd.Series:
        return spending.gpu_hours(self.run, self.stays)

    @cached_property
    def episodes(self) -> list[episodes.Episode]:
        span = (self.run.info["warmup_s"], self._end_s)
        return episodes.worst(self.run, self.stays, span, MOST_EPISODES)

    @cached_property
    def queued(self) -> pd.DataFrame:
        return waits.queued_gpu_seconds(self.jobs)

    def causes(self, by: str) -> pd.DataFrame:
        """Each cause's share of queued GPU time, by group."""
        totals = self.queued.groupby(self.jobs[GROUPINGS[by]], observed=True).sum()
        totals = totals.set_axis(totals.index.astype(str))
        return totals.div(totals.sum(axis=1), axis=0)

    @cached_property
    def waits_by_cause(self) -> pd.DataFrame:
        """Of the jobs that met each cause, the time that it cost them."""
        rows = {}
        for cause in CAUSES:
            met = self.jobs.loc[
                self.jobs[f"wait_{cause}"] > 0, ["gpus", "duration", f"wait_{cause}"]
            ]
            if len(met):
                own = waits.summary(met.rename(columns={f"wait_{cause}": "wait"}))
                rows[cause] = {"jobs": len(met), **own}
        table = pd.DataFrame(list(rows.values()), list(rows), _WAIT_COLUMNS, float)
        return table.assign(share=self.queued.sum() / self.queued.sum().sum())


class ReportData:
    """Of the runs on one page."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        self.edges = _edges(runs)
        self.readings = {label: Reading(run, self.edges[-1]) for label, run in runs.items()}
        self.drawn = dict(list(self.readings.items())[:MOST_RUNS_DRAWN])
        self.colours = style.colours(list(runs)[: MOST_RUNS_DRAWN + 1])  # beyond, they repeat
        self.first = next(iter(runs.values()))
        self._groups: pd.DataFrame | None = None
        self._waits: dict[str, Tables] = {}

    @classmethod
    def of(cls, study: Study) -> "ReportData":
        """Waits by group are then means over its replicates."""
        evidence = cls(study.runs)
        evidence._groups = study.groups
        if study.kind == "sweep":
            evidence.colours |= dict.fromkeys(list(study.runs)[1:], style.RECOMMENDED)
        return evidence

    @property
    def simulated(self) -> dict[str, Reading]:
        """The drawn runs that know why jobs waited, where they ran and what they lost."""
        return {label: one for label, one in self.drawn.items() if not one.run.is_recorded}

    @cached_property
    def teams(self) -> list[str]:
        """By the GPU time that they asked for, so that every replay of a trace agrees."""
        asked = [
            (one.run.jobs.gpus.astype(float) * one.run.jobs.duration).groupby(one.run.jobs.account)
            for one in self.readings.values()
        ]
        most = pd.concat([own.sum() for own in asked]).groupby(level=0).max()
        return list(most.sort_values(ascending=False, kind="stable").index)

    @cached_property
    def team_colours(self) -> dict[str, str]:
        """Only the largest have one."""
        return dict(zip(self.teams, style.TEAM_COLOURS, strict=False))

    def waits(self, by: str) -> Tables:
        """`by` is `team`, `size`, `kind` or `cause`."""
        if by not in self._waits:
            if by == "cause":
                found = {label: one.waits_by_cause for label, one in self.simulated.items()}
            else:
                found = {label: self._waits_of(label, by) for label in self.readings}
            self._waits[by] = found
        return self._waits[by]

    def _waits_of(self, label: str, by: str) -> pd.DataFrame:
        if self._groups is None:
            return waits.by_group(self.readings[label].run, GROUPINGS[by])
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
        used = pd.concat([one.budgets.used for one in self.readings.values()])
        return budgets.in_tree_order(used.groupby(level=0).max())


def _edges(runs: Mapping[str, Run]) -> Floats:
    """The steps of every time axis: up to the last arrival, or for a handful of jobs the end."""
    ends = (
        run.info["end_s"] if len(run.jobs) < _FEW_JOBS else timeline.measured_span(run)[1]
        for run in runs.values()
    )
    return np.linspace(0, max(1, *ends), _STEPS + 1)
