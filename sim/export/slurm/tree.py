"""Puts the cell's accounts, shares and limits into Slurm's database."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from sim.export.caps import GPUS, Caps
from sim.export.slurm.commands import sacctmgr_name
from sim.export.slurm.database import PARENT, ROOT, Database, Holder, Options
from sim.model import accounts as model
from sim.model.accounts import Account, parent_of
from sim.model.errors import InputError, some_of
from sim.model.units import MINUTE
from sim.scenario.build import Scenario
from sim.sites.slurm.associations import SLURM_ROOT
from sim.sites.slurm.billing import GPU
from sim.sites.slurm.conf import options_in, slurm_seconds

_MOST_SHARES = 10**6
"""Weights that are not whole numbers are scaled up to no more than this."""


class Tree:
    """Edits `database`. `is_slurms` says that the cell's accounts were read from it."""

    def __init__(self, database: Database, scenario: Scenario, *, is_slurms: bool) -> None:
        self._database, self._accounts = database, scenario.accounts
        self.notes: list[str] = []
        self.has_caps = False
        owners = scenario.jobs[["account", "user"]].dropna().drop_duplicates()
        self._users: dict[str, list[str]] = defaultdict(list)
        for path, user in owners[owners.user != ""].itertuples(index=False):
            self._users[path].append(user)
        self._is_slurms = is_slurms
        self._holders = self._named()
        """By path in the cell: the association, or a user's associations less their partitions."""
        self._of_user: dict[Holder, list[Holder]] = defaultdict(list)
        if not is_slurms:
            self._add_missing()
        for holder in database.associations:
            self._of_user[holder._replace(partition="")].append(holder)

    @property
    def routes(self) -> dict[str, str]:
        """The account that jobs must name, by their path in the cell."""
        return {} if self._is_slurms else {path: own.account for path, own in self._holders.items()}

    def set_shares(self, *, equal_users: bool) -> None:
        """With `equal_users`, the users of an account that has none below it get the same."""
        levels = (
            one.path
            for one in self._accounts
            if not (one.uses_parent or self._holders[one.path].user)
        )
        for path in (model.ROOT, *levels):
            weights = {self._holder_of(one): one.weight_at(0) for one in self._competing(path)}
            if equal_users and path and not self._accounts.children(path):
                weights = (
                    dict.fromkeys(weights, Fraction(1)) if len({*weights.values()}) > 1 else {}
                )
            if path and not self._is_slurms:
                weights = self._unlisted(path, weights) | weights
            for holder, shares in _whole(weights).items():
                own = [self._database.associations[one] for one in self._of_user[holder]]
                written = [options.get("fairshare", "1") for options in own]
                if PARENT in written or sum(map(int, written)) != shares:
                    for options in own:
                        options["fairshare"] = str(math.ceil(shares / len(own)))

    def set_caps(self, caps: Caps) -> None:
        for path, own in caps.accounts.items():
            if path == SLURM_ROOT:  # it stands for the users directly under Slurm's root
                caps.omitted.append("the caps of account root, which would cap the whole cluster")
            else:
                self._cap(self._holders[path], own)
        users = [holder for holder in self._of_user if holder.user and holder.user != SLURM_ROOT]
        users += [Holder(SLURM_ROOT, SLURM_ROOT)] * (SLURM_ROOT in self._users[SLURM_ROOT])
        capped = Counter[str]()
        for holder in users:
            self._cap(holder, own := caps.of_user(holder.user))
            capped[holder.user] += len(self._of_user[holder]) * bool(own)
        if capped.total():
            self.notes.append(
                "Caps on users are set on their associations. A new user needs them too."
            )
        if several := [user for user, count in capped.items() if count > 1]:
            caps.omitted.append(f"one cap over all the associations of {some_of(several)}")
        active = {user for own in self._users.values() for user in own}
        if unlisted := [u for u in sorted(active) if caps.of_user(u) and u.lower() not in capped]:
            caps.omitted.append(f"the caps of users who have no association: {some_of(unlisted)}")

    def set_max_time(self, seconds: int) -> None:
        """The root's MaxWall yields to that of any association or QOS, so they are lowered too."""
        most, database = max(1, seconds // MINUTE), self._database
        for options in (*database.associations.values(), *database.qos.values()):
            was_s = slurm_seconds("MaxWall", options.get("maxwall", "-1"))
            if was_s > most * MINUTE or (not was_s and options is database.associations[ROOT]):
                options["maxwall"] = str(most)
        self.has_caps = True

    def _unlisted(self, path: str, listed: Mapping[Holder, Fraction]) -> dict[Holder, Fraction]:
        """As in a replay, users whom the tree leaves out get the mean of their siblings."""
        others = [weight for weight in listed.values() if weight] or [Fraction(1)]
        account, mean = self._holders[path].account, sum(others, Fraction(0)) / len(others)
        return {Holder(account, user.lower()): mean for user in self._users.get(path, ())}

    def _cap(self, holder: Holder, caps: Mapping[str, int]) -> None:
        for what, most in caps.items():
            self.has_caps = True
            for own in self._of_user[holder]:
                _lower(self._database.associations[own], what, most)

    def _competing(self, path: str) -> Iterator[Account]:
        """The accounts and users that divide this account's share."""
        for member in (
            *self._accounts.children(path),
            *(self._accounts[path].users if path else ()),
        ):
            if not member.uses_parent:
                yield member
            elif not member.is_user and (member.weight or member.path != SLURM_ROOT):
                yield from self._competing(member.path)

    def _holder_of(self, member: Account) -> Holder:
        if member.is_user:
            return Holder(self._holders[parent_of(member.path)].account, member.name)
        return self._holders[member.path]

    def _named(self) -> dict[str, Holder]:
        """Slurm's names have no case, and are unique across the whole tree."""
        if self._is_slurms:
            return {
                one.path: Holder(*one.path.split("/")[-2:]) if one.is_user else Holder(one.name)
                for one in self._accounts
            }
        teams = [one for one in self._accounts if not self._stands_for_user(one)]
        counts = Counter([SLURM_ROOT, *(one.name.lower() for one in teams)])
        holders: dict[str, Holder] = {}
        taken = {SLURM_ROOT: "Slurm's own root"}
        for one in self._accounts:
            name = one.name.lower()
            if self._stands_for_user(one):
                holders[one.path] = Holder(holders[parent_of(one.path)].account, name)
                continue
            if counts[name] > 1:
                name = one.path.lower().replace("/", "-")
            if taken.setdefault(sacctmgr_name("account", name), one.path) != one.path:
                raise InputError(
                    f"In Slurm, the account {one.path} would be {name}, as {taken[name]} is. "
                    "Rename it."
                )
            if name != one.name.lower():
                self.notes.append(f"Jobs of {one.path} must name the account {name}.")
            holders[one.path] = Holder(name)
        return holders

    def _stands_for_user(self, account: Account) -> bool:
        """A child that is named after the only user of it is that user's own budget."""
        is_leaf = "/" in account.path and not self._accounts.children(account.path)
        return is_leaf and self._users.get(account.path) == [account.name]

    def _add_missing(self) -> None:
        associations = self._database.associations
        known = {holder[:2] for holder in associations}
        for path, holder in self._holders.items():
            if not holder.user:
                above = self._holders.get(parent_of(path), ROOT).account
                associations.setdefault(holder, {})[PARENT] = above
            for user in self._users.get(path, ()):
                if (holder.account, user.lower()) not in known:
                    associations.setdefault(Holder(holder.account, user.lower()), {})


def _lower(options: Options, what: str, most: int) -> None:
    """Set a cap on running jobs together, unless the site's own is lower."""

    def least(was: str) -> str:
        return was if was.isdecimal() and int(was) < most else str(most)

    if what == GPUS:
        others = [pair for pair in options.get("grptres", "").split(",") if pair]
        others = [pair for pair in others if pair.partition("=")[0].lower() != GPU]
        was = options_in(options.get("grptres", "")).get(GPU, "")
        options["grptres"] = ",".join([*others, f"{GPU}={least(was)}"])
    else:
        options["grpjobs"] = least(options.get("grpjobs", ""))


def _whole(weights: Mapping[Holder, Fraction]) -> dict[Holder, int]:
    """Whole numbers in the same proportions: exactly, if small ones can be."""
    largest = max(weights.values(), default=0)
    scale = Fraction(math.lcm(*(weight.denominator for weight in weights.values())))
    if largest * scale > (_MOST_SHARES if scale > 1 else 2**31 - 2):
        scale = _MOST_SHARES / Fraction(largest)
    return {
        holder: max(round(weight * scale), int(weight > 0)) for holder, weight in weights.items()
    }
