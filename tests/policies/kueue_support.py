"""Kueue manifests from short descriptions, which use Kueue's names without the nesting."""

import yaml

API = "kueue.x-k8s.io/v1beta2"


def _picked(values, *keys):
    return {key: values[key] for key in keys if key in values}


def _manifest(kind, values, spec, prefix):
    amounts = _picked(values, "nominalQuota", "borrowingLimit", "lendingLimit")
    gpus = {"name": "nvidia.com/gpu", "nominalQuota": 0} | amounts
    spec["resourceGroups"] = [{"flavors": [{"name": "default", "resources": [gpus]}]}]
    spec["fairSharing"] = _picked(values, "weight")
    for short, key in (("cohort", "cohortName"), ("parent", "parentName")):
        if short in values:
            spec[key] = prefix + values[short]
    name = prefix + values["name"]
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def as_manifests(queues, cohorts=(), prefix=""):
    documents = [_manifest("Cohort", cohort, {}, prefix) for cohort in cohorts]
    for queue in queues:
        borrowing = {"policy": queue.get("borrowWithinCohort", "Never")}
        preemption = _picked(queue, "withinClusterQueue", "reclaimWithinCohort")
        preemption["borrowWithinCohort"] = borrowing | _picked(queue, "maxPriorityThreshold")
        spec = _picked(queue, "queueingStrategy") | {"preemption": preemption}
        documents.append(_manifest("ClusterQueue", queue, spec, prefix))
    return documents


def site_yaml(queues, cohorts=()):
    return yaml.safe_dump_all(as_manifests(queues, cohorts))


def cluster_queue(name, *groups, **spec):
    """Each group has, by flavor, its GPUs or its quotas of `gpu`, `cpu` and `memory`."""

    def flavor(name, quotas):
        resources = [
            {"name": resource.replace("gpu", "nvidia.com/gpu"), "nominalQuota": amount}
            for resource, amount in (
                quotas if isinstance(quotas, dict) else {"gpu": quotas}
            ).items()
        ]
        return {"name": name, "resources": resources}

    listed = [{"flavors": [flavor(*one) for one in group.items()]} for group in groups]
    spec = {"cohortName": "lab", "namespaceSelector": {}, "resourceGroups": listed} | spec
    return {"apiVersion": API, "kind": "ClusterQueue", "metadata": {"name": name}, "spec": spec}
