"""From a cell and a moment to each pending job's likely start."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sim.config.cell import Cell, Progress
from sim.experiments import studies
from sim.forecasting import bands, holds, new_job, plan, reading, tasks
from sim.forecasting.keys import FEWEST_FORKS, ForecastKeys
from sim.forecasting.present import HELD, PENDING, RUNNING, Present
from sim.forecasting.snapshot import Snapshot
from sim.io.encoding import collect_warnings
from sim.model.errors import InputError, some_of
from sim.model.units import MINUTE, counted, human_time
from sim.model.workload import Source, Workload
from sim.scenario.notes import Notes

BANDS = ["start_p10", "start_p50", "start_p90"]
_COLUMNS = {
    "job_id": "string",
    **dict.fromkeys(BANDS, "float64"),
    **dict.fromkeys(["reason", "slurm_reason", "user", "account", "partition"], "string"),
    **dict.fromkeys(["gpus", "submit"], "int64"),
    "change": "string",
    "sooner": "float64",
}
_ORDINARY_REASONS = ("", "Priority", "Resources", "Dependency", "BeginTime", "JobArrayTaskLimit")
_NOTICED_WITHIN_S = 5 * MINUTE
_MOST_FORKS = 99
_STARTS_IN_ALL = 2500
"""By default, forks times pending jobs come to about this; half, if alternatives are tried."""
_NOT_FOR_FORECASTS = ("replicates", "shake", "resample", "warmup", "metrics", "figures")


@dataclass(frozen=True)
class Forecast:
    now: int
    source: Source
    policy: str
    forks: int
    running: int
    jobs: pd.DataFrame
    """A row for each pending job, the soonest first. Times count from the first submission."""
    variants: pd.DataFrame
    """A new job and then its alternatives, with the share of forks in which each is `sooner`."""
    notes: Notes

    @property
    def epoch_s(self) -> int:
        return int(self.source.origin.timestamp()) if self.source.origin else 0

    def dated(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with its times in seconds since 1970."""
        times = {name: table[name] + self.epoch_s for name in ("submit", *BANDS)}
        return table.assign(**times).reset_index(drop=True)


def with_defaults(overrides: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Like a validation, a forecast is of a real site: Slurm, with nothing assumed."""
    studies.refuse_keys("forecast", overrides)
    for key in overrides.keys() & set(_NOT_FOR_FORECASTS):
        raise InputError(
            f"{key} does not apply to forecast. forks=N sets how many futures it tries."
        )
    return studies.with_defaults("validate", overrides)


def forecast(
    cell: Cell,
    keys: ForecastKeys,
    given: Workload | None = None,
    progress: Progress = lambda _: None,
) -> Forecast:
    """`given` are the jobs, if they are not in a file."""
    notes, table = Notes(warnings=list(cell.warnings)), pd.DataFrame(columns=list(_COLUMNS))
    with collect_warnings(notes.warnings):
        snapshot = None if keys.at else reading.snapshot_of(cell)
        state = reading.read(cell, keys.at, snapshot, given, notes)
        waiting = int(state.jobs.state.isin([PENDING, HELD]).sum())
        if keys.job.gpus:
            rows = new_job.rows_for(keys.job, state, cell.config, notes)
            state = state.with_jobs(pd.concat([state.jobs, rows], ignore_index=True))
        starts = _STARTS_IN_ALL // (2 if keys.job.gpus else 1)
        count = keys.forks or min(max(starts // (waiting + 10), FEWEST_FORKS + 1), _MOST_FORKS)
        if waiting or keys.job.gpus:
            made = plan.make(cell, state, snapshot, count, keys.exact, notes)
            table = _replayed(made, bands.usual_wait_s(state.jobs), notes, progress)
    table = _with_slurms_view(table, state, snapshot).astype(_COLUMNS)
    _warn_of_unmodelled_holds(table, state.now, notes)
    notes.warnings = list(dict.fromkeys(notes.warnings))
    running = int((state.jobs.state == RUNNING).sum())
    variants = table.dropna(subset="change").drop(columns="slurm_reason")
    source = state.workload.source
    return Forecast(state.now, source, cell.label, count, running, _in_line(table), variants, notes)


def _replayed(made: plan.Plan, usual_s: float, notes: Notes, progress: Progress) -> pd.DataFrame:
    futures, now = tasks.replay(made, progress), made.state.now
    starts, reasons = futures.starts, pd.Series(futures.reasons, dtype="string")
    is_next = starts.quantile(0.75, axis=1, interpolation="higher") <= now + MINUTE
    reasons = reasons.mask(is_next & (reasons == holds.PRIORITY), holds.NOTHING)
    table = made.jobs.loc[reasons.index].assign(reason=reasons, slurm_reason=None, sooner=np.nan)
    table[BANDS] = bands.of(starts - now, usual_s, tasks.LOOKS_AHEAD_S) + now
    if made.variants:
        table["sooner"] = starts.loc[made.variants].lt(starts.loc[made.variants[0]]).mean(axis=1)
    _warn_of_misfits(made, futures, notes)
    for text in _methods(made, futures, table):
        notes.assume("forecast", text)
    return table[list(_COLUMNS)]


def _warn_of_misfits(made: plan.Plan, futures: tasks.Futures, notes: Notes) -> None:
    ids = made.jobs.job_id
    if rows := futures.unplaced:
        notes.warnings.append(
            f"The cluster has no room for {counted(len(rows), 'running job')}, which are left out: "
            f"{some_of(ids[rows], 4)}. It is smaller than the real one, or the record is "
            "inconsistent."
        )
    if rows := futures.moved:
        notes.warnings.append(
            f"The nodes of {counted(len(rows), 'running job')} have no room for them, so they are "
            f"put on others: {some_of(ids[rows], 4)}."
        )


def _methods(made: plan.Plan, futures: tasks.Futures, table: pd.DataFrame) -> list[str]:
    arrivals = made.arrivals
    text = (
        f"For up to {human_time(arrivals.horizon_s)}, jobs arrive as in stretches of the last "
        f"{human_time(arrivals.span_s)}, with as much work as was done then."
    )
    if late := int((table.start_p50 > arrivals.now + max(MINUTE, arrivals.horizon_s)).sum()):
        text += f" That flatters {counted(late, 'job')} likely to start later."
    short_cuts = " ".join([*futures.short_cuts, "exact=true takes no short cuts."])
    return [text, short_cuts] if futures.short_cuts else [text]


def _with_slurms_view(
    table: pd.DataFrame, state: Present, snapshot: Snapshot | None
) -> pd.DataFrame:
    """Add squeue's reasons, and the jobs that it has as pending though jobs.txt saw them start."""
    if not snapshot:
        return table
    jobs = state.jobs[state.jobs.job_id.isin(list(snapshot.reasons))].dropna(subset="start")
    if len(jobs):
        begun = jobs.assign(**dict.fromkeys(BANDS, jobs.start), reason=holds.STARTED)
        parts = (own.reindex(columns=list(_COLUMNS)).astype(_COLUMNS) for own in (table, begun))
        table = pd.concat(parts, ignore_index=True)
    return table.assign(slurm_reason=table.job_id.map(snapshot.reasons))


def _warn_of_unmodelled_holds(table: pd.DataFrame, now: int, notes: Notes) -> None:
    said = table.slurm_reason.fillna("")
    is_odd = (table.reason == holds.NOTHING) & ~said.isin(_ORDINARY_REASONS)
    if len(odd := table[is_odd & (table.submit < now - _NOTICED_WITHIN_S)]):
        jobs = some_of((f"{job.job_id} ({job.slurm_reason})" for job in odd.itertuples()), 4)
        notes.warnings.append(
            f"Slurm holds {counted(len(odd), 'job')} for a reason that the replay does not find, "
            f"so their forecasts are too early: {jobs}."
        )


def _in_line(table: pd.DataFrame) -> pd.DataFrame:
    """Sort the jobs by their likely starts, and number those of each partition."""
    jobs = table[table.change.fillna("") == ""].drop(columns=["change", "sooner"])
    jobs = jobs.sort_values(["start_p50", "start_p90", "submit"], kind="stable")
    waiting = jobs[jobs.start_p50.notna() & (jobs.reason != holds.STARTED)]
    places = waiting.groupby("partition").cumcount() + 1
    jobs.insert(5, "place", places.reindex(jobs.index).astype("Int64"))
    return jobs
