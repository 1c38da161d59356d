"""Quotas for each flavor and resource: choice, borrowing, preemption, shares and nodes."""

import random
from collections import Counter

import pytest
import yaml

from sim.model.cluster import Cluster, Node
from sim.model.cohorts import Layout, Member, Quota
from sim.policies.kueue import candidates, scheduler
from sim.policies.kueue.nodes import FlavorNodes
from tests.direct import replay
from tests.policies.kueue_support import API, cluster_queue
from tests.support import job, many, row, starts, victims

RECLAIM = {"preemption": {"reclaimWithinCohort": "Any"}}
OWN = {"preemption": {"withinClusterQueue": "LowerPriority"}}
FAIR = {"kind": "Configuration", "fairSharing": {}}
TYPED = [{"nodes": 2, "gpus_per_node": 8, "gpu": name} for name in ("h100", "a100")]
"""Nodes 0 and 1 are h100."""


@pytest.fixture
def kueue(write):
    def kueue(jobs, *objects, nodes=8, **settings):
        manifests = write("site.yaml", yaml.safe_dump_all(objects))
        if isinstance(nodes, list):
            nodes, settings = None, settings | {"cluster": {"node_groups": nodes}}
        return replay(jobs, {"name": "kueue", "manifests": manifests}, nodes, **settings)

    return kueue


def flavor_of(run, name):
    (attempt,) = run.attempts[run.attempts.job_id == name].itertuples()
    return "h100" if attempt.nodes[0] < 2 else "a100"


# Quota.


def test_a_queue_borrows_only_the_flavors_that_it_lists(kueue):
    jobs, blue = many("j", 2, 0, 100, 8, "red"), cluster_queue("blue", {"b": 8})
    assert starts(kueue(jobs, cluster_queue("red", {"a": 8}), blue))["j1"] == 100
    assert starts(kueue(jobs, cluster_queue("red", {"a": 8, "b": 0}), blue))["j1"] == 1


def test_a_job_gets_all_its_gpus_from_one_flavor(kueue):
    jobs = [*many("j", 3, 0, 100, 5, "q"), job("wide", 0, 10, 9, "q")]
    run = kueue(jobs, cluster_queue("q", {"a": 8, "b": 8}))
    assert [row(run, f"j{n}").start for n in range(3)] == [0, 1, 100]
    why = "larger than all that ClusterQueue q owns and may borrow in any one flavor"
    assert run.info["rejected"] == {why: 1}


@pytest.mark.parametrize(("asks", "name"), [({"cpus": 6}, "cpu"), ({"memory_gb": 6.0}, "memory")])
def test_cpu_and_memory_quotas_hold_jobs_and_smaller_ones_go_past(kueue, asks, name):
    queue = cluster_queue("q", {"a": {"gpu": 8, "cpu": "10500m", "memory": "10Gi"}})
    jobs = [
        *many("j", 2, 0, 100, 1, "q", **asks),
        job("light", 0, 10, 1, "q", **dict.fromkeys(asks, 4)),
    ]
    run = kueue([*jobs, job("huge", 0, 10, 1, "q", **dict.fromkeys(asks, 11))], queue)
    assert [row(run, one).start for one in ("j0", "j1", "light")] == [0, 100, 1]
    assert list(run.info["rejected"]) == [
        f"larger than all that ClusterQueue q owns and may borrow, in {name}"
    ]


def test_a_resource_group_has_one_flavor_and_separate_groups_choose_apart(kueue):
    jobs = many("j", 2, 0, 100, 4, "q", cpus=4)
    together = cluster_queue("q", {"a": {"gpu": 8, "cpu": 4}, "b": {"gpu": 0, "cpu": 4}})
    apart = cluster_queue("q", {"a": 8}, {"c": {"cpu": 4}, "d": {"cpu": 4}})
    assert starts(kueue(jobs, together))["j1"] == 100
    assert starts(kueue(jobs, apart))["j1"] == 1


def test_an_excluded_resource_counts_against_no_quota(kueue):
    queue = cluster_queue("q", {"a": {"gpu": 8, "cpu": 4}})
    excluding = {"kind": "Configuration", "resources": {"excludeResourcePrefixes": ["cpu"]}}
    assert starts(kueue(many("j", 2, 0, 100, 1, "q", cpus=4), queue, excluding))["j1"] == 1


# Jobs without whole GPUs.


def test_cpu_only_jobs_take_cpu_quota_and_start_while_every_gpu_is_taken(kueue):
    queue = cluster_queue("q", {"a": {"gpu": 8, "cpu": 10}})
    jobs = [job("gpus", 0, 999, 8, "q", cpus=2), job("blocked", 1, 9, 1, "q", cpus=1)]
    jobs += many("c", 3, 5, 100, 0, "q", cpus=4)
    run = kueue(jobs, queue, nodes=1, cluster={"cpus_per_node": 64})
    assert starts(run) == {"gpus": 0, "blocked": 999, "c0": 5, "c1": 6, "c2": 105}


def test_a_cpu_only_job_gives_up_borrowed_cpus(kueue):
    owner = cluster_queue("owner", {"a": {"gpu": 8, "cpu": 8}}, **RECLAIM)
    jobs = [job("c", 0, 100, 0, "guest", cpus=8), job("j", 10, 10, 1, "owner", cpus=1)]
    guest = cluster_queue("guest", {"a": {"cpu": 0}})
    run = kueue(jobs, owner, guest, cluster={"cpus_per_node": 64})
    assert (victims(run), row(run, "j").start) == (["c"], 11)


def test_jobs_that_share_a_gpu_are_charged_their_parts(kueue):
    jobs = [*many("j", 4, 0, 100, 0, "q", gpu_fraction=1 / 3), job("whole", 9, 10, 1, "q")]
    run = kueue(jobs, cluster_queue("q", {"a": 1}), cluster={"shards_per_gpu": 3})
    assert starts(run) == {"j0": 0, "j1": 1, "j2": 2, "j3": 100, "whole": 200}


# Choosing a flavor.


@pytest.mark.parametrize(
    ("policy", "flavor"), [(None, "h100"), ("Borrow", "h100"), ("TryNextFlavor", "a100")]
)
def test_when_can_borrow(kueue, policy, flavor):
    ours = cluster_queue("q", {"h100": 0, "a100": 8}, flavorFungibility={"whenCanBorrow": policy})
    run = kueue([job("j", 0, 10, 8, "q")], ours, cluster_queue("lender", {"h100": 8}), nodes=TYPED)
    assert flavor_of(run, "j") == flavor


@pytest.mark.parametrize(
    ("fungibility", "evicted"),
    [
        ({}, []),
        ({"whenCanPreempt": "MayStopSearch"}, ["low"]),
        ({"whenCanBorrow": "TryNextFlavor"}, []),
        ({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}, ["low"]),
    ],
)
def test_preempting_in_one_flavor_or_borrowing_the_next(kueue, fungibility, evicted):
    ours = cluster_queue("q", {"a": 8, "b": 0}, flavorFungibility=fungibility, **OWN)
    jobs = [job("low", 0, 100, 8, "q"), job("high", 10, 10, 8, "q", priority=1)]
    assert victims(kueue(jobs, ours, cluster_queue("lender", {"b": 8}))) == evicted


def test_reclaiming_in_a_later_flavor_beats_evicting_its_own(kueue):
    both = {"preemption": OWN["preemption"] | RECLAIM["preemption"]}
    jobs = [job("low", 0, 100, 8, "q"), job("guest", 0, 100, 8, "other")]
    jobs.append(job("high", 10, 10, 8, "q", priority=1))
    run = kueue(
        jobs, cluster_queue("q", {"a": 8, "b": 8}, **both), cluster_queue("other", {"b": 0})
    )
    assert victims(run) == ["guest"]


# Preemption and shares.


@pytest.mark.parametrize("configuration", [[], [FAIR]], ids=["classical", "fair"])
def test_only_workloads_in_the_contended_flavor_are_victims(kueue, configuration):
    queues = [cluster_queue("owner", {"a": 8}, **RECLAIM), cluster_queue("lender", {"b": 8})]
    jobs = [job("in-a", 0, 100, 8, "guest"), job("in-b", 5, 100, 8, "guest")]
    jobs.append(job("j", 10, 10, 8, "owner"))
    run = kueue(jobs, *queues, cluster_queue("guest", {"a": 0, "b": 0}), *configuration)
    assert (victims(run), row(run, "j").start) == (["in-a"], 11)


def test_cpus_are_reclaimed_from_the_queue_that_borrows_cpus(kueue):
    def queue(name, gpus, cpus, **spec):
        return cluster_queue(name, {"a": {"gpu": gpus, "cpu": cpus}}, **spec)

    queues = [queue("owner", 16, 8, **RECLAIM), queue("cpus", 8, 0), queue("gpus", 0, 8)]
    jobs = [job("c", 0, 100, 1, "cpus", cpus=8), job("g", 5, 100, 1, "gpus", cpus=8)]
    assert victims(kueue([*jobs, job("j", 10, 10, 1, "owner", cpus=8)], *queues)) == ["c"]


@pytest.mark.parametrize(("cpus", "first"), [(20, "x1"), (60, "y1")])
def test_the_dominant_resource_decides_a_share(kueue, cpus, first):
    """With its next job, x borrows 5 of 16 GPUs and y 8; x also borrows CPUs, of 100."""
    none = {"a": {"gpu": 0, "cpu": 0}}
    queues = [cluster_queue("lender", {"a": {"gpu": 16, "cpu": 100}})]
    queues += [cluster_queue("x", none), cluster_queue("y", none)]
    jobs = [job("x0", 0, 999, 1, "x", cpus=cpus), job("y0", 0, 999, 4, "y", cpus=1)]
    jobs += [job("pad", 0, 999, 7, "lender"), *(job(f"{q}1", 9, 50, 4, q, cpus=1) for q in "yx")]
    assert starts(kueue(jobs, *queues, FAIR))[first] == 9


def test_a_share_adds_what_is_borrowed_in_each_flavor(kueue):
    """x borrows 4 in each flavor and y 6 in one, so y gets the last 2 GPUs."""
    queues = [cluster_queue("lender", {"a": 4, "b": 12}), cluster_queue("x", {"a": 0, "b": 0})]
    jobs = [*many("x", 2, 0, 999, 4, "x"), job("y", 0, 999, 6, "y")]
    jobs += [job("next-x", 9, 50, 2, "x"), job("next-y", 9, 50, 2, "y")]
    assert starts(kueue(jobs, *queues, cluster_queue("y", {"b": 0}), FAIR))["next-y"] == 9


@pytest.mark.parametrize("weight", [0, "1m"])
@pytest.mark.parametrize(("elms", "evicted"), [(2, []), (1, ["oak2"])])
def test_queues_of_weight_0_are_compared_by_what_they_borrow(kueue, weight, elms, evicted):
    spec = RECLAIM | {"fairSharing": {"weight": weight}}
    queues = [cluster_queue(name, {"a": 0}, **spec) for name in ("elm", "oak")]
    jobs = [*many("elm", elms, 0, 999, 8, "elm"), *many("oak", 4 - elms, 0, 999, 8, "oak")]
    jobs.append(job("more", 100, 10, 8, "elm"))
    assert victims(kueue(jobs, *queues, cluster_queue("owner", {"a": 32}), FAIR)) == evicted


# Nodes.


def test_a_flavor_keeps_its_jobs_on_its_nodes_whatever_its_quota(kueue):
    labels = {"nodeLabels": {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}}
    flavor = {"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": "old"}}
    jobs = [*many("j", 3, 0, 100, 8, "q"), job("typed", 0, 10, 1, "q", gpu_type="h100")]
    run = kueue(jobs, cluster_queue("q", {"old": 32}), flavor | {"spec": labels}, nodes=TYPED)
    assert [(row(run, f"j{n}").start, flavor_of(run, f"j{n}")) for n in range(3)] == [
        (0, "a100"),
        (1, "a100"),
        (100, "a100"),
    ]
    assert list(run.info["rejected"]) == [
        "no flavor of ClusterQueue q has both quota and nodes for it"
    ]
    assert "Flavor old runs on the 2 nodes" in str(run.info["assumptions"])


def test_a_job_that_names_a_gpu_type_uses_that_flavors_quota(kueue):
    queue = cluster_queue("q", {"v100": 8, "h100": 8, "gpu-a100": 8})
    run = kueue(many("j", 2, 0, 100, 8, "q", gpu_type="a100"), queue, nodes=TYPED)
    assert starts(run)["j1"] == 100
    assert "only a quota, and its jobs run on any node: v100." in str(run.info)


def test_an_untied_flavor_is_open_to_a_typed_job_unless_its_label_gives_another_type(kueue):
    flavors = [
        {"kind": "ResourceFlavor", "metadata": {"name": name}, "spec": {"nodeLabels": labels}}
        for name, labels in {"old": {"gpu": "A100"}, "new": {"gpu": "B200"}, "any": {}}.items()
    ]
    queues = [cluster_queue("q", {"new": 4, "old": 4, "any": 4}), cluster_queue("r", {"new": 8})]
    jobs = [*many("j", 3, 0, 100, 4, "q", gpu_type="a100"), job("r", 0, 9, 1, "r", gpu_type="a100")]
    run = kueue(jobs, *queues, *flavors, nodes=TYPED)
    assert [row(run, f"j{n}").start for n in range(3)] == [0, 1, 100]
    assert run.info["rejected"] == {"needs GPU type a100, which ClusterQueue r lacks": 1}


@pytest.mark.parametrize(
    ("name", "labels", "nodes"),
    [
        ("A100", {}, {0}),
        ("big", {"product": "NVIDIA-A100-SXM4-80GB"}, {1}),
        ("h100", {}, {3}),
        ("spot", {}, {0, 2}),
        ("x", {"product": "a10", "capacity": "spot", "arch": "arm64"}, {2}),
        ("x", {"zone": "B"}, {3}),
        ("default-flavor", {"nvidia.com/gpu.present": "true"}, None),
        ("nvidia-gpu", {}, None),
    ],
)
def test_names_and_labels_are_matched_by_their_words(name, labels, nodes):
    spot, zoned = frozenset({"spot"}), frozenset({"zone=b"})
    cluster = [Node(8, "a100", features=spot), Node(8, "a100_80gb"), Node(8, "a10", features=spot)]
    cluster.append(Node(8, "NVIDIA-H100-80GB-HBM3", features=zoned))
    layout = Layout([Member("c", quotas=(Quota(name, "gpu"),))], [])
    assert FlavorNodes(layout, {name: labels}, Cluster.of(cluster)).tied.get(name) == nodes


# What is not modelled.


def test_settings_that_are_not_modelled_come_with_the_jobs_that_they_touch(kueue):
    def named(kind, name, spec, **metadata):
        return {"kind": kind, "metadata": {"name": name} | metadata, "spec": spec}

    objects = [
        cluster_queue("a", {"x": {"gpu": 8, "cpu": 8}}, admissionChecks=["budget"]),
        cluster_queue("b", {"y": 8}),
        cluster_queue("unused", {"y": 8}, cohortName="other", novelty=1),
        cluster_queue("stopped", {"y": 8}, stopPolicy="Hold"),
        named("ResourceFlavor", "y", {"topologyName": "racks"}),
        named("LocalQueue", "slow", {"clusterQueue": "b", "stopPolicy": "Hold"}, namespace="n"),
        named("LocalQueue", "fast", {"clusterQueue": "b"}, namespace="n"),
        {"kind": "Configuration", "waitForPodsReady": {}, "metrics": {"bindAddress": ":8443"}},
    ]
    jobs = [job("a", 0, 9, 1, "a"), *many("s", 2, 0, 9, 1, "n/slow", cpus=2)]
    run = kueue([*jobs, *many("f", 4, 0, 9, 1, "n/fast")], *objects)
    assert [text for text in run.info["warnings"] if "Not modelled" in text or "cpu" in text] == [
        "Not modelled: waitForPodsReady in the Configuration. It bears on 7 jobs.",
        "Not modelled: admissionChecks in ClusterQueue a. It bears on 1 job.",
        "Not modelled: stopPolicy in ClusterQueue stopped. It bears on 7 jobs.",
        "Not modelled: topologyName in ResourceFlavor y. It bears on 6 jobs.",
        "Not modelled: stopPolicy in LocalQueue n/slow. It bears on 2 jobs.",
        "The trace gives no cpu for 1 job, so the cpu quota of their ClusterQueue (a) does not "
        "hold them.",
        "Kueue admits no job that asks for cpu to a ClusterQueue without a quota for it (b). The "
        "replay ignores that request for 2 jobs.",
    ]
    assert "novelty in ClusterQueue unused" in str(run.info["assumptions"])


# Random traces.


def busy_site(fair):
    preemption = {
        "withinClusterQueue": "LowerPriority" if fair else "LowerOrNewerEqualPriority",
        "reclaimWithinCohort": "Any",
        "borrowWithinCohort": {"policy": "LowerPriority"},
    }

    def queue(name, cohort, h100, a100, cpus, **spec):
        flavors = {"h100": {"gpu": h100, "memory": "20Gi"}, "a100": {"gpu": a100, "memory": "9Gi"}}
        cpus = {"near": {"cpu": cpus}, "far": {"cpu": 4}}
        return cluster_queue(name, flavors, cpus, cohortName=cohort, preemption=preemption, **spec)

    return [
        queue("a", "inner", 6, 0, 20),
        queue("b", "inner", 2, 4, 4, flavorFungibility={"whenCanBorrow": "TryNextFlavor"}),
        queue("c", "lab", 4, 8, 10, flavorFungibility={"whenCanPreempt": "MayStopSearch"}),
        {"kind": "Cohort", "metadata": {"name": "inner"}, "spec": {"parentName": "lab"}},
        *[FAIR] * fair,
    ]


def busy_hour(seed):
    rng = random.Random(seed)
    return [
        job(f"j{n}", 20 * rng.randrange(60), rng.randrange(1, 600), rng.choice([1, 1, 2, 3, 4, 8]))
        | {"account": rng.choice("aabc"), "priority": rng.randrange(3)}
        | {"cpus": rng.choice([0, 2, 4, 12]), "memory_gb": rng.choice([0.0, 2.0, 16.0])}
        for n in range(80)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("fair", [False, True], ids=["classical", "fair"])
def test_no_quota_is_exceeded_and_no_short_cut_changes_the_schedule(kueue, monkeypatch, fair):
    monkeypatch.setattr(scheduler, "PATIENCE", 10**6)
    jobs = {one["job_id"]: one for one in busy_hour(1)}
    quick = kueue(list(jobs.values()), *busy_site(fair), nodes=TYPED)
    assert victims(quick)
    assert (quick.jobs.state == "finished").all()
    attempts, peak = quick.attempts, Counter()
    for time in attempts.start:
        used = Counter()
        for one in attempts[(attempts.start <= time) & (attempts.end > time)].itertuples():
            flavor, asked = "h100" if one.nodes[0] < 2 else "a100", jobs[one.job_id]
            used.update({flavor: asked["gpus"], f"{flavor} GB": asked["memory_gb"]})
            used["cpus"] += asked["cpus"]
        peak |= used
    assert peak <= Counter({"h100": 12, "a100": 12, "h100 GB": 60, "a100 GB": 27, "cpus": 46})
    assert peak["h100"] == peak["a100"] == 12

    def every_borrower(self, highest, change):
        for side in self._claim.request.queue.path:
            self._add_siblings(side, 0, highest)

    monkeypatch.setattr(scheduler.Scheduler, "_next_heads", lambda self, patient: self._heads())
    monkeypatch.setattr(candidates.Candidates, "_add_by_quota", every_borrower)
    monkeypatch.setattr(candidates.Candidates, "_add_by_share", every_borrower)
    assert kueue(list(jobs.values()), *busy_site(fair), nodes=TYPED).attempts.equals(attempts)
