"""A trace in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from operator import or_

import pandas as pd

REQUIRED_COLUMNS = ("job_id", "submit", "duration", "gpus")
USUAL_COLUMNS = {
    "job_id": "string",
    "submit": "int64",
    "duration": "int64",
    "gpus": "int64",
    "user": "string",
    "account": "string",
    "priority": "Int64",
    "time_limit": "Int64",
    "min_runtime": "Int64",
    "preemptible": "boolean",
    "resumable": "boolean",
    "kind": "string",
    "nodes": "Int64",
    "gpu_type": "string",
    "model": "string",
    "qos": "string",
    "partition": "string",
    "eligible": "Int64",
    "start": "Int64",
    "runs": "string",
    "gpus_per_worker": "Int64",
}
"""`runs` has an `OFFSET+LENGTH` for each recorded attempt, in seconds from the job's submission.
It is null where `start` and `duration` already give the job's whole history."""
OPTIONAL_COLUMNS = {
    "cpus": "Int64",
    "memory_gb": "Float64",
    "gpu_fraction": "Float64",
    "shards": "Int64",
    "exclusive": "string",
    "constraint": "string",
    "reservation": "string",
    "array": "string",
    "after": "string",
    "nice": "Int64",
    "node_list": "string",
    "min_gpus": "Int64",
    "max_gpus": "Int64",
}
"""A table has each of these only if some job has a value in it. See docs/reference/traces.md."""
COLUMNS = USUAL_COLUMNS | OPTIONAL_COLUMNS
EXTRA = "extra:"
"""Comes before the name of a column that only a policy makes sense of."""
DURATIONS = ("duration", "time_limit", "min_runtime")
TIMES = ("submit", "eligible", "start")
KINDS = ("batch", "interactive")
EXCLUSIVES = ("node", "user")
"""A job shares its nodes with nobody, or only with the same user's jobs."""
NO_GPU = "with no GPU"
PARTITION_LIMIT = "whose time limit is given only as their partition's"


@dataclass(frozen=True)
class Source:
    """Where jobs came from, and what became of the rows that are not jobs."""

    name: str
    format: str
    sha256: str
    generated: bool = False
    origin: datetime | None = None
    """The date and time of time 0, if the trace has dates."""
    wall_clock: bool = False
    """Whether the trace's times had no zone, so that `origin` is only nominally in UTC."""
    timezone: str | None = None
    """The zone of dates that state none, in the trace and in the site's files."""
    gpus: int | None = None
    """The size of the cluster, if the trace states it."""
    skipped: dict[str, int] = field(default_factory=dict)
    """Jobs left out, by reason."""
    noted: dict[str, int] = field(default_factory=dict)
    """Jobs that are kept despite something unusual, by what is unusual."""
    ignored_columns: tuple[str, ...] = ()
    flat: bool = False
    """Whether the cluster is one pool, without node boundaries."""
    examples: dict[str, list[str]] = field(default_factory=dict)
    """The first few lines for each entry of `skipped` and `noted`."""
    assumed: list[dict[str, str]] = field(default_factory=list)
    """The reader's assumptions: each has a `text`, and the `key` that changes it."""
    warnings: tuple[str, ...] = ()
    """Sentences about the files themselves, such as an encoding that had to be guessed."""
    teams: dict[str, float] = field(default_factory=dict)
    """The weight of each team, in proportion to its share of the cluster, if the trace has them."""
    has_sweeps: bool = False
    """Whether each array is a sweep, which its owner submits only once their last has ended."""


@dataclass(frozen=True)
class Workload:
    """Jobs in submit order, with every one of USUAL_COLUMNS and nulls where the trace is silent.

    Times are whole seconds from the first submission.
    """

    jobs: pd.DataFrame
    source: Source
    cpu_jobs: pd.DataFrame | None = None
    """The jobs that hold CPUs and no GPU, each indexed by its place among all jobs.

    They count as skipped, unless a cluster declares CPUs. Their times may be negative.
    """
    unfinished: pd.DataFrame | None = None
    """Only in a workload that was read with the jobs that never started, whose duration is 0.

    By job id, for those and the others that the record does not see to their end: the `state`
    (`running`, `pending` or `unstarted`), and for the last `left_after_s`, if that is known.
    """


def optional(jobs: pd.DataFrame, name: str) -> pd.Series:
    """Return one of OPTIONAL_COLUMNS, with nulls throughout if the table lacks it."""
    return jobs[name] if name in jobs else pd.Series(None, jobs.index, COLUMNS[name], name)


def extra_names(columns: Iterable[object]) -> dict[str, str]:
    """For each extra column among these, the name that it has in the trace."""
    return {own: own.removeprefix(EXTRA) for own in map(str, columns) if own.startswith(EXTRA)}


def uses_gpus(jobs: pd.DataFrame) -> pd.Series:
    """Mark the jobs that hold a GPU, or part of one."""
    held = (jobs[name].fillna(0) > 0 for name in ("gpus", "gpu_fraction", "shards") if name in jobs)
    return reduce(or_, held).astype(bool)


def gpus_of(jobs: pd.DataFrame) -> pd.Series:
    """Each job's GPUs, with its fraction if it shares one."""
    whole = jobs.gpus.astype(float)
    return whole + jobs.gpu_fraction.astype(float).fillna(0) if "gpu_fraction" in jobs else whole


def recorded_attempts(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return the `start` and `end` of each recorded attempt, by job. Every job needs a start."""
    plain = jobs[jobs.runs.isna()]
    listed = jobs.runs.dropna().str.split().explode().astype("string").str.split("+")
    offsets = pd.concat([plain.start - plain.submit, listed.str[0].astype("int64")])
    lengths = pd.concat([plain.duration, listed.str[1].astype("int64")])
    runs = pd.DataFrame({"offset": offsets.clip(lower=0), "length": lengths}, dtype="int64")
    runs = runs.join(jobs[["job_id", "gpus", "submit", "duration"]]).sort_index(kind="stable")
    start = runs.submit + runs.pop("offset")
    return runs.assign(start=start, end=start + runs.length)
