import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sim.analysis import fairness, groups
from sim.analysis.audit import broken_rules
from sim.analysis.metrics import BUILT_IN
from sim.analysis.run_data import RunData
from sim.api import differences
from tests.support import HOUR, job, many, replay, warned


def test_a_schedule_worked_out_by_hand():
    # a runs 0-100 on 8 GPUs; b 100-105 on 8; c 105-305 on 2; d arrives at 400.
    metrics = replay(
        [job("a", 0, 100, 8), job("b", 20, 5, 8), job("c", 65, 200, 2), job("d", 400, 50, 1)]
    ).metrics
    expected = {
        "wait_mean_s": 30,
        "wait_p50_s": 20,
        "wait_p90_s": 68,
        "wait_max_s": 80,
        "wait_gpu_weighted_s": (80 * 40 + 40 * 400) / 1290,
        "bounded_slowdown": (1 + 8.5 + 1.2 + 1) / 4,
        "utilization": 1240 / 3200,
        "goodput": 1240 / 3200,
        "offered_load": 1290 / 3200,
        "demand_peak": 18 / 8,
        "queued_share_capacity": 1,
        "fairness_worst": 1240 / (840 + 400),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_goodput_is_utilization_less_restarts_and_lost_work():
    jobs = [
        job("low", 0, 700, 8, priority=0),
        job("high", 250, 50, 8, priority=1),
        job("last", 1000, 1, 1),
    ]
    metrics = replay(
        jobs, "priority", assume={"checkpoint_interval": "100s", "restart_cost": "30s"}
    ).metrics
    names = (
        "utilization",
        "goodput",
        "lost_share",
        "restart_share",
        "first_wait_mean_s",
        "evicted_gpus_per_gpu",
    )
    assert [metrics[name] for name in names] == pytest.approx([0.83, 0.75, 0.05, 0.03, 0, 8 / 17])


def test_the_warm_up_is_left_out_of_waits_and_utilization():
    metrics = replay(
        [*many("a", 2, 0, 50, 8), job("b", 100, 10, 8), job("c", 200, 1, 1)], warmup="100s"
    ).metrics
    assert (metrics["wait_max_s"], metrics["utilization"], metrics["jobs_measured"]) == (0, 0.1, 2)


def test_with_no_job_measured_waits_are_undefined_and_not_zero():
    assert math.isnan(replay([job("huge", 0, 9, 99)]).metrics["wait_mean_s"])


def test_a_span_that_is_a_sliver_of_the_run_is_pointed_out():
    run = replay([job("a", 0, HOUR, 8), job("b", 20, HOUR, 8)])
    assert warned(run, "arrive within 20 s")
    assert not warned(run, "saturated")


def test_saturation_is_pointed_out():
    def with_gap(gap):
        return replay([job(str(n), n * gap, 100, 8) for n in range(50)])

    assert warned(with_gap(50), "saturated: the offered load is 2.04 and the queue grows")
    assert not with_gap(120).info["warnings"]
    draining = replay([*many("a", 20, 0, 100, 8), job("z", 1900, 1, 1)])
    assert warned(draining, "comes early or in long jobs: the offered load is 1.05 and")
    assert not warned(draining, "saturated")


def test_evicted_gpus_are_also_set_against_the_preemptors_own():
    """Twice, a job of 2 GPUs evicts one of 8. The 30 others preempt nothing."""
    jobs = [job("wide", 0, 900, 8, priority=0), *many("idle", 30, 2000, 1, 8, priority=0)]
    jobs += [job(f"top{n}", n, 9, 2, priority=1) for n in (100, 200)]
    metrics = replay(jobs, "priority").metrics
    assert metrics["evicted_gpus_per_gpu"] == pytest.approx(16 / 252)
    assert metrics["evicted_gpus_per_preemptor_gpu"] == 4
    assert math.isnan(replay(jobs).metrics["evicted_gpus_per_preemptor_gpu"])


@pytest.mark.parametrize(
    ("demands", "expected"),
    [
        ({"a/x": 99, "a/y": 99, "b": 99}, [30, 30, 20]),
        ({"a/x": 99, "a/y": 10, "b": 99}, [50, 10, 20]),  # the excess stays in the program
        ({"a/x": 5, "a/y": 10, "b": 99}, [5, 10, 65]),
        ({"a/x": 5, "a/y": 0, "b": 7}, [5, 0, 7]),
        ({"a": 99, "a/x": 99, "b": 99}, [30, 30, 20]),
    ],
)
def test_entitlement_is_a_share_capped_by_demand(demands, expected):
    weights = {"a": 3, "a/x": 1, "a/y": 1, "b": 1}
    arrays = (
        {name: np.array([float(v)]) for name, v in table.items()} for table in (demands, weights)
    )
    entitled = fairness.entitlements(np.array([80.0]), *arrays)
    assert [gpus.item() for gpus in entitled.values()] == pytest.approx(expected)


def test_entitlements_do_not_depend_on_how_many_instants_are_taken_at_once(monkeypatch):
    run = replay({"gpus": 512, "span": "2d"}, "priority", 64)
    whole = fairness.by_account(RunData(run))
    monkeypatch.setattr(fairness, "_CELLS_AT_ONCE", 1)
    assert run.attempts.end.nunique() > 1000  # the fewest that are taken
    assert fairness.by_account(RunData(run)).to_numpy() == pytest.approx(
        whole.to_numpy(), nan_ok=True
    )


def test_a_team_kept_waiting_gets_less_than_its_entitlement_and_an_idle_one_is_not_wronged(write):
    jobs = [job("a", 0, HOUR, 8, "a"), job("b", 0, HOUR, 8, "b")]
    run = replay(jobs, accounts=write("t.yaml", "a: 1\nb: 1\nidle: 2"))
    table = fairness.by_account(RunData(run))
    assert table[["budget", "entitled", "used"]].to_numpy().tolist() == [[4, 4, 8], [4, 12, 8]]
    assert run.metrics["fairness_worst"] == pytest.approx(2 / 3)
    assert run.metrics["fairness_jain"] == pytest.approx(0.8)


def test_a_paired_interval_ignores_what_the_cells_share():
    shared = [100, 900, 400]
    results = pd.DataFrame(
        {"cell": [*"aaabbb"], "replicate": [0, 1, 2] * 2, "m": [*shared, 101, 902, 403]}
    )
    (row,) = differences(results).itertuples()
    assert (row.difference, row.margin) == pytest.approx((2, 4.3027 / math.sqrt(3)), abs=1e-3)


@pytest.mark.parametrize(
    ("table", "column", "value", "words"),
    [
        ("attempts", "end", 60, "over-allocated"),
        ("attempts", "protected_until", 51, "while protected"),
        ("attempts", "preempted_by", "low", "did not take its place"),
        ("attempts", "work_s", 49, "more or less work"),
        ("jobs", "eligible", 1, "before being eligible"),
        ("jobs", "wait_policy", 1, "do not add up"),
        ("jobs", "preemptions", 0, "miscount"),
    ],
)
def test_the_audit_catches_a_falsified_run(table, column, value, words):
    run = replay([job("low", 0, 100, 8), job("high", 50, 20, 8, priority=1)], "priority")
    changed = getattr(run, table).copy()
    changed.loc[0, column] = value
    assert words in " ".join(broken_rules(replace(run, **{table: changed})))


def test_every_metric_has_a_direction_unless_it_describes_the_input_or_divides_a_whole():
    names = {*replay([job("a", 0, 1, 1)]).metrics, *groups.METRICS, *groups.MONEY}
    assert names == set(BUILT_IN)
    assert {name for name in names if not BUILT_IN[name].worse} == {
        *("jobs", "jobs_read", "jobs_generated", "jobs_measured"),
        *("offered_load", "demand_mean", "demand_peak", "burst_hours", "interactive_jobs"),
        *("node_failures", "drains", "hold_mean_s", "queued_share_cpu_memory", "unfunded_share"),
        *(f"queued_share_{cause}" for cause in ("held", "policy", "outage", "budget", "capacity")),
    }


def test_owed_hours_are_the_lesser_of_share_and_demand(write):
    """Over 10 hours, a is owed 4 GPUs and holds 8 for 8 of them. b is owed 2 from hour 4 on."""
    jobs = [job("a", 0, 8 * HOUR, 8, "a"), job("b", 4 * HOUR, 9 * HOUR, 2, "b")]
    jobs += [job("last", 10 * HOUR, 0, 1, "b")]
    run = replay(jobs, "fifo", accounts=write("tree.yaml", "a: 1\nb: 1"))
    assert run.metrics["owed_delivered"] == pytest.approx((32 + 4) / (32 + 12))
    assert run.metrics["owed_delivered_worst"] == pytest.approx(4 / 12)
    teams = groups.summarise(run).query("by == 'team'").set_index("group").owed_delivered
    assert teams.to_dict() == pytest.approx({"a": 1, "b": 4 / 12})


def test_the_unfunded_share_is_of_the_time_delivered(write):
    jobs = [job("a", 0, HOUR, 1, "a"), job("b", 0, HOUR, 3, "b"), job("last", HOUR, 0, 1, "a")]
    run = replay(jobs, "fair_share", accounts=write("tree.yaml", "a: 1\nb: 0"))
    assert run.metrics["unfunded_share"] == 0.75


def test_debug_jobs_are_small_and_short():
    jobs = [job("long", 0, 901, 8), job("wide", 0, 99, 16), job("debug", 0, 900, 8)]
    assert replay(jobs, "fifo", 2).metrics["debug_wait_p90_s"] == 1000
