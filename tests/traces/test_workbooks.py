import io
from datetime import UTC, datetime, time, timedelta

import openpyxl
import pytest

import sim
from tests.support import HOUR, job, replay, starts
from tests.traces.samples import attempt, export, listed

JOBS = [
    ["Jobs of March"],
    [],
    ["Job ID", "Submit", "Duration", "GPUs", "User"],
    ["007", datetime(2026, 3, 2, 9, 0, 7), timedelta(hours=30), 8, "Åse\tB"],
    [123456789012.0, datetime(2026, 3, 2, 10), time(1, 30), 1.0],
    [],
    ["c", datetime(2026, 3, 3), 90.25, 2, "ü"],
]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_cells_keep_their_types(load, decimal):
    workload = load(workbook(jobs=JOBS), decimal=decimal)
    assert listed(workload, "job_id", "submit", "duration", "gpus", "user") == [
        ["007", 0, 30 * HOUR, 8, "Åse\tB"],
        ["123456789012", HOUR - 7, 5400, 1, None],
        ["c", 15 * HOUR - 7, 90, 2, "ü"],
    ]
    assert workload.source.origin == datetime(2026, 3, 2, 9, 0, 7, tzinfo=UTC)
    assert "with fewer fields than the header" not in workload.source.noted


def test_an_export_in_a_workbook_is_read_as_its_text_is(load):
    text = export(attempt("1", "09:00", "09:05", "10:00"), attempt("2", "09:30", "10:00", "12:00"))
    rows = [line.split("|") for line in text.splitlines()]
    assert load(workbook(sacct=rows)).jobs.equals(load(text).jobs)


def test_a_key_chooses_among_sheets(load):
    data = workbook(notes=[["Read me"]], jobs=JOBS)
    assert len(load(data, sheet="jobs").jobs) == 3
    with pytest.raises(sim.InputError, match=r"several sheets: notes.* jobs.*trace\.sheet"):
        load(data)
    with pytest.raises(sim.InputError, match=r"no sheet job\. Did you mean jobs"):
        load(data, sheet="job")
    with pytest.raises(sim.InputError, match=r"not an \.xlsx workbook"):
        load("job_id,submit,duration,gpus\na,0,1,1\n", sheet="jobs")


def test_an_error_names_the_row(load):
    with pytest.raises(sim.InputError, match="line 8: gpus 'many'"):
        load(workbook(jobs=[*JOBS, ["d", datetime(2026, 3, 4), 1, "many"]]))


def test_a_damaged_workbook_is_refused(load):
    with pytest.raises(sim.InputError, match=r"not a readable \.xlsx workbook"):
        load(workbook(jobs=JOBS)[:-30])


def test_maintenance_can_be_a_workbook(write):
    drains = write("m.xlsx", workbook(m=[["node", "start", "duration"], [0, 5, time(1)]]))
    run = replay([job("a", 0, 1, 1), job("b", 10, 1, 1)], assume={"maintenance": str(drains)})
    assert starts(run)["b"] == 5 + HOUR
