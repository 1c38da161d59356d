import csv
import io
import re

import pytest

from sim import InputError
from sim.traces.readers.sacct.fields import COMMAND
from tests.support import code_blocks
from tests.traces.samples import SACCT, SACCT_HEADER, SACCT_JSON, attempt, count, export, listed

HISTORY = ("job_id", "submit", "start", "duration", "gpus", "user", "account", "runs")
JOBS = [
    ["1", 0, 60, 2400, 2, "zoé", "007", "60+600 1200+1800"],
    ["2_0", 300, 300, 3600, 8, "bo", "007", None],
]


def spreadsheet(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(row.split("|") for row in SACCT.splitlines())
    return text.getvalue()


SAME = {
    "plain": SACCT,
    "a bar in a name": SACCT.replace("train", "a|b|2026|"),
    "a quote in a name": SACCT.replace("train", '"open'),
    "commas, also in a name": SACCT.replace("train", "lr=3,bs=8").replace("|", ","),
    "a delimiter that is not ASCII": SACCT.replace("train", "a☃b").replace("|", "☃"),
    "windows": SACCT.encode("cp1252"),
    "utf-16 and crlf": SACCT.replace("\n", "\r\n").encode("utf-16"),
    "a spreadsheet's commas": spreadsheet(","),
    "a spreadsheet's semicolons": spreadsheet(";").replace("JobID", "Job ID"),
    "the command above it": f"$ sacct -P -o JobID,Submit,Start,End,AllocTRES\n\n{SACCT}\n\n",
    "a script of several lines": SACCT.replace("JobName", "SubmitLine").replace(
        "train", "sbatch --wrap 'a\n\n#b | c\nd'"
    ),
    "a script as the last field": "".join(
        f"{row}|{'SubmitLine' if n == 0 else chr(10).join(['sbatch', 'a | b'])}\n"
        for n, row in enumerate(SACCT.splitlines())
    ),
    "short durations": SACCT.replace("|00:10:00", "|10:00"),
    "joined twice": SACCT + SACCT,
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_export(load, form):
    workload = load(SAME[form])
    assert listed(workload, *HISTORY) == JOBS
    assert workload.source.skipped == {"still pending when the export ends": 1}


@pytest.mark.parametrize(("gap", "end"), [("|", "|"), (",", ""), ("^|^", ""), ("\t", "")])
def test_fields_stand_in_for_a_header(load, gap, end):
    rows = "".join(f"{row}{end}\n" for row in SACCT.splitlines()[1:]).replace("|", gap)
    assert listed(load(rows, fields=SACCT_HEADER.split("|")), *HISTORY) == JOBS


def test_monthly_files_count_each_job_once_in_any_order(load):
    march = export(
        attempt(1, "09:00", "09:00", None, "RUNNING", Elapsed="00:30:00"),
        attempt(2, "09:10", None, None, "PENDING"),
        attempt(3, "09:15", "09:15", "09:20", "PREEMPTED"),
        attempt(3, "09:20", None, None, "PENDING"),
        attempt(4, "09:25", "09:25", "09:26", gpus=0),
    )
    april = export(
        attempt(1, "09:00", "09:00", "11:00"),
        attempt(2, "09:10", "11:00", "11:05"),
        attempt(3, "09:20", "11:00", "11:10"),
        attempt(4, "09:25", "09:25", "09:26", gpus=0),
    )
    workload = load(march, april)
    assert listed(workload, "job_id", "start", "duration", "runs") == [
        ["1", 0, 7200, None],
        ["2", 7200, 300, None],
        ["3", 900, 900, "0+300 6300+600"],
    ]
    assert workload.source.skipped == {"with no GPU": 1}
    assert count(workload.source.noted, "counted once") == 3
    assert not any("still running" in what for what in workload.source.noted)
    backwards = load(april, march)
    assert backwards.jobs.equals(workload.jobs)
    assert backwards.source.sha256 == workload.source.sha256


def test_a_reused_id_is_another_job(load):
    later = [f"2026-05-02T09:{minute}:00" for minute in ("00", "00", "10")]
    workload = load(export(attempt(7, "09:00", "09:00", "09:01"), attempt(7, *later)))
    assert listed(workload, "job_id", "duration") == [["7", 60], ["7#2", 600]]


def test_jobs_that_the_export_ends_on(load):
    workload = load(
        export(
            attempt(1, "09:00", "09:00", None, "RUNNING"),
            attempt(2, "09:00", "09:00", "09:10", "REQUEUED"),
            attempt(2, "09:10", None, None, "PENDING"),
            attempt(3, "09:20", "09:30", "09:30", "CANCELLED by 5", AllocTRES=""),
        )
    )
    assert listed(workload, "job_id", "duration", "runs") == [["1", 1800, None], ["2", 600, None]]
    assert workload.source.skipped == {"cancelled while pending": 1}
    assert count(workload.source.noted, "still running") == 1
    assert count(workload.source.noted, "not started again") == 1


def test_jobs_that_were_there_before_the_export_begins(load):
    text = export(
        attempt(1, "2026-03-01T09:00:00", "2026-03-01T10:00:00", "09:30"),
        attempt(2, "09:30", "09:30", "09:40"),
    )
    whole, since = load(text), load(text, since="2026-03-02")
    assert listed(whole, "start", "duration") == [[3600, 84_600], [88_200, 600]]
    assert count(whole.source.noted, "already there") == 1
    assert listed(since, "job_id") == [["2"]]
    assert since.source.noted == {}
    assert since.source.skipped == {"already running at trace.since": 1}


def test_starts_that_truncate_moved_are_not_taken_as_recorded(load):
    cut = [attempt(n, f"0{n}:00", "09:00", f"09:{n}0") for n in (1, 2, 3)]
    workload = load(export(*cut, attempt(4, "09:05", "09:10", "09:50")))
    assert listed(workload, "submit", "start", "duration") == [
        *([0, None, seconds] for seconds in (600, 1200, 1800)),
        [300, 600, 2400],
    ]


def test_a_change_of_clocks(load):
    before, after = "2026-03-29T01:30:00", "2026-03-29T03:30:00"
    text = export(
        attempt(1, before, before, after, Elapsed="01:00:00"), attempt(2, after, after, after)
    )
    naive = load(text)
    assert listed(naive, "submit", "duration", "runs") == [[0, 3600, None], [7200, 0, None]]
    assert count(naive.source.noted, "trace.timezone") == 1
    assert listed(load(text, timezone="Europe/Oslo"), "submit") == [[0], [3600]]


@pytest.mark.parametrize(
    ("tres", "job"),
    [
        ("gres/gpu:h100=4,gres/gpu=4,gres/gpumem=80G,gres/gpuutil=97,node=1", [4, "h100", 1]),
        ("cpu=1K,gres/gpu:a100=8,gres/gpu:h100=8,node=2", [16, None, 2]),
        ("gres/gpu=2K,node=256", [2048, None, 256]),
    ],
)
def test_gpus_in_a_list_of_resources(load, tres, job):
    workload = load(export(attempt(1, "09:00", "09:00", "09:01", AllocTRES=tres)))
    assert listed(workload, "gpus", "gpu_type", "nodes") == [job]


@pytest.mark.parametrize(
    ("choice", "types"),
    [("allocated", ["a100", "a100"]), ("requested", [None, "a100"]), ("none", [None, None])],
)
def test_which_type_a_job_is_held_to(load, choice, types):
    typed, times = "gres/gpu:a100=2,gres/gpu=2", ("09:00", "09:00", "09:01")
    text = export(
        attempt(1, *times, AllocTRES=typed), attempt(2, *times, AllocTRES=typed, ReqTRES=typed)
    )
    assert listed(load(text, gpu_type=choice), "gpu_type") == [[name] for name in types]


def test_time_limits(load):
    limits = ["UNLIMITED", "Partition_Limit", "30:00", "2-12:00:00"]
    rows = (attempt(n, "09:00", "09:00", "09:01", Timelimit=t) for n, t in enumerate(limits))
    assert listed(load(export(*rows)), "time_limit") == [[10**15], [None], [1800], [216_000]]


def test_priority_comes_from_qos_and_the_choice_is_stated(load):
    judged, given = load(SACCT), load(SACCT, qos_priority={"normal": 7})
    assert listed(judged, "priority") == [[1], [2]]
    assert listed(given, "priority") == [[7], [0]]
    assert {
        "key": "trace.qos_priority",
        "text": "Priority follows each job's QOS: high 0, normal 7.",
    } in given.source.assumed
    assert listed(load(SACCT.replace("high", "highmem")), "priority") == [[None], [None]]


def test_another_field_as_the_account(load):
    assert listed(load(SACCT, columns={"account": "JobName"}), "account") == [["train"]] * 2


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (SACCT.replace("gpu=", "gpu=x"), {}, "rows cannot be read, which is too many to skip"),
        (SACCT.replace("|Account", "|Comment").replace("train", "a|b"), {}, "read two ways"),
        (
            SACCT.partition("\n")[2],
            {"fields": "JobID,Submit,Start,End,AllocTRES"},
            "names 5 fields",
        ),
        (SACCT, {"qos_priority": {"hihg": 1}}, "names no QOS of the trace. Its jobs have: high"),
        (SACCT_JSON[:-30], {}, "not valid JSON"),
        (
            '{"jobs": [{"job_id": 1, "job_state": "RUNNING"}]}',
            {},
            "entry 1: it has no time or tres",
        ),
        ('{"meta": {}, "jobs": []}', {}, "has no jobs"),
    ],
)
def test_a_bad_export_is_refused_with_its_cause(load, content, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(content, **keys)


def test_local_times_and_epochs_need_a_zone_to_be_joined(load):
    with pytest.raises(InputError, match=r"Set trace\.timezone"):
        load(SACCT, SACCT_JSON)


def test_the_documented_command_is_the_one_that_errors_give():
    documented = code_blocks("docs/reference/collecting.md", "sh")[1]
    assert documented.replace("\\\n", "").split() == COMMAND.split()


def test_two_files_may_share_only_a_job_that_never_ran(load):
    pending, cancelled = (
        attempt(3, "09:30", None, *end) for end in ([None], ["11:00", "CANCELLED"])
    )
    first = export(attempt(1, "09:00", "09:01", "09:11"), pending)
    workload = load(first, export(cancelled, attempt(4, "12:00", "12:01", "12:11")))
    assert workload.jobs.job_id.tolist() == ["1", "4"]
    assert workload.source.skipped == {"cancelled while pending": 1}


def test_a_job_outside_the_selection_is_counted_as_that(load):
    rows = attempt(1, "09:00", "09:01", "09:11"), attempt(2, "12:00", None, "12:30", "CANCELLED")
    skipped = load(export(*rows), before="1h").source.skipped
    assert skipped == {"submitted at or after trace.before": 1}
