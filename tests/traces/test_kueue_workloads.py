"""Kueue's Workload objects as a trace."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
import yaml

import sim
from sim.model.trace_options import TraceOptions
from sim.traces.reader import read_trace
from tests.io.test_damaged_files import mangled
from tests.policies.kueue_support import site_yaml
from tests.support import replay, starts

GPU = "nvidia.com/gpu"


def stamp(seconds):
    return f"{datetime(2026, 9, 1, tzinfo=UTC) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def container(requests=None, **more):
    return {"name": "main", "resources": {"requests": requests or {GPU: "8"}}} | more


def pod_set(count=1, requests=None, name="main", **pod):
    template = {"spec": {"containers": [container(requests)]} | pod}
    return {"name": name, "count": count, "template": template}


def workload(name, created=0, admitted=60, finished=600, pods=None, spec=(), status=(), **false):
    """`false` has the conditions that no longer hold, with the time of each."""
    true = {"Admitted": admitted, "Finished": finished}
    conditions = [
        {"type": kind, "status": state, "lastTransitionTime": stamp(time)}
        for state, times in (("True", true), ("False", false))
        for kind, time in times.items()
        if time is not None
    ]
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"name": name, "namespace": "lab", "creationTimestamp": stamp(created)},
        "spec": {"queueName": "main", "podSets": pods or [pod_set()]} | dict(spec),
        "status": {"conditions": conditions} | dict(status),
    }


def listing(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


@pytest.fixture
def read(write):
    def read(*exports):
        texts = (one if isinstance(one, str) else json.dumps(listing(*one)) for one in exports)
        return read_trace([write(f"w{n}", text) for n, text in enumerate(texts)], TraceOptions())

    return read


def table(trace, *columns):
    return trace.jobs[list(columns)].to_numpy().tolist()


def noted(trace, words):
    return sum(count for what, count in trace.source.noted.items() if words in what)


def test_a_workload_gives_its_times_sizes_queue_and_priority(read):
    pods = [
        pod_set(1, {"cpu": "2", "memory": "4Gi"}, "head"),
        pod_set(
            4,
            {GPU: "2", "cpu": "7500m", "memory": "1536Mi", "rdma/hca": 1},
            nodeSelector={"nvidia.com/gpu.product": "H100"},
        ),
    ]
    spec = {"priority": -5, "priorityClassRef": {"name": "low"}, "maximumExecutionTimeSeconds": 900}
    trace = read([workload("a", pods=pods, spec=spec)])
    assert trace.jobs.iloc[0].dropna().to_dict() == {
        "job_id": "lab/a",
        "account": "lab/main",
        "priority": -5,
        "qos": "low",
        "submit": 0,
        "start": 60,
        "duration": 540,
        "time_limit": 900,
        "gpus": 8,
        "gpus_per_worker": 2,
        "gpu_type": "H100",
        "cpus": 32,
        "memory_gb": 10,
    }
    assert (trace.source.format, trace.source.ignored_columns) == ("kueue", ("rdma/hca",))
    assert trace.source.noted == {}


def test_every_form_of_export_says_the_same(read):
    items = [workload("007"), workload("b", 5, 70, 90)]
    bare = [{key: one[key] for key in ("metadata", "spec", "status")} for one in items]
    forms = [
        json.dumps(items),
        "\n".join(map(json.dumps, items)),
        "".join(json.dumps(listing(one), indent=4) for one in items),
        json.dumps({"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "WorkloadList", "items": bare}),
        yaml.safe_dump(listing(*items)),
        yaml.safe_dump_all(items).replace("'", "").replace("v1beta2", "v1beta1") + "---\n",
    ]
    expected = read(items).jobs
    assert expected.job_id.tolist() == ["lab/007", "lab/b"]
    assert [read(form).jobs.equals(expected) for form in forms] == [True] * len(forms)


def test_yaml_anchors_are_followed(read):
    first = yaml.safe_dump([workload("a")]).replace("- apiVersion", "- &first\n  apiVersion")
    second = f"- <<: *first\n  metadata: {{name: b, creationTimestamp: {stamp(9)}}}"
    assert table(read(first + second), "job_id", "submit") == [["lab/a", 0], ["default/b", 9]]


def test_a_pod_is_counted_as_kubernetes_counts_it(read):
    pod = {
        "initContainers": [
            container({"cpu": "1", "memory": "1Gi"}, restartPolicy="Always"),
            container({"cpu": "1", "memory": "9Gi"}),
        ],
        "containers": [
            {"resources": {"limits": {GPU: 1, "cpu": 16}, "requests": {"cpu": 4}}},
            container({"cpu": "100m", "memory": "2Gi"}),
        ],
        "overhead": {"memory": "512Mi"},
    }
    trace = read([workload("a", pods=[pod_set(2, **pod)])])
    assert table(trace, "gpus", "cpus", "memory_gb") == [[2, 11, 21]]
    assert noted(trace, "fraction of a CPU") == 1


def test_pending_running_and_evicted_workloads_are_counted(read):
    old, new = "accumulatedPastExexcutionTimeSeconds", "accumulatedPastExecutionTimeSeconds"
    trace = read(
        [
            workload("running", 0, 100, None),
            workload("again", 1, 500, 1000, status={old: 200}, Evicted=500),
            workload("waiting", 2, None, None, status={new: 50}, Admitted=300, Evicted=290),
            workload("released", 3, None, 400, status={new: 390}, Admitted=400),
            workload("pending", 4, None, None, QuotaReserved=4),
            workload("cancelled", 5, None, 20),
            workload("lost", 6, None, None, Admitted=30, Evicted=30),
            workload("backwards", 7, 90, 80),
        ]
    )
    assert table(trace, "start", "duration") == [[100, 900], [300, 700], [250, 50], [10, 390]]
    assert sorted(trace.source.skipped.items()) == [
        ("that never started", 2),
        ("whose attempts have no usable times", 2),
    ]
    assert [noted(trace, words) for words in ("still run", "evicted", "not started")] == [1, 2, 1]


def test_what_a_replay_leaves_out_is_counted(read):
    partly = {"admission": {"podSetAssignments": [{"name": "main", "count": 2}]}}
    trace = read(
        [
            workload("uneven", pods=[pod_set(1, {GPU: 6}, "chief"), pod_set(2, {GPU: 4})]),
            workload("partly", pods=[pod_set(5) | {"minCount": 1}], status=partly),
            workload("zoned", pods=[pod_set(nodeSelector={"zone": "a"})]),
            workload("slice", pods=[pod_set(1, {"nvidia.com/mig-1g.5gb": 1, "cpu": 1})]),
            workload("cpus", pods=[pod_set(1, {"cpu": 3})]),
            workload("foreign") | {"apiVersion": "scheduling.k8s.io/v1alpha1"},
            {"apiVersion": "v1", "kind": "Pod"},
        ]
    )
    assert table(trace, "gpus", "gpus_per_worker") == [[14, 2], [16, 8], [8, 8]]
    assert trace.cpu_jobs.job_id.tolist() == ["lab/cpus"]
    assert sorted(trace.source.skipped.values()) == [1, 1]
    words = ("differ in GPUs", "fewer pods", "node selector", "Workload of scheduling.k8s.io, Pod")
    assert [noted(trace, one) for one in words] == [1, 1, 1, 2]


@pytest.mark.parametrize("joined", [True, False], ids=["one file", "two files"])
def test_overlapping_exports_count_a_workload_once(read, joined):
    monday = [workload("a", 0, 60, None), workload("b", 70, None, None), workload("c", 1, 2, 80)]
    tuesday = [workload("a"), workload("b", 70, 600, 700), workload("c", 800, 800, 810)]
    trace = read(tuesday + monday) if joined else read(tuesday, monday)
    expected = [["lab/a", 540], ["lab/c", 78], ["lab/b", 100], ["lab/c#2", 10]]
    assert table(trace, "job_id", "duration") == expected
    assert [noted(trace, words) for words in ("counted once", "#2", "still running")] == [2, 1, 0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"8"', '"8 GPUs"', "entry 1: nvidia.com/gpu '8 GPUs' is not a quantity"),
        ('"8"', '"500m"', "entry 1: a pod asks for 0.5 GPUs"),
        ('"count": 1', '"count": 1.5', "entry 1: count '1.5' is not a whole number"),
        ("creationTimestamp", "created", "entry 1: creationTimestamp has no value"),
        ("00:10:00Z", "soon", "entry 1: Finished"),
        ("podSets", "pods", "entry 1: podSets is missing"),
        ('{"queueName"', '[], "x": {"queueName"', "entry 1: spec must be a mapping"),
        ("v1beta2", "v1alpha2", "entry 1: Workload v1alpha2 is not supported"),
        ('"Workload"', '"workload"', "entry 1: kind 'workload' has podSets. Did you mean Workload"),
        ('"List"}', '"List"', "line 1: not valid JSON. It is cut short"),
    ],
)
def test_a_fault_is_named(read, old, new, message):
    with pytest.raises(sim.InputError, match=message):
        read(json.dumps(listing(workload("a"))).replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (yaml.safe_dump(listing(workload("a"))) * 2, "apiVersion appears twice .* Put --- between"),
        (yaml.safe_dump(workload("a")).replace("kind: ", "kind:\u00a0"), "line 2: .* no-break"),
        (site_yaml([{"name": "one"}]), "holds no Workload .* It has ClusterQueue"),
    ],
    ids=["joined", "no-break space", "manifests"],
)
def test_a_fault_in_yaml_is_named(read, text, message):
    with pytest.raises(sim.InputError, match=message):
        read(text)


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_a_mangled_export_gives_jobs_or_a_clear_error(read, dump):
    text, refused = dump(listing(workload("a"), workload("b", 5, 70, None))), 0
    for seed in range(40):
        try:
            assert (read(mangled(text, random.Random(seed))).jobs.duration >= 0).all()
        except sim.InputError:
            refused += 1
    assert 0 < refused < 40


def test_workloads_replay_in_the_cluster_queue_of_their_local_queue(write):
    local = "kind: LocalQueue\nmetadata: {name: main, namespace: lab}\nspec: {clusterQueue: one}"
    site = write("site.yaml", f"{site_yaml([{'name': 'one', 'nominalQuota': 8}])}---\n{local}")
    trace = write("w.json", json.dumps(listing(workload("a"), workload("b", 5))))
    policy = {"name": "kueue", "manifests": site}
    assert starts(replay(trace, policy, 2)) == {"lab/a": 0, "lab/b": 540}
