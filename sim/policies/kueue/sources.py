"""Where the trees come from: the accounts, or the site's manifests."""

from fractions import Fraction
from typing import NamedTuple

from sim.model.accounts import ROOT, Account, Accounts, lineage, parent_of
from sim.model.cohorts import Layout, Member, QueueRules, Quota
from sim.model.errors import InputError, some_of
from sim.sites.kueue.manifests import Manifests

_GPUS = ("", "gpu")
"""The one flavor and resource that accounts have quotas for."""


class QueueSetup(NamedTuple):
    """The cohorts and queues, where jobs go, and what had to be assumed."""

    layout: Layout
    queue_names: dict[str, str]
    """The ClusterQueue of each account that has jobs."""
    assumed: list[str]


def from_accounts(accounts: Accounts, used: set[str], cluster_gpus: int) -> QueueSetup:
    """Inner accounts are cohorts, and the others are ClusterQueues, all in one tree."""
    assumed = []
    nominal = accounts.own_quotas()
    for path, own in nominal.items():
        if own < 0:
            raise InputError(
                f"In accounts.file, the quotas below {path} exceed its own of "
                f"{accounts[path].quota}."
            )
    if not nominal:
        nominal = _by_weight(accounts, cluster_gpus)
        listed = some_of(f"{path} {gpus}" for path, gpus in nominal.items())
        assumed.append(f"No quotas were given, so nominal quotas follow weights. GPUs: {listed}.")
    elif lacking := sorted(path for path in used if nominal.keys().isdisjoint(lineage(path))):
        assumed.append(f"Accounts without a quota only borrow: {some_of(lacking)}.")
    if accounts.change_times():
        assumed.append("Kueue keeps the weights of time 0: weight_changes are not applied.")

    shared_root = len(accounts.children(ROOT)) > 1
    layout = Layout([Member(ROOT)] if shared_root else [], [])
    for account in accounts:
        path, children = account.path, accounts.children(account.path)
        cohort = parent_of(path) if shared_root or "/" in path else None
        own = nominal.get(path, 0)
        if not children:
            layout.queues.append((_member(account, cohort, own), QueueRules()))
        elif path not in used:
            layout.cohorts.append(_member(account, cohort, own))
        else:  # its own jobs need a queue, which sits among its children
            weight = float(sum(child.weight_at(0) for child in children) / len(children))
            layout.cohorts.append(_member(account, cohort, 0))
            queue = Member(path, path, (Quota(*_GPUS, own),), weight)
            layout.queues.append((queue, QueueRules()))
    return QueueSetup(layout, {path: path for path in used}, assumed)


def _member(account: Account, cohort: str | None, nominal: int) -> Member:
    limits = (account.borrowing_limit, account.lending_limit)
    return Member(
        account.path, cohort, (Quota(*_GPUS, nominal, *limits),), float(account.weight_at(0))
    )


def _by_weight(accounts: Accounts, gpus: int) -> dict[str, int]:
    """Each leaf's share of the GPUs."""
    shares = accounts.shares()
    leaves = (account.path for account in accounts if not accounts.children(account.path))
    return apportioned({path: shares[path] * gpus for path in leaves}, gpus)


def apportioned(due: dict[str, Fraction], gpus: int) -> dict[str, int]:
    """What each is due, rounded down; the rest of the GPUs go by largest remainder."""
    whole = {path: int(amount) for path, amount in due.items()}
    by_remainder = sorted(due, key=lambda path: (Fraction(whole[path]) - due[path], path))
    for path in by_remainder[: gpus - sum(whole.values())]:
        whole[path] += 1
    return whole


def from_manifests(manifests: Manifests, used: set[str]) -> QueueSetup:
    """An account that names no queue uses that of the nearest account above it that does."""
    names = {
        account: next(filter(None, map(manifests.queue_named, lineage(account)[::-1])), "")
        for account in sorted(used)
    }
    if lacking := [account for account, name in names.items() if not name]:
        queues = some_of(queue.name for queue, _ in manifests.layout.queues)
        raise InputError(
            f"{manifests.path} has no queue for accounts that the trace uses: {some_of(lacking)}. "
            f"Give each a LocalQueue of its name, or rename it. The ClusterQueues are {queues}."
        )
    return QueueSetup(manifests.layout, names, list(manifests.notes))
