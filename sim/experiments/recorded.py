"""`policy=recorded`: the run tables of what really happened, straight from the trace."""

from dataclasses import replace

import pandas as pd

from sim.analysis import timeline
from sim.config import presets
from sim.config.assume import Assume
from sim.config.cell import Cell
from sim.config.schema import Config
from sim.engine.setup import Outcome
from sim.model.cluster import Cluster
from sim.model.errors import InputError
from sim.model.units import FOREVER, counted
from sim.model.workload import Workload, recorded_attempts
from sim.scenario.build import Scenario, build
from sim.scenario.notes import Notes
from sim.store.tables import SCHEMAS, empty, padded

_STILL_ASSUMED = ("trace", "cluster", "accounts", "assume.interactive.share")
_NOT_IN_A_TRACE = (
    "The record is the trace's own history, the same in every replicate. It does not say why jobs "
    "waited, where they ran, or what was preempted, lost or out of service."
)


def check(config: Config, workload: Workload) -> None:
    """Raises unless there is a record of these jobs."""
    if workload.jobs.start.isna().all():
        name = "A generated workload" if workload.source.generated else workload.source.name
        raise InputError(
            f"{name} has no recorded starts, so it does not say how long its "
            "jobs really waited. Give a trace with a start column, such as an export from sacct "
            "or an SWF log; if the column has another name, set trace.columns.start."
        )
    if config.trace.load is not None or config.resample != "none":
        key = "trace.load" if config.resample == "none" else "resample"
        raise InputError(f"{key} changes the jobs, and there is no record of how those waited.")


def scenario_of(cell: Cell, workload: Workload, memory_s: int) -> Scenario:
    """The jobs, accounts and warm-up that a replay would have, on one pool of GPUs."""
    check(given := cell.config, workload)
    nothing = Assume.parse("assume", presets.preset("assume", "nothing"))
    interactive = nothing.interactive.replace(share=given.assume.interactive.share)
    config = given.replace(assume=nothing.replace(interactive=interactive))
    scenario = build(workload, config, memory_s, None)
    notes, started = scenario.notes, scenario.jobs.start.notna()
    notes.assumptions = [one for one in notes.assumptions if one["key"].startswith(_STILL_ASSUMED)]
    notes.assume("policy", _NOT_IN_A_TRACE)
    if missing := int((~started).sum()):
        notes.skip("with no recorded start", missing)
        notes.warnings.append(f"Skipped {counted(missing, 'job')} with no recorded start.")
    jobs = scenario.jobs[started].reset_index(drop=True)
    return replace(scenario, jobs=jobs, cluster=Cluster(1, scenario.cluster.gpus))


def outcome_of(scenario: Scenario, until_s: int | None) -> Outcome:
    jobs, stays = scenario.jobs, _stays(scenario.jobs)
    _check_size(stays, scenario.cluster.gpus, scenario.notes)
    if requeued := stays.row[stays.outcome == "interrupted"].nunique():
        text = f"Requeued, for reasons that the trace does not keep: {counted(requeued, 'job')}."
        scenario.notes.assume("trace", text)
    end = int(min(stays.end.max(), FOREVER if until_s is None else until_s))
    jobs = jobs.assign(eligible=jobs.eligible.clip(upper=stays.groupby("row").start.min()))
    stays = _cut(stays, end)
    attempts = stays.assign(
        nodes=[(0,)] * len(stays),
        node_gpus=[(gpus,) for gpus in stays.gpus.tolist()],
        funded=True,
        protected_until=stays.start,
    ).sort_values(["start", "row"])
    tables = {name: empty(name) for name in SCHEMAS.keys() - {"gaming", "guests", "accounts"}}
    tables["jobs"] = padded("jobs", _jobs(jobs, stays, end))
    tables["attempts"] = padded("attempts", attempts)
    return Outcome(tables, end, {})


def _stays(jobs: pd.DataFrame) -> pd.DataFrame:
    """Each job's, in order. A stay is longer than its work if the job was suspended."""
    stays = recorded_attempts(jobs).reset_index(names="row")
    last = ~stays.row.duplicated(keep="last")
    done = stays.groupby("row").length.cumsum().clip(upper=stays.duration)
    done = done.mask(last, stays.duration)
    return stays.assign(
        work_s=done - done.groupby(stays.row).shift(fill_value=0),
        outcome=last.map({True: "finished", False: "interrupted"}),
    )


def _cut(stays: pd.DataFrame, end: int) -> pd.DataFrame:
    stays = stays[(stays.start < end) | (stays.end <= end)]
    beyond = (stays.end - end).clip(lower=0)
    return stays.assign(
        end=stays.end - beyond,
        work_s=(stays.work_s - beyond).clip(lower=0),
        outcome=stays.outcome.mask(beyond > 0, "unfinished"),
    )


def _jobs(jobs: pd.DataFrame, stays: pd.DataFrame, end: int) -> pd.DataFrame:
    """The parts of a wait must add up to it, so what is not held is booked to the real policy."""
    last = stays[stays.outcome == "finished"].set_index("row").end
    last = last.astype("Int64").reindex(jobs.index)
    ran = (stays.end - stays.start).groupby(stays.row).sum().reindex(jobs.index, fill_value=0)
    wait = (last.fillna(end) - jobs.submit).clip(lower=0) - ran
    held = (jobs.eligible.clip(upper=end) - jobs.submit).clip(lower=0)
    return jobs.assign(
        start=stays.groupby("row").start.min().astype("Int64").reindex(jobs.index),
        end=last,
        state=last.notna().map({True: "finished", False: "unfinished"}),
        measured=jobs.measured & (jobs.submit <= end),
        wait=wait,
        wait_held=held,
        wait_policy=wait - held,
    )


def _check_size(stays: pd.DataFrame, gpus: int, notes: Notes) -> None:
    held = timeline.gpus_held(stays)
    if (peak := int(held.levels.max())) > gpus:
        excess = (held.levels[:-1] - gpus).clip(min=0) @ (held.times[1:] - held.times[:-1])
        part = excess / held.area([held.times[-1]])[0]
        notes.warnings.append(
            f"The trace had up to {peak:,} GPUs in use, and the cluster given has {gpus:,}. "
            f"That excess was {100 * part:.2g}% of its GPU time."
        )
