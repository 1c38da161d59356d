"""What the pods of a Workload ask for, counted as Kubernetes counts it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

from sim.model.cohorts import CPU, MEMORY, is_gpu
from sim.traces.readers.kueue.objects import Value

Requests = dict[str, Fraction]

_TYPE_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "amd.com/gpu.product-name",
)
_ACCELERATOR = re.compile(r"/.*(gpu|mig-|tpu|neuron|gaudi)")


class Pods:
    """The totals over a Workload's pod sets, with the counts that were admitted."""

    def __init__(self, workload: Value) -> None:
        self._totals: Requests = defaultdict(Fraction)
        self._sizes: set[int] = set()
        """The GPUs of each kind of pod that has any."""
        self._types: set[str] = set()
        self._constrained = self._partial = self._claims = False
        assigned = workload["status"]["admission"]["podSetAssignments"].items()
        admitted = {one["name"].text(): one["count"].count() for one in assigned if one["count"]}
        pod_sets = workload["spec"]["podSets"].items() or workload.stop("podSets is missing.")
        for pod_set in pod_sets:
            asked = pod_set["count"].count() if pod_set["count"].text() else 1
            count = admitted.get(pod_set["name"].text(), asked) if pod_set["minCount"] else asked
            self._partial |= count < asked
            if count:
                self._add(pod_set, count)
        self.gpus = int(sum(amount for name, amount in self._totals.items() if is_gpu(name)))
        self.gpus_per_worker = math.gcd(*self._sizes)
        self.gpu_type = ",".join(sorted(self._types))
        self.cpus = math.ceil(self._totals[CPU])
        self.memory_gb = float(self._totals[MEMORY] / 2**30)
        others = (name for name, amount in self._totals.items() if amount and not is_gpu(name))
        self.other_resources = set(others) - {CPU, MEMORY}
        self.other_accelerators = self._claims or any(
            map(_ACCELERATOR.search, self.other_resources)
        )

    def remarks(self) -> Iterator[str]:
        """What a replay changes or leaves out, in words that follow "The trace has 3 rows"."""
        if len(self._sizes) > 1:
            yield "whose pods differ in GPUs, replayed as equal workers that divide each of them"
        if self._totals[CPU] % 1:
            yield "with a fraction of a CPU, which was rounded up"
        if self._partial:
            yield "admitted with fewer pods than they asked for, replayed at that size"
        if self._constrained:
            yield "with a node selector, node affinity or topology request that is not modelled"
        if self.other_accelerators:
            yield "with DRA claims or other accelerators beside their GPUs, which are left out"

    def _add(self, pod_set: Value, count: int) -> None:
        pod = pod_set["template"]["spec"]
        requests = _requests_of_pod(pod)
        for name, amount in requests.items():
            self._totals[name] += count * amount
        gpus = sum(amount for name, amount in requests.items() if is_gpu(name))
        if gpus % 1:
            pod.stop(f"a pod asks for {float(gpus):g} GPUs, which is not a whole number.")
        self._claims |= bool(pod["resourceClaims"])
        self._constrained |= any(
            pod_set["topologyRequest"][key] for key in ("required", "preferred")
        )
        if gpus:
            self._sizes.add(int(gpus))
        for label, values in _required_labels(pod):
            if label in _TYPE_LABELS and gpus:
                self._types.update(values)
            else:
                self._constrained = True


def _requests_of_pod(pod: Value) -> Requests:
    """Containers and sidecars add up. An init container runs beside only the earlier sidecars."""
    steady: Requests = defaultdict(Fraction)
    peak: Requests = defaultdict(Fraction)
    for container in pod["initContainers"].items():
        for name, amount in _requests(container).items():
            peak[name] = max(peak[name], steady[name] + amount)
            if container["restartPolicy"].text() == "Always":
                steady[name] += amount
    for container in pod["containers"].items() or pod.stop("a pod has no containers."):
        for name, amount in _requests(container).items():
            steady[name] += amount
    requests = {name: max(amount, peak[name]) for name, amount in steady.items()} | _requests(pod)
    for overhead in pod["overhead"].fields():
        requests[overhead.name] = requests.get(overhead.name, 0) + overhead.quantity()
    return requests


def _requests(owner: Value) -> Requests:
    """A limit stands in for a request that is not given."""
    resources = owner["resources"]
    given = (*resources["limits"].fields(), *resources["requests"].fields())
    return {one.name: one.quantity() for one in given}


def _required_labels(pod: Value) -> Iterator[tuple[str, list[str]]]:
    """Each label that its node must have, with the values. Any other condition has no label."""
    for selector in pod["nodeSelector"].fields():
        yield selector.name, [selector.text()]
    affinity = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    terms = affinity["nodeSelectorTerms"].items()
    for term in terms:
        for rule in (*term["matchExpressions"].items(), *term["matchFields"].items()):
            plain = len(terms) == 1 and rule["operator"].text() == "In"
            yield rule["key"].text() * plain, [value.text() for value in rule["values"].items()]
