"""The Standard Workload Format of the Parallel Workloads Archive. A processor counts as a GPU."""

import re

import pandas as pd
import pyarrow.compute as pc

from sim.io import cells as parse
from sim.io.table import Table, as_cells, numbered_lines
from sim.model.errors import InputError
from sim.model.units import LONGEST
from sim.traces.columns import MAX_GPUS, check_ids
from sim.traces.records import NEVER_STARTED, Content, Records

HEADERS = ()
_WIDTH = 18
_NUMBERS = {"submit": 1, "wait": 2, "run": 3, "allocated": 4, "asked": 7, "limit": 8, "status": 10}
_NAMES = {"user": 11, "account": 12, "qos": 14, "partition": 15}
_FIELDS = {"job": 0, **_NUMBERS, **_NAMES}
_ROW = re.compile(rf"\s*(?:-?[\d.]+\s+){{{_WIDTH - 1}}}-?[\d.]+(?:\s|$)")
_PARTIAL = (2, 3, 4)
"""The statuses of lines that record only one part of a job's run."""


def recognises(content: Content) -> bool:
    if content.options.fields:
        return False
    labelled = re.compile(r"\s*;\s*(?:Max(?:Procs|Nodes|Jobs)|UnixStartTime)\s*:", re.IGNORECASE)
    if any(map(labelled.match, content.lines)):
        return True
    first = re.search(rb"(?m)^[ \t]*[^;\s].*", content.data[:100_000])
    return bool(not content.is_json and first and _ROW.match(first[0].decode(errors="replace")))


def read(content: Content) -> Records:
    table = _table(content)
    text = table.cells
    values = {name: parse.numbers(text[name], "point") for name in _NUMBERS}
    for name, found in values.items():
        table.refuse(text[name], found.isna(), "is not a number.")
        table.refuse(text[name], found > LONGEST, "is too large.")
    table.refuse(text.submit, values["submit"] < 0, "is negative.")
    log = pd.DataFrame(values)
    summed_up = log.status.isin(_PARTIAL) & text.job.isin(text.job[~log.status.isin(_PARTIAL)])
    log, text = log[~summed_up], text[~summed_up]
    check_ids(table, text.job[~log.status.isin(_PARTIAL)])

    began = _header(content, "UnixStartTime")
    rows = text[list(_NAMES)].mask(text[list(_NAMES)] == "-1")
    rows["job_id"], rows["submit"], rows["duration"] = text.job, log.submit + (began or 0), log.run
    rows["gpus"] = log.asked.where(log.asked > 0, log.allocated)
    table.refuse(text.asked, (rows.gpus % 1 > 0) | (rows.gpus > MAX_GPUS), "is not a count.")
    rows["time_limit"] = log.limit.where(log.limit > 0)
    rows["start"] = rows.submit + log.wait.where(log.wait >= 0)
    records = Records(table, rows, "absolute" if began else "relative", flat=True)
    records.attempts = bool(text.job.duplicated().any())
    records.gpus = _header(content, "MaxProcs") or _header(content, "MaxNodes")
    records.skip((log.status == 5) & (log.run <= 0) & (log.allocated <= 0), NEVER_STARTED)
    records.skip(log.run < 0, "with no run time")
    records.skip(rows.gpus <= 0, "with no processor count")
    records.note(log.run > rows.time_limit, "that ran past their time limit, and are not cut short")
    records.assume("trace", "Each processor that a job asked for counts as a GPU.")
    return records


def _header(content: Content, label: str) -> int | None:
    pattern = rf"(?im)^[ \t]*;[ \t]*{label}[ \t]*:[ \t]*(\d{{1,10}})\b".encode()
    found = re.search(pattern, content.data[:1_000_000])
    return (int(found[1]) or None) if found else None


def _table(content: Content) -> Table:
    parts = []
    for numbers, lines in numbered_lines(content.data):
        lines = pc.utf8_trim_whitespace(lines)
        is_row = pc.match_substring_regex(lines, "^[^;#]")
        numbers, fields = numbers.filter(is_row), pc.utf8_split_whitespace(lines.filter(is_row))
        widths = pc.list_value_length(fields)
        if (short := pc.index(pc.less(widths, _WIDTH), True).as_py()) >= 0:
            raise InputError(
                f"{content.name}, line {numbers[short]}: {widths[short]} fields, but the Standard "
                f"Workload Format has {_WIDTH}. A comment starts with a semicolon."
            )
        parts.append(as_cells(numbers, {k: pc.list_element(fields, n) for k, n in _FIELDS.items()}))
    if not sum(map(len, parts)):
        raise InputError(f"{content.name} has no jobs in the Standard Workload Format.")
    return Table(content.name, pd.concat(parts))
