"""The user's choices about a trace: which jobs, which priorities, and whether names are shown."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

import pandas as pd

from sim.io import times
from sim.io.table import TEXT
from sim.model.errors import InputError, some_of, suggest
from sim.model.trace_options import Selection

_LOW = re.compile(r"(?:^|[^a-z])(?:low|scaveng|preempt[aei]|preempt$|spot|standby|background)")
_HIGH = re.compile(r"(?:^|[^a-z])(?:high(?![-_]?mem)|urgent|premium|express)")


def unselected(
    jobs: pd.DataFrame, wanted: Selection, clock: times.Clock, zone: str | None
) -> dict[str, pd.Series]:
    """The jobs to leave out, by reason."""
    out = {}
    first = jobs.submit[jobs.skip.isna()].min()
    if wanted.since is not None:
        since = _moment("trace.since", wanted.since, first, clock, zone)
        end = jobs.end.fillna(jobs.start + jobs.duration).mask(jobs.running, float("inf"))
        out["already running at trace.since"] = (jobs.start < since) & (end > since)
        out["submitted before trace.since"] = jobs.submit < since
    if wanted.before is not None:
        before = _moment("trace.before", wanted.before, first, clock, zone)
        out["submitted at or after trace.before"] = jobs.submit >= before
    for column, names in (("account", wanted.accounts), ("partition", wanted.partitions)):
        if names:
            out[f"outside trace.{column}s"] = ~_among(jobs[column], names, f"trace.{column}s")
    return out


def _moment(
    key: str, when: datetime | int, first: float, clock: times.Clock, zone: str | None
) -> float:
    if not isinstance(when, datetime):
        return first + when
    if clock == "relative":
        raise InputError(f"{key} is a date, but the trace has none. Write a duration such as 7d.")
    if when.tzinfo:
        return when.timestamp()
    seconds = when.replace(tzinfo=UTC).timestamp()
    return float(times.from_local(pd.Series([seconds]), zone)[0]) if zone else seconds


def _among(column: pd.Series, names: tuple[str, ...], key: str) -> pd.Series:
    """A name takes the accounts below it too, and a job that lists several partitions."""
    present = list(column.dropna().unique())
    if not present:
        raise InputError(f"{key} cannot be used: the trace has no {column.name}s.")
    chosen = []
    for name in names:
        found = [one for one in present if f"/{name}/" in f"/{one.replace(',', '/')}/"]
        if not found:
            raise InputError(
                f"{key}: no job has the {column.name} {name}. {suggest(name, present)}"
            )
        chosen += found
    return column.isin(chosen)


def qos_priorities(
    qos: pd.Series, levels: Mapping[str, int] | None
) -> tuple[pd.Series, str] | None:
    """Each job's level and a sentence on them. Without `levels`, names such as `low` decide."""
    names = sorted(qos.dropna().unique())
    if levels is None:
        found = {
            name: 0 if _LOW.search(name.lower()) else 2 if _HIGH.search(name.lower()) else 1
            for name in names
        }
        if len(set(found.values())) < 2:
            return None
        how, default = "is judged from the name of each job's QOS", 1
    else:
        lowered = {name.lower(): level for name, level in levels.items()}
        if lowered and not lowered.keys() & {name.lower() for name in names}:
            present = f"Its jobs have: {some_of(names, 20)}." if names else "It has none."
            raise InputError(f"trace.qos_priority names no QOS of the trace. {present}")
        found = {name: lowered.get(name.lower(), 0) for name in names}
        how, default = "follows each job's QOS", 0
    listed = some_of((f"{name} {level}" for name, level in found.items()), 20)
    priorities = qos.map(found).astype(float).fillna(default)
    return priorities, f"Priority {how}{': ' if listed else ''}{listed}."


def anonymized(jobs: pd.DataFrame) -> pd.DataFrame:
    """Names are numbered in order of appearance, so that no list of guesses can undo them."""
    aliases = {
        column: {name: f"{column}{n}" for n, name in enumerate(jobs[column].dropna().unique(), 1)}
        for column in ("user", "qos", "partition")
    }
    parts: dict[str, str] = {}
    aliases["account"] = {  # an account that is named after a user stays so
        path: "/".join(
            aliases["user"].get(part) or parts.setdefault(part, f"account{len(parts) + 1}")
            for part in path.split("/")
        )
        for path in jobs.account.dropna().unique()
    }
    renamed = {
        column: jobs[column].map(alias).astype("string") for column, alias in aliases.items()
    }
    if not jobs.job_id.str.fullmatch(r"[\d_+#]+").all():
        renamed["job_id"] = ("job" + (jobs.index.to_series() + 1).astype(TEXT)).astype("string")
    return jobs.assign(**renamed)
