"""Forecasts from a moment in a trace, the draws behind them, and how near they come."""

import warnings

import numpy as np
import pandas as pd
import pytest

import sim
from reports.forecasts import on_snapshots
from sim.forecasting import run_times
from sim.forecasting.arrivals import Arrivals
from tests.forecasting.sites import crowded
from tests.support import DAY, HOUR, job, outside_data, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
POLICIES = ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"]


def forecast(jobs, policy="fifo", nodes=1, **keys):
    table = sim.forecast(
        pd.DataFrame(jobs), policy, cluster={"nodes": nodes}, **{"forks": 9} | keys
    )
    return table.set_index("job_id")


def busy_record(seed=0):
    rng = np.random.default_rng(seed)
    jobs = [
        job(
            f"j{n}",
            240 * n,
            int(rng.integers(60, HOUR)),
            int(rng.choice([1, 2, 8])),
            f"a{n % 2}",
            user=f"u{n % 3}",
            time_limit=HOUR,
        )
        for n in range(80)
    ]
    record = pd.DataFrame(jobs)
    return record.assign(
        start=record.job_id.map(replay(record, "easy", 2).jobs.set_index("job_id").start)
    )


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["fair_tree", "fair_share"])
def test_nothing_after_the_moment_is_used(policy):
    record, now = busy_record(), 12_000
    ended = record.start + record.duration <= now
    other = record.assign(
        duration=record.duration.where(ended, record.duration + 9 * DAY),
        start=record.start.where(record.start <= now, now + 1),
    )[record.submit <= now + 500]
    first, second = (forecast(own, policy, 2, at=now) for own in (record, other))
    assert set(first.index) == set(record.job_id[(record.submit <= now) & (record.start > now)])
    assert len(first) > 3
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("policy", POLICIES)
def test_with_known_run_times_and_no_arrivals_it_is_the_replay(policy, monkeypatch):
    """Jobs always last their limit, and none has come for weeks, so the future is certain."""
    monkeypatch.setattr(run_times, "_PRIOR_WEIGHT", 1e-9)
    rng, then = np.random.default_rng(1), 60 * DAY
    jobs = [
        job(f"old{n}", 2 * HOUR * n, HOUR, 1, "a", user="u", time_limit=HOUR) for n in range(40)
    ]
    for n in range(14):
        length = 40 * DAY + HOUR * int(rng.integers(1, 99))
        jobs.append(
            job(
                f"j{n}",
                then + n,
                length,
                int(rng.choice([2, 4, 8])),
                "a",
                user="u",
                time_limit=length,
            )
        )
    keys = {"policy.interval": "1d"}
    keys |= {"policy.priority_calc_period": "1d"} if policy == "fair_tree" else {}
    real = replay(jobs, policy, 2, **keys).jobs.set_index("job_id").start
    found = forecast(jobs, policy, 2, at=then + 30 * DAY, exact=True, **keys)
    assert len(found) > 5
    assert found.start_p50.to_dict() == real[real > then + 30 * DAY].to_dict()


def test_a_job_that_was_cancelled_later_still_stood_in_line(write):
    rows = [
        "1|0|0|3600|COMPLETED",
        "2|10|None|2000|CANCELLED",
        "3|20|3600|4000|COMPLETED",
        "4|30|None|40|CANCELLED",
    ]
    lines = ["JobID|Submit|Start|End|State|ReqTRES"]
    for row in rows:
        cells = [
            str(1_700_000_000 + int(c)) if c.isdecimal() and n else c
            for n, c in enumerate(row.split("|"))
        ]
        lines.append("|".join([*cells, "gres/gpu=8,node=1"]))
    path = write("sacct.txt", "\n".join(lines) + "\n")
    found = sim.forecast(path, at=1_700_001_000, forks=9, cluster={"nodes": 1})
    assert found.job_id.tolist() == ["2", "3"]


@pytest.mark.parametrize(
    "later", ["Unknown|None|1700009000|CANCELLED", "1700008000|1700008000|1700009000|COMPLETED"]
)
def test_a_held_job_is_held_whatever_becomes_of_it(write, later):
    rows = [
        "JobID|Submit|Eligible|Start|End|State|ReqTRES",
        "1|1700000000|1700000000|1700000000|1700003600|COMPLETED|gres/gpu=8,node=1",
        f"2|1700000010|{later}|gres/gpu=8,node=1",
    ]
    found = sim.forecast(
        write("sacct.txt", "\n".join(rows) + "\n"), at="10m", cluster={"nodes": 1}, forks=9
    )
    assert (found.start_p50.isna().tolist(), found.reason[0][:6]) == ([True], "a hold")


def test_an_elastic_job_keeps_its_size_with_a_warning():
    jobs = [job("wide", 0, 9 * HOUR, 8, min_gpus=1, max_gpus=8), job("next", 60, HOUR, 4)]
    with pytest.warns(sim.ReplayWarning, match="at its own size"):
        assert forecast(jobs, "elastic", at="1h").index.tolist() == ["next"]


def test_a_protected_job_is_not_preempted_before_its_time(write):
    jobs = [
        job("other", 0, 60, 1, "b", start=0),
        job("hog", 60, 99 * HOUR, 8, "a", start=60, time_limit=99 * HOUR, min_runtime=2 * HOUR),
        job("owed", 120, HOUR, 8, "b", start=100 * HOUR, time_limit=HOUR),
    ]
    accounts = write("accounts.yaml", "a: 1\nb: 9\n")
    real = replay(jobs, "fair_share", accounts=accounts).jobs.start.iloc[-1]
    found = forecast(jobs, "fair_share", at="1h", exact=True, accounts=accounts)
    assert found.start_p50["owed"] == real == 60 + 2 * HOUR


def drawn(history, **asked):
    """Run times left for one job. `history` has (user, limit, run time, whether it is over)."""
    rows = [
        {
            "user": user,
            "time_limit": limit,
            "duration": ran,
            "start": n,
            "state": "over" if over else "running",
        }
        for n, (user, limit, ran, over) in enumerate(history)
    ]
    own = {
        "user": "ann",
        "time_limit": 1000,
        "duration": 0,
        "start": None,
        "state": "pending",
    } | asked
    jobs = (
        pd.DataFrame([*rows, own]).assign(gpus=1).astype({"start": "Int64", "time_limit": "Int64"})
    )
    return run_times.draw(jobs, 10_000, 999, np.random.default_rng(0)).iloc[-1]


def test_run_times_follow_the_user_the_limit_and_the_time_already_run():
    history = [("ann", 1000, 100, True), ("ann", 1000, 800, True), ("bo", 1000, 400, True)] * 10
    assert drawn(history).quantile([0.25, 0.75]).tolist() == [100, 800]
    assert drawn(history, user="bo").median() == 400
    assert drawn(history, user="bo", time_limit=2000).median() == 800
    running = drawn(history, state="running", start=9700, duration=300)
    assert (running.median(), running.max() <= 700) == (500, True)


def test_peers_that_still_run_show_that_jobs_are_long():
    history = [("ann", 1000, 10, True), *[("ann", 1000, 600, False)] * 4] * 5
    assert drawn(history).median() > 600


def test_arrivals_keep_the_time_of_day_and_the_weekend():
    """Jobs come at 9:00 on weekdays. Time 0 is a Monday, and now is the start of a Friday."""
    now, monday_s = 704 * DAY, 4 * DAY
    times = pd.Series([day * DAY + 9 * HOUR for day in range(676, 704) if day % 7 < 5])
    _, drawn = Arrivals.of(times, 1, now, monday_s, 5 * DAY).draw(np.random.default_rng(0))
    assert (drawn - now).tolist() == [day * DAY + 9 * HOUR for day in (0, 3, 4)]


@pytest.mark.slow
def test_short_cuts_and_workers_change_little_and_nothing(tmp_path):
    folder = crowded(tmp_path / "site", nodes=8, pending=130, days=7)
    quick, parallel, exact = (
        sim.forecast(folder, forks=10, **keys).set_index("job_id")
        for keys in ({}, {"workers": 2}, {"exact": True, "workers": 2})
    )
    pd.testing.assert_frame_equal(quick, parallel)
    waits = [own.start_p50 - own.attrs["now"] for own in (quick, exact)]
    assert waits[0].mean() == pytest.approx(waits[1].mean(), rel=0.15)
    assert waits[0].corr(waits[1]) > 0.9


@pytest.mark.slow
def test_real_slurms_snapshots():
    with warnings.catch_warnings(action="ignore"):
        jobs = on_snapshots(outside_data("slurm/sites/schedules"), forks=29)
    assert len(jobs) == 115
    assert (jobs.start_p50 - jobs.real).abs().mean(skipna=False) < 0.7 * jobs.real.mean()
    assert 0.65 <= jobs.real.between(jobs.start_p10, jobs.start_p90).mean() <= 0.95
