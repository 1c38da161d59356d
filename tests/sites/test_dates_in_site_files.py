"""Dates in the files that go with a trace are on the trace's clock."""

import warnings

import pytest

import sim
from tests.support import DAY, HOUR, replay

LOCAL, EPOCH = "2026-03-28 09:00", "1774684800"
"""One moment in Oslo, the day before its clocks went forward."""
OSLO = {"timezone": "Europe/Oslo"}


@pytest.fixture
def trace(write):
    def trace(submit, **keys):
        text = f"job_id,submit,duration,gpus,account\na,{submit},9d,1,x"
        return {"file": write("t.csv", text), **keys}

    return trace


@pytest.fixture
def drain(write):
    def drain(trace, start, length="60"):
        plan = write("plan.csv", f"node;start;duration\n1;{start};{length}")
        (one,) = replay(trace, nodes=2, assume={"maintenance": plan}).outages.itertuples()
        return one.start, one.end - one.start

    return drain


@pytest.mark.parametrize(
    ("submit", "keys", "start", "expected"),
    [
        (LOCAL, {}, "2026-03-28 11:00", 2 * HOUR),
        (LOCAL, OSLO, "2026-03-28 11:00", 2 * HOUR),
        (LOCAL, OSLO, "2026-03-29 09:00", 23 * HOUR),
        (LOCAL, OSLO, "2026-03-28T10:00:00Z", 2 * HOUR),
        (EPOCH, OSLO, "2026-03-28 11:00", 2 * HOUR),
        (EPOCH, {}, "2026-03-28T11:00:00+01:00", 2 * HOUR),
        (LOCAL, {"day_first": True}, "01/04/2026 09:00", 4 * DAY),
        (LOCAL, {"day_first": False}, "04/01/2026 09:00", 4 * DAY),
        (EPOCH, {}, "2h", 2 * HOUR),
    ],
)
def test_a_drain_starts_when_its_file_says(trace, drain, submit, keys, start, expected):
    assert drain(trace(submit, **keys), start) == (expected, 60)


@pytest.mark.parametrize(
    ("submit", "start", "words"),
    [
        (EPOCH, "2026-03-28 11:00", "has no time zone, unlike .* Set trace.timezone"),
        (LOCAL, "2026-03-28T11:00:00Z", "has a time zone, unlike .* Set trace.timezone"),
        (LOCAL, "1774692000", "has a time zone, unlike"),
        (LOCAL, "01/04/2026 09:00", "Set trace.day_first"),
        (LOCAL, "1.500", "Set trace.decimal"),
        (LOCAL, "46109,4375", "could be a date or seconds"),
        (LOCAL, "20260329", "could be a date or seconds"),
    ],
)
def test_a_start_that_could_be_misread_is_refused(trace, drain, submit, start, words):
    with pytest.raises(sim.InputError, match=f"plan.csv, line 2: .*{words}"):
        drain(trace(submit), start)


def test_the_traces_decimal_mark_settles_only_what_is_in_doubt(trace, drain):
    assert drain(trace(LOCAL, decimal="comma"), "1.500") == (1500, 60)
    assert drain(trace(LOCAL, decimal="comma"), "1.500", "60.2") == (2, 60)


def test_the_clock_outlasts_a_table_and_a_converted_file(trace, drain, schedsim):
    with warnings.catch_warnings(action="ignore"):
        jobs = sim.load_trace(trace(EPOCH)["file"], **OSLO)
    for table in (jobs, jobs.assign(gpus=2)):
        assert drain(table, "2026-03-28 11:00") == (2 * HOUR, 60)
    schedsim("inspect", trace(LOCAL)["file"], "out=copy.csv")
    assert drain("copy.csv", "2026-03-29 09:00") == (DAY, 60)
    assert drain({"file": "copy.csv", **OSLO}, "2026-03-29 09:00") == (23 * HOUR, 60)


def test_weights_change_at_the_traces_midnight(trace, write):
    accounts = write("a.yaml", "x: {weight_changes: {2026-03-30: 2}}")
    run = replay(trace(EPOCH, **OSLO), accounts=accounts)
    assert run.accounts.since.tolist() == [0, 38 * HOUR]
