"""Names the settings of a cell that neither Slurm nor Kueue has a counterpart for."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sim.config.cell import Cell, as_plain
from sim.config.command import as_typed
from sim.export.subject import Subject
from sim.model.accounts import Accounts
from sim.model.errors import some_of
from sim.model.schema import declared, read_keys
from sim.policies import FairShare

_OF_THE_REPLAY = ("interval", "controller_started")


def typed(key: str, value: Any) -> str:
    return f"{key}={as_typed(as_plain(value))}"


def of_policy(cell: Cell, carried: Collection[str]) -> Iterator[str]:
    """The policy's keys that are not at their defaults, other than those `carried` over."""
    policy = cell.new_policy()
    kind = FairShare if isinstance(policy, FairShare) else type(policy)  # not a preset's defaults
    usual, own = read_keys(kind(), kind), read_keys(policy, kind)
    for name in declared(kind):
        if name not in (*carried, *_OF_THE_REPLAY) and own[name] != usual[name]:
            yield typed(f"policy.{name}", cell.config.policy[name])


def of_accounts(accounts: Accounts, fields: Mapping[str, str]) -> Iterator[str]:
    """`fields` gives the key in the accounts file of each field of an Account."""
    for field, key in ({"weight_changes": "weight_changes"} | dict(fields)).items():
        if having := [one.path for one in accounts if getattr(one, field) not in (None, ())]:
            yield f"{key} of {some_of(having, 20)}"


def of_surroundings(subject: Subject) -> Iterator[str]:
    """What is not exported, and yet stays in force in the replay of the export."""
    own, site = subject.cell.written, subject.site.written
    added = own["cluster"].get("add") or {}
    if added.get("nodes"):
        yield f"the added nodes, {typed('cluster.add', {k: v for k, v in added.items() if v})}"
    if changed := [
        f"cluster.{key}"
        for key, value in own["cluster"].items()
        if as_plain(value) != as_plain(site["cluster"].get(key)) and key != "add"
    ]:
        yield f"the hardware, which differs from the site's in {some_of(changed, 4)}"
    for key in ("capacity", "outages", "start_hours"):
        if own["site"].get(key):
            yield f"site.{key}"
    if subject.cell.config.placement.rule not in ("slurm", "best_fit"):
        yield f"placement={subject.cell.config.placement.rule}"
    if own["accounts"]["unknown"]:
        yield typed("accounts.unknown", own["accounts"]["unknown"])
    if subject.cell.config.assume.grace_s:
        yield typed("assume.grace", own["assume"]["grace"])
