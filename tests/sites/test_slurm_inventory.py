"""Each setting of a site is modelled, irrelevant, or reported."""

import shutil
from collections import Counter

import pytest

from sim.io.yaml_file import read_yaml
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.inventory import Unmodelled, unmodelled
from tests.support import ROOT, outside_data

NODES = "NodeName=n[1-2] Gres=gpu:8\n"


def reported(write, text):
    return [one.setting for one in unmodelled(SlurmConf(write("slurm.conf", text)))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("SlurmctldPort=6817 PriorityWeightAge=5 JobSubmitPlugins=", []),
        ("MaxMemPerNode=UNLIMITED SuspendTime=-1 AllowSpecResourcesUsage=false", []),
        ("maxmempercpu=4000", ["maxmempercpu=4000"]),
        ("Licenses=matlab:2\nLicenses=abaqus:1", ["Licenses=abaqus:1"]),
        ("PreemptMode=suspend,GANG", ["PreemptMode=suspend", "PreemptMode=GANG"]),
        ("PreemptMode=OFF SelectType=select/linear", []),
        ("PriorityFlags=NO_FAIR_TREE,INCR_ONLY", ["PriorityFlags=INCR_ONLY"]),
        (
            "SchedulerParameters=bf_window=60,bf_max_job_part=0,bf_max_job_start=5,defer,bf_new=1,",
            [
                f"SchedulerParameters={one}"
                for one in ("bf_max_job_start=5", "defer", "bf_new (unknown)")
            ],
        ),
        ("NewPass=secret", ["NewPass (unknown)"]),
        ("NodeSet=s Nodes=n1 Colour=red", ["Colour (unknown) on a NodeSet line"]),
        ("PartitionName=p Nodes=ALL OverSubscribe=EXCLUSIVE Exclusive=USER AllowGroups=ALL", []),
        ("PartitionName=p Nodes=ALL Shared=FORCE:2", ["Shared=FORCE:2 of partition p"]),
        ("PreemptMode=CANCEL\nPartitionName=p PreemptMode=CANCEL", ["PreemptMode=CANCEL"]),
        ("NodeName=m Gres=gpu:2,shard:8,fs:no_consume:1", []),
        ("NodeName=m Gres=gpu:2,nic:1", ["Gres=nic of node m"]),
        ("NodeName=m Gres=gpu:2,shard:5", ["Gres=shard in unequal parts of node m"]),
        ("NodeName=m State=FUTURE RestrictedCoresPerGPU=2", []),
        ("NodeName=m Gres=gpu:1 Weight=2", ["the nodes' unequal Weight"]),
        ("NodeName=cpu Weight=2", []),
    ],
)
def test_what_is_reported(write, line, expected):
    assert reported(write, NODES + line) == expected


def test_a_setting_names_the_partitions_or_nodes_that_it_touches(write):
    text = """\
NodeName=m[1-2] Gres=gpu:1 Weight=5 RestrictedCoresPerGPU=2
PartitionName=light Nodes=n[1-2]
PartitionName=DEFAULT LLN=YES
PartitionName=heavy Nodes=m[1-2]
PartitionName=both Nodes=ALL
"""
    write("gres.conf", "NodeName=n1 Name=gpu Cores=0-3\nNodeName=n1 Name=gpu Cores=4-7 Links=0,-1")
    assert unmodelled(SlurmConf(write("slurm.conf", NODES + text))) == [
        Unmodelled("LLN=YES of partitions heavy, both", partitions={"heavy", "both"}),
        Unmodelled("RestrictedCoresPerGPU=2 of nodes m1, m2", nodes={"m1", "m2"}),
        Unmodelled("Cores in gres.conf of node n1", nodes={"n1"}),
        Unmodelled("the nodes' unequal Weight in partition both", partitions={"both"}),
    ]


def test_topology_files(write):
    write("topology.conf", "BlockName=b Nodes=n[1-2]\nBlockSizes=2")
    assert reported(write, NODES) == ["BlockSizes=2 in topology.conf"]
    write("topology.yaml", "- topology: all\n  flat: true")
    assert reported(write, NODES) == []
    write("topology.yaml", "- {topology: t, new: 1, tree: {switches: [{switch: s, nodes: n1}]}}")
    assert reported(write, NODES) == [
        "the choice of nodes by tree in topology t",
        "new (unknown) in topology t",
    ]


def test_no_name_is_listed_twice_in_a_section():
    sections = list(read_yaml(ROOT / "sim/sites/slurm/inventory.yaml").values())
    for section in sections:
        sections += section.get("options", {}).values()
        lists = (own.split() if isinstance(own, str) else own for own in section.values())
        names = Counter(name.lower() for own in lists for name in own)
        assert [name for name, count in names.items() if count > 1] == []


def test_the_recorded_sites_have_nothing_to_report(tmp_path):
    sites = outside_data("slurm/sites")
    shutil.copy(sites / "schedules/s1/snapshots/1/nodes.txt", tmp_path)
    shutil.copy(sites / "schedules/s1/config.txt", tmp_path)
    paths = [*sites.rglob("slurm.conf"), *sites.rglob("config.txt"), tmp_path / "config.txt"]
    assert len(paths) > 80
    assert [(path, one) for path in paths for one in unmodelled(SlurmConf(path))] == []
