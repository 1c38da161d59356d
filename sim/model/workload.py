"""A trace in memory."""

from dataclasses import dataclass, field
from datetime import datetime

import pandas as pd

REQUIRED_COLUMNS = ("job_id", "submit", "duration", "gpus")
COLUMNS = {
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
DURATIONS = ("duration", "time_limit", "min_runtime")
TIMES = ("submit", "eligible", "start")
KINDS = ("batch", "interactive")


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


@dataclass(frozen=True)
class Workload:
    """Jobs in submit order, with every one of COLUMNS and nulls where the trace is silent.

    Times are whole seconds from the first submission.
    """

    jobs: pd.DataFrame
    source: Source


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
