"""One odd row neither refuses an export nor ruins its replay."""

import pandas as pd
import pytest

from sim import InputError
from sim.model.trace_options import TraceOptions
from sim.traces.reader import read_frame
from tests.support import outside_data
from tests.traces.samples import SACCT, SACCT_HEADER, attempt, count, export, listed

USUAL = [attempt(n, f"{8 + n:02}:00", f"{8 + n:02}:00", f"{8 + n:02}:30") for n in range(1, 6)]
UNREADABLE = "rows cannot be read"


def ids(workload):
    return workload.jobs.job_id.tolist()


@pytest.mark.parametrize(
    "free",
    [
        {"WorkDir": "/home/a|b"},
        {"Comment": "a|b", "WorkDir": "/home/a|b|c"},
        {"Comment": "|", "SubmitLine": "sbatch --wrap 'a | b'", "WorkDir": "/tmp"},
        {"Constraints": "a100|h100", "Comment": "x|y"},
    ],
)
@pytest.mark.parametrize("name", ["train", "lr|bs"])
def test_bars_in_free_text_leave_the_job_as_it_is(load, free, name):
    header = "|".join([SACCT_HEADER, *free])
    rows = [attempt(1, "09:00", "09:00", "09:30", JobName=name, **free)]
    rows += [attempt(2, "09:10", "09:10", "09:20", **dict.fromkeys(free, ""))]
    workload = load("\n".join([header, *rows, ""]))
    assert listed(workload, "job_id", "duration", "user", "account") == [
        ["1", 1800, "zoé", "007"],
        ["2", 600, "zoé", "007"],
    ]
    assert not workload.source.skipped


def test_a_row_whose_user_is_in_doubt_is_skipped_and_counted(load):
    doubtful = attempt(6, "15:00", "15:00", "15:30", JobName="a|b")
    workload = load(export(*USUAL, doubtful).replace("|Account", "|Comment"))
    assert ids(workload) == list("12345")
    assert count(workload.source.skipped, UNREADABLE) == 1
    assert "line 7: a '|' in free text lets job 6 be read two ways" in workload.source.warnings[0]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (SACCT[:-200], "line 4: 14 fields, where 15 are expected. Is the file cut short?"),
        (
            SACCT.partition(",gres/gpu=2,mem=1G,node=1\n3")[0],
            "line 4: AllocTRES 'billing=1,cpu=8' has no node",
        ),
        (SACCT.replace("gpu=8", "gpu=x"), "line 3: ReqTRES 'billing=1,cpu=8,gres/gpu=x,"),
    ],
)
def test_a_damaged_row_is_skipped_and_named(load, text, why):
    source = load(text).source
    assert count(source.skipped, UNREADABLE) == 1
    assert any(why in warning for warning in source.warnings)


RUNAWAY = {"state": "RUNNING", "Elapsed": "401-00:00:00"}


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        (
            attempt(9, "2025-01-25T09:00:00", "2025-01-25T09:00:00", None, **RUNAWAY),
            "far past their time limit",
        ),
        (
            attempt(9, "09:00", "09:00", "2026-08-01T09:00:00", Timelimit="UNLIMITED"),
            "for months with no time limit",
        ),
        (attempt(9, "2001-01-01T09:00:00", "09:00", "09:30"), "over five years from the rest"),
        (attempt(9, "09:00", "09:00", "09:30", gpus=4294967), "number of GPUs"),
    ],
)
def test_values_that_no_real_job_has_are_replayed_only_on_request(load, odd, why):
    workload = load(export(odd, *USUAL))
    assert workload.jobs.equals(load(export(*USUAL)).jobs)
    assert count(workload.source.skipped, why) == 1
    assert workload.source.warnings[0].startswith("Job 9 (line 2) ")
    kept = load(export(odd, *USUAL), implausible="keep")
    assert "9" in ids(kept)
    assert count(kept.source.noted, why) == 1


def test_a_modest_overrun_is_replayed_and_remarked_on(load):
    workload = load(export(attempt(9, "09:00", "09:00", "14:00", Timelimit="02:00:00"), *USUAL))
    assert workload.jobs.set_index("job_id").duration["9"] == 5 * 3600
    assert count(workload.source.noted, "well past their time limit") == 1


def test_a_duration_that_is_a_date_is_skipped_in_a_file_and_in_a_frame(load):
    frame = pd.DataFrame({"job_id": ["a", "b"], "submit": 0, "duration": [1772442000, 60]})
    frame["gpus"] = 8
    for workload in load(frame.to_csv(index=False)), read_frame(frame, TraceOptions.parse("t", {})):
        assert ids(workload) == ["b"]
        assert "ran 20,514 d" in workload.source.warnings[0]


def test_a_column_of_such_durations_is_refused(load):
    rows = "".join(f"{n},0,{1772442000 + n},8\n" for n in range(4))
    with pytest.raises(InputError, match="4 of 4 jobs ran for over a year"):
        load(f"job_id,submit,duration,gpus\n{rows}")


@pytest.mark.parametrize("name", ["KTH-SP2-1996-2.1-cln.swf.gz", "helios_venus_2020-09.csv.gz"])
def test_real_traces_have_no_implausible_job(load, name):
    path = outside_data(f"traces/{name}")
    assert load(path).jobs.equals(load(path, implausible="keep").jobs)


@pytest.mark.parametrize("field", ["Submit", "Start", "End", "Timelimit", "ReqTRES", "AllocTRES"])
@pytest.mark.parametrize("damaged", [1, 3, 5])
def test_garbage_in_a_field_costs_that_row_and_no_other(load, field, damaged):
    rows = list(USUAL)
    cells = rows[damaged - 1].split("|")
    cells[SACCT_HEADER.split("|").index(field)] = "?? x"
    rows[damaged - 1] = "|".join(cells)
    workload = load(export(*rows))
    assert ids(workload) == [str(job) for job in range(1, 6) if job != damaged]
    assert count(workload.source.skipped, UNREADABLE) == 1
    assert f"line {damaged + 1}: {field} '?? x'" in workload.source.warnings[0]
