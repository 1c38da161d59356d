"""Reads the live queue, as `schedsim collect` has squeue print it, into sacct's fields."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from sim.io.files import read_text
from sim.io.table import TEXT
from sim.model.errors import InputError, some_of
from sim.sites.slurm.table import SlurmTable

_COMMAND = "schedsim collect"
_NEEDED = ("state", "submittime", "starttime", "time", "timelimit", "tresalloc")
_FIELDS = {
    "User": "user",
    "Account": "account",
    "Partition": "partition",
    "QOS": "qos",
    "Submit": "submittime",
    "Eligible": "eligibletime",
    "Elapsed": "time",
    "Timelimit": "timelimit",
    "Reservation": "reservation",
    "Constraints": "features",
    "Reason": "reason",
}
_BLANK = ("n/a", "(null)", "none", "unknown", "not_set", "invalid")
_HOLDING_NODES = (
    "RUNNING",
    "R",
    "SUSPENDED",
    "S",
    "CONFIGURING",
    "CF",
    "STOPPED",
    "RESIZING",
    "SIGNALING",
)
_WAITING = (
    "PENDING",
    "PD",
    "REQUEUED",
    "REQUEUE_HOLD",
    "REQUEUE_FED",
    "RESV_DEL_HOLD",
    "SPECIAL_EXIT",
)
_LEAVING = re.compile(
    "COMPLET(ED|ING)|CANCELLED|(BOOT_|NODE_)?FAIL(ED)?|TIMEOUT|DEADLINE|OUT_OF_MEMORY|PREEMPTED|"
    "REVOKED|STAGE_OUT|CG|CD|CA|F|TO"
)
_WHOLE = re.compile(r"^(\d+)\.0+$")
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::([A-Za-z][^:=,]*))?(?:[:=](\d+))?(?:,|$)")
_Row = dict[str, str]


def read_queue(path: Path) -> pd.DataFrame:
    """Return a row for each job that waits or runs, indexed by line. `Reason` is squeue's own."""
    table = SlurmTable.find(path, read_text(path), {"jobid"})
    if missing := [name for name in _NEEDED if table is None or name not in table.titles]:
        raise InputError(
            f"{path} lacks columns that a forecast needs: {some_of(map(str.upper, missing))}. "
            f"Make it with `{_COMMAND}`, or remove it to go by jobs.txt alone."
        )
    assert table
    rows: dict[int, _Row] = {}
    for line in table.rows(_COMMAND):
        cells = {name: _WHOLE.sub(r"\1", text.strip()) for name, text in line.values.items()}
        row: _Row = defaultdict(str, {k: v for k, v in cells.items() if v.lower() not in _BLANK})
        if row["state"].upper() in (*_HOLDING_NODES, *_WAITING):
            rows[line.number] = row
        elif not _LEAVING.fullmatch(row["state"].upper()):
            line.stop(f"{cells['state'][:30]!r} is not the state of a job.")
    by_name = defaultdict(list)
    for row in rows.values():
        by_name[row["user"], row["name"]].append(row)
    records = [_as_sacct(row, by_name[row["user"], row["name"]]) for row in rows.values()]
    columns = list(records[0] if records else _as_sacct(defaultdict(str), []))
    return pd.DataFrame(records, list(rows), columns, dtype=TEXT)


def _as_sacct(row: _Row, namesakes: list[_Row]) -> _Row:
    is_running, tres = row["state"].upper() in _HOLDING_NODES, _resources(row)
    record = {field: row[column] for field, column in _FIELDS.items()}
    if row["reason"] == "BeginTime":
        record["Eligible"] = row["eligibletime"] or row["starttime"]
    return record | {
        "JobID": _id_of(row),
        "State": "RUNNING" if is_running else "PENDING",
        "Start": row["starttime"] * is_running,
        "End": "",
        "Elapsed": row["time"] if is_running else "0:00",
        "NodeList": row["nodelist"] * is_running,
        "ReqTRES": tres,
        "AllocTRES": tres * is_running,
        "SubmitLine": " ".join(["sbatch", *_options(row, namesakes)]),
        "Restarts": "0",
    }


def _id_of(row: _Row) -> str:
    tasks = row["arraytaskid"]
    if not (tasks and row["arrayjobid"]):
        return row["jobid"]
    return f"{row['arrayjobid']}_{tasks if tasks.isdecimal() else f'[{tasks}]'}"


def _resources(row: _Row) -> str:
    """TRES_ALLOC has the request while a job waits, but only of what Slurm accounts for."""
    tres = row["tresalloc"]
    for column, times in (("trespernode", "nodes"), ("tresperjob", ""), ("trespertask", "tasks")):
        if (asked := _GPUS.search(row[column])) and "gres/gpu:" not in tres:
            count = int(asked[2] or 1) * int(re.sub(r"\D.*", "", row[times]) or 1)
            tres += f",gres/gpu={count}" * ("gres/gpu=" not in tres)
            return tres + f",gres/gpu:{asked[1]}={count}" * bool(asked[1])
    return tres


def _options(row: _Row, namesakes: list[_Row]) -> list[str]:
    """What squeue shows of the job's request, as the options that would have asked for it."""
    options = {
        "--dependency": _dependency(row, namesakes),
        "--nodelist": row["reqnodes"],
        "--nice": row["nice"] if row["nice"] != "0" else "",
        "--exclusive": {"NO": "node", "USER": "user"}.get(row["oversubscribe"].upper(), ""),
    }
    return [f"{name}={value}" for name, value in options.items() if value]


def _dependency(row: _Row, namesakes: list[_Row]) -> str:
    """Spell out `singleton`: the user's jobs of that name which run, or came earlier."""
    text = re.sub(r"\(\w+\)|_\*", "", row["dependency"])
    if "singleton" not in text:
        return text
    ahead = (
        own
        for own in namesakes
        if own["state"].upper() in _HOLDING_NODES or _number(own) < _number(row)
    )
    ids = ":".join(
        dict.fromkeys(str(_number(own)) for own in ahead if _number(own) != _number(row))
    )
    parts = (f"afterany:{ids}" * bool(ids) if p == "singleton" else p for p in text.split(","))
    return ",".join(filter(None, parts))


def _number(row: _Row) -> int:
    return int(re.sub(r"\D.*", "", row["arrayjobid"] or row["jobid"]) or 0)
