"""The cell's caps on accounts and users, from whichever keys and files they come."""

from collections import defaultdict
from typing import cast

from sim.config.cell import Cell
from sim.model.units import FOREVER
from sim.policies import Partition, View
from sim.scenario.build import Scenario

GPUS, JOBS = "gpus", "jobs"


class Caps:
    """By account or user, and then by `gpus` or `jobs`. An account's cap covers all below it."""

    def __init__(self, cell: Cell, scenario: Scenario, *, of_tree: bool) -> None:
        """`of_tree` includes those that the accounts file sets."""
        self.accounts: dict[str, dict[str, int]] = defaultdict(dict)
        self.omitted: list[str] = []
        self._keys = limits = cell.config.limits
        tree, used = scenario.accounts, set(scenario.jobs.account)
        for whose in ("users", "accounts"):
            self.omitted += [
                f"limits.{whose}.{name}.{what}, which changes by date"
                for name, own in getattr(limits, whose).items()
                for what, values in own.items()
                if len(values) > 1
            ]
        for account in tree:
            path = account.path
            self.add(path, GPUS, account.quota if limits.quotas else None)
            for what in (GPUS, JOBS):
                self.add(path, what, getattr(account, f"max_{what}") if of_tree else None)
                general = getattr(limits, f"{what}_per_account")
                if values := limits.accounts.get(path, {}).get(what):
                    self.add(path, what, values[0][1] if len(values) == 1 else None)
                elif not tree.children(path):
                    self.add(path, what, general if account.weight or path in used else None)
                elif general and path in used:
                    self.omitted.append(
                        f"limits.{what}_per_account for {path}, where it would cap the accounts "
                        "below too"
                    )

    def add(self, path: str, what: str, most: int | None) -> None:
        if most is not None and most < FOREVER:
            self.accounts[path][what] = min(most, self.accounts[path].get(what, most))

    def of_user(self, user: str) -> dict[str, int]:
        """Users have no case in Slurm, which alone can cap them."""
        named = {name.lower(): own for name, own in self._keys.users.items()}.get(user.lower(), {})
        found = {what: getattr(self._keys, f"{what}_per_user") for what in (GPUS, JOBS)}
        found |= {what: own[0][1] if len(own) == 1 else None for what, own in named.items() if own}
        return {what: most for what, most in found.items() if most is not None and most < FOREVER}


class Partitions(Partition):
    """Asks `partition` how it divides the cluster, without a replay."""

    def quotas(self, scenario: Scenario) -> dict[str, int]:
        """The GPUs of each owner, those of the owners below it included."""
        if given := {one.path: one.quota for one in scenario.accounts if one.quota is not None}:
            return given
        self._assumed = []
        sizes = iter(scenario.cluster.node_gpus)
        counts = self._nodes_by_weight(cast(View, scenario))  # it reads accounts and cluster alone
        return {path: sum(next(sizes) for _ in range(count)) for path, count in counts.items()}
