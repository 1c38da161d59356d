"""The scenario of `policy=recorded`: the jobs that really started, with nothing assumed."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from sim.config import presets
from sim.config.assume import Assume
from sim.config.schema import Config
from sim.model.cluster import Cluster
from sim.model.errors import InputError
from sim.model.rules import Repairs
from sim.model.units import counted
from sim.model.workload import Workload, recorded_attempts
from sim.scenario.build import Scenario, build
from sim.scenario.notes import Notes

_STILL_ASSUMED = ("trace", "cluster", "accounts", "assume.interactive.share")
_NOT_IN_A_TRACE = (
    "The record is the trace's own history, the same in every replicate. It does not say where "
    "jobs ran, or what was preempted or lost. Why they waited can only be inferred."
)


def check(config: Config, workload: Workload) -> None:
    """Raise unless the trace records when these jobs really started."""
    if workload.jobs.start.isna().all():
        name = "A generated workload" if workload.source.generated else workload.source.name
        raise InputError(
            f"{name} has no recorded starts, so it does not say how long its "
            "jobs really waited. Give a trace with a start column, such as an export from sacct "
            "or an SWF log; if the column has another name, set trace.columns.start. With only the "
            "queue's length over time, validate takes recorded_queue=FILE."
        )
    check_unchanged(config)


def check_unchanged(config: Config) -> None:
    if config.trace.load is not None or config.resample != "none":
        key = "trace.load" if config.resample == "none" else "resample"
        raise InputError(f"{key} changes the jobs, and there is no record of how those waited.")
    for key in config.what_ifs:
        raise InputError(f"{key} asks what if, and there is no record of how jobs waited then.")


def scenario_of(given: Config, workload: Workload, memory_s: int) -> Scenario:
    """The jobs, accounts and warm-up that a replay would have, on one pool of GPUs."""
    check(given, workload)
    nothing = Assume.parse("assume", presets.preset("assume", "nothing"))
    interactive = nothing.interactive.replace(share=given.assume.interactive.share)
    planned = {
        "maintenance": given.assume.maintenance,
        "maintenance_announced": given.assume.maintenance_announced,
    }
    config = given.replace(assume=nothing.replace(interactive=interactive, **planned))
    scenario = build(workload, config, memory_s, None, as_recorded=True)
    notes, started = scenario.notes, scenario.jobs.start.notna()
    notes.assumptions = [n for n in notes.assumptions if n["key"].startswith(_STILL_ASSUMED)]
    notes.assume("policy", _NOT_IN_A_TRACE)
    if missing := int((~started).sum()):
        notes.skip("with no recorded start", missing)
        notes.warnings.append(f"Skipped {counted(missing, 'job')} with no recorded start.")
    jobs = scenario.jobs[started].reset_index(drop=True)
    _describe_attempts(recorded_attempts(jobs), scenario.cluster.gpus, notes)
    cluster, windows = scenario.cluster, scenario.repairs.windows
    whole = [own._replace(nodes=(0,)) for own in windows if len(own.nodes) == cluster.nodes]
    return replace(
        scenario,
        jobs=jobs,
        cluster=Cluster(1, cluster.gpus),
        repairs=Repairs(windows=whole),
        in_service=_in_service(scenario.repairs, cluster),
    )


def _in_service(repairs: Repairs, cluster: Cluster) -> list[tuple[int, int, int]]:
    if not (repairs.outages or repairs.capacity):
        return []
    closed, reopens = Counter({0: 0}), dict[int, int]()
    for outage in repairs.outages:  # in order of time, so that a node's overlaps count once
        start, end = max(outage.start, reopens.get(outage.node, 0)), outage.start + outage.repair_s
        if end > start:
            closed[start] += cluster.node_gpus[outage.node]
            closed[end] -= cluster.node_gpus[outage.node]
            reopens[outage.node] = end
    installed = pd.Series(dict(repairs.capacity or [(0, cluster.gpus)]))
    table = pd.DataFrame({"gpus": installed, "closed": pd.Series(closed).sort_index().cumsum()})
    return list(table.sort_index().ffill().astype(int).itertuples(name=None))


def _describe_attempts(attempts: pd.DataFrame, gpus: int, notes: Notes) -> None:
    """Note the jobs that were requeued, and warn if the record does not fit in the cluster."""
    if requeued := attempts.index[attempts.index.duplicated()].nunique():
        text = f"Requeued, for reasons that the trace does not keep: {counted(requeued, 'job')}."
        notes.assume("trace", text)
    taken, freed = (attempts.groupby(time).gpus.sum() for time in ("start", "end"))
    held = taken.sub(freed, fill_value=0).sort_index().cumsum()
    if (peak := int(held.max())) > gpus:
        levels, lengths_s = held.to_numpy(float)[:-1], np.diff(held.index)
        part = (levels - gpus).clip(min=0) @ lengths_s / (levels @ lengths_s)
        notes.warnings.append(
            f"The trace had up to {peak:,} GPUs in use, and the cluster given has {gpus:,}. "
            f"That excess was {100 * part:.2g}% of its GPU time."
        )
