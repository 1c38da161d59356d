"""Reads the spec of a ClusterQueue or a Cohort."""

from collections.abc import Iterator
from functools import partial

from sim.model import keys
from sim.model.cohorts import (
    BORROWING_FIRST,
    CHOICES,
    CPU,
    MAY_STOP,
    MEMORY,
    PREEMPTION_FIRST,
    TRY_NEXT,
    Member,
    QueueRules,
    Quota,
    is_gpu,
    summable,
)
from sim.sites.kueue.kubernetes import Field
from sim.sites.kueue.settings import Settings, Subject

_PARENT_KEYS = {"ClusterQueue": ("cohortName", "cohort"), "Cohort": ("parentName", "parent")}
_QUEUE_KEYS = (
    *("queueingStrategy", "preemption", "flavorFungibility"),
    *("namespaceSelector", "admissionScope"),
)
_AMOUNTS = ("nominalQuota", "borrowingLimit", "lendingLimit")


class Spec:
    """The spec of one object. What it does not read is left out in `settings`."""

    def __init__(self, subject: Subject, spec: Field, settings: Settings) -> None:
        self._kind, self._name = subject
        self._spec = spec
        self._read_only = partial(settings.read_only, subject)
        self._leave_out = partial(settings.leave_out, subject)
        self._watch = partial(settings.watch, subject)
        self._excluded = settings.excluded
        self.resources: dict[str, None] = {}
        """All that it has a quota for, whether or not they are modelled."""
        own = _QUEUE_KEYS if self._kind == "ClusterQueue" else ()
        self._read_only(spec, "resourceGroups", "fairSharing", *_PARENT_KEYS[self._kind], *own)
        new, old = (spec[key] for key in _PARENT_KEYS[self._kind])
        self._parent = new.reference() or old.reference() or None

    def member(self) -> Member:
        weight = self._read_only(self._spec["fairSharing"], "weight")["weight"]
        quotas = tuple(self._quotas())
        return Member(self._name, self._parent, quotas, float(weight.quantity()) if weight else 1)

    def rules(self) -> QueueRules:
        spec = self._spec
        self._read_only(spec["admissionScope"])
        if not spec["namespaceSelector"]:
            self._leave_out("the lack of a namespaceSelector (Kueue then admits nothing)")
            self._watch("namespaceSelector", "absent, so that Kueue admits nothing")
        self._read_only(spec["namespaceSelector"])
        kinds = ("withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort")
        preemption = self._read_only(spec["preemption"], *kinds)
        borrowing = self._read_only(preemption[kinds[2]], "policy", "maxPriorityThreshold")
        threshold = borrowing["maxPriorityThreshold"]
        where = f"{threshold.where}: {threshold.name}"
        search = spec["flavorFungibility"]
        self._read_only(search, "whenCanBorrow", "whenCanPreempt", "preference")
        can_borrow = search["whenCanBorrow"].choice((MAY_STOP, TRY_NEXT, "Borrow"))
        can_preempt = search["whenCanPreempt"].choice((TRY_NEXT, MAY_STOP, "Preempt"))
        rules = QueueRules(
            spec["queueingStrategy"].choice(CHOICES["queueing_strategy"]),
            preemption["withinClusterQueue"].choice(CHOICES["within_cluster_queue"]),
            preemption["reclaimWithinCohort"].choice(CHOICES["reclaim_within_cohort"]),
            borrowing["policy"].choice(CHOICES["borrow_within_cohort"]),
            keys.optional_integer(where, threshold.text() or None, -(2**31)),
            TRY_NEXT if can_borrow == TRY_NEXT else MAY_STOP,
            TRY_NEXT if can_preempt == TRY_NEXT else MAY_STOP,
            search["preference"].choice((BORROWING_FIRST, PREEMPTION_FIRST)),
        )
        if rules.contradictory:
            borrowing.stop("borrowWithinCohort needs a reclaimWithinCohort other than Never.")
        return rules

    def _quotas(self) -> Iterator[Quota]:
        seen: set[tuple[str, str]] = set()
        group_of: dict[str, int] = {}
        for number, flavor, resource in self._listed():
            name = resource["name"].required()
            self.resources[name] = None
            if (flavor, name) in seen:
                resource.stop(f"{name} appears twice in flavor {flavor}.")
            seen.add((flavor, name))
            if not is_gpu(name) and name.startswith(self._excluded):
                continue
            if not is_gpu(name) and name not in (CPU, MEMORY):
                self._leave_out(f"the quota of {name}")
                self._watch("resourceGroups", f"{flavor}: {resource.flat()}")
                continue
            if name.startswith(self._excluded):
                self._leave_out(f"the exclusion of {name} from quotas")
            if not is_gpu(name) and group_of.setdefault(name, number) != number:
                resource.stop(f"{name} appears in two resource groups.")
            nominal, *limits = (resource[key] for key in _AMOUNTS)
            if self._parent is None and (limit := limits[0] or limits[1]):
                parent_key = _PARENT_KEYS[self._kind][0]
                limit.stop(f"{self._kind} {self._name} has a {limit.name}, but no {parent_key}.")
            borrowing, lending = (_amount(limit, name) if limit else None for limit in limits)
            yield Quota(flavor, name, _amount(nominal, name), borrowing, lending, number)

    def _listed(self) -> Iterator[tuple[int, str, Field]]:
        """Each resource's entry, with the number of its group and the name of its flavor."""
        for number, group in enumerate(self._spec["resourceGroups"].items()):
            for flavor in self._read_only(group, "coveredResources", "flavors")["flavors"].items():
                for resource in self._read_only(flavor, "name", "resources")["resources"].items():
                    self._read_only(resource, "name", *_AMOUNTS)
                    yield number, flavor["name"].required(), resource


def _amount(field: Field, resource: str) -> float:
    """In GPUs, CPUs or MiB."""
    amount = field.quantity()
    if resource == MEMORY:
        return amount // 2**20
    if amount.denominator == 1:
        return int(amount)
    if resource != CPU:
        field.stop(f"{field.name}: {field.text()} is not a whole number of GPUs.")
    return summable(float(amount))
