"""What the nodes of slurm.conf, and those of our own keys, have besides whole GPUs."""

import pytest

import sim
from sim.config import clusters
from sim.config.clusters import ClusterKeys
from sim.model.cluster import Node
from sim.scenario import load
from sim.scenario.notes import Notes
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.nodes import read_nodes
from tests.support import job, replay, starts, warned


def listed(path):
    return clusters.from_file(str(path)).listing.cluster.listed


def on(path, jobs):
    return replay(jobs, "fifo", None, None, cluster={"file": path})


@pytest.mark.parametrize(
    ("stated", "cpus", "threads"),
    [
        ("", 0, 1),
        ("CPUs=48", 48, 1),
        ("Procs=0x30", 48, 1),
        ("CPUs=1k", 1024, 1),
        ("Sockets=2 CoresPerSocket=16 ThreadsPerCore=2", 64, 2),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=4", 16, 1),
        ("Boards=2 Sockets=4 CoresPerSocket=4", 16, 1),
        ("CPUs=32 Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 CoreSpecCount=2", 30, 1),
        ("CPUs=64 ThreadsPerCore=2 CoreSpecCount=2", 60, 2),
        ("CPUs=64 ThreadsPerCore=2 CpuSpecList=0-2,63", 58, 2),
    ],
)
def test_cpus(write, stated, cpus, threads):
    path = write("slurm.conf", f"NodeName=n Gres=gpu:1 {stated}")
    node = read_nodes(SlurmConf(path))["n"]
    assert (node.cpus, node.threads_per_core, listed(path)[0].cpus) == (cpus, threads, cpus)


@pytest.mark.parametrize(("mode", "cpus"), [("FORCE:2", 16), ("force", 32), ("YES:2", 8)])
def test_forced_oversubscription_multiplies_cpus(write, mode, cpus):
    text = f"NodeName=n[1-2] CPUs=8 Gres=gpu:1\nPartitionName=p Nodes=n1 OverSubscribe={mode}"
    path = write("slurm.conf", f"{text}\nPartitionName=q Nodes=ALL")
    assert [node.cpus for node in listed(path)] == [cpus, 8]


@pytest.mark.parametrize(
    ("select", "memory_mb"),
    [
        ("", 9001),
        ("SelectType=select/cons_tres SelectTypeParameters=CR_LLN", 9001),
        ("SelectTypeParameters=CR_CPU_Memory,CR_LLN", 9001),
        ("SelectTypeParameters=CR_Core", 0),
        ("SelectType=select/linear", 0),
        ("SelectType=select/linear SelectTypeParameters=CR_Memory", 9001),
    ],
)
def test_memory_counts_only_if_it_is_consumable(write, select, memory_mb):
    path = write(
        "slurm.conf", f"{select}\nNodeName=n Gres=gpu:1 RealMemory=10001 MemSpecLimit=1000"
    )
    assert listed(path)[0].memory_mb == memory_mb
    assert read_nodes(SlurmConf(path))["n"].memory_mb == 9001


def test_types_shards_and_features(write):
    text = """\
NodeName=a Gres=gpu:h100:2(S:0),gpu:a100_1g.10gb:14,nic:2 Features=ib,mig Weight=5
NodeName=b Gres=gpu:a100:4,shard:a100:1K
NodeName=c Gres=gpu:2,mps:200
NodeName=d CPUs=4
"""
    path = write("slurm.conf", text)
    a, b, c = listed(path)
    assert (a.gpus, a.gpu_types) == (16, (("h100", 2), ("a100_1g.10gb", 14)))
    assert (a.gpu_type, a.features) == ("h100+a100_1g.10gb", {"ib", "mig"})
    assert (b.gpu_types, b.shards_per_gpu, c.shards_per_gpu) == ((), 256, 100)
    nodes = read_nodes(SlurmConf(path)).values()
    assert [(n.gpus, n.shards, n.weight) for n in nodes] == [
        (16, 0, 5),
        (4, 1024, 1),
        (2, 200, 1),
        (0, 0, 1),
    ]


def test_gres_conf_gives_types_to_untyped_gpus(write):
    gres = """\
AutoDetect=nvml
NodeName=n[1-2] Name=gpu Type=v100 File=/dev/nvidia[0-1]
NodeName=n[1,3] Name=gpu Type=t4 File=/dev/nvidia2
Name=gpu Type=l4 Count=4
"""
    write("gres.conf", gres)
    text = "NodeName=n[1,3,4] Gres=gpu:3\nNodeName=n2 Gres=gpu:a100:2"
    assert [node.type_counts for node in listed(write("slurm.conf", text))] == [
        (("v100", 2), ("t4", 1)),
        (("", 3),),
        (("l4", 3),),
        (("a100", 2),),
    ]


def test_nodes_that_no_job_can_use_are_left_out_and_reported(write):
    text = """\
NodeName=g[1-3] Gres=gpu:8 State=UNKNOWN
NodeName=cloud Gres=gpu:8 State=CLOUD
NodeName=new[1-2] Gres=gpu:8 State=future
NodeName=cpu State=DOWN
DownNodes=g2 Reason="no fan"
PartitionName=gpu Nodes=g[1-2],new[1-2],cloud,cpu
"""
    path = write("slurm.conf", text)
    assert list(read_nodes(SlurmConf(path))) == ["g1", "cloud"]
    run = on(path, [job("a", 0, 100, 16), job("b", 1, 1, 8)])
    assert starts(run) == {"a": 0, "b": 100}
    assert warned(run, "leaves out 2 nodes (FUTURE): new1")
    assert warned(run, "leaves out 1 node (DOWN): g2")
    assert warned(run, "leaves out 1 node (in no partition): g3")


def test_a_stored_configuration_needs_no_slurm_conf(write, schedsim):
    text = """\
NodeName=a CPUs=8 RealMemory=1001 Gres=gpu:z.1:1,gpu:3090:3,shard:8 Features=007,on
NodeName=b Gres=gpu:1 State=DRAIN
"""
    path = write("slurm.conf", text)
    before = clusters.from_file(str(path)).listing
    jobs = write("jobs.csv", "job_id,submit,duration,gpus\na,0,1,1")
    assert schedsim("run", jobs, f"cluster.file={path}", "report=false", "out=o").status == 0
    path.unlink()
    after = ClusterKeys.parse("cluster", sim.load_run("o").config["cluster"]).listing
    assert (after.cluster, after.left_out) == (before.cluster, {"DRAIN": ["b"]})


def test_the_keys_describe_equal_nodes_and_are_the_defaults_of_groups():
    usual = {"cpus_per_node": 64, "memory_gb": 1.5, "shards_per_gpu": 4}
    site = ClusterKeys.parse("cluster", usual | {"nodes": 2})
    node = Node(8, cpus=64, memory_mb=1536, shards_per_gpu=4)
    assert load._with_nodes(None, site, 0, Notes()).every_node == (node, node)
    groups = [{"nodes": 1}, {"nodes": 1, "cpus_per_node": 8, "types": {"a100": 2}}]
    site = ClusterKeys.parse("cluster", usual | {"node_groups": groups})
    assert site.listing.cluster.listed == (node, node._replace(gpus=2, gpu_type="a100", cpus=8))


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("NodeName=n Gres=gpu:1 CPUs=many", {}, "line 1: CPUs=many is not a number"),
        ("NodeName=n Gres=gpu:1 CPUs=2 CoreSpecCount=2", {}, "leaves none of the 2 CPUs"),
        ("NodeName=n Gres=gpu:1 State=DOWN", {}, "Every node with GPUs is left out .*: DOWN"),
        ("NodeName=n Gres=gpu:1 CPUs=2\nNodeName=m", {"cpus_per_node": 4}, "cannot change nodes"),
        ("node_groups: [{nodes: 1, types: {a: 1}, type: a}]", {}, "both `type` and `types`"),
        ("node_groups: [{nodes: 1, types: {a: 1}, gpus_per_node: 2}]", {}, "add up to 1"),
        ("node_groups: [{nodes: 1, memory_gb: 0}]", {}, "node_groups.0.memory_gb=0 is out of"),
    ],
)
def test_bad_nodes_are_refused(write, text, keys, words):
    with pytest.raises(sim.InputError, match=words):
        replay([job("a", 0, 1, 1)], "fifo", None, None, cluster={"file": write("f", text)} | keys)
