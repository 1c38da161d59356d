"""The output of `scontrol show`, read in place of slurm.conf."""

import gzip
import shutil

import pytest

from sim.config import clusters
from sim.config.grid import make_cells
from sim.experiments.fingerprint import inputs_of
from sim.model.errors import InputError
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.sites.slurm.conf import FILES_BESIDE, SlurmConf
from sim.sites.slurm.nodes import read_nodes
from tests.support import outside_data

CONFIG = """\
[ana@login ~]$ scontrol show config
Configuration data as of 2026-01-05T08:00:00
AccountingStorageEnforce = none
AuthInfo                = (null)
BOOT_TIME               = 2026-01-02T03:04:05
ClusterName             = lab
CompleteWait            = 10 sec
DefMemPerNode           = UNLIMITED
InteractiveStepOptions  = --interactive --pty $SHELL
JobDefaults             = DefCpuPerGPU=3,DefMemPerGPU=2000
PriorityCalcPeriod      = 00:05:00
PriorityFlags           =
SelectTypeParameters    = CR_CORE_MEMORY
SlurmctldHost[0]        = head(10.0.0.1)

Cgroup Support Configuration:
ConstrainCores          = yes

Slurmctld(primary) at head is UP
"""
NODES = """\
NodeName=g1 Arch=x86_64 CoresPerSocket=16
   CPUAlloc=4 CPUEfctv=60 CPUTot=64 CPULoad=N/A
   AvailableFeatures=ib,new
   Gres=gpu:a100:4(S:0-1),shard:16(S:0-1)
   OS=Linux 5.14.0 #1 SMP Thu Aug 14 19:26:13 UTC 2025
   RealMemory=2048 AllocMem=0 Sockets=2 Boards=1
   CoreSpecCount=2 CPUSpecList=0-3 MemSpecLimit=48
   State=DOWN+DRAIN ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A
   Partitions=gpu,secret
   Reason=see NodeName=g9 Gres=gpu:1 [root@2026-01-04T00:00:00]

NodeName=g2 CoresPerSocket=1 CPUTot=8 Gres=gpu:1 State=FUTURE Partitions=gpu
NodeName=g3 CoresPerSocket=1 CPUTot=8 Gres=gpu:1 State=IDLE
NodeName=c1 CoresPerSocket=1 CPUTot=8 Gres=(null) State=IDLE Partitions=gpu
"""
PARTITIONS = """\
PartitionName=gpu
   AllocNodes=ALL Default=YES QoS=N/A
   DefaultTime=NONE MaxTime=1-00:00:00
   Nodes=g[1-2],c1,cloud[1-2]
   State=UP TotalCPUs=80 TotalNodes=5 SelectTypeParameters=NONE
   JobDefaults=DefCpuPerGPU=2
   TRESBillingWeights=CPU=1,Mem=0.25G
"""


@pytest.fixture
def config(write):
    write("nodes.txt", NODES)
    write("partitions.txt", PARTITIONS)
    return write("config.txt", CONFIG)


@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_settings_read_like_those_of_slurm_conf(config, write, space):
    conf = SlurmConf(write("config.txt", CONFIG.replace(" ", space)))
    assert {key: conf.get(key) for key in conf.settings} == {
        "boot_time": "2026-01-02T03:04:05",
        "clustername": "lab",
        "completewait": "10",
        "interactivestepoptions": "--interactive --pty $SHELL",
        "defcpupergpu": "3",
        "defmempergpu": "2000",
        "prioritycalcperiod": "00:05:00",
        "selecttypeparameters": "CR_CORE_MEMORY",
        "slurmctldhost": "head(10.0.0.1)",
    }
    gpu, secret = (line.values for line in conf.entries("partitionname"))
    assert gpu.keys().isdisjoint({"qos", "defaulttime", "selecttypeparameters"})
    assert (gpu["defcpupergpu"], gpu["tresbillingweights"]) == ("2", "CPU=1,Mem=0.25G")
    assert secret == {"partitionname": "secret", "nodes": "g1"}
    assert "lacks the settings of secret" in conf.warnings[0]


def test_only_future_and_hidden_nodes_and_those_in_no_partition_are_left_out(config):
    listing = clusters.from_file(str(config)).listing
    (node,) = listing.cluster.listed
    assert (node.gpus, node.cpus, node.memory_mb, node.shards_per_gpu) == (4, 60, 2000, 4)
    assert (node.features, node.partitions) == ({"ib", "new"}, {"gpu", "secret"})
    assert listing.left_out == {
        "FUTURE": ["g2"],
        "in no partition": ["g3"],
        "not in nodes.txt": ["cloud1", "cloud2"],
    }


def test_without_partitions_txt_each_node_names_its_own(config):
    config.with_name("partitions.txt").unlink()
    conf = SlurmConf(config)
    partitions = {name: node.partitions for name, node in read_nodes(conf).items()}
    assert partitions == {"g1": ("gpu", "secret"), "c1": ("gpu",)}
    assert "as partitions.txt" in conf.warnings[0]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("nodes.txt", "", "has no nodes. Save that of `scontrol show nodes` beside it"),
        ("nodes.txt", "g1\ng2", "is not the output of `scontrol show nodes`"),
        ("nodes.txt", NODES[:100], "line 1: g1 has no State"),
        ("config.txt", NODES, "lists only nodes or partitions"),
        ("config.txt", CONFIG.replace("lab", "lab\nand more"), "line 7: expected `Key = value`"),
    ],
)
def test_what_is_missing_or_damaged_is_named(config, write, name, text, words):
    write(name, text)
    with pytest.raises(InputError, match=words):
        clusters.from_file(str(config))


@pytest.mark.parametrize("name", [*FILES_BESIDE, "included.conf"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_cache_notices_a_change_to_any_file_beside(config, write, name, pack):
    write("config.txt", pack(CONFIG.encode()))
    write("gres.conf", "Include included.conf")
    before = {"nodes.txt": NODES, "partitions.txt": PARTITIONS}.get(name, "")
    digests = set()
    for comment in ("# a", "# b"):
        write(name, before + comment)
        (cell,) = make_cells({"policy": ["fair_tree"], "policy.slurm_conf": [str(config)]})
        digests.add(inputs_of(cell))
    assert len(digests) == 2


def test_real_output_gives_what_its_slurm_conf_does(tmp_path):
    site = outside_data("slurm/sites/schedules/s1")
    shown = shutil.copy(site / "config.txt", tmp_path / "config.txt")
    shutil.copy(site / "snapshots/1/nodes.txt", tmp_path)
    paths = (shown, site / "slurm.conf")
    ours, theirs = (clusters.from_file(str(path)).listing.cluster for path in paths)
    assert ours == theirs
    ours, theirs = (SlurmConfSettings(path).values for path in paths)
    same = [key for key in theirs if key.startswith(("priority", "bf_", "sched", "enforce"))]
    assert len(same) > 10
    assert {key: ours[key] for key in same} == {key: theirs[key] for key in same}
