"""Selects the jobs of a trace that the user asked for, and anonymizes their names."""

import re
from datetime import UTC, datetime

import pandas as pd

from sim.io import times
from sim.io.table import TEXT
from sim.model.errors import InputError, suggest
from sim.model.trace_options import TraceOptions
from sim.model.workload import optional

_WORD = re.compile(r"%\d+$|[^\s,;:%]+")
_NOT_A_NAME = re.compile(r"%\d+|after(?:any|ok|notok)?")


def unselected(
    jobs: pd.DataFrame, options: TraceOptions, clock: times.Clock
) -> dict[str, pd.Series]:
    """Mark the jobs to leave out, by reason."""
    out, zone = {}, options.timezone
    first = jobs.submit[jobs.skip.isna()].min()
    if options.since is not None:
        since = _moment("trace.since", options.since, first, clock, zone)
        end = jobs.end.fillna(jobs.start + jobs.duration).mask(jobs.running, float("inf"))
        out["already running at trace.since"] = (jobs.start < since) & (end > since)
        out["submitted before trace.since"] = jobs.submit < since
    if options.before is not None:
        before = _moment("trace.before", options.before, first, clock, zone)
        out["submitted at or after trace.before"] = jobs.submit >= before
    for column, names in (("account", options.accounts), ("partition", options.partitions)):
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
    """Mark the jobs that match a name: also in a sub-account, or among several partitions."""
    present = list(column.dropna().unique())
    if not present:
        raise InputError(f"{key} cannot be used: the trace has no {column.name}s.")
    chosen, mark = [], "," if column.name == "partition" else "/"
    for name in names:
        found = [value for value in present if f"{mark}{name}{mark}" in f"{mark}{value}{mark}"]
        if not found:
            hint = suggest(name, present)
            raise InputError(f"{key}: no job has the {column.name} {name}. {hint}")
        chosen += found
    return column.isin(chosen)


def anonymized(jobs: pd.DataFrame) -> pd.DataFrame:
    """Number the names in order of appearance. Unlike a hash, that cannot be reversed."""
    aliases = {
        column: {name: f"{column}{n}" for n, name in enumerate(jobs[column].dropna().unique(), 1)}
        for column in ("user", "qos", "reservation")
        if column in jobs
    }
    partitions: dict[str, str] = {}
    aliases["partition"] = {
        text: ",".join(
            partitions.setdefault(name, f"partition{len(partitions) + 1}")
            for name in text.split(",")
        )
        for text in jobs.partition.dropna().unique()
    }
    parts: dict[str, str] = {}
    aliases["account"] = {  # an account that is named after a user stays so
        path: "/".join(
            aliases["user"].get(part) or parts.setdefault(part, f"account{len(parts) + 1}")
            for part in path.split("/")
        )
        for path in jobs.account.dropna().unique()
    }
    renamed = {name: jobs[name].map(alias).astype("string") for name, alias in aliases.items()}
    if not jobs.job_id.str.fullmatch(r"[\d_+#]+").all():
        renamed["job_id"] = ("job" + (jobs.index.to_series() + 1).astype(TEXT)).astype("string")
        renamed |= _with_new_ids(jobs, dict(zip(jobs.job_id, renamed["job_id"], strict=True)))
    return jobs.assign(**renamed).drop(columns=["node_list", "constraint"], errors="ignore")


def _with_new_ids(jobs: pd.DataFrame, ids: dict[str, str]) -> dict[str, pd.Series]:
    """Rename the arrays too, and whatever `after` names. Slurm's own words in it stay."""
    arrays = optional(jobs, "array").str.replace(r"%\d+$", "", regex=True).dropna().unique()
    names = {name: f"array{n}" for n, name in enumerate(arrays, 1)} | ids

    def renamed(word: re.Match[str]) -> str:
        return names.get(word[0]) or (word[0] if _NOT_A_NAME.fullmatch(word[0]) else "absent")

    return {
        column: jobs[column].map(lambda text: names.get(text) or _WORD.sub(renamed, text), "ignore")
        for column in ("array", "after")
        if column in jobs
    }
