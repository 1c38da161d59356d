"""Finds the state that a forecast starts from: a live snapshot's, or a trace's at some moment."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from sim.config.cell import Cell
from sim.config.site_folder import JOBS_FILE
from sim.config.trace import FileKeys
from sim.forecasting import present
from sim.forecasting.present import Present
from sim.forecasting.snapshot import Snapshot
from sim.model import dates
from sim.model.errors import InputError
from sim.model.units import human_time
from sim.model.workload import Workload
from sim.policies.recorded import Recorded
from sim.scenario import sharing
from sim.scenario.notes import Notes
from sim.scenario.site import read_site
from sim.scenario.workloads import load_workload
from sim.traces.reader import read_whole_queue


def snapshot_of(cell: Cell) -> Snapshot | None:
    """The live files beside the trace, if that is a site folder's."""
    files: tuple[Path, ...] = getattr(cell.config.trace, "file", None) or ()
    return Snapshot(files[0].parent) if [path.name for path in files] == [JOBS_FILE] else None


def read(
    cell: Cell, at: str | None, snapshot: Snapshot | None, given: Workload | None, notes: Notes
) -> Present:
    """`given` are the jobs, if they are not in a file."""
    _refuse_moving_jobs(cell)
    config = cell.config
    if given is None and isinstance(config.trace, FileKeys) and config.trace.file:
        queue = snapshot.queue_table if snapshot else None
        given = read_whole_queue(config.trace.file, config.trace, queue)
    whole = given or load_workload(config.trace, config.seed)
    if whole.source.has_sweeps:
        raise InputError("This workload's submissions depend on the policy, so it has no forecast.")
    unfinished = whole.unfinished
    if unfinished is None:
        unfinished = pd.DataFrame({"state": [], "left_after_s": []})
    workload = sharing.hosted(whole, config.cluster, read_site(config, None), notes)
    if ranges := [name for name in ("min_gpus", "max_gpus") if name in workload.jobs]:
        workload = replace(workload, jobs=workload.jobs.drop(columns=ranges))
        notes.warnings.append("A forecast keeps every elastic job at its own size.")
    now = _moment(workload, at, snapshot, notes)
    if workload.jobs.start.isna().all() and unfinished.empty:
        return present.as_replayed(cell, workload, now, notes)
    if at is None:
        workload = present.without_pauses(workload, unfinished)
    found = present.as_recorded(workload, unfinished, now, notes)
    if snapshot:
        return snapshot.settle(found, notes)
    return present.without_later_releases(found) if at else found


def _moment(workload: Workload, at: str | None, snapshot: Snapshot | None, notes: Notes) -> int:
    source, last = workload.source, present.last_event(workload)
    if at is None:
        return snapshot.moment(source, last, notes) if snapshot else last
    now = dates.moment_in("at", at, source)
    if now < 0:
        raise InputError(f"at={at} is before the first job, at {dates.written(0, source)}.")
    if now > last:
        ends = dates.written(last, source)
        notes.warnings.append(f"The trace ends at {ends}, {human_time(now - last)} before at={at}.")
    return now


def _refuse_moving_jobs(cell: Cell) -> None:
    config = cell.config
    moving = {
        "trace.load": config.trace.load is not None,
        "trace.demand": config.changes_demand,
        "trace.anonymize": getattr(config.trace, "anonymize", False),
        "assume.elastic.share": config.assume.elastic.share,
        "assume.closed_loop": config.assume.closed_loop,
        "assume.backlog": config.assume.backlog,
        "assume.gaming": config.assume.gaming.has_players,
        "assume.interactive.on_cpu": config.assume.interactive.on_cpu,
    }
    for key in (key for key, is_set in moving.items() if is_set):
        raise InputError(f"A forecast starts from the jobs as they are, which {key} changes.")
    if config.until_s:
        raise InputError("until does not apply to forecast. For another moment, use at=.")
    if (policy := cell.new_policy()).oracle:
        raise InputError(f"Policy {cell.label} knows true durations, which no forecast has.")
    if isinstance(policy, Recorded):
        raise InputError("policy=recorded decides nothing, so it cannot forecast.")
