"""Traces that a function makes, several traces in one call, and the runs behind a table."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

import sim
from sim import runs
from tests.support import job, plain_keys

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
KEYS = plain_keys(replicates=2)


def drawn(seed, scale=100):
    rng = np.random.default_rng(seed)
    sizes = zip(rng.integers(1, scale, 12), rng.choice([1, 4, 8], 12), strict=True)
    return pd.DataFrame([job(f"j{n}", 10 * n, *own) for n, own in enumerate(sizes)])


def shortest(job, view):
    return job.gpus


@pytest.mark.slow
def test_a_function_makes_each_replicates_jobs_once_for_all_cells():
    seeds = []
    results = sim.compare(lambda seed: seeds.append(seed) or drawn(seed), ["fifo", "easy"], **KEYS)
    assert len(seeds) == len(set(seeds)) == 2
    for replicate, seed in enumerate(seeds):
        found = runs(results, replicate)
        assert list(found) == ["fifo", "easy"]
        for run in found.values():
            columns = ["submit", "duration", "gpus"]
            assert run.jobs[columns].to_numpy().tolist() == drawn(seed)[columns].to_numpy().tolist()
    assert set(sim.differences(results).interval) == {"period"}
    assert sim.simulate(drawn, **plain_keys()).info["trace"]["name"] == f"drawn({seeds[0]})"
    other = sim.simulate(drawn, **plain_keys(seed=1)).info["trace"]["name"]
    assert other not in [f"drawn({seed})" for seed in seeds]


def test_the_cache_goes_by_the_jobs_made_even_those_without_gpus(tmp_path):
    keys = plain_keys(cluster={"cpus_per_node": 4}, replicates=1, cache=tmp_path)

    def end_after(cpu_job_s):
        jobs = pd.DataFrame([job("cpu", 0, cpu_job_s, 0, cpus=4), job("gpu", 1, 10, 1, cpus=4)])
        return sim.compare(lambda seed: jobs, ["fifo"], **keys).makespan_s.item()

    assert [end_after(seconds) for seconds in (100, 200, 100)] == [110, 210, 110]
    assert len(list(tmp_path.rglob("*.zip"))) == 2


@pytest.mark.slow
def test_workers_give_the_same_results_from_a_lambda():
    here, apart = (
        sim.compare(lambda seed: drawn(seed, 50), ["fifo"], workers=count, **KEYS)
        for count in (1, 2)
    )
    pd.testing.assert_frame_equal(here, apart)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: None, "must take one argument"),
        (lambda seed: None, "returned None"),
        (lambda seed: 1 / 0, "raised ZeroDivisionError.*test_workloads.py"),
        (lambda seed: drawn(seed).drop(columns="gpus"), r"<lambda>\(\d+\): .*gpus"),
    ],
)
def test_a_bad_function_is_named(function, words):
    with pytest.raises(sim.InputError, match=words):
        sim.compare(function)


@pytest.mark.slow
def test_replicates_that_do_not_differ_or_differ_in_cluster_are_warned_of():
    with pytest.warns(sim.ReplayWarning, match="1 distinct trace for 2 replicates"):
        sim.compare(lambda seed: drawn(0), ["fifo"], **KEYS)
    sizes = iter([8, 64])
    with pytest.warns(sim.ReplayWarning, match="sized to its own trace"):
        sim.compare(lambda seed: drawn(seed).assign(gpus=next(sizes)), ["fifo"], replicates=2)


def test_copies_of_one_trace_must_be_shaken():
    with pytest.raises(sim.InputError, match="shake=0s is too short"):
        sim.compare(drawn(0), shake="0s")
    results = sim.compare(drawn, ["fifo"], interval="timing", **KEYS)
    first, second = (runs(results, n)["fifo"].jobs.set_index("job_id").sort_index() for n in (0, 1))
    assert (first.duration.equals(second.duration), first.submit.equals(second.submit)) == (
        True,
        False,
    )


@pytest.mark.slow
def test_several_traces_are_each_compared_only_with_themselves(write):
    path = write("t.csv", drawn(2, 900).to_csv(index=False))
    traces, policies = {"table": drawn(1), "file": path, "made": drawn}, ["fifo", shortest]
    results = sim.sweep(grid={"trace": traces, "policy": policies}, **KEYS)
    found = sim.differences(results)
    assert list(found.trace.unique()) == list(sim.summary(results).trace.unique()) == list(traces)
    for label in ("file", "made"):
        alone = sim.differences(sim.compare(traces[label], policies, **KEYS))
        own = found[found.trace == label].drop(columns="trace").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, alone)
    assert list(runs(results.query("cell == 'fifo'"))) == [f"fifo trace={name}" for name in traces]
    results.attrs = {}  # as after a CSV file
    assert sim.differences(results).difference.equals(found.difference)


def test_traces_need_labels_and_one_that_is_bad_is_named():
    for arguments, words in (
        ({"traces": [drawn(0), drawn(1)]}, "Label them"),
        ({"traces": {"a": drawn}, "trace": drawn}, "not both"),
        ({"traces": {"a": drawn, "b": "absent.csv"}}, "Trace b: .*absent.csv"),
    ):
        with pytest.raises(sim.InputError, match=words):
            sim.compare(**arguments)


@pytest.mark.slow
def test_stored_runs_are_found_from_a_saved_table_until_they_are_replaced(tmp_path):
    keys = KEYS | {"out": tmp_path / "o", "report": False}
    results = sim.sweep(grid={"trace": {"a/b": drawn}, "cluster.nodes": [1, 2]}, **keys)
    results.to_parquet(tmp_path / "saved.parquet")
    rows = pd.read_parquet(tmp_path / "saved.parquet").query("replicate == 1")
    assert [run.metrics["jct_mean_s"] for run in runs(rows).values()] == rows.jct_mean_s.tolist()
    sim.compare(traces={"a/b": drawn(0)}, policies=["fifo"], **keys)
    with pytest.raises(sim.InputError, match="trace=a_b now holds another result"):
        runs(results)


def test_a_run_that_cannot_be_had_again_is_an_error():
    noise = {"noise": lambda run: random.random()}
    results = sim.sweep(drawn, {"policy": ["fifo"]}, metrics=noise, **plain_keys(replicates=1))
    for table, replicate, words in (
        (results, 0, "gave other metrics"),
        (results, 1, "no replicate 1"),
        (results.assign(cell="mine"), 0, "No cell was replayed as mine"),
        (pickle.loads(pickle.dumps(results)), 0, "lost its runs"),
    ):
        with pytest.raises(sim.InputError, match=words):
            runs(table, replicate)
