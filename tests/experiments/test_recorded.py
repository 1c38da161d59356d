"""`policy=recorded` and `validate`."""

import math
import warnings

import pandas as pd
import pytest

import sim
from sim.analysis import groups
from sim.analysis.agreement import Agreement
from tests.support import (
    DAY,
    HOUR,
    attempts_of,
    causes,
    job,
    outside_data,
    replay,
    row,
    starts,
    warned,
)

HISTORY = [
    job("plain", 0, 100, 4, "a", start=10),
    job("held", 5, 50, 4, "b", eligible=25, start=30),
    job("requeued", 20, 70, 2, "a", start=110, runs="90+30 200+40"),
    job("suspended", 200, 10, 1, "b", start=200, runs="0+25"),
]


def test_the_tables_are_the_traces_history():
    run = replay(HISTORY, "recorded", assume="default")
    assert starts(run) == {"plain": 10, "held": 30, "requeued": 110, "suspended": 200}
    assert run.jobs.wait.tolist() == [10, 25, 170, 0]
    assert causes(run, "held") == {"held": 20, "policy": 5}
    kept = attempts_of(run, "requeued")[["start", "end", "work_s", "outcome"]].to_numpy().tolist()
    assert kept == [[110, 140, 30, "interrupted"], [220, 260, 40, "finished"]]
    assert attempts_of(run, "suspended").loc[0, ["end", "work_s"]].tolist() == [225, 10]
    assert run.metrics["utilization"] == pytest.approx((400 + 200 + 60) / (8 * 200))


def test_what_a_trace_cannot_say_is_not_zero():
    run = replay(HISTORY, "recorded", 2)
    unknown = ("fragmentation", "queued_share_policy", "preemptions", "lost_gpu_hours", "goodput")
    assert all(math.isnan(run.metrics[name]) for name in unknown)
    assert groups.summarise(run)[["preemptions", "lost_gpu_hours"]].isna().all(axis=None)
    assert run.info["node_gpus"] == [16]
    assert "The record cannot show priorities" in str(sim.explain(run, "held"))


def test_its_report_makes_up_no_cause_placement_or_use(tmp_path):
    replay(HISTORY, "recorded", out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sections = ("waits", "cluster", "causes", "fragmentation", "hours")
    assert [name for name in sections if f'<h2 id="{name}"' in page] == ["waits", "cluster"]


def test_until_cuts_the_record():
    run = replay(HISTORY, "recorded", until="120s")
    assert run.jobs.state.tolist() == ["finished", "finished", "unfinished", "unfinished"]
    assert attempts_of(run, "requeued")[["end", "work_s"]].to_numpy().tolist() == [[120, 10]]


def test_jobs_without_a_start_are_counted_and_a_small_cluster_is_pointed_out():
    jobs = pd.DataFrame([*HISTORY, job("unknown", 1, 9, 1, "a")])
    with warnings.catch_warnings(action="ignore"):
        run = sim.simulate(jobs, "recorded", cluster={"nodes": 1, "gpus_per_node": 6})
    assert (run.metrics["jobs_read"], run.metrics["jobs_skipped"]) == (5, 1)
    assert warned(run, "up to 8 GPUs in use")


@pytest.mark.slow
def test_as_a_baseline_it_is_never_shaken(schedsim, write):
    trace = write("jobs.csv", pd.DataFrame(HISTORY).to_csv(index=False))
    keys = ("policy=recorded,fifo", "replicates=2", "workers=1", "price=2", "out=o")
    status, out, err = schedsim("compare", trace, *keys, "tables=true")
    results = pd.read_parquet("o/results.parquet")
    assert status == 0
    assert results.query("cell == 'recorded'").wait_mean_s.tolist() == [46.25, 46.25]
    assert results.query("cell == 'recorded'").hold_mean_s.tolist() == [5, 5]
    assert results.query("cell == 'recorded'").lost_cost.isna().all()
    assert "fifo − recorded" in out
    assert "its own error" in err
    assert row(sim.load_run("o/runs/recorded/1"), "plain").start == 10


@pytest.mark.parametrize("name", ["P_X_duplicates.txt", "P_X.txt", "json_duplicates.json"])
def test_slurms_exports_keep_the_rules(name):
    run = replay(outside_data(f"slurm/exports-22.05/{name}"), "recorded", 8)
    assert run.metrics["jobs_finished"] == len(run.jobs) > 10


@pytest.fixture(scope="module")
def busy():
    """Jobs of two accounts, with the starts that FIFO gives them on one node."""
    jobs = [job(str(n), n * 300, 700 + n % 5 * 90, (2, 8)[n % 2], "ab"[n % 2]) for n in range(60)]
    began = starts(replay(jobs))
    return pd.DataFrame([one | {"start": began[one["job_id"]]} for one in jobs])


def judged(record, nodes=1):
    return Agreement(replay(record, "recorded", 8), replay(record, "fifo", nodes))


def scaled(jobs, factor):
    return jobs.assign(start=jobs.submit + ((jobs.start - jobs.submit) * factor).round())


def with_equal_utilization(found):
    found.checks.loc["utilization", "grade"] = "close"
    return found


@pytest.mark.parametrize(("factor", "verdict"), [(1.1, "good"), (1.5, "rough"), (3, "poor")])
def test_the_verdict_follows_the_error(busy, factor, verdict):
    found = with_equal_utilization(judged(scaled(busy, factor)))
    assert found.verdict == verdict
    assert found.checks.error.wait_mean_s == pytest.approx(1 / factor - 1, abs=1e-3)


def test_a_right_mean_for_the_wrong_accounts_is_only_fair(busy):
    early = busy.assign(account=["a"] * 30 + ["b"] * 30)
    backwards = (busy.start - busy.submit).to_numpy()[::-1]
    found = with_equal_utilization(judged(early.assign(start=early.submit + backwards)))
    assert (found.verdict, found.missed_groupings()) == ("fair", ["account", "period"])


def test_time_before_eligibility_is_no_evidence(busy):
    found = judged(busy.assign(eligible=busy.submit + DAY, start=busy.submit + DAY), nodes=8)
    assert found.verdict == "untested"


def test_waiting_beside_idle_gpus_is_found(busy):
    found = judged(busy.assign(start=busy.submit + HOUR))
    assert found.idle_waiting()["recorded"] == 1


@pytest.mark.slow
def test_validate_reproduces_its_own_policy_and_not_another(schedsim, write, busy, tmp_path):
    trace = write("jobs.csv", busy.to_csv(index=False))
    keys = ("policy=fifo", "workers=1", "out=o")
    status, out, _ = schedsim("validate", trace, *keys, "cluster.nodes=1", "replicates=2")
    assert status == 0
    assert "Verdict: good." in out
    assert "error of the mean wait stays at 0%." in out
    assert (pd.read_parquet("o/validation.parquet").error == 0).all()
    page = (tmp_path / "o" / "report.html").read_text(encoding="utf-8")
    assert (page.count("<img"), "Verdict: good." in page) == (3, True)
    schedsim("report", "o")
    assert (tmp_path / "o" / "report.html").read_text(encoding="utf-8") == page
    _, out, _ = schedsim(
        "validate", trace, *keys, "cluster.nodes=4", "replicates=1", "report=false"
    )
    assert "Verdict: poor." in out
    shaken = ("cluster.nodes=1", "replicates=2", "shake=1h", "report=false")
    assert "error of the mean wait runs from " in schedsim("validate", trace, *keys, *shaken).out


@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
def test_validate_from_python_returns_what_the_command_stores_and_says(schedsim, write, busy):
    trace, keys = write("jobs.csv", busy.to_csv(index=False)), {"replicates": 1}
    out = schedsim(
        "validate", trace, "cluster.nodes=2", "replicates=1", "report=false", "out=o"
    ).out
    table = sim.validate(trace, cluster={"nodes": 2}, **keys)
    pd.testing.assert_frame_equal(table, pd.read_parquet("o/validation.parquet"))
    assert all(text in out for text in (table.attrs["verdict"], *table.attrs["remarks"]))

    jobs = sim.validate(busy, "fifo", by="job", cluster={"nodes": 1}, **keys)
    assert jobs.attrs["verdict"] == "good"
    assert jobs.simulated.tolist() == (busy.start - busy.submit).tolist()
    sizes = sim.validate(busy, {"bf_interval": "1m"}, by="size", cluster={"nodes": 1}, **keys)
    assert sizes.jobs.sum() == len(busy)
    with pytest.raises(sim.InputError, match="Did you mean account"):
        sim.validate(busy, by="acount")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["validate", "bare.csv"], "bare.csv has no recorded starts"),
        (["run", "bare.csv", "policy=recorded"], "bare.csv has no recorded starts"),
        (["validate", "jobs.csv", "policy=recorded"], "the policy that the site ran"),
        (["validate", "jobs.csv", "policy=fifo,easy"], "validate takes one"),
        (["validate", "jobs.csv", "trace.load=2"], "trace.load changes the jobs"),
    ],
)
def test_what_has_no_record_is_refused(schedsim, write, args, words):
    write("jobs.csv", pd.DataFrame(HISTORY).to_csv(index=False))
    write("bare.csv", "job_id,submit,duration,gpus\na,0,9,1\n")
    status, _, err = schedsim(*args)
    assert (status, words in err) == (2, True)
