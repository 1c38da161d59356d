"""Clusters whose nodes differ, from our YAML and from slurm.conf."""

import pytest
from hypothesis import given, settings

import sim
from sim.config.node_groups import catalog_name
from tests.strategies import traces
from tests.support import (
    OTHER_POLICIES,
    attempts_of,
    causes,
    hardware,
    job,
    outside_data,
    replay,
    row,
    starts,
    warned,
)

TWO_TYPES = [{"nodes": 2, "gpu": "h100"}, {"nodes": 2, "gpu": "v100", "gpus_per_node": 4}]
TWO_SIZES = [{"nodes": 2, "gpus_per_node": 4}, {"nodes": 1, "gpus_per_node": 8}]
SLURM_CONF = """\
ClusterName=site
NodeName=DEFAULT CPUs=64
NodeName=cpu[1-9]
NodeName=a[01-03] Gres=gpu:a100:4(S:0-1),shard:64 Features=old
NodeName=h[1-2] Gres=gpu:nvidia_h100_80gb_hbm3:8
NodeSet=older Feature=old
PartitionName=all Nodes=ALL
PartitionName=cheap Nodes=older,cpu[1-9]
"""
TOPOLOGY = (
    "SwitchName=s0 Nodes=a01,a03\nSwitchName=s1 Nodes=a02,h[1-2]\nSwitchName=top Switches=s[0-1]\n"
)


def on(groups, jobs, policy="priority", **keys):
    cluster = {"node_groups": groups} if isinstance(groups, list) else {"file": groups}
    return replay(jobs, policy, None, None, cluster=cluster | keys.pop("cluster", {}), **keys)


def seats(run, job_id):
    (stay,) = attempts_of(run, job_id).itertuples()
    return dict(zip(stay.nodes, stay.node_gpus, strict=True))


def test_a_job_waits_for_its_own_type_while_another_is_idle():
    jobs = [job("a", 0, 100, 8, gpu_type="V100"), job("b", 1, 10, 1, gpu_type="Tesla V100-SXM2")]
    run = on(TWO_TYPES, jobs)
    assert seats(run, "a") == {2: 4, 3: 4}
    assert causes(run, "b") == {"capacity": 99}
    assert run.info["node_gpus"] == [8, 8, 4, 4]
    assert starts(on(TWO_TYPES, jobs, cluster={"hold_to": []}))["b"] == 1


def test_causes_count_only_the_gpus_that_a_job_may_use():
    held = [job(f"s{n}", 0, 100, 3, gpu_type="v100", preemptible=False) for n in range(2)]
    run = on(
        TWO_TYPES,
        [
            *held,
            job("two", 1, 1, 2, gpu_type="v100"),
            job("top", 1, 1, 4, gpu_type="v100", priority=1),
        ],
    )
    assert causes(run, "two") == {"fragmentation": 99}
    assert causes(run, "top") == {"protection": 99}


def test_a_type_that_the_cluster_lacks_is_rejected_and_offers_no_load():
    run = on(
        TWO_TYPES, [job("a", 0, 10**6, 1, gpu_type="mi300"), job("b", 0, 24, 1), job("c", 2, 0, 1)]
    )
    assert row(run, "a").state == "rejected"
    assert warned(run, "needs GPU type mi300")
    assert run.metrics["offered_load"] == 0.5


def test_a_job_stays_on_one_type_unless_none_is_large_enough():
    run = on(TWO_TYPES, [job("a", 0, 100, 8), job("b", 1, 10, 16), job("c", 200, 10, 22)])
    assert (starts(run)["b"], seats(run, "b")) == (100, {0: 8, 1: 8})
    assert seats(run, "c") == {0: 8, 1: 8, 2: 4, 3: 2}


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [(3, {0: 3}), (5, {2: 5}), (9, {2: 8, 0: 1}), (16, {2: 8, 0: 4, 1: 4})],
)
def test_nodes_of_two_sizes(gpus, expected):
    assert seats(on(TWO_SIZES, [job("a", 0, 1, gpus)]), "a") == expected


def test_a_job_that_fits_on_one_node_is_not_split_among_smaller_ones():
    run = on(
        TWO_SIZES, [job("a", 0, 100, 5), job("b", 1, 1, 8), job("c", 2, 1, 10)], exact_causes=True
    )
    assert causes(run, "b") == {"fragmentation": 98, "capacity": 1}
    assert seats(run, "c") == {0: 4, 1: 4, 2: 2}


def test_each_type_has_its_own_step_time_and_keeps_its_recorded_duration():
    jobs = [job(name, 0, 1000, 4, gpu_type=name) for name in ("h100", "v100")]
    fast, slow = on(TWO_TYPES, jobs, assume="default").attempts.itertuples()
    assert slow.step_time_s > 3 * fast.step_time_s
    assert fast.end == slow.end == 1000


def test_partitions_of_mixed_nodes(write):
    accounts = write("a.yaml", "x: {quota: 8}\ny: {quota: 8}\n")
    run = on(
        TWO_SIZES, [job("a", 0, 1, 4, "x"), job("b", 0, 1, 4, "y")], "partition", accounts=accounts
    )
    assert (seats(run, "a"), seats(run, "b")) == ({0: 4}, {2: 4})
    with pytest.raises(sim.InputError, match="do not add up to the quota of 12 for x"):
        on(
            TWO_SIZES,
            [job("a", 0, 1, 4, "x")],
            "partition",
            accounts=write("b.yaml", "x: {quota: 12}"),
        )


@pytest.mark.slow
@pytest.mark.parametrize("policy", [*OTHER_POLICIES, "srtf", "conservative"])
@settings(max_examples=8)
@given(rows=traces())
def test_every_policy_keeps_jobs_on_their_type(policy, rows):
    for number, one in enumerate(rows):
        one["gpu_type"] = (None, "h100", "v100")[number % 3]
    groups = [*TWO_TYPES, {"nodes": 2, "gpu": "h100", "gpus_per_node": 2, "rack": "far"}]
    run = on(groups, rows, policy, assume="default")
    assert run.metrics["jobs_unfinished"] == 0
    allowed = {None: range(6), "h100": (0, 1, 4, 5), "v100": (2, 3)}
    for stay in run.attempts.itertuples():
        assert set(stay.nodes) <= set(allowed[rows[int(stay.job_id[1:])]["gpu_type"]])


def test_slurm_conf_with_its_topology(write):
    write("topology.conf", TOPOLOGY)
    jobs = [
        job("pair", 0, 10, 8, gpu_type="a100"),
        job("cheap", 0, 10, 4, partition="cheap"),
        job("waits", 0, 10, 1, partition="cheap"),
        job("h100", 0, 10, 1, gpu_type="h100", partition="gone"),
    ]
    run = on(write("slurm.conf", SLURM_CONF), jobs)
    assert run.info["node_gpus"] == [4, 4, 4, 8, 8]
    assert seats(run, "pair") == {0: 4, 2: 4}  # one rack
    assert starts(run) == {"pair": 0, "cheap": 0, "waits": 10, "h100": 0}
    assert seats(run, "h100") == {3: 1}
    assert warned(run, "no GPUs in their partitions: gone")
    assert "without GPUs (9)" in str(run.info["assumptions"])
    again = on(run.config["cluster"]["node_groups"], jobs)
    assert again.attempts.equals(run.attempts)


def test_a_real_slurm_conf():
    run = on(outside_data("slurm/exports-22.05/slurm.conf"), [job("a", 0, 1, 1, gpu_type="a100")])
    assert (run.info["node_gpus"], seats(run, "a")) == ([8] * 4, {3: 1})


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("NodeName=n[1-4] CPUs=8", {}, "no node with GPUs"),
        ("NodeName=n1 Gres=gpu:a100:many", {}, "line 1: Gres=gpu:a100:many is not"),
        ("NodeName=n[1-2] Gres=gpu:1\nNodeName=n2", {}, "line 2: node n2 is already defined"),
        ("NodeName=n[1-200000] Gres=gpu:1", {}, "more than 100,000 nodes"),
        (
            "NodeName=n1 Gres=gpu:1\nPartitionName=p Nodes=m1",
            {},
            "line 2: no NodeName line defines m1",
        ),
        (SLURM_CONF, {"nodes": 3}, "cannot resize"),
        (SLURM_CONF, {"gpus_per_node": 3}, "cannot change nodes"),
        ("node_groups: [{gpu: h100}]", {}, "needs `nodes`"),
        ("node_groups: [{nodes: 2, gpus: 4}]", {}, "Unknown key node_groups.0.gpus"),
        ("node_groups: [{nodes: 2, names: 'n[1-3]'}]", {}, "nodes=2, but 3 names"),
        ("node_groups: [{names: a}, {names: a}]", {}, "names a node twice: a"),
        ("nodes: 2", {"topology": "t.conf"}, "needs a slurm.conf"),
    ],
)
def test_bad_cluster_files(write, text, keys, words):
    with pytest.raises(sim.InputError, match=words):
        on(write("site.conf", text), [job("a", 0, 1, 1)], cluster=keys)


@pytest.mark.parametrize(
    ("spelled", "known"),
    [
        ("NVIDIA_A100-SXM4-40GB", "a100_40gb"),
        ("a100l", "a100"),
        ("GB200", "gb200"),
        ("Quadro RTX 5000", "rtx5000"),
        ("t400", None),
        ("A10", None),
    ],
)
def test_gpu_names(spelled, known):
    assert catalog_name(spelled, hardware()) == known


def test_leading_zeros_in_a_cluster_file_are_neither_octal_nor_lost(write):
    text = "node_groups:\n- {nodes: 010, partitions: [007]}\n- {nodes: 1, partitions: [7]}"
    cluster = {"file": write("site.yaml", text)}
    run = replay([job("a", 0, 1, 80, partition="007")], nodes=None, size=None, cluster=cluster)
    assert (len(run.info["node_gpus"]), run.metrics["jobs_finished"]) == (11, 1)
    assert "may use any node" not in " ".join(run.info["warnings"])
