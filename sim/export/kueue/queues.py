"""Makes cohorts and queues for the cell's accounts, where the site has no manifests."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sim.export.caps import GPUS, Caps, Partitions
from sim.export.kueue import objects
from sim.export.kueue.names import kubernetes_names
from sim.export.kueue.objects import Manifest
from sim.export.kueue.options import ISOLATED, ONE_QUEUE, OWN, POOLED
from sim.model.accounts import ROOT, Accounts, lineage
from sim.model.cohorts import CPU, MEMORY, Member, Quota
from sim.policies.kueue.sources import from_accounts
from sim.scenario.build import Scenario
from sim.sites.kueue.manifests import ACCOUNT_ANNOTATION

RESOURCE, _FLAVOR = "nvidia.com/gpu", "gpu"
_AMPLE = {CPU: 1_000_000, MEMORY: "1Pi"}
"""Kueue holds a job that asks for a resource without a quota, so these get ample ones."""
_LARGEST_WEIGHT = 1000


class Queues:
    """Cohorts and ClusterQueues, named by the paths of their accounts."""

    def __init__(self, scenario: Scenario, shape: str) -> None:
        self._scenario, self._used = scenario, set(scenario.jobs.account)
        self._cohorts: dict[str, Member] = {}
        self._queues: dict[str, Member] = {}
        self.omitted: list[str] = []
        # Slurm's own root user is no team.
        self._accounts = Accounts(
            one
            for one in scenario.accounts
            if one.weight
            or not one.uses_parent
            or scenario.accounts.children(one.path)
            or one.path in self._used
        )
        if shape == ONE_QUEUE:
            self._queues[ROOT] = _member(ROOT, scenario.cluster.gpus)
        elif shape == ISOLATED:
            self._isolate()
        else:
            self._follow_accounts(shape)

    def _isolate(self) -> None:
        """Accounts that own nothing get a queue that admits nothing."""
        quotas = Partitions().quotas(self._scenario)
        owned = Accounts(replace(one, quota=quotas.get(one.path)) for one in self._accounts)
        self._queues = {path: _member(path, gpus) for path, gpus in owned.own_quotas().items()}
        if any(self._queue_of(path) not in self._queues for path in self._used):
            self._queues[ROOT] = _member(ROOT, 0)

    def _follow_accounts(self, shape: str) -> None:
        accounts, gpus = self._accounts, self._scenario.cluster.gpus
        if shape != OWN:  # the cell's policy ignores these
            accounts = Accounts(
                replace(one, quota=None, borrowing_limit=None, lending_limit=None)
                for one in accounts
            )
        layout = from_accounts(accounts, self._used, gpus).layout
        self._cohorts = {one.name: one for one in layout.cohorts}
        self._queues = {one.name: one for one, _ in layout.queues}
        if ROOT not in self._cohorts:  # limits and pooling need a cohort above
            for members in (self._cohorts, self._queues):
                members |= {k: replace(v, cohort=ROOT) for k, v in members.items() if not v.cohort}
            self._cohorts = {ROOT: Member(ROOT), **self._cohorts}
        if shape == POOLED:
            self._queues = {name: _with(one, nominal=0) for name, one in self._queues.items()}
            self._cohorts[ROOT] = _member(ROOT, gpus)

    def cap(self, caps: Caps) -> None:
        """A cap on GPUs is a nominal quota plus a borrowing limit."""
        capped = {path: own[GPUS] for path, own in caps.accounts.items() if GPUS in own}
        for path in sorted(capped, key=len, reverse=True):
            members = self._cohorts if path in self._cohorts else self._queues
            below = [one for one in self._members() if one.name and path in lineage(one.name)]
            if path not in members or (len(below) > 1 and not self._cohorts):
                self.omitted.append(f"the cap on the GPUs of {path}, which has no queue of its own")
                continue
            self._shrink(below, capped[path])
            if members[path].cohort is not None:
                owned = sum(_nominal(one) for one in self._members() if path in lineage(one.name))
                limits = (capped[path] - owned, members[path].quotas[0].borrowing_limit)
                most = min(limit for limit in limits if limit is not None)
                members[path] = _with(members[path], borrowing_limit=most)

    def _shrink(self, below: list[Member], most: int) -> None:
        """Lower these quotas in proportion, to within the cap. The root gets the rest."""
        if (owned := sum(map(_nominal, below))) <= most:
            return
        for one in below:
            kept = _nominal(one) * most // owned
            members = self._queues if self._queues.get(one.name) is one else self._cohorts
            members[one.name] = _with(one, nominal=kept)
            if root := self._cohorts.get(ROOT):
                self._cohorts[ROOT] = _member(ROOT, _nominal(root) + _nominal(one) - kept)

    def _members(self) -> list[Member]:
        return [*self._cohorts.values(), *self._queues.values()]

    def _queue_of(self, path: str) -> str:
        return next((own for own in reversed(lineage(path)) if own in self._queues), ROOT)

    def manifests(self, namespace: str) -> Iterator[Manifest]:
        names = kubernetes_names([ROOT, *(one.path for one in self._accounts)])
        yield objects.new("ResourceFlavor", _FLAVOR)
        for one in self._cohorts.values():
            spec = self._spec(one, "parentName", names, {})
            yield objects.new("Cohort", names[one.name], _annotated(one.name), spec=spec)
        for one in self._queues.values():
            spec = {"namespaceSelector": {}} | self._spec(one, "cohortName", names, _AMPLE)
            yield objects.new("ClusterQueue", names[one.name], _annotated(one.name), spec=spec)
        for path in (one.path for one in self._accounts):
            queue = self._queue_of(path)
            if queue in self._queues and (path in self._used or not self._accounts.children(path)):
                metadata = {"namespace": namespace, **_annotated(path)}
                spec = {"clusterQueue": names[queue]}
                yield objects.new("LocalQueue", names[path], metadata, spec=spec)

    def _spec(
        self, member: Member, parent_key: str, names: Mapping[str, str], others: Mapping[str, Any]
    ) -> Manifest:
        spec: Manifest = {}
        if member.cohort is not None:
            largest = max(one.weight for one in self._members() if one.cohort == member.cohort)
            scale = 1 if 1 <= largest <= _LARGEST_WEIGHT else _LARGEST_WEIGHT / (largest or 1)
            spec = {
                parent_key: names[member.cohort],
                "fairSharing": weighted(member.weight * scale),
            }
        for _, _, nominal, borrowing, lending, _ in member.quotas:
            if lending is not None and others:  # a ClusterQueue may not offer more than it owns
                lending = min(lending, nominal)
            amounts = {
                "nominalQuota": nominal,
                "borrowingLimit": borrowing,
                "lendingLimit": lending,
            }
            stated = {key: int(amount) for key, amount in amounts.items() if amount is not None}
            resources = [{"name": name, "nominalQuota": ample} for name, ample in others.items()]
            flavor = {"name": _FLAVOR, "resources": [{"name": RESOURCE, **stated}, *resources]}
            if others or stated != {"nominalQuota": 0}:
                group = {"coveredResources": [RESOURCE, *others], "flavors": [flavor]}
                spec["resourceGroups"] = [group]
        return spec


def weighted(weight: float) -> dict[str, Any]:
    """A quantity that is not whole is text, and Kueue refuses one that is nearly 0."""
    if weight == int(weight):
        return {"weight": int(weight)}
    return {"weight": f"{max(weight, 1e-6):.6f}".rstrip("0").rstrip(".")}


def _member(path: str, gpus: float) -> Member:
    return Member(path, None, (Quota(_FLAVOR, RESOURCE, gpus),))


def _nominal(member: Member) -> float:
    return sum(quota.nominal for quota in member.quotas)


def _with(member: Member, **amounts: Any) -> Member:
    return replace(member, quotas=(member.quotas[0]._replace(**amounts),))


def _annotated(path: str) -> dict[str, Any]:
    return {"annotations": {ACCOUNT_ANNOTATION: path}} if path else {}
