"""Completion times, makespan and finish-time fairness, on schedules worked out by hand."""

import math

import pytest

import sim
from sim.analysis import completion, groups
from sim.analysis.run_data import RunData
from tests.support import HOUR, job, replay

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


def test_completion_of_a_schedule_worked_out_by_hand():
    # a runs 0-100; b waits from 20 and runs 100-110; c is alone from 400 to 450.
    run = replay([job("a", 0, 100, 8, "x"), job("b", 20, 10, 8, "y"), job("c", 400, 50, 1, "x")])
    # a lives among 1.8 jobs on average, and b among 17/9. An eighth of the GPUs is enough for c.
    rho = [100 / (100 * 1.8), 90 / (10 * 17 / 9), 1]
    assert completion.fairness(RunData(run)) == pytest.approx(rho)
    expected = {"jct_mean_s": 80, "jct_p50_s": 90, "jct_p90_s": 98, "makespan_s": 450}
    expected |= {"finish_time_fairness_max": rho[1], "finish_time_unfair_share": 1 / 3}
    assert {name: run.metrics[name] for name in expected} == pytest.approx(expected)
    teams = groups.summarise(run).query("by == 'team'")
    assert (teams.jct_mean_s.tolist(), teams.jct_p90_s.tolist()) == ([75, 90], [95, 90])


def test_unfinished_jobs_count_with_their_work_left_and_leave_no_makespan():
    jobs = [job("running", 0, 1000, 8), job("queued", 10, 500, 8), job("rejected", 10, 5, 64)]
    run = replay(jobs, until="100s")
    assert completion.times(RunData(run)).tolist() == [1000, 90 + 500]
    assert math.isnan(run.metrics["makespan_s"])
    assert "completion times as if" in " ".join(run.info["warnings"])


def test_a_hold_is_in_the_completion_time_but_is_not_unfair():
    run = replay([job("first", 0, 100, 1), job("held", 0, 10, 1, eligible=300)])
    assert completion.times(RunData(run)).tolist() == [100, 310]
    assert run.metrics["finish_time_fairness_max"] == 1


@pytest.mark.parametrize("until", [None, "90m"])
def test_a_split_job_completes_once_with_its_last_part(until):
    keys = {"limits": {"max_time": "1h"}, "assume": {"name": "nothing", "over_limit": "split"}}
    run = replay([job("long", 0, 3 * HOUR, 8)], until=until, **keys)
    assert len(run.jobs) > 1
    assert completion.times(RunData(run)).tolist() == [3 * HOUR]


def test_a_record_has_completion_times_even_if_it_is_cut_short():
    jobs = [job("a", 0, 100, 8, start=0), job("b", 10, 50, 8, start=200)]
    assert replay(jobs, "recorded").metrics["jct_mean_s"] == (100 + 240) / 2
    assert replay(jobs, "recorded", until="220s").metrics["jct_mean_s"] == (100 + 240) / 2


def test_the_warm_up_is_no_part_of_the_makespan():
    jobs = [job("early", 0, 900, 1), job("a", 100, 50, 1), job("b", 200, 0, 1)]
    metrics = replay(jobs, warmup="60s").metrics
    assert (metrics["makespan_s"], metrics["finish_time_fairness_max"]) == (100, 1)


@pytest.mark.slow
def test_completion_time_is_an_objective_and_a_limit_like_any_other():
    lab, grid = {"gpus": 16, "users": 6, "span": "1d"}, {"cluster.nodes": [2, 8]}
    aim = {"objective": "jct_mean_s", "require": "jct_p90_s[team=*]<300d,makespan_s<300d"}
    results = sim.sweep(lab, grid, "fifo", replicates=1, **aim)
    assert results.attrs["recommendation"]["cell"] == results.cell[results.jct_mean_s.idxmin()]
