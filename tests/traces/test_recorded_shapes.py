"""The servers and workers that a trace records decide where a job fits."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.model.cluster import Cluster
from sim.model.job import Job, Placement, Shape
from sim.resources.placement import PLACERS
from tests.support import attempts_of, job, replay, row, starts
from tests.traces.samples import ALIBABA, count, listed, stay

CROWDED = [job("a", 0, 36_000, 5), job("b", 1, 36_000, 5)]
"""On two nodes of 8 GPUs, they leave 3 free on each."""


def philly(**attempts):
    shared = {"vc": "v", "user": "u", "submitted_time": "2017-10-17 01:00:00"}
    return json.dumps([shared | {"jobid": name, "attempts": own} for name, own in attempts.items()])


def test_a_philly_job_on_two_servers_does_not_wait_for_one(write):
    long, split = [stay("01:00", "11:00", 5)], [stay("01:00", "01:10", 2, 2)]
    run = replay(write("log", philly(a=long, b=long, c=split)), nodes=2)
    assert starts(run) == {"a": 0, "b": 0, "c": 0}
    assert list(attempts_of(run, "c").node_gpus[0]) == [2, 2]


def test_philly_counts_distinct_servers_and_uneven_splits(load):
    twice = stay("01:00", "02:00", 2, 2)
    twice["detail"][1]["ip"] = "m0"
    workload = load(philly(one=[twice], uneven=[stay("01:00", "02:00", 6, 2)]))
    assert listed(workload, "gpus", "nodes") == [[4, 1], [8, 2]]
    assert count(workload.source.noted, "unevenly") == 1


def test_philly_labels_odd_jobs_as_its_publisher_does(load):
    workload = load(
        philly(
            running=[stay(None, None), stay("01:30", None, 1)],
            lost_last=[stay("01:00", "02:00", 1), stay(None, None, 1)],
            timeless=[stay(None, None)],
            nowhere=[stay("01:00", "01:10")],
            partly_listed=[stay("01:00", "01:01", 4), stay("01:10", "01:50")],
        )
    )
    assert listed(workload, "job_id", "duration", "gpus") == [
        ["running", 1800, 1],
        ["lost_last", 3600, 1],
        ["partly_listed", 2460, 4],
    ]
    assert workload.source.skipped == {
        "whose attempts have no usable times": 1,
        "whose servers and GPUs are not recorded": 1,
    }
    assert count(workload.source.noted, "still running") == 1
    assert not any("not started again" in what for what in workload.source.noted)


def test_alibaba_keeps_the_size_of_its_workers(load):
    assert listed(load(ALIBABA), "gpus", "gpus_per_worker") == [[32, 8], [3, 1]]


@pytest.mark.parametrize("policy", ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"])
@pytest.mark.parametrize(("each", "start"), [(1, 10), (2, 10), (4, 36_000)])
def test_workers_start_wherever_each_fits(policy, each, start):
    late = job("c", 10, 600, 4, gpus_per_worker=each)
    jobs = [{**one, "preemptible": False} for one in [*CROWDED, late]]
    assert starts(replay(jobs, policy, nodes=2))["c"] == start


def test_workers_share_a_node_and_are_never_cut():
    run = replay(
        [job("a", 0, 9, 12, gpus_per_worker=3), job("b", 0, 9, 15, gpus_per_worker=3)], nodes=2
    )
    assert list(attempts_of(run, "a").node_gpus[0]) == [6, 6]
    assert row(run, "b").state == "rejected"


def test_an_inferred_cluster_holds_every_worker():
    run = replay([job("a", 0, 9, 24, gpus_per_worker=3), job("b", 10**6, 9, 1)], nodes=None)
    assert run.info["node_gpus"] == [8] * 4


def test_a_worker_size_must_divide_the_job(load):
    with pytest.raises(sim.InputError, match="line 2: gpus_per_worker '3' does not divide"):
        load("job_id,submit,duration,gpus,gpus_per_worker\na,0,1,8,3\n")


@given(
    st.sampled_from(sorted(PLACERS)),
    st.lists(st.integers(0, 8), min_size=1, max_size=9),
    st.integers(1, 9),
    st.integers(2, 12),
    st.sampled_from([None, 3]),
)
def test_workers_are_placed_exactly_when_they_fit(rule, free, each, workers, per_rack):
    placer, gpus = PLACERS[rule](Cluster(len(free), 8, per_rack)), each * workers
    asked = Job(0, "j", 0, gpus, Shape.of_workers(gpus, each), "", "", 0, 0, 0, True, True, "batch")
    packed = placer.packing.pack(Placement(tuple(range(len(free))), tuple(free)))
    found = placer.place(asked, packed, 0)
    rooms = sorted((room // each for room in free), reverse=True)
    assert (found is not None) == (sum(rooms) >= workers)
    if found:
        assert sum(found.gpus) == gpus
        assert len(set(found.nodes)) == len(found.nodes)
        assert all(0 < n <= free[node] and n % each == 0 for node, n in zip(*found, strict=True))
        assert per_rack or sum(rooms[: len(found.nodes) - 1]) < workers
