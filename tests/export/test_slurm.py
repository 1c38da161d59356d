"""The files for Slurm, read back by the readers and run against a stand-in for sacctmgr."""

import shutil
import subprocess

import pytest

from sim.config.command import as_typed
from sim.export.slurm.conf_text import ConfText
from sim.model.errors import InputError
from sim.policies import FairTree
from sim.policies.fair_tree.settings import resolve
from sim.policies.fair_tree.site import SlurmConfSettings
from sim.sites.accounts_file import AccountsFile
from sim.sites.slurm.conf import SlurmConf
from sim.sites.slurm.qos import read_qos

KEYS = {
    "priority_decay_half_life": "1d",
    "priority_calc_period": "2m",
    "priority_usage_reset_period": "weekly",
    "priority_flags": ["no_fair_tree"],
    "priority_weight_age": 7,
    "priority_weight_tres": {"gres/gpu": 100, "mem": "0.25G"},
    "priority_favor_small": True,
    "scheduler_type": "builtin",
    "sched_interval": -1,
    "bf_window": "2d",
    "preempt_type": "qos",
    "preempt_exempt_time": "90s",
    "youngest_first": True,
    "qos": {"high": {"preempt": ["low"], "usage_factor": 2}, "urgent": {"priority": 300}},
    "partitions": {"short": {"priority_tier": 2, "tres_billing_weights": {"cpu": 2}}},
}


def settings(folder, **keys):
    values = SlurmConfSettings(folder / "slurm.conf").values
    found = vars(resolve(FairTree(**keys), values | {"qos": read_qos(folder / "qos.txt").by_name}))
    del found["site_billing"]
    return found


def sets(calls):
    """By the name of what each `modify` changes, what it sets."""
    return {c[4][5:]: c[c.index("set") + 1 :] for c in calls if c[1] == "modify"}


def test_every_key_of_fair_tree_is_read_back(translate, site, tmp_path):
    found = translate("slurm", site, *(f"policy.{k}={as_typed(v)}" for k, v in KEYS.items()))
    assert settings(tmp_path / "out/after") == settings(site, **KEYS) != settings(site)
    assert found.omitted == []


def test_the_sites_own_policy_changes_nothing(translate, site):
    found = translate("slurm", site)
    assert found.changes == found.steps == []
    assert found.files["after/slurm.conf"] == (site / "slurm.conf").read_text()


def test_usage_that_never_decays_states_its_reset(translate, site):
    found = translate("slurm", site, "policy.priority_decay_half_life=0s")
    assert "+PriorityUsageResetPeriod=NONE" in found.files["slurm.conf.diff"]


def test_what_slurm_cannot_take_is_named(translate, site):
    keys = ("bf_window=60d", "priority_max_age=90s", "requeue_delay=5s")
    omitted = " ".join(translate("slurm", site, *(f"policy.{key}" for key in keys)).omitted)
    assert all(f"policy.{key.partition('=')[0]}" in omitted for key in keys)


@pytest.mark.filterwarnings("ignore:.*conf is not UTF-8")
@pytest.mark.skipif(not shutil.which("patch"), reason="patch is not installed")
def test_the_patch_applies_and_reverses_byte_for_byte(translate, site, tmp_path):
    conf, extra = site / "slurm.conf", site / "more" / "priority.conf"
    extra.parent.mkdir()
    extra.write_bytes(
        b"# caf\xe9\r\nprioritydecayhalflife = 5 # short\r\nPriorityFlags=\\\r\nMAX_TRES"
    )
    conf.write_text(conf.read_text().replace("PriorityDecayHalfLife=5", "Include more/*.conf"))
    before = conf.read_bytes(), extra.read_bytes()
    translate("slurm", site, "policy=fair_share")
    patch = ["patch", "--binary", "-p0", "-i", tmp_path / "out/slurm.conf.diff"]
    subprocess.run(patch, cwd=site, check=True, capture_output=True)
    assert extra.read_bytes().startswith(
        b"# caf\xe9\r\nPriorityDecayHalfLife=4-20:00:00 # short\r\n"
    )
    assert settings(site) == settings(tmp_path / "out/after")
    assert settings(site)["priority_flags"] == frozenset()
    subprocess.run([*patch, "-R"], cwd=site, check=True, capture_output=True)
    assert (conf.read_bytes(), extra.read_bytes()) == before


def test_an_edit_leaves_comments_and_partitions_alone(write):
    text = "#PreemptMode=GANG\nPartitionName=a PreemptMode=OFF\nPartitionName=b # PreemptMode=x\n"
    conf = ConfText(SlurmConf(write("slurm.conf", text)))
    conf.set("PreemptMode", "REQUEUE")
    conf.set("PreemptMode", "OFF", "b")
    assert conf.whole() == text.replace("=b", "=b PreemptMode=OFF") + "PreemptMode=REQUEUE\n"


def test_budgets_are_billed_as_they_are_charged(translate, site, tmp_path):
    keys = ("policy.gpu_weights={h100:3}", "policy.charge={qos:{low:0},partition:{short:2}}")
    found = translate("slurm", site, "policy=fair_share_plus", "policy.window=10d", *keys)
    own = settings(tmp_path / "out/after")
    billing = SlurmConfSettings(tmp_path / "out/after/slurm.conf").values["site_billing"]
    assert billing["train"].of(gpus=2, gpu_type="h100", cpus=9) == 6
    assert billing["short"].of(gpus=1, gpu_type="a100", cpus=9) == 2
    assert (own["qos"]["low"].usage_factor, own["priority_decay_half_life"]) == (0, 166 * 3600)
    named = {text.partition("=")[0] for text in found.omitted}
    rules = "holding large_first fast_lane small_first defragment backoff victims max_loss"
    assert named >= {f"policy.{key}" for key in (*rules.split(), "eviction_cost")}
    assert "policy.margin" not in named


def test_a_new_tree_and_its_way_back(translate, site, write, calls, tmp_path):
    tree = """\
bio: {weight: 1.5, max_gpus: 7, children: {folding: 1}}
astro: {weight: 1, max_jobs: 4, weight_changes: {1d: 2}}
life: {weight: 0.25, children: {genes: 1}}
"""
    found = translate("slurm", site, f"accounts.file={write('tree.yaml', tree)}")
    do, undo = calls("apply.sh"), calls("undo.sh")
    assert sets(do) == {
        "astro": ["Fairshare=4", "GrpJobs=4"],
        "bio": ["Fairshare=6", "GrpTRES=gres/gpu=7"],
        "folding": ["Fairshare=1"],
        "genes": ["Parent=life", "Fairshare=1"],
    }
    assert sets(undo) == {
        "astro": ["Fairshare=10", "GrpJobs=-1"],
        "bio": ["Fairshare=25", "GrpTRES=gres/gpu=8"],
        "folding": ["Fairshare=60"],
        "genes": ["Parent=bio", "Fairshare=10"],
    }
    order = [word for call in undo for word in call if word in ("name=genes", "name=life")]
    assert order == ["name=genes", "name=life"]
    assert ["-i", "delete", "account", "where", "name=life", "cluster=orchard"] in undo
    shares = AccountsFile(tmp_path / "out/after/tree.cfg", None).accounts.shares()
    assert shares["bio"] / shares["life/genes"] == 6
    assert found.omitted == ["weight_changes of astro"]


def test_apply_stops_at_a_failure_and_undo_goes_on(translate, site, calls):
    translate("slurm", site, "limits.jobs_per_account=3")
    assert len(calls("apply.sh", 1, FAIL="1")) == 1
    assert len(calls("undo.sh", 1, FAIL="1")) == 3


def test_limits_only_lower_the_sites_own(translate, site, calls):
    tree = site / "tree.cfg"
    text = tree.read_text().replace("'cleo':", "'cleo':MaxWallDurationPerJob=9:")
    tree.write_text(text + "User - 'ana':Partition='short':Fairshare=3\n")
    caps = "{bio:{gpus:10},astro:{gpus:2,jobs:{1d:1,2d:2}}}"
    keys = ("limits.max_time=5m", f"limits.accounts={caps}", "limits.users={ana:{jobs:2}}")
    found = translate("slurm", site, *keys)
    assert sets(calls("apply.sh")) == {
        "root": ["MaxWall=5"],
        "astro": ["GrpTRES=gres/gpu=2"],
        "cleo": ["MaxWall=5"],
        "ana": ["GrpJobs=2"],
    }
    undo = calls("undo.sh")
    assert sets(undo)["cleo"] == ["MaxWall=9"]
    assert {call[6] for call in undo if "name=ana" in call} == {"partition=short", 'partition=""'}
    assert found.omitted == [
        "limits.accounts.astro.jobs, which changes by date",
        "one cap over all the associations of ana",
    ]


def test_a_table_of_associations_is_not_taken_for_their_own_values(translate, site, calls):
    (site / "tree.cfg").unlink()
    (site / "slurm.conf").unlink()
    header, *rows = (site / "assoc.txt").read_text().splitlines()
    (site / "assoc.txt").write_text("\n".join([header, *(row + "01:00:00" for row in rows)]))
    found = translate("slurm", site, "policy=fifo", "limits.max_time=5m")
    assert sets(calls("undo.sh")) == {"root": ["MaxWall=01:00:00"]}
    assert "+SchedulerType=sched/builtin" in found.files["slurm.conf.diff"]
    assert "by hand" in " ".join(found.steps)


def test_no_way_back_is_guessed(translate, site):
    (site / "tree.cfg").unlink()
    (site / "assoc.txt").unlink()
    with pytest.raises(InputError, match=r"GrpJobs.*no way back"):
        translate("slurm", site, "limits.jobs_per_user=1")


def test_rights_to_preempt_are_withdrawn_before_they_are_reversed(translate, site, calls):
    qos = site / "qos.txt"
    qos.write_text(qos.read_text().replace("low|0|00:00:00|", "low|0|00:00:00|normal"))
    translate("slurm", site, "policy.qos={low:{preempt:[]},normal:{preempt:[low]}}")
    assert [(call[4], call[-1]) for call in calls("apply.sh")] == [
        ("name=low", "Preempt="),
        ("name=normal", "Preempt=low"),
    ]


def test_partitions_become_caps(translate, trace, calls):
    translate("slurm", *trace(), "policy=partition")
    added = [call for call in calls("apply.sh", CLUSTER="c") if call[2] == "account"]
    assert [call[-1] for call in added] == ["GrpTRES=gres/gpu=8"] * 2


def test_names_stay_text_in_a_shell(translate, trace, calls, tmp_path):
    names = "$(touch hacked); `touch hacked` &", "-a b*"
    translate("slurm", *trace(*names), "policy=fair_share")
    assert calls("apply.sh", 1) == []  # nothing names the cluster
    for script in ("apply.sh", "undo.sh"):
        words = {word for call in calls(script, CLUSTER="a b") for word in call}
        assert words >= {"cluster=a b", *(f"name={name}" for name in names)}
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize("name", ["a,b", "a'b", 'a"b', "a[1-2]", "a:b", "a|b", "a\x1bb", "root"])
def test_a_name_that_sacctmgr_would_change_is_refused(translate, trace, name):
    with pytest.raises(InputError) as error:
        translate("slurm", *trace(name), "policy=fifo")
    assert repr(name)[1:-1] in str(error.value)


def test_names_that_differ_only_in_case_are_refused(translate, trace):
    with pytest.raises(InputError, match="would be team"):
        translate("slurm", *trace("Team", "team"), "policy=fifo")


def test_a_partition_cannot_add_to_slurm_conf(translate, write):
    jobs = write("jobs.csv", 'job_id,submit,duration,gpus,partition\n1,0,9,1,"a\nProlog=/bin/x"\n')
    with pytest.raises(InputError, match=r"cannot be written in slurm\.conf"):
        translate("slurm", jobs, "cluster.nodes=1", "policy=fifo")
