"""Hostlist functions, node sets, nested includes and topology files."""

import pytest

from sim.config import clusters
from sim.model.errors import InputError
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.nodes import node_groups, read_nodes

NODES = """\
NodeName=DEFAULT Gres=gpu:8 Features=slow
NodeName=n[1-2] Feature=fast,ib
NodeName=n[3-4] NodeHostname=host[3-4]
NodeSet=quick Feature=fast Nodes=n4
NodeSet=nested Nodes=feature{ib},n3
NodeSet=everything Nodes=ALL
NodeSet=nothing Feature=absent
FrontendName=front State=DOWN
DownNodes=retired
"""
TOPOLOGIES = """\
---
- topology: blocks
  block:
    block_sizes: [1]
    blocks:
      - {block: b1, nodes: n1}
      - {block: b2, nodes: "n[2-4]"}
- topology: main
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1,3]
      - switch: s2
        nodes: n[2,4]
- topology: rings
  ring: {rings: [{ring: r1, nodes: "n[3-4]"}]}
- topology: cube
  torus3d: {toruses: [{name: t1, regions: [{nodes: n1}, {nodes: n4}]}]}
"""


def racks(path):
    return [node.rack for node in clusters.from_file(str(path)).listing.cluster.listed]


@pytest.mark.parametrize(
    ("listed", "members"),
    [
        ("feature{fast}", "n1 n2"),
        ("feature{slow},n1", "n1 n3 n4"),
        ("quick", "n1 n2 n4"),
        ("nested,nothing", "n1 n2 n3"),
        ("everything", "n1 n2 n3 n4"),
        ('" n1, host3 n4"', "n1 n3 n4"),
        ("switch{top}", "n1 n2 n3 n4"),
        ("switchwith{n2}", "n2 n4"),
        ("block{b1},ring{r1}", "n1 n3 n4"),
        ("blockwith{n2}", "n2 n3 n4"),
        ("toruswith{n4}", "n1 n4"),
        ('""', ""),
    ],
)
def test_the_nodes_of_a_partition(write, listed, members):
    write("topology.yaml", TOPOLOGIES)
    conf = SlurmConf(write("slurm.conf", f"{NODES}PartitionName=p Nodes={listed}"))
    assert list(read_nodes(conf)) == members.split()
    assert conf.settings == {}


@pytest.mark.parametrize(
    ("listed", "words"),
    [("block{b1}", "needs a topology.conf"), ("rack{a}", "is not a hostlist function")],
)
def test_functions_that_cannot_be_resolved(write, listed, words):
    with pytest.raises(InputError, match=f"line 10: .*{words}"):
        read_nodes(SlurmConf(write("slurm.conf", f"{NODES}PartitionName=p Nodes={listed}")))


def test_topology_yaml_wins_and_its_default_gives_the_racks(write):
    write("topology.conf", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]")
    path = write("slurm.conf", NODES)
    assert racks(path) == [0, 0, 1, 1]
    named = write("racks.yml", TOPOLOGIES)
    assert [group["rack"] for group in node_groups(path, named)] == ["s1", "s2", "s1", "s2"]
    write("topology.yaml", TOPOLOGIES)
    assert racks(path) == [0, 1, 0, 1]


def test_a_partition_or_a_node_may_choose_its_topology(write):
    write("topology.yaml", TOPOLOGIES)
    text = f"{NODES}PartitionName=p Nodes=ALL Topology=blocks"
    assert racks(write("slurm.conf", text)) == [0, 1, 1, 1]
    text = f"{NODES}NodeName=n5 Topology=blocks:b2,main:top:s1"
    assert racks(write("slurm.conf", text)) == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("topology.conf", ""),
        ("topology.conf", "# none yet\nSwitchName=root"),
        ("topology.yaml", "- topology: all\n  flat: true"),
        ("topology.yaml", "# none yet"),
        ("gres.conf", "\ufeff\n"),
    ],
)
def test_files_that_say_nothing_change_nothing(write, name, text):
    write(name, text)
    assert racks(write("slurm.conf", NODES)) == [0] * 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("topology: main", "line 1: the file must be a list"),
        ("- flat: true", "line 1: a topology needs a name"),
        ("- topology: a\n  tree: {switches: [{nodes: n1}]}", "line 2: this switch needs a name"),
        ("- topology: a\n  block: {blocks: [{block: b, nodes: x}]}", "this cluster's nodes"),
    ],
)
def test_bad_topologies_are_refused(write, text, words):
    write("topology.yaml", text)
    with pytest.raises(InputError, match=words):
        racks(write("slurm.conf", NODES))


def test_a_nested_include_starts_at_slurm_conf_or_else_at_the_including_file(write):
    path = write("slurm.conf", "Include d/site.conf")
    write("d/site.conf", "Include more.conf")
    write("d/more.conf", "A=inner")
    assert (SlurmConf(path).get("a"), SlurmConf(path).warnings) == ("inner", [])
    write("more.conf", "A=outer")
    assert SlurmConf(path).get("a") == "outer"
    assert "Older releases" in SlurmConf(path).warnings[0]
