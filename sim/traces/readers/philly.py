"""Microsoft's Philly `cluster_job_log`: JSON, with a list of attempts for each job."""

from collections.abc import Iterator

from sim.io import json_records
from sim.io.json_records import Record, text
from sim.io.table import Table, text_cells
from sim.model.errors import InputError
from sim.traces.columns import refuse_blanks, values_of
from sim.traces.records import NEVER_STARTED, Content, Records

HEADERS = ()
_COLUMNS = {
    "job_id": "jobid",
    "user": "user",
    "account": "vc",
    "submit": "submitted_time",
    "start": "start_time",
    "end": "end_time",
    "gpus": "gpus",
}


def recognises(content: Content) -> bool:
    head = content.data[:100_000]
    return content.is_json and b'"attempts"' in head and b'"submitted_time"' in head


def read(content: Content) -> Records:
    unit, jobs = json_records.objects(content.data, content.name)
    listed = (row for n, job in jobs for row in _attempts(job, f"{content.name}, {unit} {n}"))
    cells = text_cells(enumerate(listed, 1), [*_COLUMNS.values(), "place"])
    if cells.empty:
        raise InputError(f"{content.name} has no jobs.")
    place = cells.pop("place").to_numpy(object)
    table = Table(content.name, cells, "attempt")
    columns = {name: cells[header].str.strip() for name, header in _COLUMNS.items()}
    refuse_blanks(table, columns["job_id"], is_id=True)
    refuse_blanks(table, columns["submit"])
    records = Records(table, *values_of(table, columns, content.options), attempts=True)
    rows = records.rows
    rows["running"] = rows.start.notna() & rows.end.isna() & (place == "last")
    latest = rows[["submit", "start", "end"]].max(axis=None)
    rows["duration"] = rows.end.mask(rows.running, latest) - rows.start
    lost = ~(rows.duration >= 0) & (place != "none")
    records.skip(rows.duration.isna() & ~lost, NEVER_STARTED)
    records.skip(lost, "whose attempts have no usable times")
    records.note(lost, "with an attempt that has no usable times, which is left out")
    return records


def _attempts(job: Record, where: str) -> Iterator[list[str]]:
    """Yield a row for each attempt. Its final cell marks the last attempt, or a job with none."""
    try:
        shared = [*map(text, (job["jobid"], job.get("user"), job.get("vc"), job["submitted_time"]))]
        attempts = job["attempts"] or []
        if not attempts:
            yield [*shared, "", "", "", "none"]
        for attempt in attempts:
            lists = [server["gpus"] for server in attempt.get("detail") or []]
            times = [text(attempt.get(key)) for key in ("start_time", "end_time")]
            gpus = sum(map(list.__len__, lists))  # len() would also accept text
            yield [*shared, *times, str(gpus), "last" if attempt is attempts[-1] else ""]
    except KeyError as error:
        raise InputError(f"{where}: a Philly job needs {error}.") from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{where}: its attempts are not lists as in Philly's log.") from error
