import numpy as np
import pytest

from tests.support import outside_data, replay, warned
from tests.traces.samples import ACME, ALIBABA, PHILLY, SWF, count, listed


def test_swf(load):
    workload = load(SWF)
    columns = ("job_id", "submit", "start", "duration", "gpus", "time_limit", "user", "account")
    assert listed(workload, *columns) == [
        ["1", 0, 5, 100, 4, 3600, "7", "2"],
        ["2", 60, None, 4000, 8, 3600, None, None],
    ]
    source = workload.source
    assert (source.format, source.gpus, source.flat) == ("swf", 64, True)
    assert source.origin.timestamp() == 843_480_041
    assert source.skipped == {"that never started": 1, "with no run time": 1}
    assert count(source.noted, "past their time limit") == 1


@pytest.mark.parametrize(
    ("text", "cluster", "nodes"),
    [
        (SWF, {}, [64]),
        (SWF.replace("Max", "Most"), {}, [9]),  # 32,400 GPU-seconds in 4,000 s, at 90%
        (SWF, {"gpus_per_node": 32}, [32, 32]),
        (SWF, {"nodes": 3}, [8, 8, 8]),
    ],
)
def test_swf_runs_on_one_pool_unless_nodes_are_described(write, text, cluster, nodes):
    run = replay(write("log", text), nodes=None, size=None, cluster=cluster, assume="default")
    assert run.info["node_gpus"] == nodes
    assert (run.jobs.end - run.jobs.start).tolist() == [100, 4000]
    assert bool(warned(run, "no node boundaries")) == (len(nodes) > 1)


def test_swf_counts_a_job_that_ran_in_parts_once(load):
    rest = "-1 -1 4 -1 -1 {} 1 1 -1 -1 -1 -1 -1\n"
    lines = [("1 0 0 30 4 ", 1), ("1 0 0 10 4 ", 2), ("1 0 50 20 4 ", 3)]
    workload = load("".join(start + rest.format(status) for start, status in lines))
    assert listed(workload, "job_id", "duration") == [["1", 30]]


@pytest.mark.parametrize(
    ("name", "rows", "kept", "size"),
    [
        ("KTH-SP2-1996-2.1-cln", 28_476, 28_475, 100),
        ("CEA-Curie-2011-2.1-cln", 312_826, 303_036, 93_312),
    ],
)
def test_real_swf_logs(load, name, rows, kept, size):
    workload = load(outside_data(f"traces/{name}.swf.gz"))
    source = workload.source
    assert (len(workload.jobs), sum(source.skipped.values()), source.gpus) == (
        kept,
        rows - kept,
        size,
    )


@pytest.mark.slow
def test_easy_on_kth_gives_the_published_figures():
    """Bounded slowdown from predictsim; mean wait from Tsafrir, Etsion and Feitelson."""
    trace = outside_data("traces/KTH-SP2-filtered.swf.gz")
    jobs = replay(trace, "easy", nodes=None, size=None).jobs
    slowdown = np.maximum(1, (jobs.wait + jobs.duration) / np.maximum(jobs.duration, 10))
    assert slowdown.mean() == pytest.approx(92.6, rel=0.01)
    assert jobs.wait.mean() / 60 == pytest.approx(114, rel=0.01)


def test_acme_runs_from_start_to_end(load):
    workload = load(ACME)
    assert listed(workload, "job_id", "submit", "start", "duration", "gpus", "nodes") == [
        ["dlc1", 0, 10, 60, 16, 2],
        ["dlc3", 7200, 7200, 3600, 1, 1],
    ]
    assert (workload.source.format, workload.source.origin.hour) == ("acme", 3)
    assert workload.source.skipped == {"that never started": 1}


def test_alibaba_counts_gpus_by_worker(load):
    workload = load(ALIBABA)
    assert listed(workload, "job_id", "gpus", "account", "gpu_type", "priority", "preemptible") == [
        ["11", 32, "007", "A10", 1, False],
        ["12", 3, "57", "H800", 0, True],
    ]
    assert count(workload.source.noted, "part of a GPU") == 1


def test_alibaba_gives_a_lone_worker_its_part_of_a_gpu(load):
    workload = load(ALIBABA.replace("0.25,3", "0.25,1"))
    assert listed(workload, "gpus", "gpu_fraction") == [[32, None], [0, 0.25]]
    assert not workload.source.noted


@pytest.mark.parametrize("date", ["2017-10-17", "17.10.2017"])
def test_philly_joins_attempts(load, date):
    workload = load(PHILLY.replace("2017-10-17", date))
    assert listed(workload, "job_id", "start", "duration", "gpus", "runs", "account", "user") == [
        ["twice", 60, 3660, 16, "60+60 300+3600", "066e99", "1e5"],
        ["gap", 1200, 600, 1, None, "066e99", "1e5"],
        ["open", 3600, 300, 2, None, "066e99", "1e5"],
    ]
    assert workload.source.skipped == {"that never started": 1}
    assert count(workload.source.noted, "no usable times") == 1
    assert count(workload.source.noted, "still running") == 1
