"""Reads node events from `sacctmgr show event`, and reservations from sacctmgr or scontrol."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sim.io.files import read_bytes, read_text
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.sites.slurm.conf import Line, options_in
from sim.sites.slurm.table import SlurmTable

_EVENTS = "sacctmgr -P show event format=NodeName,Start,End,State,Reason"
_RESERVATIONS = "sacctmgr -P show reservation format=Name,Start,End,NodeName,Flags,TRES"
_NO_TIME = ("", "unknown", "none", "0")
_RECURRING = ("hourly", "daily", "weekly", "weekday", "weekend")
_POWER_SAVING = re.compile(r"POWER\w*")
_CLOSING = re.compile(r"DRAIN|DRNG|FAIL|MAINT|REBOOT|UNK|FUT|INVAL")
_HARMLESS_FLAGS = frozenset(
    """maint spec_nodes all_nodes part_nodes ignore_jobs overlap static daily weekly weekday
    weekend hourly no_hold_jobs_after no_hold_jobs_after_end user_delete""".split()  # noqa: SIM905
)

Moment = int | datetime
"""Seconds from 1970; or a date and time, as Slurm prints them unless SLURM_TIME_FORMAT=%s."""


class NodeEvent(NamedTuple):
    node: str
    start: Moment
    end: Moment | None
    state: str
    """`down`, which kills its jobs; `drained`, which lets them finish; or as Slurm wrote it."""


class Reservation(NamedTuple):
    name: str
    start: Moment
    end: Moment | None
    nodes: list[str] | None
    """None if the listing has no such column."""
    flags: frozenset[str]
    cpus: int
    """0 if unknown."""
    has_others: bool
    """Whether it recurs at times that the listing lacks. scontrol shows only the next."""

    @property
    def unmodelled_flags(self) -> list[str]:
        return sorted(flag.upper() for flag in self.flags - _HARMLESS_FLAGS)


def read_events(path: Path) -> list[NodeEvent]:
    """Rows about the cluster as a whole are left out."""
    text = _text_of(path)
    rows = _rows(path, text, "nodename", _EVENTS) if text else ()
    return [
        NodeEvent(node, *_span(row), node_state(row.values.get("state", "")))
        for row in rows
        for node in _hosts(row, "nodename")
    ]


def node_state(text: str) -> str:
    """`down`, `drained`, or else the state as Slurm wrote it."""
    state = _POWER_SAVING.sub("", text.strip().upper())
    return "down" if "DOWN" in state else "drained" if _CLOSING.search(state) else text.strip()


def read_reservations(path: Path) -> list[Reservation]:
    text = _text_of(path)
    if not text or text.lower().startswith("no reservations"):
        return []
    is_scontrol = text.lower().startswith("reservationname=")
    rows = _scontrol_rows(path, text) if is_scontrol else _rows(path, text, "name", _RESERVATIONS)
    found = []
    for row in rows:
        cells = row.values
        column = next((key for key in ("nodename", "nodes", "nodenames") if key in cells), None)
        cpus = options_in(cells.get("tres", "")).get("cpu", "")
        flags = frozenset(options_in(cells.get("flags", ""))) - {"(null)"}
        nodes = _hosts(row, column) if column else None
        name = cells["name"].strip()
        count, recurs = int(cpus) if cpus.isdecimal() else 0, not flags.isdisjoint(_RECURRING)
        found.append(Reservation(name, *_span(row), nodes, flags, count, is_scontrol and recurs))
    return found


def _text_of(path: Path) -> str:
    data = read_bytes(path)
    return read_text(path, data).strip("\n") if data.strip() else ""


def _rows(path: Path, text: str, first: str, command: str) -> Iterator[Line]:
    table = SlurmTable.find(path, text, {first, "timestart"}, {first, "start"})
    if table is None:
        raise InputError(f"{path} has no header with names and times. Run `{command}`.")
    return table.rows(command)


def _scontrol_rows(path: Path, text: str) -> Iterator[Line]:
    renamed = {"reservationname": "name", "starttime": "start", "endtime": "end"}
    for block in re.finditer(r"(?is)ReservationName=.*?(?=ReservationName=|\Z)", text):
        values: dict[str, str] = {}
        for key, value in re.findall(r"(\w+)=(\S*)", block[0]):
            values.setdefault(renamed.get(key.lower(), key.lower()), value)
        yield Line(path, text.count("\n", 0, block.start()) + 1, values)


def _hosts(row: Line, column: str) -> list[str]:
    text = row.values[column].strip()
    if text.endswith("+"):
        row.stop(f"{text} is cut short. Add -P to the command.")
    return [] if text in ("(null)", "None assigned") else expand_hosts(text, row.where)


def _span(row: Line) -> tuple[Moment, Moment | None]:
    start, end = (
        _moment(row, row.values.get(f"time{name}", row.values.get(name, "")).strip())
        for name in ("start", "end")
    )
    if start is None:
        row.stop("there is no start time.")
    return start, end


def _moment(row: Line, text: str) -> Moment | None:
    if text.lower() in _NO_TIME:
        return None
    if re.fullmatch(r"[0-9]{9,11}", text):
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        row.stop(f"{text[:40]!r} is not a time. Export it with SLURM_TIME_FORMAT=%s.")
