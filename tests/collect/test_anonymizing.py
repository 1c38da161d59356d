"""`schedsim collect anonymize=true`: no name is left, and nothing else changes."""

import re
from pathlib import Path

import pytest

import sim
from sim.collect.anonymizing import anonymized
from sim.collect.listing import Listing

NAMES = (
    *("ana", "ben", "cleo", "eva", "finn", "jon", "5001", "bio", "genes", "folding", "astro"),
    *("orchard", "train", "legacy", "short", "pshort", "gpu1", "gpu2", "old1", "east", "spine"),
    *("firmware", "bus", "sweep", "ablate", "sleep", "head", "srv", "127.0.0.1", "zebra", "bra"),
)
NUMBER = re.compile(r"[\d.:_-]+[MG]?")


def texts(folder):
    return {path.name: path.read_text(encoding="utf-8") for path in Path(folder).iterdir()}


def names_in(folder):
    text = "\n".join(texts(folder).values()).lower()
    return [name for name in NAMES if re.search(rf"(?<![a-z0-9]){name}(?![a-z0-9])", text)]


def cell(field, text):
    files, _ = anonymized({"jobs.txt": Listing((field,), [(text,)])})
    return files["jobs.txt"].rows[0][0]


@pytest.mark.slow
def test_no_name_is_left(slurm):
    slurm.add("slurm.conf", "# zebra\nProlog=/zebra/run\nNewKey=zebra\nLicenses=zebra@zebra:4\n")
    slurm.add("slurm.conf", 'DownNodes=old1 Reason="zebra broke it"\nMCSParameters=zebra\n')
    slurm.collect("plain")
    slurm.collect("site", "anonymize=true")
    slurm.turn_odd()
    slurm.collect("odd_plain")
    slurm.collect("odd", "anonymize=true")
    assert {*names_in("plain"), *names_in("odd_plain")} == set(NAMES)
    assert (names_in("site"), names_in("odd")) == ([], [])
    assert texts("odd").keys() == texts("odd_plain").keys()


def test_each_name_has_one_alias_in_all_files_and_numbers_stay(slurm):
    slurm.collect("plain")
    slurm.collect("site", "anonymize=true")
    plain, renamed, pairs = texts("plain"), texts("site"), set()
    for name in ("jobs", "squeue", "assoc", "sshare", "qos", "events", "reservations"):
        cells = (re.split(r"[|\n]", files[f"{name}.txt"]) for files in (plain, renamed))
        pairs |= {(a.strip(), b.strip()) for a, b in zip(*cells, strict=True) if "sbatch" not in a}
    for name in ("slurm.conf", "topology.conf", "partitions.txt"):
        values = (re.findall(r"=(\S*)", files[name]) for files in (plain, renamed))
        pairs |= {pair for pair in zip(*values, strict=True) if pair[1] != "hidden"}
    aliases = dict(pairs)
    assert len(aliases) == len(pairs)
    assert [text for text in aliases if NUMBER.fullmatch(text) and aliases[text] != text] == []
    expected = {"ana": "user1", "root": "root", "bio": "account2", "low": "qos2_low"}
    assert {name: aliases[name] for name in expected} == expected
    assert (aliases["gpu[1-2]"], aliases["old1"]) == ("node[1-2]", "node3")
    assert "hidden" not in "".join(renamed[name] for name in ("jobs.txt", "squeue.txt", "qos.txt"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
@pytest.mark.parametrize(
    ("policy", "accounts"), [("fair_tree", "tree.cfg"), ("priority", "assoc.txt")]
)
def test_it_replays_to_the_same_schedule(slurm, policy, accounts):
    slurm.collect("plain")
    slurm.collect("site", "anonymize=true")

    def schedule(folder):
        keys = {"name": policy}
        if policy == "fair_tree":
            keys |= {"slurm_conf": f"{folder}/slurm.conf", "qos_file": f"{folder}/qos.txt"}
        files = {"cluster": f"{folder}/slurm.conf", "accounts": f"{folder}/{accounts}"}
        files = {key: {"file": path} for key, path in files.items()}
        jobs = sim.simulate(f"{folder}/jobs.txt", keys, warmup=0, **files).jobs
        assert (jobs.start > jobs.submit).sum() > 5
        return jobs[["job_id", "priority", "start", "end"]].to_dict("list")

    assert schedule("site") == schedule("plain")


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("/opt/x/sbatch -A lab -t 5 --mail-user a@b.c run.sh -p mine", "sbatch"),
        ("sbatch -a 0-9%2 -d afterok:7:8_1 x", "sbatch --array=0-9%2 --dependency=afterok:7:8_1"),
        ("sbatch --parsable -pb,a --nice x.sh", "sbatch --partition=partition2,partition1 --nice"),
        ("srun --exclusive=user -vJ me --pty bash", "srun --exclusive=user --job-name=job1"),
        ("salloc -w n[9-10] -x n2", "salloc --nodelist=node[2-3] --exclude=node1"),
        ("sbatch -w /home/me/hosts --depend=me", "sbatch --nodelist=/hidden --dependency=hidden"),
        ("sbatch -C [a100*2&lab] x", "sbatch --constraint=[a100*2&word1]"),
        ("sbatch --reservation demo --wrap run -p 3", "sbatch --reservation=reservation1"),
        ("/home/me/launch -p gpu", ""),
    ],
)
def test_submit_lines_keep_only_the_options_that_bear_on_the_schedule(line, kept):
    assert cell("SubmitLine", line) == kept


@pytest.mark.parametrize(
    ("field", "text", "written"),
    [
        ("Gres", "gpu:lab_a100:8(S:0-1),shard:1K", "gpu:word1_a100:8(S:0-1),shard:1K"),
        ("Gres", "gpu:1g.10gb:7,fpga:no_consume:1", "gpu:1g.10gb:7,word1:no_consume:1"),
        ("ReqTRES", "license/sas@10.1.2.3=2,mem=1.50T", "license/word2@word1=2,mem=1.50T"),
        ("TRESBillingWeights", "CPU=.00025,Mem=0.25G", "CPU=.00025,Mem=0.25G"),
        ("Features", "grant_2001234", "word2_word1"),
        ("State", "CANCELLED by 1234", "CANCELLED"),
        ("User", "1234", "user1"),
        ("QOS", "+Scavenger,scavenger,highmem", "+qos2_low,qos2_low,qos1"),
        ("Partition", "all", "partition1"),
        ("Reason", "ReqNodeNotAvail, UnavailableNodes:lab[1-2]", "ReqNodeNotAvail"),
        ("Reason", "QOSMaxGRESPerUser", "QOSMaxGRESPerUser"),
        ("Reason", "AskBob", "reason1"),
        ("NodeAddr", "10.1.2.3", "hidden"),
        ("SchedulerParameters", "bf_window=60,defer,x=/me", "bf_window=60,defer,x=hidden"),
    ],
)
def test_fields(field, text, written):
    assert cell(field, text) == written


def test_lists_of_nodes_keep_their_order_sets_and_features():
    conf = (
        "NodeName=DEFAULT CPUs=8\nNodeName=b[9-11],a1 Features=lab\nNodeSet=set Nodes=b10\n"
        "PartitionName=p Nodes=set,b11,a1,feature{lab} AllowAccounts=ALL AllowQos=High\n"
    )
    assert anonymized({"slurm.conf": conf})[0]["slurm.conf"] == (
        "NodeName=DEFAULT CPUs=8\nNodeName=node[2-4,1] Features=word1\n"
        "NodeSet=nodeset1 Nodes=node3\nPartitionName=partition1 "
        "Nodes=nodeset1,node[4,1],feature{word1} AllowAccounts=ALL AllowQos=qos1_high\n"
    )


def test_topology_yaml_is_renamed_or_left_out():
    text = "- topology: hall # of lab\n  block: {block_sizes: [2], blocks: [{block: r, nodes: m1}]}"
    written = anonymized({"topology.yaml": text})[0]["topology.yaml"]
    assert " ".join(written.split()) == (
        "- topology: topology1 block: block_sizes: - 2 blocks: - block: switch1 nodes: node1"
    )
    files, warnings = anonymized({"topology.yaml": "lab: ["})
    assert (files, len(warnings)) == ({}, 1)
