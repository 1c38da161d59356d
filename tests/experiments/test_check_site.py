"""`check` fails if a site's file has changed in a way that the replay cannot judge."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import sim
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::sim.ReplayWarning")
TRAIN = "PartitionName=train "
TREE, SHARE = Path("fair_tree.yaml"), Path("fair_share.yaml")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The example site, with a baseline of limits alone, so that no metric can fail."""
    folder = tmp_path_factory.mktemp("recorded")
    site = shutil.copytree(ROOT / "traces/example_site", folder / "site")
    edit(site / "slurm.conf", TRAIN, f"Licenses=a:1,b:2 NewPass=hunter2\n{TRAIN}GraceTime=60 ")
    for path in (folder / TREE, folder / SHARE):
        sim.check(path, site, update=True, policy=path.stem, replicates=1, require="jobs_read>0")
        content = yaml.safe_load(path.read_text())
        del content["scenarios"][path.stem]["metrics"]
        path.write_text(yaml.safe_dump(content))
    return folder


@pytest.fixture(autouse=True)
def moved(recorded, schedsim):
    shutil.copytree(recorded, ".", dirs_exist_ok=True)


def edit(path, old, new, to=None):
    text = Path(path).read_text()
    assert old in text
    Path(to or path).write_text(text.replace(old, new))


def failures(baseline=TREE, **keys):
    table = sim.check(baseline, **keys)
    return dict(table[~table.passed][["check", "message"]].to_numpy())


@pytest.mark.parametrize(
    ("file", "old", "new", "label", "words"),
    [
        ("slurm.conf", "GraceTime=60", "GraceTime=9", "GraceTime of partition train", "60 to 9"),
        ("slurm.conf", "GraceTime=60", "", "GraceTime of partition train", "removed (it was 60)"),
        ("slurm.conf", "b:2", "b:3", "Licenses", "from a:1,b:2 to a:1,b:3"),
        ("slurm.conf", TRAIN, f"{TRAIN}RootOnly=YES ", "RootOnly of partition train", "added"),
        ("slurm.conf", TRAIN, f"{TRAIN}MaxNodes=0 ", "MaxNodes of partition train", "it is 0"),
        ("slurm.conf", "bf_window", "defer,bf_window", "SchedulerParameters.defer", "added"),
        ("slurm.conf", "=pcie", "=pcie Weight=5", "Weight of nodes", "1 on gpu[1-2]; 5 on old1"),
        ("gres.conf", "a100", "a100 Cores=0-3", "Cores of nodes in gres.conf", "0-3 on old1"),
        ("gres.conf", "a100", "v100", "Type of nodes in gres.conf", "v100 on old1"),
        (
            "slurm.conf",
            "DefaultTime=3",
            "DefaultTime=1",
            "DefaultTime of partition train",
            "3 to 1",
        ),
        ("slurm.conf", "PerCPU=2000", "PerCPU=900000", "DefMemPerCPU", "2000 to 900000"),
        ("slurm.conf", "GresTypes=gpu", "", "GresTypes", "removed"),
        ("topology.conf", "east,west", "east", "Switches of switch spine", "east,west to east"),
        ("qos.txt", "||1|||||", "||1|0||||", "MaxSubmitPU of QOS high", "it is 0"),
        ("qos.txt", "high|", "#high|", "QOS high", "files lack it"),
        ("tree.cfg", "=60", "=60:GrpSubmitJobs=0", "GrpSubmitJobs of account folding", "it is 0"),
        ("tree.cfg", "high,low,", "low,", "QOS of account root", "to low,normal"),
        ("tree.cfg", "User - 'ben'", "#", "Association of user ben in genes", "files lack it"),
        ("assoc.txt", "gpu=8", "gpu=0", "assoc.txt in the site's folder", "changed"),
        ("partitions.txt", "=UP", "=DOWN", "config.txt in the site's folder", "changed"),
    ],
)
def test_a_change_that_is_not_modelled_is_named(file, old, new, label, words):
    edit(f"site/{file}", old, new)
    found = failures()
    assert list(found) == [label]
    assert words in found[label]


def test_a_partition_that_is_gone_is_named_with_the_settings_that_it_had():
    edit("site/slurm.conf", "PartitionName=legacy", "#")
    found = failures()
    assert list(found) == ["DefaultTime of partition legacy", "Partition legacy"]
    assert "files lack it" in found["Partition legacy"]


@pytest.mark.parametrize("baseline", [TREE, SHARE])
@pytest.mark.parametrize(
    ("file", "old", "new", "check", "words"),
    [
        ("slurm.conf", "State=UP", "State=DOWN", "rejected jobs", "partition train is DOWN"),
        ("slurm.conf", TRAIN, f"{TRAIN}AllowAccounts=astro ", "rejected jobs", "15 jobs are newly"),
        ("slurm.conf", "MaxTime=10", "MaxTime=1", "capped jobs", "over a cap on time"),
        ("qos.txt", "|gres/gpu=4", "|gres/gpu=0", "rejected jobs", "rejected: 5, 7, 11. Why: over"),
    ],
)
def test_a_change_that_shuts_jobs_out_fails(baseline, file, old, new, check, words):
    edit(f"site/{file}", old, new)
    found = failures(baseline)
    assert list(found) == [check]
    assert words in found[check]


@pytest.mark.parametrize("baseline", [TREE, SHARE])
def test_comments_order_case_spacing_includes_and_what_is_irrelevant_pass(baseline):
    conf = Path("site/slurm.conf")
    edit(conf, "Licenses=a:1,b:2 NewPass=hunter2", "Include more.conf  # moved")
    Path("site/more.conf").write_bytes(b'newpass = "hunter2"\r\n\r\nLICENSES=B:2,a:1\r\n')
    edit(conf, "KillWait=2", "KillWait=9 MaxMemPerNode=UNLIMITED")
    edit(conf, "bf_interval=1,bf_resolution=1", "BF_RESOLUTION=1,bf_continue,bf_interval=1")
    edit("site/sshare.txt", "|557|", "|999|")
    edit("site/nodes.txt", "CPULoad=0.95", "CPULoad=3.10")
    conf.write_text("\n".join(reversed(conf.read_text().splitlines())))
    assert failures(baseline) == {}


@pytest.mark.slow
def test_what_only_fair_tree_follows_fails_under_another_policy():
    edit("site/slurm.conf", "Age=2000", "Age=2001")
    edit("site/qos.txt", "high|100", "high|101")
    edit("site/tree.cfg", "'astro':Fairshare=1\n", "'astro':Fairshare=2\n")
    edit("site/tree.cfg", "Fairshare=60", "Fairshare=61")
    assert failures(TREE) == {}
    assert list(failures(SHARE)) == [
        "Fairshare of user eva in astro",
        "Fairshare of user finn in astro",
        "Priority of QOS high",
        "PriorityWeightAge",
    ]


@pytest.mark.slow
def test_a_key_that_changes_what_is_followed_is_no_change_of_the_files():
    assert failures(TREE, policy="easy") == {}
    assert failures(SHARE, policy="fair_tree") == {}
    assert failures(policy={"priority_weight_age": 0}) == {}
    edit("site/slurm.conf", "GraceTime=60", "GraceTime=60 LLN=YES")
    assert list(failures(policy="easy")) == ["LLN of partition train"]


@pytest.mark.slow
def test_a_setting_that_a_stored_key_overrides_is_not_followed():
    sim.check(TREE, update=True, policy={"bf_window": "1h"})
    edit("site/slurm.conf", "bf_window=120", "bf_window=121")
    assert list(failures()) == ["SchedulerParameters.bf_window"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "unfollowed"),
    [
        ({"policy": {"slurm_conf": "site/new.conf"}}, ["RealMemory of nodes"]),
        ({"site": {"slurm_conf": "site/new.conf"}}, ["PriorityWeightAge", "RealMemory of nodes"]),
        (
            {"cluster": {"file": "site/new.conf"}},
            ["MaxTime of partition train", "PriorityWeightAge"],
        ),
    ],
)
def test_a_key_that_names_another_file_is_followed_only_in_its_own_part(keys, unfollowed):
    shutil.copy("site/slurm.conf", "site/new.conf")
    assert failures(**keys) == {}
    for old, new in [("Age=2000", "Age=2001"), ("Time=10", "Time=11"), ("=128000", "=128001")]:
        edit("site/new.conf", old, new)
    edit("site/new.conf", "b:2", "b:3")
    assert list(failures(**keys)) == ["Licenses", *unfollowed]


@pytest.mark.slow
def test_a_partition_is_not_followed_if_the_trace_names_none(write):
    trace = write("jobs.csv", "job_id,submit,duration,gpus\na,0,60,1\nb,5,60,1\n")
    keys = {"cluster": {"file": "site/slurm.conf"}, "policy": "fifo", "replicates": 1}
    sim.check("b.yaml", trace, update=True, **keys)
    edit("site/slurm.conf", "State=UP\nPartitionName=legacy", "State=DOWN\nPartitionName=legacy")
    (message,) = failures("b.yaml").values()
    assert "State of partition train: It was changed from up to down" in message


@pytest.mark.slow
def test_an_accepted_change_passes_and_is_shown_and_a_secret_never_is(schedsim):
    edit("site/slurm.conf", "hunter2", "hunter3")
    edit("site/slurm.conf", "GraceTime=60", "GraceTime=*9*")
    assert list(failures(accept=["gracetime"])) == ["NewPass"]
    status, out, err = schedsim("check", TREE, "accept=GraceTime,NewPass,LLN", "out=o")
    summary = Path("o/summary.md").read_text(encoding="utf-8")
    case = ElementTree.parse("o/junit.xml").find(".//*[@name='GraceTime of partition train']")
    assert status == 0
    assert "from 60 to *9*" in out
    assert r"from 60 to \*9\*" in summary
    assert case.findtext("system-out").endswith("This is accepted.")
    for text in (err, summary):
        assert "accept=LLN names no unmodelled setting that has changed" in text
    assert len(failures()) == 2  # it held for that check alone
    updated = schedsim("check", TREE, "update=true")
    assert (updated.status, "NewPass: It was changed" in updated.out) == (0, True)
    assert failures() == {}
    assert "hunter" not in out + err + summary + updated.out + TREE.read_text()


def test_a_baseline_without_the_record_passes_with_a_warning(schedsim):
    content = yaml.safe_load(TREE.read_text()) | {"format_version": 1}
    for key in ("unmodelled", "not_run"):
        del content["scenarios"]["fair_tree"][key]
    TREE.write_text(yaml.safe_dump(content))
    status, _, err = schedsim("check", TREE, "out=o")
    assert status == 0
    for text in (err, Path("o/summary.md").read_text(encoding="utf-8")):
        assert "GraceTime of partition train" in text
        assert "once with update=true" in text


QUEUE = """\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: a}
spec:
  namespaceSelector: {}
  admissionChecks: [one, two]
  queueingStrategy: StrictFIFO
  resourceGroups:
  - flavors:
    - name: f
      resources: [{name: nvidia.com/gpu, nominalQuota: 8}, {name: pods, nominalQuota: 5}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: low}
value: 10
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("spec:", "spec:\n  stopPolicy: Hold", {"stopPolicy of ClusterQueue a": "it is Hold"}),
        ("one, two", "one", {"admissionChecks of ClusterQueue a": "[one, two] to [one]"}),
        ("Quota: 5", "Quota: 0", {"resourceGroups of ClusterQueue a": "nominalQuota: 0"}),
        ("  namespaceSelector: {}\n", "", {"namespaceSelector of ClusterQueue a": "nothing"}),
        ("StrictFIFO", "BestEffortFIFO", {"queueingStrategy of ClusterQueue a": "StrictFIFO to"}),
        ("spec:", "spec:\n  token: x", {"token of ClusterQueue a": "not shown"}),
        ("value: 10", "value: 11", {"value of WorkloadPriorityClass low": "changed"}),
        ("[one, two]", "\n  - 'two'  # first\n  - one\n  stopPolicy: None", {}),
        ("Quota: 8", "Quota: 7", {}),
    ],
)
def test_kueues_manifests(write, old, new, expected):
    trace = write("jobs.csv", "job_id,submit,duration,gpus,account\nj,0,60,1,a\nk,5,60,1,a\n")
    policy = {"name": "kueue", "manifests": write("q.yaml", QUEUE)}
    policy["queueing_strategy"] = "StrictFIFO"
    sim.check("b.yaml", trace, update=True, policy=policy, cluster={"nodes": 1}, replicates=1)
    edit("q.yaml", old, new)
    found = failures("b.yaml")
    assert found.keys() == expected.keys()
    assert all(words in found[label] for label, words in expected.items())
