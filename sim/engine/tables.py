"""Turns what a replay has logged into the run tables."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sim.engine.attempts import FINISHED, NEVER_BEGAN, PREEMPTED, AttemptLog
from sim.engine.attribution import attribute
from sim.engine.lifecycle import Lifecycle
from sim.engine.outages import Outages
from sim.engine.records import Ints
from sim.engine.wait_causes import WaitCauseTracker
from sim.policies.base import Reserve
from sim.store.tables import CAUSES, SCHEMAS, conform, empty, texts

_STATES = ("unfinished", "finished", "abandoned", "rejected")
_UNFINISHED, _FINISHED, _ABANDONED, _REJECTED = range(len(_STATES))


def job_tables(
    jobs: pd.DataFrame,
    attempts: AttemptLog,
    life: Lifecycle,
    tracker: WaitCauseTracker,
    rejected: Mapping[int, str],
    partitions: Mapping[tuple[int, int], str],
    end: int,
) -> dict[str, pd.DataFrame]:
    seconds, waits, causes = attribute(tracker.groups, jobs.eligible.to_numpy())
    ran, chosen = attempts.table(jobs.job_id), None
    if partitions:
        chosen = list(map(partitions.get, zip(ran.row, ran.start - ran.handover_s, strict=True)))
    tables = {
        "jobs": _jobs(jobs, attempts, life, rejected, seconds, end),
        "attempts": ran.assign(partition=pd.Series(chosen, ran.index, "string")),
        "waits": waits.assign(job_id=jobs.job_id.array.take(waits.row.to_numpy())),
        "causes": causes,
        "supply": pd.DataFrame(tracker.supply.columns()._asdict()),
    }
    return {name: conform(name, table) for name, table in tables.items()}


def _jobs(
    jobs: pd.DataFrame,
    attempts: AttemptLog,
    life: Lifecycle,
    rejected: Mapping[int, str],
    seconds: Ints,
    end: int,
) -> pd.DataFrame:
    """`seconds` has the waits by job and cause. The cause `held` is filled in here."""
    every, holds = attempts.records.columns(), life.holds.columns()
    began = every.outcome != NEVER_BEGAN
    rows, outcomes = every.row[began], every.outcome[began]
    starts, ends = every.start[began], every.end[began]
    state, reasons = np.full(len(jobs), _UNFINISHED), np.zeros(len(jobs), int)
    state[rows[outcomes == FINISHED]] = _FINISHED
    state[life.abandoned] = _ABANDONED
    state[list(rejected)], reasons[list(rejected)] = _REJECTED, range(1, len(rejected) + 1)
    admitted, submit = state != _REJECTED, jobs.submit.to_numpy()

    def by_job(how: np.ufunc, values: Ints, default: int = 0, rows: Ints = rows) -> Ints:
        totals = np.full(len(jobs), default, np.int64)
        how.at(totals, rows, values)
        return totals

    last = by_job(np.maximum, ends, -1)
    never_ran = last < 0
    not_over = never_ran | (state == _UNFINISHED)
    wait = (np.where(not_over, end, last) - submit).clip(0) - by_job(np.add, ends - starts)

    # Held: until it became eligible, until it rejoined the queue, and while its victims saved.
    hold = admitted * (jobs.eligible.to_numpy().clip(max=end) - submit).clip(0)
    seconds[:, CAUSES.index("held")] = admitted * (
        hold
        + by_job(np.add, holds.until.clip(max=end) - holds.since.clip(max=end), rows=holds.row)
        + by_job(np.add, every.handover_s, rows=every.row)
    )
    columns = {
        "start": pd.arrays.IntegerArray(by_job(np.minimum, starts, end), never_ran),
        "end": pd.arrays.IntegerArray(last, not_over),
        "state": texts(_STATES, state),
        "rejected_as": texts([None, *rejected.values()], reasons),
        "preemptions": np.bincount(rows[outcomes == PREEMPTED], minlength=len(jobs)),
        "wait": wait * admitted,
        "hold": hold,
        "gpu_fraction": jobs.get("gpu_fraction", 0.0),
        "measured": jobs.measured & admitted & (submit <= end),
        **{f"wait_{cause}": seconds[:, code] for code, cause in enumerate(CAUSES)},
    }
    return pd.DataFrame(
        {name: columns[name] if name in columns else jobs[name] for name in SCHEMAS["jobs"]},
        copy=False,
    )


def cluster_tables(
    reservations: Sequence[tuple[int, Reserve]], outages: Outages, patience_s: int, end: int
) -> dict[str, pd.DataFrame]:
    """`reservations` has each with the time at which it was made."""
    closures = []
    for closure in outages.closures:
        start, node, kind = closure.outage[:3]
        drained_s = (end if closure.emptied is None else closure.emptied) - start
        needs_person = drained_s > patience_s and kind != "closed"
        closures.append((node, kind, start, closure.emptied, closure.end, needs_person))
    promised = [(made.job.job_id, now, made.time, *made.placement) for now, made in reservations]
    tables = {"reservations": promised, "outages": closures, "offline": list(outages.offline)}
    return {
        name: conform(name, pd.DataFrame(rows, columns=list(SCHEMAS[name])))
        if rows
        else empty(name)
        for name, rows in tables.items()
    }
