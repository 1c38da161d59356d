"""Reading a site's manifests, and replaying with them."""

import json
import textwrap

import pytest
import yaml

import sim
from sim.model.cohorts import Member, QueueRules, Quota
from sim.sites.kueue.manifests import Manifests
from tests.direct import replay
from tests.policies.kueue_support import as_manifests, site_yaml
from tests.support import job, many, victims

SITE = """\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {}
  stopPolicy: None
  flavorFungibility: {whenCanBorrow: TryNextFlavor}
  queueingStrategy: StrictFIFO
  fairSharing: {weight: 500m}
  preemption:
    reclaimWithinCohort: Any
    borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 100}
  resourceGroups:
  - coveredResources: [memory, nvidia.com/gpu]
    flavors:
    - name: h100
      resources:
      - {name: memory, nominalQuota: 36Gi}
      - {name: nvidia.com/gpu, nominalQuota: "8", borrowingLimit: 4, lendingLimit: 2}
    - name: a100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: 1k, borrowingLimit: 2e1}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Cohort
metadata: {name: research}
spec: {parentName: lab}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: cpu-only}
spec: {cohort: lab}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: eyes}
spec: {clusterQueue: vision}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: etl}
spec: {clusterQueue: cpu-only}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
"""
TEAMS = [
    {"name": "a", "cohort": "lab", "nominalQuota": 8},
    {"name": "b", "cohort": "lab", "nominalQuota": 8, "reclaimWithinCohort": "Any"},
]


def test_quotas_rules_and_cohorts_are_read_and_the_rest_is_listed(write):
    site = Manifests(write("site.yaml", SITE))
    assert site.layout.cohorts == [Member("research", "lab"), Member("lab")]
    quotas = (
        Quota("h100", "memory", 36 * 1024),
        Quota("h100", "nvidia.com/gpu", 8, 4, 2),
        Quota("a100", "nvidia.com/gpu", 1000, 20),
    )
    assert site.layout.queues == [
        (
            Member("vision", "research", quotas, 0.5),
            QueueRules("StrictFIFO", "Never", "Any", "LowerPriority", 100, "TryNextFlavor"),
        ),
        (Member("cpu-only", "lab"), QueueRules()),
    ]
    assert site.notes == [
        "In the manifests but not modelled: the lack of a namespaceSelector (Kueue then admits "
        "nothing) in ClusterQueue cpu-only."
    ]


@pytest.mark.parametrize(
    ("old", "new", "listed"),
    [
        ("stopPolicy: None", "stopPolicy: Hold", "stopPolicy in ClusterQueue vision"),
        ("Selector: {}", "Selector: {matchLabels: {a: b}}", "namespaceSelector.matchLabels in"),
        ("stopPolicy: None", "novelty: {}", "novelty in ClusterQueue vision"),
        ("{weight: 500m}", "{decay: 1}", "fairSharing.decay in ClusterQueue vision"),
        ("lendingLimit: 2", "burst: 2", "burst in ClusterQueue vision"),
        ("name: memory", "name: pods", "the quota of pods in ClusterQueue vision"),
        ("{name: research}", "{name: research, deletionTimestamp: x}", "deletionTimestamp in Coh"),
        ("Queue: vision}", "Queue: vision, fairSharing: {weight: 2}}", "LocalQueue eyes/main"),
        ("{name: h100}", "{name: h100}\nspec: {nodeTaints: [{key: a}]}", "nodeTaints in Resource"),
        ("kind: ResourceFlavor", "kind: Topology", "other kinds of object (Topology)"),
        ("---", "---\nkind: Configuration\nnovelty: 1\n---", "novelty in the Configuration"),
        ("---", "---\nkind: Configuration\nfeatureGates: {A: true}\n---", "featureGates.A in"),
    ],
)
def test_a_setting_that_is_not_modelled_is_listed_even_if_unknown(write, old, new, listed):
    assert listed in " ".join(Manifests(write("site.yaml", SITE.replace(old, new, 1))).notes)


def test_objects_of_other_api_groups_are_listed_and_not_read(write):
    foreign = """
kind: ConfigMap
data:
  controller_manager_config.yaml: |
    apiVersion: config.jobset.x-k8s.io/v1alpha1
    kind: Configuration
    fairSharing: {}
---
{apiVersion: other.io/v1beta1, kind: ClusterQueue, metadata: {name: vision}}
"""
    site = Manifests(write("site.yaml", f"{SITE}---{foreign}"))
    assert (site.strategies, len(site.layout.queues)) == (None, 2)
    assert "(Configuration of config.jobset.x-k8s.io, ClusterQueue of other.io)" in site.notes[-1]


def test_a_local_queue_whose_cluster_queue_is_gone_matters_only_to_its_own_jobs(write):
    site = Manifests(write("site.yaml", SITE.replace("Queue: vision", "Queue: vison")))
    assert site.notes[-1] == "LocalQueues whose ClusterQueue is gone are ignored: eyes/main."
    assert site.queue_named("main") == "cpu-only"
    for account in ("eyes/main", "eyes"):
        with pytest.raises(
            sim.InputError, match=r"line 38: there is no ClusterQueue vison, .* vision"
        ):
            site.queue_named(account)


def test_a_list_json_and_a_folder_say_the_same(write, tmp_path):
    documents = list(yaml.safe_load_all(SITE))
    listing = {"apiVersion": "v1", "kind": "List", "items": documents}
    for number, document in enumerate(documents):
        write(f"site/deep/{number}.yml", yaml.safe_dump(document))
    write("site/kustomization.yaml", "resources: [deep]")
    write("site/.git/broken.yaml", "{")
    forms = [
        write("list.yaml", yaml.safe_dump(listing)),
        write("list.json", json.dumps(listing, indent="\t")),
        tmp_path / "site",
    ]
    expected = Manifests(write("site.yaml", SITE)).layout
    assert [Manifests(path).layout for path in forms] == [expected] * 3


def test_an_account_names_a_local_queue_a_cluster_queue_or_a_namespace(write):
    site = Manifests(write("site.yaml", SITE))
    accounts = ["eyes/main", "etl/main", "lab/vision", "etl", "nobody"]
    found = ["vision", "cpu-only", "vision", "cpu-only", None]
    assert list(map(site.queue_named, accounts)) == found
    with pytest.raises(
        sim.InputError, match="could mean any of the ClusterQueues vision, cpu-only"
    ):
        site.queue_named("main")


@pytest.mark.parametrize(
    ("version", "fair", "strategies"),
    [
        ("v1beta1", "{enable: true}", ("LessThanOrEqualToFinalShare", "LessThanInitialShare")),
        ("v1beta1", "{preemptionStrategies: [LessThanInitialShare]}", ()),
        ("v1beta2", "{preemptionStrategies: [LessThanInitialShare]}", ("LessThanInitialShare",)),
        ("v1beta2", "null", ()),
    ],
)
def test_fair_sharing_is_read_from_the_configuration(write, version, fair, strategies):
    bare = f"apiVersion: config.kueue.x-k8s.io/{version}\nkind: Configuration\nfairSharing: {fair}"
    wrapped = "kind: ConfigMap\ndata:\n  controller_manager_config.yaml: |\n"
    for text in (bare, wrapped + textwrap.indent(bare, "    ")):
        assert Manifests(write("site.yaml", f"{SITE}---\n{text}")).strategies == strategies


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("StrictFIFO", "strictfifo", "line 9: queueingStrategy: .* Did you mean StrictFIFO"),
        ("cohortName", "cohortname", "line 5: unknown key cohortname"),
        ("Name: research", "Name: research lab", "line 5: cohortName: .* is not a name"),
        ("lendingLimit", "lendLimit", "line 20: unknown key lendLimit"),
        ("1k", "1500m", "line 23: nominalQuota: 1500m is not a whole number"),
        ("1k", "-8", "line 23: nominalQuota: -8 is not a quantity"),
        ("nominalQuota: 1k, ", "", "line 23: nominalQuota is missing"),
        ("Threshold: 100", "Threshold: x", "line 13: maxPriorityThreshold=x is not a number"),
        ("Cohort: Any", "Cohort: Never", "line 13: borrowWithinCohort needs"),
        ("  cohortName: research\n", "", "line 19: .* has a borrowingLimit, but no cohortName"),
        ("parentName: lab", "parentName: research", "line 25: cohorts form a cycle"),
        ("{name: cpu-only}", "{name: vision}", "line 30: ClusterQueue vision appears twice"),
        ("TryNextFlavor", "Next", "line 8: whenCanBorrow: Next is not known"),
        ("v1beta2", "v2", "line 1: ClusterQueue v2 is not supported"),
        ("kind: Cohort", "kind: cohort", "line 26: .* Did you mean Cohort"),
        ("kind: Cohort\n", "", "line 25: kind is missing"),
        ("{parentName: lab}", "[lab]", "line 28: spec must be a mapping"),
        ("  stopPolicy", "\tstopPolicy", "line 7: not valid YAML"),
        ("nvidia.com/gpu", "x.io/fpga", "has no quota for a resource like nvidia.com/gpu"),
        ("kind: ClusterQueue", "kind: Pod", "holds no ClusterQueue"),
    ],
)
def test_a_fault_is_named_with_its_line(write, old, new, message):
    with pytest.raises(sim.InputError, match=f"site.yaml,? {message}"):
        Manifests(write("site.yaml", SITE.replace(old, new)))


def test_each_queue_has_its_own_rules_unless_a_key_overrides_them(write):
    policy = {"name": "kueue", "manifests": write("site.yaml", site_yaml(TEAMS))}
    jobs = [*many("a", 2, 0, 1000, 8, "a/project"), job("owner", 100, 50, 8, "b")]
    assert victims(replay(jobs, policy, 2)) == ["a1"]
    assert victims(replay(jobs, policy | {"reclaim_within_cohort": "Never"}, 2)) == []


def test_an_account_without_a_queue_is_an_error(write):
    path = write("site.json", json.dumps({"kind": "List", "items": as_manifests(TEAMS)}))
    with pytest.raises(sim.InputError, match="has no queue for accounts that the trace uses: c"):
        replay([job("j", 0, 10, 1, "c")], {"name": "kueue", "manifests": path})
