"""Reads a site's ClusterQueues, Cohorts, LocalQueues and Kueue Configuration."""

from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path

from sim.model import keys
from sim.model.accounts import MAX_DEPTH
from sim.model.cohorts import CHOICES, STRATEGY_LISTS, Layout, QueueRules, Quota
from sim.model.errors import InputError, some_of, suggest
from sim.sites.kueue.kubernetes import Field, objects_in

_KINDS = ("ClusterQueue", "Cohort", "LocalQueue", "Configuration")
_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
_PARENT_KEYS = {"ClusterQueue": ("cohortName", "cohort"), "Cohort": ("parentName", "parent")}
_READ = {
    "ClusterQueue": ("resourceGroups", "fairSharing", "queueingStrategy", "preemption"),
    "Cohort": ("resourceGroups", "fairSharing"),
}
_SETTINGS_THAT_MATTER = ("admissionFairSharing", "waitForPodsReady", "featureGates", "resources")
_EMBEDDED_CONFIGURATION = "controller_manager_config.yaml"


class Manifests:
    """A site's Kueue objects. GPU quota is summed over flavors; `notes` lists what is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.layout = Layout([], [])
        self.strategies: tuple[str, ...] | None = None
        """Fair sharing's preemption strategies: empty if it is off, None with no Configuration."""
        self._seen: dict[tuple[str, str], Field] = {}
        self._local: dict[tuple[str, str], Field] = {}
        self._flavors: dict[str, None] = {}
        self._ignored: dict[str, dict[str, None]] = defaultdict(dict)
        for kind, item in objects_in(path):
            self._read(kind, item)
        if not self.layout.queues:
            raise InputError(f"{path} holds no ClusterQueue.")
        if not self._flavors:
            found = some_of(self._ignored["quotas of other resources"]) or "none"
            raise InputError(
                f"{path} has no quota for a resource like nvidia.com/gpu. Its resources: {found}."
            )
        if len(self._flavors) > 1:
            self._ignored["separate flavors, whose GPU quotas are added up"] = self._flavors
        self._link_cohorts()
        self._names = self._index()
        del self._seen, self._local  # they hold the parsed files, which are slow to copy
        self.notes = [
            f"In the manifests but not modelled: {what} ({some_of(names, 20)})."
            for what, names in self._ignored.items()
        ]

    def queue_named(self, account: str) -> str | None:
        """Return the ClusterQueue that an account stands for, if any.

        The account is a LocalQueue's `namespace/name`; or else its last part is the name of a
        ClusterQueue, of a LocalQueue or of a namespace, tried in that order.
        """
        last = account.rpartition("/")[2]
        for index, name in zip(self._names, (account, last, last, last), strict=True):
            if len(found := index.get(name, {})) > 1:
                raise InputError(
                    f"In {self.path}, account {account} could mean any of the ClusterQueues "
                    f"{some_of(found)}. Write it in the trace as a LocalQueue's namespace/name."
                )
            if found:
                return next(iter(found))
        return None

    def _read(self, kind: str, item: Field) -> None:
        if kind == "ConfigMap" and (text := item["data"][_EMBEDDED_CONFIGURATION]):
            for document in text.embedded():
                self._read(document["kind"].required(), document)
            return
        if kind not in _KINDS:
            if get_close_matches(kind.lower(), map(str.lower, _KINDS), cutoff=0.9):
                item["kind"].choice(_KINDS)
            self._ignored["other kinds of object"][kind] = None
            return
        version = item["apiVersion"].text().rpartition("/")[2] or _VERSIONS[0]
        if version not in _VERSIONS[: 3 if kind == "Cohort" else 2]:
            item["apiVersion"].stop(f"{kind} {version} is not supported. Use v1beta1 or v1beta2.")
        if kind == "Configuration":
            self._check_unique(kind, "of Kueue", item)
            self._configuration(item, version)
            return
        item.only("apiVersion", "kind", "metadata", "spec", "status")
        name, spec = item["metadata"]["name"].required(), item["spec"]
        if kind == "LocalQueue":
            namespace = item["metadata"]["namespace"].text() or "default"
            self._check_unique(kind, f"{namespace}/{name}", item)
            self._local[namespace, name] = spec["clusterQueue"]
            self._note_others(kind, spec, "clusterQueue")
            return
        self._check_unique(kind, name, item)
        self._note_others(kind, spec, *_READ[kind], *_PARENT_KEYS[kind])
        if kind == "Cohort":
            self.layout.cohorts.append(self._quota(kind, name, spec))
        else:
            self.layout.queues.append((self._quota(kind, name, spec), _rules(spec)))

    def _check_unique(self, kind: str, name: str, item: Field) -> None:
        if first := self._seen.get((kind, name)):
            item.stop(f"{kind} {name} appears twice. It is also in {first.where}.")
        self._seen[kind, name] = item

    def _note_others(self, kind: str, spec: Field, *read: str) -> None:
        """Kueue gains fields, so an unknown one is an error only if it looks like a typo."""
        for field in spec.others(*read):
            if get_close_matches(field.name.lower(), map(str.lower, read), cutoff=0.8):
                field.stop(f"unknown key {field.name} in spec. {suggest(field.name, read)}")
            if field.name != "stopPolicy" or field.text() != "None":
                self._ignored[f"fields of a {kind}"][field.name] = None

    def _configuration(self, item: Field, version: str) -> None:
        fair = item["fairSharing"].only("enable", "preemptionStrategies")
        on = bool(fair) and version != "v1beta1"
        if fair["enable"]:
            on = fair["enable"].choice(("true", "false", "True", "False")).lower() == "true"
        listed, both = fair["preemptionStrategies"], STRATEGY_LISTS[0]
        chosen = tuple(entry.choice(both) for entry in listed.items()) or both
        if chosen not in STRATEGY_LISTS:
            listed.stop(f"list {' or '.join(both)}, or both in that order.")
        self.strategies = chosen if on else ()
        for key in _SETTINGS_THAT_MATTER:
            if item[key]:
                self._ignored["settings of the Configuration"][key] = None

    def _quota(self, kind: str, name: str, spec: Field) -> Quota:
        new, old = (spec[key] for key in _PARENT_KEYS[kind])
        parent = new.reference() or old.reference() or None
        nominal, borrowing, lending = [], [], []
        for resource in self._gpu_resources(spec):
            nominal.append(_gpus(resource["nominalQuota"]))
            may_borrow, may_lend = resource["borrowingLimit"], resource["lendingLimit"]
            if parent is None and (limit := may_borrow or may_lend):
                limit.stop(f"{kind} {name} has a {limit.name}, but no {_PARENT_KEYS[kind][0]}.")
            borrowing.append(_gpus(may_borrow) if may_borrow else None)
            all_of_it = nominal[-1] if kind == "ClusterQueue" else None
            lending.append(_gpus(may_lend) if may_lend else all_of_it)
        if not nominal and kind == "ClusterQueue":
            borrowing = [0]  # a queue cannot borrow a resource that it does not list
        weight = spec["fairSharing"].only("weight")["weight"]
        limits = (_added_up(borrowing), _added_up(lending))
        return Quota(name, parent, sum(nominal), *limits, float(weight.quantity()) if weight else 1)

    def _gpu_resources(self, spec: Field) -> list[Field]:
        found: dict[tuple[str, str], Field] = {}
        for group in spec["resourceGroups"].items():
            for flavor in group.only("coveredResources", "flavors")["flavors"].items():
                for resource in flavor.only("name", "resources")["resources"].items():
                    resource.only("name", "nominalQuota", "borrowingLimit", "lendingLimit")
                    name, flavor_name = resource["name"].required(), flavor["name"].required()
                    if name.rpartition("/")[2].lower() != "gpu":
                        self._ignored["quotas of other resources"][name] = None
                    elif found.setdefault((flavor_name, name), resource) is not resource:
                        resource.stop(f"{name} appears twice in flavor {flavor_name}.")
                    else:
                        self._flavors[flavor_name] = None
        return list(found.values())

    def _link_cohorts(self) -> None:
        """Add the cohorts that are only named as parents, and refuse cycles."""
        parents = {quota.name: quota.cohort for quota in self.layout.cohorts}
        for quota in [*self.layout.cohorts, *(quota for quota, _ in self.layout.queues)]:
            if quota.cohort is not None and quota.cohort not in parents:
                parents[quota.cohort] = None
                self.layout.cohorts.append(Quota(quota.cohort))
        for name in parents:
            chain = [name]
            while (above := parents[chain[-1]]) is not None:
                if above in chain:
                    loop = " > ".join([*chain[chain.index(above) :], above])
                    self._seen["Cohort", above].stop(f"cohorts form a cycle: {loop}.")
                if len(chain) > MAX_DEPTH:
                    self._seen["Cohort", name].stop(f"cohorts are over {MAX_DEPTH} levels deep.")
                chain.append(above)

    def _index(self) -> list[dict[str, dict[str, None]]]:
        """Index the ClusterQueues by each kind of name that `queue_named` tries."""
        queues = {quota.name: {quota.name: None} for quota, _ in self.layout.queues}
        index: list[dict[str, dict[str, None]]] = [{}, queues, {}, {}]
        for (namespace, name), target in self._local.items():
            if (queue := target.required()) not in queues:
                target.stop(f"there is no ClusterQueue {queue}. {suggest(queue, queues)}")
            for at, key in ((0, f"{namespace}/{name}"), (2, name), (3, namespace)):
                index[at].setdefault(key, {})[queue] = None
        return index


def _rules(spec: Field) -> QueueRules:
    preemption = spec["preemption"]
    preemption.only("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort")
    borrowing = preemption["borrowWithinCohort"].only("policy", "maxPriorityThreshold")
    threshold = borrowing["maxPriorityThreshold"]
    text = threshold.text()
    rules = QueueRules(
        spec["queueingStrategy"].choice(CHOICES["queueing_strategy"]),
        preemption["withinClusterQueue"].choice(CHOICES["within_cluster_queue"]),
        preemption["reclaimWithinCohort"].choice(CHOICES["reclaim_within_cohort"]),
        borrowing["policy"].choice(CHOICES["borrow_within_cohort"]),
        keys.optional_integer(f"{threshold.where}: {threshold.name}", text or None, -(2**31)),
    )
    if rules.contradictory:
        borrowing.stop("borrowWithinCohort needs a reclaimWithinCohort other than Never.")
    return rules


def _gpus(field: Field) -> int:
    amount = field.quantity()
    if amount.denominator != 1:
        field.stop(f"{field.name}: {field.text()} is not a whole number of GPUs.")
    return int(amount)


def _added_up(limits: list[int | None]) -> int | None:
    """Sum the flavors' limits. If any flavor is unlimited, so is the sum."""
    return None if not limits or None in limits else sum(filter(None, limits))
