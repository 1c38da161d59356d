"""Units and dates give the right value, or a message that names the key which settles them."""

from datetime import UTC, datetime

import pandas as pd
import pytest

import sim
from tests.support import DAY, HOUR, job, replay
from tests.traces.samples import SWF, attempt, export

MARCH_2 = datetime(2026, 3, 2, tzinfo=UTC)


def submitted(*times):
    return "job_id,submit,duration,gpus\n" + "".join(
        f"j{n},{t},60,1\n" for n, t in enumerate(times)
    )


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("duration (h)", 2000 * HOUR),
        ("Duration [min]", 120_000),
        ("runtime_hours", 2000 * HOUR),
        ("ElapsedMinutes", 120_000),
        ("hours used", 2000 * HOUR),
        ("wall time in secs", 2000),
        ("durationMs", 2),
        ("min duration", 2000),
        ("DURATION_H", 2000 * HOUR),
    ],
)
def test_a_header_gives_the_unit(load, header, seconds):
    text = f"job_id,submit,{header},gpus\na,0,2000,8\nb,0,01:30:00,8\n"
    workload = load(text, columns={"duration": header.lower()})
    assert workload.jobs.duration.tolist() == [seconds, 5400]
    assert [one["key"] for one in workload.source.assumed] == ["trace.units.duration"]


def test_a_key_outranks_the_header(load):
    text = "job_id,submit,Dauer (h),gpus,time_limit\na,0,2,8,1.5\n"
    units = {"duration": "min", "time_limit": "hours"}
    workload = load(text, columns={"duration": "Dauer (h)"}, units=units)
    assert (workload.jobs.duration[0], workload.jobs.time_limit[0]) == (120, 5400)
    assert not workload.source.assumed


def test_other_times_follow_the_unit_of_submit(load):
    text = "job_id,at_ms,start,duration,gpus\na,1772409600000,1772409605000,60,1\n"
    workload = load(text, columns={"submit": "at_ms"})
    assert (workload.source.origin, workload.jobs.start[0]) == (MARCH_2, 5)


@pytest.mark.parametrize(
    ("first", "second", "unit"),
    [
        ("26-03-02 00:00", "26-03-14 00:00", "ymd"),
        ("26/3/2", "26/3/14", "ymd"),
        ("02.03.26", "14.03.26", None),
        ("3/2/26 0:00", "3/14/26 0:00", None),
        ("20260302", "20260314", None),
        ("2026030200", "2026031400", None),
        ("202603020000", "202603140000", None),
        ("20260302000000", "20260314000000", None),
        ("20260302T000000", "20260314T000000", None),
        ("260302", "260314", "ymd"),
        ("2603020000", "2603140000", "ymd"),
        ("2032026", "14032026", "dmy"),
        ("030220260000", "031420260000", "mdy"),
        ("46083", "46095.0", "spreadsheet"),
        ("1772409600000", "1773446400000", "ms"),
        ("1772409600000000000", "1773446400000000000", "ns"),
        ("1.7724096e9", "1.7734464e9", "s"),
        ("1.772409600e+09", "1.773446400e+09", None),
    ],
)
def test_the_second_and_fourteenth_of_march(load, first, second, unit):
    workload = load(submitted(first, second), units={"submit": unit})
    assert workload.source.origin == MARCH_2
    assert workload.jobs.submit.tolist() == [0, 12 * DAY]
    assert not workload.source.warnings


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (
            ["26-03-02 09:00", "26-03-14 10:00"],
            "start or end with the year. Set trace.units.submit=ymd",
        ),
        (["1.77244E+09", "1.77245E+09"], "rounded to 10,000 s.*trace.units.submit=s"),
        (["1772409600000"], "milliseconds. Set trace.units.submit=ms"),
        (["46083.375", "46084.5"], "day number. Set trace.units.submit=spreadsheet"),
        (["20260227", "20260228", "20260231"], "line 4: submit '20260231' is not a date"),
    ],
)
def test_times_in_doubt_are_refused(load, times, words):
    with pytest.raises(sim.InputError, match=words):
        load(submitted(*times))


@pytest.mark.parametrize(
    ("times", "words"),
    [
        (["46083", "46095"], "trace.units.submit=spreadsheet"),
        (["260302", "260314"], "trace.units.submit=ymd or dmy"),
        (["02032026", "14032026"], "trace.units.submit=dmy"),
        (["1772440000", "1772450000"], "rounded"),
        (["26-03-02 09:00", "26-03-02 10:00"], "trace.units.submit=ymd"),
    ],
)
def test_times_that_may_be_misread_get_a_warning(load, times, words):
    (warning,) = load(submitted(*times)).source.warnings
    assert words in warning


def test_durations_that_may_be_days_get_a_warning(load):
    text = "job_id,submit,duration,gpus\na,0,0.25,1\nb,0,0.5,1\n"
    assert "trace.units.duration=d" in load(text).source.warnings[0]
    assert load(text, units={"duration": "d"}).jobs.duration.tolist() == [6 * HOUR, 12 * HOUR]


@pytest.mark.parametrize(
    ("text", "units", "words"),
    [
        (submitted(0), {"time_limit": "h"}, "applies to no column"),
        (
            export(attempt("1", "09:00", "09:00", "10:00")),
            {"duration": "h"},
            "applies to no column",
        ),
        (SWF, {"submit": "h"}, "SWF is in seconds"),
        (submitted(0), {"duration": "ymd"}, "trace.units.duration=ymd"),
        (submitted(0), {"gpus": "h"}, "trace.units.gpus"),
        (submitted(5), {"submit": "ymd"}, "not trace.units.submit=ymd"),
        (submitted("02/03/2026"), {"submit": "ymd"}, "not in ymd order"),
    ],
)
def test_a_unit_that_cannot_apply_is_refused(load, text, units, words):
    with pytest.raises(sim.InputError, match=words):
        load(text, units=units)


def test_an_account_with_a_comma_can_be_selected(load):
    text = 'job_id,submit,duration,gpus,account\n1,0,1,1,"a,b"\n2,0,1,1,a\n'
    assert load(text, accounts=["a,b"]).jobs.job_id.tolist() == ["1"]
    assert load(text, accounts=["a"]).jobs.job_id.tolist() == ["2"]


def test_the_limit_on_depth_holds_in_a_trace():
    assert len(replay([job("a", 0, 1, 1, "/".join("a" * 32))]).jobs) == 1
    with pytest.raises(sim.InputError, match="more than 32 levels"):
        replay([job("a", 0, 1, 1, "/".join("a" * 33))])


@pytest.mark.parametrize("key", ["trace", "trace.file", "accounts.file"])
def test_a_grid_of_dataframes_is_refused_by_name(key):
    frame = pd.DataFrame([job("a", 0, 1, 1)])
    for values in (frame, [frame, frame]):
        with pytest.raises(sim.InputError, match=f"grid: {key} cannot be a DataFrame"):
            sim.sweep(grid={key: values})
