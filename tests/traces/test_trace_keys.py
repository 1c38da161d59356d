"""The keys that map, select and rename; several files; and `inspect`."""

import re
import shlex
import shutil
import warnings

import pandas as pd
import pytest

import sim
from sim import InputError
from sim.cli.arguments import replay_overrides
from tests.support import EXAMPLE, ROOT, code_blocks, replay
from tests.traces.samples import HELIOS, SACCT, SWF, listed

HEADER = "job_id,submit,duration,gpus"
TEAMS = f"""{HEADER},user,account,partition
a,2026-03-01 10:00,60,1,ann,lang/pre,big
b,2026-03-02 10:00,60,1,bob,lang/bob,small
c,2026-03-03 10:00,60,1,ann,007,big
"""


def test_any_table_through_columns(load):
    text = "Report\nName;Made;Began;Done;GPU count;Colour\nx;100;110;170;8;red\ny;160;;;1;red\n"
    names = ("job_id", "submit", "start", "end", "gpus")
    columns = dict(zip(names, ["Name", "Made", "Began", "Done", "GPU count"], strict=True))
    workload = load(text, columns=columns)
    assert listed(workload, "job_id", "start", "duration", "gpus") == [["x", 10, 60, 8]]
    assert workload.source.skipped == {"that never started": 1}
    assert workload.source.ignored_columns == ("Colour",)


def test_a_table_without_a_header(load):
    assert listed(load("007;5;60;2\n", fields=HEADER), "job_id", "gpus") == [["007", 2]]


def test_overlapping_files_of_one_row_per_job(load):
    workload = load(f"{HEADER}\na,0,5,1\nb,9,5,1", f"{HEADER}\nb,9,50,1\na,70,1,1")
    assert listed(workload, "job_id", "submit", "duration") == [
        ["a", 0, 5],
        ["b", 9, 50],
        ["a#2", 70, 1],
    ]


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"since": "2026-03-02"}, "bc"),
        ({"since": "1d", "before": "2d"}, "b"),
        ({"before": "2026-03-02T10:00", "timezone": "Asia/Tokyo"}, "a"),
        ({"since": "2026-03-02T10:00", "timezone": "Asia/Tokyo"}, "bc"),
        ({"accounts": ["lang"]}, "ab"),
        ({"accounts": ["pre", "007"]}, "ac"),
        ({"partitions": "small"}, "b"),
    ],
)
def test_selection_counts_what_it_leaves_out(load, keys, kept):
    workload = load(TEAMS, **keys)
    assert "".join(workload.jobs.job_id) == kept
    assert sum(workload.source.skipped.values()) == 3 - len(kept)
    assert workload.jobs.submit[0] == 0


def test_anonymizing_keeps_the_tree(load):
    assert listed(load(TEAMS, anonymize=True), "job_id", "user", "account", "partition") == [
        ["job1", "user1", "account1/account2", "partition1"],
        ["job2", "user2", "account1/user2", "partition2"],
        ["job3", "user1", "account3", "partition1"],
    ]


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        (
            [TEAMS],
            {"accounts": ["lnag/pre"]},
            "no job has the account lnag/pre. Did you mean lang/pre?",
        ),
        ([TEAMS], {"since": "2027-01-01"}, "no job left to replay. Skipped: 3 submitted before"),
        ([TEAMS], {"since": "01/02/2026"}, "trace.since=01/02/2026 is not a date"),
        ([f"{HEADER}\na,0,1,1"], {"since": "2026-01-01"}, "is a date, but the trace has none"),
        ([TEAMS], {"timezone": "Europe/Olso"}, "Did you mean Europe/Oslo?"),
        ([TEAMS], {"columns": {"gpu": "n"}}, "Did you mean trace.columns.gpus?"),
        ([TEAMS], {"columns": {"user": "owner"}}, "trace.columns.user=owner, but"),
        ([TEAMS], {"format": "helios"}, "has no column submit_time or gpu_num"),
        ([TEAMS], {"format": "swf"}, "line 1: 1 fields, but the Standard Workload Format has 18"),
        ([TEAMS], {"resource": "cpu"}, "trace.resource is for sacct's output"),
        (["id,when,cores\n1,2,3"], {}, "has 'id', 'when', 'cores'. Name yours with trace.columns."),
        ([TEAMS, HELIOS], {}, "in the helios format"),
        ([TEAMS, f"{HEADER}\nz,0,1,1"], {}, "has no dates, unlike"),
        ([f"{HEADER},runs\na,0,1,1,0+9 5+1"], {}, "line 2: runs '0+9 5+1' has runs that overlap"),
    ],
)
def test_a_wrong_key_is_named(load, files, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(*files, **keys)


def test_names_and_files_on_the_command_line_stay_text(write):
    files = [str(write(name, "")) for name in ("a b.csv", "c.csv")]
    keys = ["trace.accounts=[007,1e5,'a,b']", "trace.partitions=007", "trace.columns.gpus=# (n)"]
    assert replay_overrides([*files, *keys]) == {
        "trace.file": [files],
        "trace.accounts": [["007", "1e5", "a,b"]],
        "trace.partitions": [["007"]],
        "trace.columns.gpus": ["# (n)"],
    }
    assert replay_overrides([f"trace.file=[{','.join(files)}]"]) == {"trace.file": [files]}


def test_a_table_from_load_trace_keeps_runs_and_its_pool(write):
    with warnings.catch_warnings(action="ignore"):
        jobs = sim.load_trace([write("a", SACCT), write("b", SACCT)], accounts=["007"])
        pool = sim.load_trace(write("log", SWF))
    assert jobs.runs.tolist() == ["60+600 1200+1800", pd.NA]
    assert replay(jobs).metrics["jobs_read"] == 3
    assert sim.api.traces.trace_keys(jobs.iloc[:1])[1].jobs.runs[0] == "60+600 1200+1800"
    assert sim.api.traces.trace_keys(pool.iloc[:1])[1].source.flat


def test_inspect_tells_what_was_read_and_assumed(schedsim, write):
    printed = schedsim("inspect", write("jobs", SACCT), "cluster.nodes=2", "policy=partition")
    assert printed.status == 0
    for words in (
        "Format sacct",
        "3 read, 2 kept, 1 skipped",
        "1 still pending when the export ends line 5: 3|zoé|007",
        "5 min of submissions, from 2026-03-02 09:00",
        "Users 2, by GPU time: bo 86%, zoé 14%",
        "Offered load 7.00",  # (2 × 2,400 + 8 × 3,600) / (16 × 300)
        "high 2, normal 1. [trace.qos_priority]",
        "partitions follow weights",
    ):
        assert words in " ".join(printed.out.split())
    assert "[accounts.file]" in schedsim("inspect", EXAMPLE).out


@pytest.mark.parametrize("name", ["o.csv", "o.csv.gz", "o.jsonl", "o.parquet"])
def test_inspect_writes_what_reads_back_the_same(schedsim, write, load, tmp_path, name):
    path = write("jobs", SACCT.replace("1-00:00:00", "UNLIMITED", 2))
    assert schedsim("inspect", path, f"out={name}").status == 0
    original, copy = load(path), load(tmp_path / name)
    pd.testing.assert_frame_equal(copy.jobs, original.jobs)
    assert (copy.source.origin, copy.source.ignored_columns) == (original.source.origin, ())


def test_an_anonymized_trace_shows_no_name(schedsim, write, tmp_path):
    printed = schedsim("inspect", write("secret", SACCT), "trace.anonymize=true", "out=o.csv")
    shown = printed.out + (tmp_path / "o.csv").read_text()
    assert "user2" in shown
    assert re.findall("zoé|007|normal|secret|train\\b(?! one)", shown) == []


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("out=jobs.csv", "is also an input"),
        ("out=o.xlsx", "must end in"),
        ("policy=fifo,easy", "one value"),
    ],
)
def test_inspect_refuses_and_loses_nothing(schedsim, write, key, message):
    path = write("jobs.csv", TEAMS)
    printed = schedsim("inspect", path, key)
    assert (printed.status, path.read_text()) == (2, TEAMS)
    assert message in printed.err


def test_the_documented_walk_from_an_export_runs(schedsim, tmp_path):
    shutil.copytree(ROOT / "traces", tmp_path / "traces")
    inspect, compare = (
        shlex.split(block.replace("\\\n", ""))[1:]
        for block in code_blocks("docs/reference/collecting.md", "sh")[2:]
    )
    assert "122 read, 116 kept" in schedsim(*inspect).out
    assert schedsim(*compare, "report=false", "workers=1").status == 0
    assert set(pd.read_parquet(tmp_path / "reports/runs/site/results.parquet").jobs_read) == {122}
