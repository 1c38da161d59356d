"""CPUs, memory, GPU types, shared GPUs and exclusive nodes, in cases small enough to work out."""

import itertools
import random

import pytest

from tests.support import causes, job, many, replay, row, starts, warned

NODE = {"cpus_per_node": 16, "memory_gb": 100}
POLICIES = ["fifo", "easy", "priority", "fair_share", "fair_tree", "kueue"]


@pytest.fixture
def on(write):
    """Replay jobs on the nodes of a slurm.conf, which are all in one partition."""

    def on(jobs, *nodes, policy="easy", partition="", top=""):
        lines = [top, *(f"NodeName=n{n} {node}" for n, node in enumerate(nodes))]
        conf = write("slurm.conf", "\n".join([*lines, f"PartitionName=p Nodes=ALL {partition}\n"]))
        cluster = {"file": conf, "nodes": None, "gpus_per_node": None}
        return replay([own | {"partition": "p"} for own in jobs], policy, cluster=cluster)

    return on


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("asked", [{"cpus": 10}, {"memory_gb": 60}])
def test_gpus_without_cpus_or_memory_are_stranded(policy, asked):
    run = replay([*many("j", 2, 0, 100, 1, **asked), job("last", 200, 1, 1)], policy, cluster=NODE)
    assert starts(run) == {"j0": 0, "j1": 100, "last": 200}
    assert causes(run, "j1") == {"cpu_memory": 100}
    assert run.metrics["queued_share_cpu_memory"] == 1


def test_gpus_count_as_stranded_while_a_job_wants_them():
    run = replay(
        [job("a", 0, 50, 2, cpus=16), job("b", 10, 1, 1), job("c", 100, 1, 1)], cluster=NODE
    )
    assert run.metrics["stranded_share"] == pytest.approx(6 * 40 / (8 * 100))
    assert run.metrics["fragmentation"] == 0


def test_a_cluster_that_declares_neither_ignores_them():
    assert set(starts(replay(many("j", 2, 0, 100, 1, cpus=999, memory_gb=9999))).values()) == {0}


def test_a_cpu_only_job_blocks_a_gpu_node():
    jobs = [job("cpu", 0, 100, 0, cpus=16), job("gpu", 1, 10, 1, cpus=1)]
    assert starts(replay(jobs, cluster=NODE)) == {"cpu": 0, "gpu": 100}
    assert starts(replay(jobs)) == {"gpu": 0}


def test_a_job_that_no_node_can_hold_is_rejected_and_blocks_nobody():
    run = replay([job("big", 0, 10, 1, memory_gb=101, nodes=1), job("b", 0, 10, 1)], cluster=NODE)
    assert (row(run, "big").state, row(run, "b").start) == ("rejected", 0)
    assert warned(run, "needs more CPUs or memory")


def test_memory_defaults_to_slurms_for_each_cpu(on):
    node = "CPUs=16 RealMemory=1000 Gres=gpu:8"
    run = on(many("j", 2, 0, 100, 1, cpus=6), node, top="DefMemPerCPU=100")
    assert starts(run) == {"j0": 0, "j1": 100}


def test_each_type_on_a_node_has_its_own_count(on):
    jobs = [*many("whole", 2, 0, 100, 2, gpu_type="a100"), job("slice", 0, 100, 7, gpu_type="1g")]
    run = on(jobs, "CPUs=16 Gres=gpu:a100:2,gpu:1g:14")
    assert starts(run) == {"whole0": 0, "whole1": 100, "slice": 0}


@pytest.mark.parametrize("policy", POLICIES)
def test_fractions_are_packed_and_never_span_gpus(policy):
    def in_turn(*gpus):
        jobs = [job(f"j{n}", n, 100, own) for n, own in enumerate(gpus)]
        return list(replay(jobs, policy, size=2).jobs.start)

    assert in_turn(0.6, 0.6, 0.6) == [0, 1, 100]
    assert in_turn(0.5, 0.5, 1) == [0, 1, 2]


def test_a_shared_gpu_is_whole_again_when_its_last_sharer_ends(on):
    jobs = [job("a", 0, 50, 0, shards=1), job("b", 0, 100, 0, shards=1), job("whole", 1, 10, 1)]
    assert starts(on(jobs, "CPUs=8 Gres=gpu:1,shard:4"))["whole"] == 100


def test_an_exclusive_job_waits_for_an_empty_node_and_keeps_it():
    jobs = [job("a", 0, 100, 1), job("x", 1, 100, 1, exclusive="node"), job("b", 150, 10, 1)]
    assert starts(replay(jobs)) == {"a": 0, "x": 100, "b": 200}


def test_an_exclusive_user_shares_only_with_their_own_jobs(on):
    jobs = [job(name, 0, 100, 1, user=user) for name, user in zip("abc", "uvu", strict=True)]
    run = on(jobs, "CPUs=8 Gres=gpu:8", partition="ExclusiveUser=YES")
    assert starts(run) == {"a": 0, "b": 100, "c": 0}


def test_constraints_choose_nodes_and_unknown_ones_are_reported(on):
    jobs = [*many("j", 2, 0, 100, 4, constraint="fast"), job("odd", 0, 10, 1, constraint="blue")]
    run = on(jobs, "CPUs=8 Gres=gpu:4", "CPUs=8 Gres=gpu:4 Features=fast")
    assert starts(run) == {"j0": 0, "j1": 100, "odd": 0}
    assert warned(run, "Ignored the constraint of 1 job")


@pytest.mark.parametrize("seed", range(8))
def test_under_fifo_a_job_starts_as_soon_as_some_node_has_room_for_all_it_needs(seed):
    rng, has = random.Random(seed), {"gpus": 8, "cpus": 16, "memory_gb": 100}
    jobs = [
        job(f"j{n}", n, rng.randrange(1, 60), rng.randrange(1, 5), nodes=1)
        | {"cpus": rng.randrange(1, 12), "memory_gb": rng.randrange(1, 70)}
        for n in range(40)
    ]
    run = replay(jobs, nodes=3, cluster=NODE)
    ran = run.attempts.set_index("job_id")
    for before, own in itertools.pairwise(jobs):
        earlier = jobs[: jobs.index(own)]

        def fits(time, own=own, earlier=earlier):
            left = [dict(has) for _ in range(3)]
            for other, name in itertools.product(earlier, has):
                if ran.end[other["job_id"]] > time:
                    left[ran.nodes[other["job_id"]][0]][name] -= other[name]
            return any(all(own[name] <= free[name] for name in has) for free in left)

        first = max(own["submit"], ran.start[before["job_id"]])
        times = sorted({first, *ran.end[ran.end > first]})
        assert ran.start[own["job_id"]] == next(filter(fits, times))


def test_a_job_that_had_two_unequal_nodes_whole_gets_them_again(on):
    wide = job("wide", 0, 100, 2, nodes=2, cpus=96, node_list="n[0-1]")
    run = on([wide, job("small", 1, 10, 1, cpus=1)], "CPUs=32 Gres=gpu:4", "CPUs=64 Gres=gpu:4")
    assert starts(run) == {"wide": 0, "small": 100}


HALVES = [job(f"j{n}", 10 * n, 1000, 0.5, user="ann", start=10 * n) for n in range(64)]


def test_fractions_count_in_the_load_and_in_an_inferred_size():
    assert sum(replay(HALVES, nodes=None).info["node_gpus"]) == 32
    run = replay(HALVES, **{"trace.load": 0.8})
    assert run.metrics["offered_load"] == pytest.approx(0.8)


def test_fractions_count_in_a_backlog_and_against_limits():
    assert (replay(HALVES, assume={"backlog": 1}).jobs.submit == 0).sum() == 16
    assert list(replay(HALVES, limits={"gpus_per_user": 1}).jobs.start[:3]) == [0, 10, 1000]
