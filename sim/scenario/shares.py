"""Changes what the accounts are entitled to: by `accounts.share`, and for added nodes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from sim.config.schema import Config
from sim.model.accounts import ROOT, Account, Accounts, lineage, parent_of
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.scenario.notes import Notes
from sim.scenario.teams import by_path

KEY = "accounts.share"

Amounts = dict[str, Fraction]
"""By path, what each account or listed user has for itself, without those below it."""


def adjusted(
    accounts: Accounts, config: Config, own: Cluster, cluster: Cluster, notes: Notes
) -> Accounts:
    """`own` is the cluster without the added nodes."""
    given = by_path(KEY, config.accounts.share, accounts)
    wanted = {path: Fraction(share).limit_denominator(10**6) for path, share in given.items()}
    if wanted:
        before, accounts = accounts.shares(), _with_weights(accounts, wanted)
        _note_shares(before, accounts, wanted, cluster, notes)
    quotas = accounts.own_quotas()
    added = (cluster.gpus - own.gpus) * config.cluster.add.quotas
    if not (wanted or added) or not any(quotas.values()) or min(quotas.values()) < 0:
        return accounts
    amounts = _moved({path: Fraction(gpus) for path, gpus in quotas.items()}, wanted)
    size = own.gpus_per_node  # whole nodes stay whole, which fixed partitions need
    unit = 1 if any(gpus % size for gpus in (*quotas.values(), added)) else size
    changed = _with_quotas(accounts, amounts, sum(quotas.values()) + added, unit)
    moves = [
        f"{new.path} from {old.quota or 0:,} to {new.quota:,}"
        for old, new in zip(accounts, changed, strict=True)
        if old.quota != new.quota
    ]
    why = ["follow the new shares"] * bool(wanted) + ["grow by the added GPUs"] * bool(added)
    text = f"The quotas {' and '.join(why)}, in steps of {unit}: {some_of(moves) or 'none moves'}."
    notes.assume(KEY if wanted else "cluster.add.quotas", text)
    return changed


def _is_within(path: str, top: str) -> bool:
    return top in (ROOT, path) or path.startswith(f"{top}/")


def _totals(amounts: Amounts) -> Amounts:
    """What each account has, with those below it."""
    totals: Amounts = defaultdict(Fraction)
    for path, amount in amounts.items():
        for above in lineage(path):
            totals[above] += amount
    return totals


def _moved(amounts: Amounts, wanted: Mapping[str, Fraction]) -> Amounts:
    """Give each named account its part of the whole. All others keep their proportions.

    One that is named below another named one takes its part from within that one's.
    """
    parts = {ROOT: Fraction(1), **wanted}

    def scope(path: str) -> str:
        return next((own for own in lineage(path)[::-1] if own in wanted), ROOT)

    whole, moved = sum(amounts.values()), Amounts()
    for top, part in parts.items():
        inner = [path for path in wanted if path != top and scope(parent_of(path)) == top]
        rest = {path: amount for path, amount in amounts.items() if scope(path) == top}
        left, had = part - sum(wanted[path] for path in inner), sum(rest.values())
        where = f"the {float(part):.1%} of {top}" if top else "100%"
        if left < 0:
            raise InputError(f"{KEY}: the shares of {some_of(inner)} come to more than {where}.")
        if left and inner and not had:
            raise InputError(
                f"{KEY}: the shares of {some_of(inner)} come to less than {where}, and no other "
                "account there has a share that could grow."
            )
        moved |= {path: amount * left * whole / (had or 1) for path, amount in rest.items()}
        if left and not had:
            moved[top] = left * whole
    return moved


def _members(accounts: Accounts, path: str) -> tuple[Account, ...]:
    """Those that divide an account's share among them."""
    return (*accounts.children(path), *(accounts[path].users if path else ()))


def _weights_at(accounts: Accounts, wanted: Mapping[str, Fraction], time: int) -> Amounts:
    """New weights for accounts and listed users. Siblings keep the sum of theirs."""
    shares, amounts = accounts.shares(time), Amounts()
    for account in accounts:
        members = _members(accounts, account.path)
        weight = sum(member.weight_at(time) for member in members)
        if not (weight and accounts.children(account.path)):
            amounts[account.path] = shares[account.path]
            continue
        for user in account.users:
            amounts[user.path] = shares[account.path] * user.weight_at(time) / weight
    totals, weights = _totals(_moved(amounts, wanted)), Amounts()
    for path in (ROOT, *(account.path for account in accounts)):
        members = _members(accounts, path)
        old = {member.path: member.weight_at(time) for member in members}
        is_above = any(name != path and _is_within(name, path) for name in wanted)
        parts = {name: totals[name] for name in old} if is_above else old
        parts = parts if any(parts.values()) else old
        total = sum(old.values()) or Fraction(1)
        if path and accounts[path].uses_parent:  # in Slurm, its members compete a level higher
            total = weights[path]
        weights |= {name: total * own / (sum(parts.values()) or 1) for name, own in parts.items()}
    return weights


def _with_weights(accounts: Accounts, wanted: Mapping[str, Fraction]) -> Accounts:
    """The named shares hold throughout, whatever `weight_changes` do to the others."""
    first = _weights_at(accounts, wanted, 0)
    later = {time: _weights_at(accounts, wanted, time) for time in accounts.change_times()}

    def reweighted(old: Account) -> Account:
        return replace(
            old,
            weight=first[old.path],
            weight_changes=tuple((time, weights[old.path]) for time, weights in later.items()),
            users=tuple(map(reweighted, old.users)),
            uses_parent=old.uses_parent and not (old.is_user and old.path in wanted),
        )

    return Accounts(map(reweighted, accounts))


def _with_quotas(accounts: Accounts, amounts: Amounts, gpus: int, unit: int) -> Accounts:
    """Divide the GPUs in proportion to the amounts, in whole units, by largest remainder."""
    total = sum(amounts.values())
    due = {path: amount * (gpus // unit) / total for path, amount in amounts.items()}
    units = {path: int(amount) for path, amount in due.items()}
    by_remainder = sorted(due, key=lambda path: (units[path] - due[path], path))
    for path in by_remainder[: gpus // unit - sum(units.values())]:
        units[path] += 1
    totals = _totals({path: Fraction(count * unit) for path, count in units.items()})
    return Accounts(
        replace(account, quota=int(totals[account.path])) if account.path in units else account
        for account in accounts
    )


def _note_shares(
    before: Amounts,
    accounts: Accounts,
    wanted: Mapping[str, Fraction],
    cluster: Cluster,
    notes: Notes,
) -> None:
    after = accounts.shares()

    def change(path: str) -> str:
        return f"{path} from {float(before[path]):.1%} to {float(after[path]):.1%}"

    others = [path for path in after if path not in wanted and after[path] != before[path]]
    others.sort(key=lambda path: -abs(after[path] - before[path]))
    text = f"These shares of the whole cluster are set: {some_of(map(change, wanted), 20)}."
    if others:
        text += f" The other teams keep their proportions: {some_of(map(change, others), 6)}."
    notes.assume(KEY, text)
    for path, share in wanted.items():
        for above in lineage(path):
            if (cap := accounts[above].max_gpus) is not None and cap < share * cluster.gpus:
                notes.warnings.append(
                    f"{KEY} gives {path} {float(share):.0%} of {cluster.gpus:,} GPUs, but the "
                    f"accounts' file still caps {above} at {cap:,}."
                )
