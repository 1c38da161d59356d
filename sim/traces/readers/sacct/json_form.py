"""`sacct --json`, from Slurm 21.08 on, turned into the fields of its text output."""

import re
from collections.abc import Iterator
from typing import Any

from sim.io import json_records
from sim.io.json_records import Record, text
from sim.io.table import text_cells
from sim.traces.readers.sacct.export import Export
from sim.traces.records import Content

_PATHS = {
    "Cluster": ("cluster",),
    "User": ("user",),
    "Account": ("account",),
    "Partition": ("partition",),
    "QOS": ("qos",),
    "WCKey": ("wckey", "wckey"),
    "Group": ("group",),
    "Priority": ("priority",),
    "Submit": ("time", "submission"),
    "Eligible": ("time", "eligible"),
    "Start": ("time", "start"),
    "End": ("time", "end"),
    "ElapsedRaw": ("time", "elapsed"),
    "Suspended": ("time", "suspended"),
    "TimelimitRaw": ("time", "limit"),
    "State": ("state", "current"),
    "NNodes": ("allocation_nodes",),
    "Restarts": ("restart_cnt",),
    "SubmitLine": ("submit_line",),
    "JobName": ("name",),
    "NodeList": ("nodes",),
    "Constraints": ("constraints",),
    "Reservation": ("reservation", "name"),
}
_UNSET = ("", "4294967294")


def recognises(content: Content) -> bool:
    opening = rb'\s*\{\s*"(?:meta"\s*:\s*\{|(?:jobs|errors|warnings)"\s*:\s*\[)'
    return bool(re.match(opening, content.data))


def table(content: Content) -> Export:
    unreadable: dict[int, str] = {}
    rows = _rows(json_records.members(content.data, content.name, "jobs"), unreadable)
    cells = text_cells(rows, ["JobID", *_PATHS, "ReqTRES", "AllocTRES"])
    return Export(content.name, cells, "entry", unreadable=unreadable)


def _rows(
    jobs: Iterator[tuple[int, Record]], unreadable: dict[int, str]
) -> Iterator[tuple[int, list[str]]]:
    for number, job in jobs:
        if "time" not in job or "tres" not in job:
            unreadable[number] = "it has no time or tres, as a job from sacct --json would."
            continue
        try:
            lists = [_tres(job["tres"].get(kind) or []) for kind in ("requested", "allocated")]
        except (TypeError, KeyError, AttributeError):
            unreadable[number] = "its tres are not lists of type, name and count."
            continue
        yield number, [_job_id(job), *(_value(job, *path) for path in _PATHS.values()), *lists]


def _value(value: Any, *path: str) -> str:
    """Return the cell at `path`, unwrapping newer Slurm's `{set, infinite, number}` and lists."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, dict):
        if value.get("infinite"):
            return "UNLIMITED"
        value = value.get("number") if value.get("set", True) else None
    if isinstance(value, list):  # a past attempt can be PENDING with the flag REQUEUED
        flags = [flag for flag in ("REQUEUED", "RESIZING") if flag in value]
        value = next(iter(flags or value), None)
    cell = text(value)
    return cell[:-2] if cell.endswith(".0") and cell[:-2].isdecimal() else cell


def _job_id(job: Record) -> str:
    if (array := _value(job, "array", "job_id")) not in ("", "0"):
        if (task := _value(job, "array", "task_id")) not in _UNSET:
            return f"{array}_{task}"
        if tasks := _value(job, "array", "task"):
            return f"{array}_[{tasks}]"
    leader, offset = _value(job, "het", "job_id"), _value(job, "het", "job_offset")
    if leader not in ("", "0") and offset not in _UNSET:
        return f"{leader}+{offset}"
    return _value(job, "job_id")


def _tres(items: list[Record]) -> str:
    used = (item for item in items if item["type"] in ("gres", "cpu", "mem", "node"))
    named = ((item["type"], item.get("name"), item["count"]) for item in used)
    return text(",".join(f"{kind}{'/' + name if name else ''}={n}" for kind, name, n in named))
