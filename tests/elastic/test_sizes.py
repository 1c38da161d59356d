"""Which jobs are elastic, at which sizes, and how fast they run at each."""

import pandas as pd
import pytest

import sim
from tests.direct import replay
from tests.elastic.cases import LINEAR, Scripted, elastic, held, valid_sizes
from tests.support import HOUR, job, many, row, warned

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")


@pytest.mark.parametrize(
    ("gpus", "least", "most", "message"),
    [
        (4, 5, 8, "min_gpus.*more than the job's gpus"),
        (4, 1, 3, "max_gpus.*less than the job's gpus"),
        (4, 0, 8, "min_gpus.*at least 1"),
        (4, -1, 8, "min_gpus.*negative"),
        (4, 1.5, 8, "min_gpus"),
        (4, 1, "many", "max_gpus"),
        (0.5, None, 2, "max_gpus.*whole GPUs"),
    ],
)
def test_a_range_must_hold_the_jobs_own_size(gpus, least, most, message):
    with pytest.raises(sim.InputError, match=message):
        sim.load_trace(pd.DataFrame([elastic("a", 0, 10, gpus, least, most)]))


@pytest.mark.slow
def test_the_columns_are_written_and_read_back(schedsim, tmp_path):
    jobs = [elastic("a", 0, 10, 4, 2, 8), elastic("b", 0, 10, 4, None, 6), job("c", 0, 10, 1)]
    pd.DataFrame(jobs).to_csv(tmp_path / "in.csv", index=False)
    assert schedsim("inspect", "in.csv", "out=out.csv").status == 0
    again = sim.load_trace(tmp_path / "out.csv")
    assert again.min_gpus.fillna(0).tolist() == [2, 0, 0]
    assert again.max_gpus.fillna(0).tolist() == [8, 6, 0]
    run = replay(tmp_path / "out.csv")
    assert [valid_sizes(run, name) for name in "abc"] == [[2, 3, 4, 5, 6, 7, 8], [4, 5, 6], []]


@pytest.mark.parametrize(
    ("asked", "sizes"),
    [
        ({"gpus": 12, "min_gpus": 7, "max_gpus": 30}, [7, 8, 12, 16, 24]),  # nodes of 8
        ({"gpus": 1, "min_gpus": 1, "max_gpus": 64}, [1, 2, 3, 4, 5, 6, 7, 8]),  # a batch of 8
        ({"gpus": 8, "min_gpus": 1, "max_gpus": 16, "gpus_per_worker": 4}, [4, 8, 16]),
        ({"gpus": 64, "min_gpus": 1, "max_gpus": 999, "model": "llama3_70b"}, [32, 64, 96, 128]),
        ({"gpus": 32, "min_gpus": 1, "max_gpus": 32}, [2, 3, 4, 5, 6, 7, 8, 16, 24, 32]),  # 112 GB
    ],
)
def test_a_size_must_suit_the_nodes_the_layout_the_batch_and_the_memory(asked, sizes):
    assert valid_sizes(replay([job("a", 0, 10, 1) | asked], nodes=16), "a") == sizes


def test_sizes_that_the_site_would_never_allow_are_left_out_and_counted():
    jobs = [elastic("a", 0, HOUR, 4, 1, 8, user="u", time_limit=HOUR)]
    run = replay(jobs, assume=LINEAR, limits={"gpus_per_user": 6, "max_time": "130m"})
    assert valid_sizes(run, "a") == [2, 3, 4, 5, 6]
    assert any("rule out 3 sizes of 1 elastic job" in n["text"] for n in run.info["assumptions"])
    assert warned(replay([elastic("a", 0, 9, 8, 8, 12)], nodes=2), "only their own is valid (1)")


def test_cpus_memory_and_the_time_limit_go_by_the_size():
    jobs = [elastic("a", 0, HOUR, 4, 2, 8, cpus=8, memory_gb=4, time_limit=HOUR)]
    run = replay(jobs, assume=LINEAR, cluster={"cpus_per_node": 12})
    sizes = run.sizes.set_index("gpus")
    assert sizes.cpus.to_dict() == {2: 4, 3: 6, 4: 8, 5: 10, 6: 12}
    assert sizes.memory_mb[2] == 2048
    assert sizes.time_limit[2] == pytest.approx(2 * HOUR, rel=0.001)


@pytest.mark.parametrize(
    ("gpus", "cluster", "recorded_on"),
    [(4, "a100", "same"), (16, "pcie", "same"), (4, "pcie", "anywhere"), (16, "a100", "anywhere")],
)
def test_progress_follows_the_step_time_at_the_same_global_batch(gpus, cluster, recorded_on):
    model = {"params_b": 1.3, "seq_len": 2048, "sharding": "ddp", "kernels": "eager"}
    own, other = (
        sim.steptime(cluster=cluster, gpus=n, global_batch=64, micro_batch=micro, **model)
        for n, micro in ((8, 8), (gpus, min(8, 64 // gpus)))
    )
    jobs, assume = [elastic("a", 0, 10**5, 8, 4, 16)], {"recorded_on": recorded_on}
    run = replay(jobs, Scripted(first=gpus), 2, assume=assume, cluster={"name": cluster})
    slowdown = other.predicted_s.item() / own.predicted_s.item()
    assert held(run, "a") == [(0, gpus)]
    assert row(run, "a").end == round(10**5 * slowdown)
    assert run.sizes.set_index("gpus").speedup[gpus] == pytest.approx(1 / slowdown)
    assert any("name no model scale like" in n["text"] for n in run.info["assumptions"])


def test_the_view_predicts_what_the_replay_then_does():
    jobs = pd.DataFrame([elastic("a", 0, 10**5, 8, 4, 16)])
    simulation = sim.Simulation(jobs, Scripted(first=16), cluster={"nodes": 2}).run(until=0)
    view, running = simulation.view, simulation.view.running[0].job
    assert (running.gpus, view.asked_gpus(running), view.slowdown(running, 8)) == (16, 8, 1)
    assert round(10**5 * view.slowdown(running)) == simulation.run().result().jobs.end[0]


def test_a_share_of_the_jobs_that_could_be_resized_is_made_elastic():
    jobs = [
        *many("batch", 600, 0, 1, 4),
        *many("session", 9, 0, 1, 4, kind="interactive"),
        *many("fragile", 9, 0, 1, 4, resumable=False),
        *many("pinned", 9, 0, 1, 4, preemptible=False),
        *many("rigid", 9, 0, 1, 4, min_gpus=4),
    ]
    half, whole = (
        replay(jobs, assume={"elastic": {"share": share, "shrink": 2, "grow": 1.5}}).sizes
        for share in (0.5, 1)
    )
    assert set(whole.job_id) == {f"batch{n}" for n in range(600)}
    assert 260 < half.job_id.nunique() < 340
    assert set(whole.gpus) == {2, 3, 4, 5, 6}


def test_a_policy_that_knows_nothing_of_sizes_keeps_the_jobs_own_and_the_run_says_so():
    run = replay([elastic("a", 0, 100, 4, 1, 8)], "easy")
    assert (held(run, "a"), row(run, "a").end) == ([(0, 4)], 100)
    assert warned(run, "ran every elastic job (1) at its own size")
    assert not warned(replay([job("a", 0, 100, 4)], "easy"), "elastic")


def test_a_submitted_job_can_be_elastic_and_moves_no_other():
    trace = pd.DataFrame([job("a", 0, 10, 1), elastic("late", 5000, 10, 1, 1, 2)])
    keys = {"cluster": {"nodes": 1}, "assume": {"name": "nothing"} | LINEAR}
    simulation = sim.Simulation(trace, "elastic", **keys).run(until=20)
    simulation.submit({"job_id": "new", "gpus": 2, "duration": 800, "max_gpus": 8})
    run = simulation.run().result()
    assert (held(run, "new"), held(run, "late")) == ([(21, 8)], [(5000, 2)])
    assert row(run, "new").end == pytest.approx(221, abs=1)


@pytest.mark.parametrize("action", ["split", "kill", "reject"])
def test_the_run_counts_jobs_that_a_cap_cuts_though_they_might_have_grown(action):
    jobs = [
        elastic("grows", 0, 3 * HOUR, 4, 4, 8),
        elastic("shrinks", 0, 3 * HOUR, 4, 2, 4),
        elastic("short", 0, 60, 4, 4, 8),
        job("rigid", 0, 3 * HOUR, 4),
    ]
    keys = {"assume": {"over_limit": action}, "limits": {"max_time": "2h"}}
    assert warned(replay(jobs, **keys), "may grow and outlast a cap on time (1)")
    assert not warned(replay(jobs[1:], **keys), "may grow and outlast")
