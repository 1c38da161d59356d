"""Turns Slurm's associations into a tree of accounts, and says what did not carry over."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

from sim.model import keys
from sim.model.accounts import MAX_DEPTH, Account, Accounts, parent_of
from sim.model.errors import InputError, some_of
from sim.model.units import counted
from sim.sites.slurm.associations import SLURM_ROOT, AssocRecord
from sim.sites.slurm.conf import Line, options_in

_PARENT = ("parent", "2147483647")
_UNSET = ("-1", "4294967295")
_GPU = "gres/gpu"


class SlurmAccounts:
    """The account tree of a Slurm listing. Users directly under root share an account `root`."""

    def __init__(self, path: Path, associations: list[AssocRecord]) -> None:
        self._below: dict[str, list[AssocRecord]] = defaultdict(list)
        self._merged = 0
        root = self._index(associations) or Line(path, 1, {})
        self._billing, billing_note = _billing_per_gpu(root)
        self._priorities = {"": _limit(root, "priority") or 0}
        """By the path of an account, what those below it inherit."""
        self.accounts = Accounts(self._top_level(path, _limit(root, "maxjobs")))
        self.default_accounts = {
            assoc.name: assoc.line.values["defaultaccount"]
            for assoc in associations
            if assoc.is_user and "defaultaccount" in assoc.line.values
        }
        self.assumptions = self._notes(billing_note)

    def _index(self, found: list[AssocRecord]) -> Line | None:
        """Check the associations, group them by parent, and return the root's line."""
        accounts: dict[str, AssocRecord] = {}
        for assoc in found:
            if not assoc.name or "/" in assoc.name:
                assoc.line.stop(f"{assoc.name!r} is not a valid name.")
            if not assoc.is_user and accounts.setdefault(assoc.name, assoc) is not assoc:
                assoc.line.stop(f"account {assoc.name} appears twice. List one cluster, once.")
        for assoc in found:
            if assoc.name == SLURM_ROOT and not assoc.is_user:
                continue
            above = assoc.parent
            for _ in range(MAX_DEPTH):
                if above == SLURM_ROOT:
                    break
                if above not in accounts:
                    why = "which the file does not list."
                    assoc.line.stop(f"{assoc.name} is under {above!r}, {why}")
                above = accounts[above].parent
            else:
                assoc.line.stop(f"{assoc.name} is in a loop, or more than {MAX_DEPTH} levels deep.")
            self._below[assoc.parent].append(assoc)
        return accounts[SLURM_ROOT].line if SLURM_ROOT in accounts else None

    def _top_level(self, path: Path, max_jobs: int | None) -> list[Account]:
        below = self._below[SLURM_ROOT]
        if not below:
            raise InputError(f"{path} lists no accounts.")
        tops = [self._subtree(assoc, assoc.name, max_jobs) for assoc in below if not assoc.is_user]
        if tops and not any(tree[0].weight for tree in tops):
            raise InputError(f"{path}: every top account has 0 shares. At least one needs more.")
        self._below[SLURM_ROOT] = [assoc for assoc in below if assoc.is_user]
        line = Line(path, 1, {"fairshare": "parent"})
        root, *limited = self._subtree(AssocRecord(SLURM_ROOT, "", False, line), "root", max_jobs)
        usage = sum(user.usage_gpu_s for user in (*root.users, *limited))
        raw = sum(user.raw_usage for user in (*root.users, *limited))
        return [*chain(*tops), replace(root, usage_gpu_s=usage, raw_usage=raw), *limited]

    def _subtree(self, own: AssocRecord, path: str, max_jobs: int | None) -> list[Account]:
        """Return an account and its descendants. Its users inherit `max_jobs` as MaxJobs."""
        max_jobs = _limit(own.line, "maxjobs", max_jobs)
        self._priorities[path] = self._priority(own.line, path)
        below = self._below[own.name]
        accounts = (child for child in below if not child.is_user)
        trees = [self._subtree(child, f"{path}/{child.name}", max_jobs) for child in accounts]
        taken = {tree[0].path for tree in trees}
        users = []
        for user in self._users([assoc for assoc in below if assoc.is_user], path, max_jobs):
            if not user.limited:
                users.append(user)
            elif user.path in taken:
                users.append(replace(user, max_gpus=None, max_jobs=None))
            else:  # only an account in the tree can hold a limit
                trees.append([replace(user, weight=Fraction(1)) if user.uses_parent else user])
        account = replace(self._account(own.line, path), users=tuple(users))
        if account.uses_parent:
            inside = sum(child.weight for child in (*users, *(tree[0] for tree in trees)))
            account = replace(account, weight=Fraction(inside or 1))
        return [account, *chain(*trees)]

    def _users(self, found: list[AssocRecord], path: str, max_jobs: int | None) -> list[Account]:
        """Return an account's users, summing the associations that one has for each partition."""
        users: dict[str, Account] = {}
        for assoc in found:
            limits = "partition" not in assoc.line.values
            user = self._account(assoc.line, f"{path}/{assoc.name}", limits)
            own_max = _limit(assoc.line, "maxjobs", max_jobs) if limits else None
            user = replace(user, is_user=True, max_jobs=_least(user.max_jobs, own_max))
            if first := users.get(assoc.name):
                self._merged += 1
                user = replace(
                    first if first.limited else user,
                    weight=first.weight + user.weight,
                    usage_gpu_s=first.usage_gpu_s + user.usage_gpu_s,
                    raw_usage=first.raw_usage + user.raw_usage,
                    uses_parent=first.uses_parent and user.uses_parent,
                )
            users[assoc.name] = user
        return list(users.values())

    def _account(self, line: Line, path: str, limits: bool = True) -> Account:
        shares = line.values.get("fairshare", "1")
        uses_parent = shares.lower() in _PARENT
        weight = 0 if uses_parent else keys.integer(f"{line.where}: Fairshare", shares, 0)
        usage = keys.number(f"{line.where}: RawUsage", line.values.get("rawusage", 0), 0, 10**30)
        account = Account(
            path,
            Fraction(weight),
            usage_gpu_s=usage / self._billing,
            raw_usage=usage,
            uses_parent=uses_parent,
            priority=self._priority(line, path),
        )
        if not limits:
            return account
        gpus = options_in(line.values.get("grptres", "")).get(_GPU, "-1")
        max_gpus = None if gpus in _UNSET else keys.integer(f"{line.where}: {_GPU}", gpus, 0)
        return replace(account, max_gpus=max_gpus, max_jobs=_limit(line, "grpjobs"))

    def _priority(self, line: Line, path: str) -> int:
        return _limit(line, "priority", self._priorities[parent_of(path)]) or 0

    def _notes(self, billing_note: str) -> list[str]:
        notes = []
        if any(account.usage_gpu_s for account in self.accounts):
            notes.append(f"RawUsage is taken as the usage at the first submission. {billing_note}")
        if limited := some_of(account.path for account in self.accounts if account.is_user):
            notes.append(f"Users with a limit of their own are shown as accounts: {limited}.")
        if self._merged:
            merged = counted(self._merged, "association")
            notes.append(f"{merged} for further partitions are added to the same user's first.")
        return notes


def _billing_per_gpu(root: Line) -> tuple[float, str]:
    """Estimate the billing units per GPU, and return a sentence that states the assumption."""
    for key, whose in (("grptresraw", "past"), ("tresrunmins", "running")):
        text = root.values.get(key, "")
        totals = {} if text.endswith("+") else options_in(text)
        billing, gpus = (
            keys.number(f"{root.where}: {name}", totals.get(name, 0), 0, 10**30)
            for name in ("billing", _GPU)
        )
        if billing and gpus:
            rate = billing / gpus
            return rate, f"A GPU is taken to bill {rate:.3g}, as it does for the {whose} jobs."
    return 1, (
        "It is in billing units. Where usage counts GPUs, one is taken to bill 1. If your site "
        "bills CPUs, which is Slurm's default, this overstates the usage."
    )


def _limit(line: Line, key: str, inherited: int | None = None) -> int | None:
    text = line.values.get(key, "-1")
    if text in _UNSET:
        return inherited
    return keys.integer(f"{line.where}: {line.titles[key]}", text, 0)


def _least(*limits: int | None) -> int | None:
    return min((limit for limit in limits if limit is not None), default=None)
