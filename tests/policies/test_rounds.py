"""Policies that run in rounds, where more than a count of GPUs decides who may start."""

import pandas as pd
import pytest

import sim
from sim.policies import FairShare, Tiresias

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")

EVICTING_FIRST = [{"name": "srtf"}, {"name": "tiresias", "threshold": "60s"}]
SHARED_GPU = {"nodes": 1, "gpus_per_node": 1, "shards_per_gpu": 2}


def trace(rows):
    return pd.DataFrame(rows, columns=["job_id", "submit", "duration", "gpus", "user"])


def simulate(jobs, policy, cluster=None, assume=None, **keys):
    assume = {"name": "nothing", **(assume or {})}
    cluster = cluster or {"nodes": 1}
    return sim.simulate(jobs, policy, cluster=cluster, assume=assume, warmup=0, **keys)


def says_set_aside(run):
    return "evict_first was set aside" in str(run.info["assumptions"])


@pytest.mark.parametrize("policy", EVICTING_FIRST)
@pytest.mark.parametrize("throttled", [False, True])
def test_a_backlog_that_a_limit_holds_evicts_nobody(policy, throttled):
    long = [(f"long{i}", 0, 20000, 1, f"u{i}") for i in range(7)]
    jobs = trace(long + [(f"s{i}", 100, 600, 1, "ann") for i in range(5)])
    if throttled:
        run = simulate(jobs.assign(array=[None] * 7 + ["s%1"] * 5), policy)
    else:
        run = simulate(jobs, policy, limits={"jobs_per_user": 1})
    assert run.jobs.preemptions.sum() == 0
    assert says_set_aside(run)


@pytest.mark.parametrize(("policy", "wait"), [(EVICTING_FIRST[0], 0), (EVICTING_FIRST[1], 80)])
def test_jobs_that_share_a_gpu_are_demoted_and_evicted(policy, wait):
    # Half a GPU passes 60 GPU-seconds at 121 s, and the next round is at 180 s.
    jobs = trace([("a", 0, 9000, 0.5, "u"), ("b", 0, 9000, 0.5, "u"), ("c", 100, 50, 1, "v")])
    run = simulate(jobs, policy, SHARED_GPU)
    assert run.jobs.preemptions.tolist() == [1, 1, 0]
    assert run.jobs.wait.iloc[2] == wait
    assert says_set_aside(run)


def test_gpus_that_announced_maintenance_bars_are_not_counted_as_free(tmp_path):
    (path := tmp_path / "maintenance.csv").write_text("node,start,duration\n1,3000,7200\n")
    jobs = trace([("long", 0, 90000, 8, "u"), ("short", 100, 5000, 8, "v")])
    assume = {"maintenance": str(path), "maintenance_announced": True}
    run = simulate(jobs, "srtf", {"nodes": 2}, assume)
    assert run.jobs.wait.iloc[1] == 0
    assert says_set_aside(run)


def test_a_plain_run_keeps_evict_first():
    assert not says_set_aside(simulate(trace([("a", 0, 100, 8, "u")]), "srtf"))


def test_round_robin_that_takes_over_knows_who_has_waited_longest():
    jobs = trace([(name, 0, 60000, 8, "u") for name in "abc"])
    begun = sim.Simulation(jobs, "round_robin", cluster={"nodes": 1}, assume="nothing", warmup=0)
    attempts = begun.run(until=20000).fork("round_robin").run(until=50000).result().attempts
    assert attempts.sort_values("start").job_id.tolist() == list("abca")


@pytest.mark.parametrize("base", [Tiresias, FairShare])
def test_a_subclass_may_pass_the_outcome_on(base):
    told = []

    class Mine(base):
        def on_stopped(self, attempt, now, outcome):
            super().on_stopped(attempt, now, outcome)
            told.append(outcome)

    simulate(trace([("a", 0, 100, 8, "u")]), Mine())
    assert set(told) == {"finished"}
