"""The manifests for Kueue, read back by the reader and run against a stand-in for kubectl."""

import re

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from sim.export import nearest
from sim.export.kueue.names import kubernetes_names
from sim.sites.kueue.manifests import Manifests

QUEUE = """\
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: %s, resourceVersion: "7", labels: {owner: ops}}
spec:
  namespaceSelector: {}
  cohort: lab
  stopPolicy: None
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: "8"}]}]
status: {pendingWorkloads: 3}
"""
PRESENT = (
    QUEUE % "vision" + QUEUE % "speech" + "---\n{apiVersion: v1, kind: Secret, data: {k: hush}}"
)


def gpus(member):
    (quota,) = (quota for quota in member.quotas if quota.is_gpu)
    return quota.nominal, quota.borrowing_limit


def queues(tmp_path):
    return {
        one.name: (one, rules) for one, rules in Manifests(tmp_path / "out/after").layout.queues
    }


@given(st.sets(st.text("aA-/._é中 9", max_size=5) | st.text("ab", min_size=62), max_size=12))
@example({"a/b", "a-b", "", "all", kubernetes_names(["A"])["A"], "A"})
def test_names_are_valid_and_distinct(paths):
    names = list(kubernetes_names(paths).values())
    assert len(set(names)) == len(paths)
    assert all(re.fullmatch(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", n) and len(n) < 64 for n in names)


@pytest.mark.parametrize("names", [("a/b", "a-b"), ("Équipe: #1", "y"), ("x/eval", "z/eval")])
def test_jobs_reach_their_own_queue_whatever_its_name(translate, trace, tmp_path, names):
    found = translate("kueue", *trace(*names), "policy=fair_share")
    manifests = Manifests(tmp_path / "out/after")
    own = queues(tmp_path)
    assert [gpus(own[manifests.queue_named(name)][0])[0] for name in names] == [15, 1]
    assert not re.search(r": y$", found.files["added.yaml"], re.MULTILINE)  # true, to kubectl


def test_a_site_gets_its_shares_and_caps(translate, site, tmp_path, calls):
    keys = ("limits.accounts={astro:{gpus:2}}", "limits.gpus_per_user=3", "policy.reserve=true")
    found = translate("kueue", site, "policy=fair_share", *keys)
    manifests = Manifests(tmp_path / "out/after")
    own = {one.name: gpus(one) for one in manifests.layout.members}
    assert own == {
        "all": (2, None),
        "astro": (2, 0),
        "bio": (0, 0),
        "bio-folding": (7, None),
        "bio-genes": (1, None),
    }
    assert manifests.strategies
    assert manifests.settings.unmodelled == {}
    assert {"limits.gpus_per_user=3", "policy.reserve=true"} <= set(found.omitted)
    assert any("limits of QOS" in text for text in found.omitted)
    assert calls("apply.sh")[-1] == ["create", "-f", "added.yaml"]
    assert calls("undo.sh") == [["delete", "--ignore-not-found", "-f", "added.yaml"]]


@pytest.mark.parametrize(
    ("policy", "quotas", "strategy", "victims"),
    [
        ("fifo", [16], "StrictFIFO", "Never"),
        ("priority", [16], "BestEffortFIFO", "LowerPriority"),
        ("partition", [8, 8], "StrictFIFO", "Never"),
    ],
)
def test_the_plain_policies(translate, trace, tmp_path, policy, quotas, strategy, victims):
    translate("kueue", *trace(), f"policy={policy}")
    found = queues(tmp_path).values()
    assert [(gpus(one)[0], one.cohort) for one, _ in found] == [(own, None) for own in quotas]
    assert {(r.queueing_strategy, r.within_cluster_queue) for _, r in found} == {
        (strategy, victims)
    }


def test_new_quotas_count_added_nodes_and_say_so(translate, trace, tmp_path):
    found = translate("kueue", *trace(), "policy=fifo", "cluster.add.nodes=1")
    assert [gpus(one)[0] for one, _ in queues(tmp_path).values()] == [24]
    assert any("24 GPUs, where the site has 16" in text for text in found.notes)


def test_caps_give_a_plain_policy_a_queue_for_each_account(translate, trace, tmp_path):
    found = translate("kueue", *trace(), "policy=priority", "limits.gpus_per_account=8")
    assert [gpus(one) for one, _ in queues(tmp_path).values()] == [(0, 8)] * 2
    assert not any("cap" in text for text in found.omitted)


def test_present_manifests_change_only_by_the_keys(translate, trace, write, calls):
    keys = ("policy=kueue", "policy.reclaim_within_cohort=Any", "policy.fair_sharing=true")
    found = translate("kueue", *trace(), *keys, f"policy.manifests={write('q.yaml', PRESENT)}")
    changed, earlier = (
        list(yaml.safe_load_all(found.files[f"{n}.yaml"])) for n in ("changed", "earlier")
    )
    present = list(yaml.safe_load_all(PRESENT))[:2]
    assert [one["spec"] for one in earlier] == [one["spec"] for one in present]
    reclaims = {"preemption": {"reclaimWithinCohort": "Any"}}
    assert [one["spec"] for one in changed] == [one["spec"] | reclaims for one in present]
    assert earlier[0]["metadata"] == {"name": "vision", "labels": {"owner": "ops"}}
    assert yaml.safe_load(found.files["configuration.yaml"])["fairSharing"]["enable"] is True
    assert "hush" not in "".join(found.files.values())
    assert calls("apply.sh") == [["apply", "-f", "changed.yaml"]]
    assert calls("undo.sh") == [["apply", "-f", "earlier.yaml"]]


@pytest.mark.slow
def test_budgets_divide_the_present_queues_anew(schedsim, trace, write, tmp_path, monkeypatch):
    monkeypatch.setattr(nearest, "CHOOSING_COPIES", 1)
    tree = write("tree.yaml", "{vision: 3, speech: 1}")
    keys = ("policy=fair_share", "policy.preempt=false", "to=kueue", "replicates=1", "out=out")
    files = (f"policy.manifests={write('q.yaml', PRESENT)}", f"accounts.file={tree}")
    assert "Export − present" in schedsim("export", *trace(), *keys, *files).out
    own = {name: (gpus(one)[0], one.weight) for name, (one, _) in queues(tmp_path).items()}
    assert own == {"vision": (12, 75), "speech": (4, 25)}
    assert not (tmp_path / "out/added.yaml").exists()
