"""Microsoft's Philly `cluster_job_log`: JSON, with a list of attempts for each job."""

from collections import Counter
from collections.abc import Iterator

from sim.io import json_records
from sim.io.json_records import Record, text
from sim.io.table import Table, text_cells
from sim.model.errors import InputError
from sim.traces.columns import refuse_blanks, values_of
from sim.traces.records import NEVER_STARTED, NO_TIMES, Content, Records

HEADERS = ()
_COLUMNS = {
    "job_id": "jobid",
    "user": "user",
    "account": "vc",
    "submit": "submitted_time",
    "start": "start_time",
    "end": "end_time",
    "gpus": "gpus",
    "nodes": "servers",
}


def recognises(content: Content) -> bool:
    head = content.data[:100_000]
    return content.is_json and b'"attempts"' in head and b'"submitted_time"' in head


def read(content: Content) -> Records:
    unit, jobs = json_records.objects(content.data, content.name)
    listed = (row for n, job in jobs for row in _attempts(job, f"{content.name}, {unit} {n}"))
    cells = text_cells(enumerate(listed, 1), [*_COLUMNS.values(), "split", "place"])
    if cells.empty:
        raise InputError(f"{content.name} has no jobs.")
    place, uneven = cells.pop("place").to_numpy(object), cells.pop("split") == "uneven"
    table = Table(content.name, cells, "attempt")
    columns = {name: cells[header].str.strip() for name, header in _COLUMNS.items()}
    refuse_blanks(table, columns["job_id"], is_id=True)
    refuse_blanks(table, columns["submit"])
    records = Records(table, *values_of(table, columns, content.options), attempts=True)
    rows = records.rows
    rows["attempt"] = rows.index
    for size in ("gpus", "nodes"):  # an attempt that lists no servers was as large as the others
        rows[size] = rows[size].fillna(rows.groupby("job_id")[size].transform("first"))
    rows["running"] = rows.start.notna() & rows.end.isna() & (place == "last")
    latest = rows[["submit", "start", "end"]].max(axis=None)
    rows["duration"] = rows.end.mask(rows.running, latest) - rows.start
    lost = ~(rows.duration >= 0) & (place != "none")
    records.skip(rows.duration.isna() & ~lost, NEVER_STARTED)
    records.skip(lost, NO_TIMES)
    records.skip(rows.gpus.isna(), "whose servers and GPUs are not recorded")
    records.note(uneven, "recorded unevenly across servers, replayed with an even split")
    records.note(lost, "with an attempt that has no usable times, which is left out")
    return records


def _attempts(job: Record, where: str) -> Iterator[list[str]]:
    """Yield a row for each attempt. Its final cell marks the last attempt, or a job with none."""
    try:
        shared = [*map(text, (job["jobid"], job.get("user"), job.get("vc"), job["submitted_time"]))]
        attempts = job["attempts"] or []
        if not attempts:
            yield [*shared, *[""] * 5, "none"]
        for attempt in attempts:
            times = [text(attempt.get(key)) for key in ("start_time", "end_time")]
            shape = _shape(attempt.get("detail") or [])
            yield [*shared, *times, *shape, "last" if attempt is attempts[-1] else ""]
    except KeyError as error:
        raise InputError(f"{where}: a Philly job needs {error}.") from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{where}: its attempts are not lists as in Philly's log.") from error


def _shape(servers: list[Record]) -> list[str]:
    """Return the cells for an attempt's GPUs, its servers, and whether they share them evenly."""
    if not servers:
        return ["", "", ""]
    held = Counter[object]()
    for place, server in enumerate(servers):
        held[server.get("ip") or place] += list.__len__(server["gpus"])  # len() would accept text
    counts = list((+held).values()) or [0]
    return [str(sum(counts)), str(len(counts)), "uneven" if max(counts) - min(counts) > 1 else ""]
