"""A site's settings are listed with their values, in one form however the files are written."""

from sim.sites.settings import Reader, by_label
from sim.sites.slurm.accounting_settings import qos_settings
from sim.sites.slurm.conf_settings import conf_settings

NODES = "NodeName=n[08-11] Gres=gpu:8\n"


def unread(settings):
    return by_label(one for one in settings if one.reader is Reader.NONE)


def of_conf(write, text):
    return unread(conf_settings(write("slurm.conf", text)))


def test_how_nodes_are_divided_among_lines_does_not_matter(write):
    one = "NodeName=n[08-11] Gres=gpu:8,nic:2 RestrictedCoresPerGPU=2\nNodeName=m Gres=gpu:8"
    other = """\
NodeName=m Gres=gpu:8
NodeName=DEFAULT Gres=nic:2,gpu:8 RestrictedCoresPerGPU=2
NodeName=n11,n08
NodeName=n[09-10] State=DRAIN
"""
    expected = {
        "Gres.nic of nodes": "2 on n[08-11]",
        "RestrictedCoresPerGPU of nodes": "2 on n[08-11]",
    }
    assert of_conf(write, one) == of_conf(write, other) == expected


def test_the_last_line_counts_but_every_epilog_does(write):
    text = "CompleteWait=1\nCompleteWait=2\nEpilog=/b\nEpilog=/a\n"
    assert of_conf(write, NODES + text) == {"CompleteWait": "2", "Epilog": "/a; /b"}


def test_a_partition_that_undoes_the_clusters_setting_has_one_of_its_own(write):
    text = "OverTimeLimit=5\nPartitionName=a OverTimeLimit=5\nPartitionName=b OverTimeLimit=0"
    assert of_conf(write, NODES + text) == {
        "OverTimeLimit": "5",
        "OverTimeLimit of partition b": "0",
    }


def test_a_list_in_topology_yaml_has_its_values(write):
    blocks = "{block_sizes: [2, 4], blocks: [{block: b, nodes: 'n[08-11]'}]}"
    write("topology.yaml", f"- {{topology: t, block: {blocks}}}")
    assert of_conf(write, NODES) == {
        "block_sizes of topology t": "2,4",
        "topology of topology t": "block",
    }


def test_limits_that_are_relative_or_on_other_resources_are_not_followed(write):
    rows = "Name|Priority|Flags|GrpTRES\na|0|Relative|cpu=50\nb|0|NoDecay|cpu=4,license/x=2\n"
    assert unread(qos_settings(write("qos.txt", rows))) == {
        "Flags.relative of QOS a": "set",
        "GrpTRES of QOS a": "cpu=50",
        "GrpTRES.license/x of QOS b": "2",
    }
