"""Slurm's associations, and the fair-share factors of the users among them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from operator import itemgetter

from sim.model.accounts import ROOT, Account, Accounts, parent_of

Owner = tuple[str, str]
"""An account, and a user in it."""


@dataclass(slots=True, eq=False)
class Association:
    """An account, or one user in one account."""

    entry: Account
    lineage: tuple[int, ...]
    """The numbers of the associations above it, and then its own."""
    number: int
    is_user: bool
    shares: float = 0
    children: list["Association"] = field(default_factory=list)
    """The users come before the accounts."""
    child_shares: float = 0


class Tree:
    """The associations and their shares. Their usage is in `DecayedUsage`, by their numbers."""

    def __init__(self, accounts: Accounts, owners: Collection[Owner]) -> None:
        usage = sum(top.raw_usage for top in accounts.children(ROOT))
        self.root = Association(Account(ROOT, Fraction(1), raw_usage=usage), (0,), 0, False)
        self.associations = [self.root]
        self.users: dict[Owner, Association] = {}
        self._by_account = {ROOT: self.root}
        for account in accounts:
            self._add_account(account)
        self.lists_users = bool(self.users)
        self.unlisted = [owner for owner in owners if not self._find(owner, accounts)]
        self._add_unlisted(accounts)
        if not any(member.entry.name == "root" for member in self.root.children if member.is_user):
            self._add(Account("root", Fraction(1)), self.root, is_user=True)  # Slurm's own
        for member in self.associations:
            member.children.sort(key=lambda child: (not child.is_user, child.entry.path))
        self.user_count = sum(member.is_user for member in self.associations)
        self.share_out(0)

    def _add(self, entry: Account, parent: Association, *, is_user: bool) -> Association:
        number = len(self.associations)
        added = Association(entry, (*parent.lineage, number), number, is_user)
        self.associations.append(added)
        parent.children.append(added)
        return added

    def _add_account(self, account: Account) -> None:
        """The members of an account with `Fairshare=parent` compete in the one above."""
        parent = self._by_account[parent_of(account.path)]
        if account.is_user:
            self.users[account.path, account.name] = self._add(account, parent, is_user=True)
            return
        own = parent if account.uses_parent else self._add(account, parent, is_user=False)
        self._by_account[account.path] = own
        for user in account.users:
            self.users[account.path, user.name] = self._add(user, own, is_user=True)

    def _find(self, owner: Owner, accounts: Accounts) -> bool:
        """Whether the tree lists the owner. An account that is a user owns all its jobs."""
        account = accounts[owner[0]]
        if account.is_user:
            self.users[owner] = self.users[account.path, account.name]
        return owner in self.users

    def _add_unlisted(self, accounts: Accounts) -> None:
        """Add the users whom the tree does not list, with the mean of their siblings' shares."""
        means: dict[Association, Fraction] = {}
        for account, user in self.unlisted:
            parent = self._by_account[account]
            if parent not in means:
                listed = [member.entry.weight for member in parent.children if member.entry.weight]
                means[parent] = Fraction(sum(listed) or 1, len(listed) or 1)
            entry = Account(f"{account}/{user}", means[parent], priority=accounts[account].priority)
            self.users[account, user] = self._add(entry, parent, is_user=True)

    def share_out(self, time: int) -> None:
        for member in self.associations:
            member.shares = (
                math.inf if member.entry.uses_parent else float(member.entry.weight_at(time))
            )
        for member in self.associations:
            member.child_shares = sum(
                child.shares for child in member.children if child.shares < math.inf
            )

    def level_fs(
        self, parent: Association, usage: Sequence[float]
    ) -> list[tuple[float, Association]]:
        """Each child's part of the shares over its part of the usage, the highest first."""
        scale = (usage[parent.number] or 1) / (parent.child_shares or 1)
        levels = [
            (
                member.shares
                and (member.shares / used * scale if (used := usage[member.number]) else math.inf),
                member,
            )
            for member in parent.children
        ]
        levels.sort(key=itemgetter(0), reverse=True)
        return levels

    def fair_shares(self, usage: Sequence[float]) -> list[float]:
        """The fair-share factor of each association by number: a user's rank over the user count.

        Tied accounts are not merged, though Slurm's manual says so: the best user of the second
        ties with the worst of the first.
        """
        factors = [0.0] * len(self.associations)
        rank = left = count = self.user_count

        def visit(parent: Association, parent_tied: bool) -> None:
            nonlocal rank, left
            before = None
            for level, child in self.level_fs(parent, usage):
                tied = parent_tied if before is None else level == before
                before = level
                if child.is_user:
                    rank = rank if tied else left
                    factors[child.number] = rank / count
                    left -= 1
                else:
                    visit(child, tied)

        visit(self.root, False)
        return factors

    def classic_fair_shares(self, usage: Sequence[float], dampening: int) -> list[float]:
        """The factors without Fair Tree: 2 ** -(effective usage / shares / dampening).

        Both are parts of the whole site's. Below the top level, effective usage is an
        association's own, moved towards its parent's by its part of its siblings' shares.
        """
        factors = [0.0] * len(self.associations)
        total = usage[self.root.number] or 1

        def visit(parent: Association, parent_shares: float, parent_used: float) -> None:
            for child in parent.children:
                shares, used = parent_shares, parent_used
                if not child.entry.uses_parent:
                    part = child.shares / (parent.child_shares or 1)
                    shares, used = parent_shares * part, usage[child.number] / total
                    if parent is not self.root:
                        used += (parent_used - used) * part
                factors[child.number] = shares and 2 ** -(used / shares / dampening)
                visit(child, shares, used)

        visit(self.root, 1, 1)
        return factors
