"""Divides the GPUs of a site's present queues anew, keeping their names, flavors and cohorts."""

from collections import defaultdict
from fractions import Fraction

from sim.export.caps import GPUS, Caps, Partitions
from sim.export.kueue.objects import Identity, Manifest, Objects, gpu_quotas, is_beta1
from sim.export.kueue.options import ISOLATED, ONE_QUEUE, OWN
from sim.export.kueue.queues import weighted
from sim.export.target import Translation
from sim.io.quantities import quantity
from sim.model.accounts import lineage
from sim.model.errors import some_of
from sim.policies.kueue.sources import apportioned, from_manifests
from sim.scenario.build import Scenario
from sim.sites.kueue.manifests import Manifests

_NEW_COHORT = "schedsim"


class Reshaping:
    """Edits `objects`, which are those that `manifests` was read from."""

    def __init__(
        self, objects: Objects, manifests: Manifests, scenario: Scenario, found: Translation
    ) -> None:
        self._objects, self._scenario, self._found = objects, scenario, found
        self._cohort_of = {one.name: one.cohort for one, _ in manifests.layout.queues}
        self._accounts: dict[str, list[str]] = defaultdict(list)
        """By ClusterQueue, the accounts whose jobs it gets."""
        routes = from_manifests(manifests, set(scenario.jobs.account)).queue_names
        for account, queue in routes.items():
            self._accounts[queue].append(account)

    def reshape(self, shape: str) -> None:
        if shape == OWN:
            return
        if idle := [name for name in self._cohort_of if name not in self._accounts]:
            self._found.notes.append(f"Queues without jobs keep their quotas: {some_of(idle)}.")
        if shape == ONE_QUEUE:
            self._found.omitted.append("one queue for all jobs: the site's queues stay, and lend")
        else:
            self._divide(self._shares(shape))
        for name in self._accounts:
            queue = self._queue(name)
            if shape != ISOLATED and self._cohort_of[name] is None:
                self._cohort_of[name] = next(filter(None, self._cohort_of.values()), _NEW_COHORT)
                queue["spec"]["cohort" if is_beta1(queue) else "cohortName"] = self._cohort_of[name]
            for _, quota in gpu_quotas(queue) if self._cohort_of[name] is not None else ():
                for limit in ("borrowingLimit", "lendingLimit"):
                    quota.pop(limit, None)
                    quota.update({limit: 0} if shape == ISOLATED else {})
        cohorts = {self._cohort_of[name] for name in self._accounts}
        if shape != ISOLATED and len(cohorts) > 1:
            self._found.omitted.append(
                "lending and weights between cohorts, which stay as they are"
            )

    def cap(self, caps: Caps) -> None:
        for path, most in ((path, own[GPUS]) for path, own in caps.accounts.items() if GPUS in own):
            inside = {
                name: [path in lineage(account) for account in accounts]
                for name, accounts in self._accounts.items()
            }
            names = [name for name, own in inside.items() if any(own)]
            quotas = [quota for name in names for _, quota in gpu_quotas(self._queue(name))]
            if len(quotas) != 1 or not all(inside[names[0]]):
                why = "which has no queue to itself with GPUs of one flavor"
                self._found.omitted.append(f"the cap on the GPUs of {path}, {why}")
                continue
            (quota,) = quotas
            _set(quota, "nominalQuota", nominal := min(most, _gpus(quota["nominalQuota"])))
            if "lendingLimit" in quota:
                _set(quota, "lendingLimit", min(nominal, _gpus(quota["lendingLimit"])))
            if self._cohort_of[names[0]] is not None:
                was = _gpus(quota.get("borrowingLimit", most))
                _set(quota, "borrowingLimit", min(was, most - nominal))

    def _shares(self, shape: str) -> dict[str, Fraction]:
        """By queue. An account that is below another with jobs takes its part out of that one's."""
        whole = self._scenario.accounts.shares()
        used = {account for own in self._accounts.values() for account in own}
        owner = {account: account for account in used}
        if shape == ISOLATED:
            whole = {k: Fraction(v) for k, v in Partitions().quotas(self._scenario).items()}
            owner = {a: next((p for p in lineage(a)[::-1] if p in whole), "") for a in used}
        own = {path: whole.get(path, Fraction(0)) for path in owner.values()}
        for path in list(own):
            if above := [other for other in lineage(path)[:-1] if other in own]:
                own[above[-1]] -= whole[path]
        sharing = list(owner.values())
        return {
            name: sum((own[owner[a]] / sharing.count(owner[a]) for a in accounts), Fraction(0))
            for name, accounts in self._accounts.items()
        }

    def _divide(self, shares: dict[str, Fraction]) -> None:
        """In each flavor, divide what these queues own now among them."""
        entries: dict[tuple[str, str], dict[str, Manifest]] = defaultdict(dict)
        for name, share in shares.items():
            queue = self._queue(name)
            weight = round(float(100 * share / (sum(shares.values()) or 1)), 4)
            queue["spec"]["fairSharing"] = weighted(weight)
            for flavor, quota in gpu_quotas(queue):
                entries[flavor, quota["name"]][name] = quota
        for quotas in entries.values():
            gpus = sum(_gpus(quota["nominalQuota"]) for quota in quotas.values())
            if total := sum(shares[name] for name in quotas):
                due = {name: gpus * shares[name] / total for name in quotas}
                for name, amount in apportioned(due, gpus).items():
                    _set(quotas[name], "nominalQuota", amount)

    def _queue(self, name: str) -> Manifest:
        return self._objects[Identity("ClusterQueue", name)]


def _gpus(amount: object) -> int:
    return int(quantity(str(amount)) or 0)


def _set(quota: Manifest, key: str, gpus: int) -> None:
    """Leave an amount as it is written, if it does not change."""
    if key not in quota or _gpus(quota[key]) != gpus:
        quota[key] = gpus
