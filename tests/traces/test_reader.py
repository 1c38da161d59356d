import bz2
import gzip
import lzma
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.model.trace_options import TraceOptions
from sim.traces.reader import read_trace
from tests.support import outside_data

HEADER = "job_id,submit,duration,gpus"
CLEAN = f"{HEADER},user\n007,100,3600,1,José\n066e99,160,90,16,NA\n"
JOBS = [["007", 0, 3600, 1, "José"], ["066e99", 60, 90, 16, "NA"]]


@pytest.fixture
def read(write):
    return lambda content, **spelling: read_trace(
        write("trace.dat", content), TraceOptions().replace(**spelling)
    )


SAME = {
    "plain": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";").replace("3600", "3600,0"),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "headers": CLEAN.replace(HEADER, "Job ID,Submit,DURATION,GPUs"),
    "title and blank rows": "Jobs, March\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    "comments": CLEAN + "# the end, at last\n",
    "joined files": CLEAN.replace("066e99", f"{HEADER},user\n066e99"),
    "clock durations": CLEAN.replace("3600", "0-01:00:00").replace(",90,", ",0:01:30,"),
    "unit durations": CLEAN.replace("3600", "1h").replace(",90,", ",PT1M30S,"),
    "json lines": '{"job_id": "007", "submit": 100, "duration": 3600.0, "gpus": 1, '
    '"user": "José"}\n\n'
    '{"job_id": "066e99", "submit": 160, "duration": 90, "gpus": 16, "user": "NA"}',
}


@pytest.mark.parametrize("form", SAME)
def test_forms_of_one_trace(read, form):
    assert read(SAME[form]).jobs.iloc[:, :5].to_numpy().tolist() == JOBS


def test_parquet_with_typed_columns(read):
    table = pd.DataFrame(
        {
            "job_id": [2**60, 2**60 + 1],
            "submit": pd.to_datetime(["2024-03-01 09:00", "2024-03-01 09:01"], utc=True),
            "duration": pd.to_timedelta(["1h", "48h"]),
            "gpus": [1.0, 16.0],
            "resumable": [False, None],
        }
    )
    jobs = read(table.to_parquet()).jobs
    assert jobs.iloc[:, :4].to_numpy().tolist() == [
        [str(2**60), 0, 3600, 1],
        [str(2**60 + 1), 60, 172_800, 16],
    ]
    assert jobs.resumable.tolist() == [False, pd.NA]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-03-12 23:30:00", "2024-03-13T00:30"),
        ("2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00"),
        ("2024-03-12 23:30:00 UTC", "2024-03-13T00:30:00Z"),
        ("12/03/2024 23:30", "13/03/2024 00:30"),
        ("12.03.24 23:30", "13.03.24 00:30"),
        ("3/12/2024 11:30:00 PM", "3/13/2024 12:30:00 AM"),
        ("2024/3/12 23:30", "2024/3/13 0:30"),
        ("12 Mar 2024 23:30", "13 Mar 2024 00:30"),
        ("1710286200", "1710289800"),
    ],
)
def test_timestamps_an_hour_apart(read, first, second):
    workload = read(f"{HEADER}\na,{first},1,1\nb,{second},1,1")
    assert workload.jobs.submit.tolist() == [0, 3600]
    assert (workload.source.origin.year, workload.source.origin.month) == (2024, 3)


@pytest.mark.parametrize(("day_first", "days"), [(True, 1), (False, 31)])
def test_a_key_settles_the_order_of_day_and_month(read, day_first, days):
    text = f"{HEADER}\na,01/02/2024,1,1\nb,02/02/2024,1,1"
    assert read(text, day_first=day_first).jobs.submit[1] == days * 86_400


@pytest.mark.parametrize(("decimal", "seconds"), [("comma", 1234), ("point", 1)])
def test_a_key_settles_the_decimal_mark(read, decimal, seconds):
    assert (
        read("job_id;submit;duration;gpus\na;0;1.234;1", decimal=decimal).jobs.duration[0]
        == seconds
    )


def test_helios(read):
    workload = read(
        "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue\n"
        "9,u,vcA,16,4,4,FAILED,2020-09-01 00:00:05,2020-09-01 00:00:15,2020-09-01 00:01:15,60,10\n"
        "8,u,vcB,0,4,1,COMPLETED,2020-09-01 00:00:05,2020-09-01 00:00:05,2020-09-01 00:00:06,1,0\n"
        "7,u,vcB,1,4,1,COMPLETED,2020-09-01 00:00:05,2020-09-01 00:00:05,2020-09-01 00:00:06,1,0\n"
    )
    columns = ["job_id", "account", "gpus", "nodes", "submit", "start", "duration"]
    assert workload.jobs[columns].to_numpy().tolist() == [
        ["9", "vcA", 16, 4, 0, 10, 60],
        ["7", "vcB", 1, 1, 0, 0, 1],
    ]
    assert (workload.source.format, workload.source.skipped) == ("helios", {"with no GPU": 1})


def test_the_real_helios_extract():
    jobs = read_trace(outside_data("traces/helios_venus_2020-09.csv.gz"), TraceOptions()).jobs
    assert (len(jobs), jobs.user.nunique(), jobs.account.nunique()) == (23_859, 118, 15)


def test_odd_rows_are_kept_and_counted(read):
    workload = read(f"{HEADER},nodes,colour\nlate,50,0,1,,x\nearly,10,2.6,2,3,x\ntie,10,5,1\n")
    assert workload.jobs[["job_id", "submit", "duration"]].to_numpy().tolist() == [
        ["early", 0, 3],
        ["tie", 0, 5],
        ["late", 40, 0],
    ]
    counts = {" ".join(what.split()[:3]): count for what, count in workload.source.noted.items()}
    assert counts == {
        "with fewer fields": 1,
        "out of submit": 2,
        "with fractions of": 1,
        "of zero duration,": 1,
        "on more nodes": 1,
    }
    assert workload.source.ignored_columns == ("colour",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", " is empty"),
        (gzip.compress(b" \n", mtime=0), " is empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], " is damaged or cut short"),
        (b"PK\x03\x04....", " is a spreadsheet or a zip"),
        (f"{HEADER}\na,0,1,1\nb\0,0,1,1\n", ", line 3: a NUL byte"),
        (b"PAR1nonsense", " is not readable Parquet"),
        (f"{HEADER}\n", " has a header but no jobs"),
        ("job_id,submit,duration\na,0,1", " has no column gpus"),
        ("job_id,submit_time,gpu_num\na,0,1", " has no column duration. The helios format"),
        ("a,0,1,1\nb,0,1,1,9", " has no column job_id"),
        ("job_id,submit_time,duration,gpu_num,gpu_time\na,0,1,1,1", " has no column start_time or"),
        (f"{HEADER},GPUs\na,0,1,1,2", " has 2 columns named gpus"),
        (f"{HEADER}\na,0,1,0", " has no job that uses a GPU"),
        (f"title\n{HEADER}\n\na,0,1,1\nb,0,-5,1", ", line 5: duration '-5' is negative"),
        (f"{HEADER}\na,0,1,-1", ", line 2: gpus '-1' is negative"),
        (f"{HEADER}\na,-3,1,1", ", line 2: submit '-3' is negative"),
        (f"{HEADER}\na,0,1,1\nb,0,1,1\na,0,1,1", ", line 4: job_id 'a' is already used on line 2"),
        (f"{HEADER}\na,0,1,1.5", ", line 2: gpus '1.5' is not a whole number"),
        (f"{HEADER}\na,0,1,", ", line 2: gpus has no value"),
        (f"{HEADER}\n,0,1,1", ", line 2: job_id has no value"),
        (f"{HEADER}\na,0,inf,1", ", line 2: duration 'inf' is not a duration"),
        (f"{HEADER}\na,0,1:30,1", ", line 2: duration '1:30' is not a duration"),
        (f"{HEADER}\na,0,1e12,1", ", line 2: duration '1e12' is over 100 years"),
        (f"{HEADER}\n#a,0,1,1", ", line 2 starts with #"),
        (f"{HEADER}\na,0,1,5,1", ", line 2: 5 fields, but the header has 4"),
        (f"{HEADER}\na,0,1,1\nTotal,0,1,1", ", line 3: job_id 'Total' looks like a row of totals"),
        (f'{HEADER},user\na,0,1,1,"u\nb,0,1,1,v\n', ", line 2: a quote is left open"),
        (
            f'{HEADER}\na,0,"1,234",1',
            ", line 2: duration '1,234' could be read two ways. Set trace.decimal",
        ),
        (f"{HEADER}\na,01/02/2024,1,1", ", line 2: submit '01/02/2024' could start with the day"),
        (f"{HEADER}\na,1710286200000,1,1", ", line 2: submit '1710286200000' is too large"),
        (
            f"{HEADER}\na,45363.5,1,1\nb,45364.25,1,1",
            ", line 2: submit '45363.5' looks like a spreadsheet",
        ),
        (f"{HEADER}\na,2024-02-30,1,1", ", line 2: submit '2024-02-30' is not a time"),
        (f"{HEADER}\na,2024-13-02,1,1", ", line 2: submit '2024-13-02' is not a time"),
        (f"{HEADER}\na,09:30:00,1,1", ", line 2: submit '09:30:00' is not a time"),
        (
            f"{HEADER}\na,2024-03-01 09:30 PST,1,1",
            ", line 2: submit '2024-03-01 09:30 PST' names a time zone",
        ),
        (
            f"{HEADER}\na,2024-03-01T09:30Z,1,1\nb,2024-03-01T09:30,1,1",
            ", line 3: submit '2024-03-01T09:30' has no time zone",
        ),
        (f"{HEADER},resumable\na,0,1,1,maybe", ", line 2: resumable 'maybe' is not true or false"),
        (f"{HEADER},kind\na,0,1,1,debug", ", line 2: kind 'debug' is not batch or interactive"),
        ('{"job_id": 1}\n{"job_id": ', ", line 2: expected one whole JSON object"),
    ],
)
def test_bad_input_names_the_file_and_the_place(read, content, message):
    with pytest.raises(InputError, match=re.escape(f"trace.dat{message}")):
        read(content)


@settings(max_examples=150)
@given(
    st.sampled_from(
        [CLEAN, SAME["json lines"], f"{HEADER},start\na,2024-03-01 09:30,1h,8,3/13/2024\n"]
    ),
    st.randoms(use_true_random=True),
)
def test_a_mangled_file_gives_jobs_or_a_clear_error(read, text, rng):
    pieces = list(text)
    for _ in range(rng.randrange(1, 4)):
        pieces[rng.randrange(len(pieces))] = rng.choice(["", *',;"\n-.:0e{[ é\0', "9" * 25, "null"])
    try:
        outcome = (read("".join(pieces)).jobs[["submit", "duration", "gpus"]] >= 0).all(axis=None)
    except InputError as error:
        outcome = "trace.dat" in str(error)
    assert outcome
