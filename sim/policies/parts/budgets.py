"""The budget tree of a replay: each branch's usage, ratio and holdings, kept up to date."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from fractions import Fraction
from operator import attrgetter
from typing import Any, cast

from sim.model.accounts import ROOT, parent_of
from sim.model.job import Attempt, Job
from sim.model.policy_rules import SLURM_MEMORY_S
from sim.model.units import FOREVER
from sim.policies.parts.at_risk import AtRisk
from sim.policies.parts.charges import Charges
from sim.policies.parts.usage import Amount, Meter, Usage, shared_part
from sim.policies.view import View
from sim.resources.holdings import Ranking, Totals, count_exposed

Blend = Callable[[str, float, float], float]
_OWNER = attrgetter("account", "user")
_OUTAGES = object()
"""The key in `Usage` that is charged for the GPU time lost to outages."""


class Branch(Totals):
    """An account, or one user within an account."""

    __slots__ = (
        *("account", "accounts", "at_risk", "busy", "held", "meter", "meters", "name", "parent"),
        *("is_linear", "noted", "past", "path", "per_share", "running", "share", "timeless"),
    )

    def __init__(
        self, name: str, parent: "Branch | None", usage: Usage, *, is_user: bool = False
    ) -> None:
        super().__init__()
        self.name = name
        self.parent: Branch = parent or self
        self.account: Branch = self.parent if is_user else self
        """The branch whose budget pays."""
        self.path: tuple[Branch, ...] = (*parent.path, self) if parent else ()
        """From the top level down to this branch."""
        self.accounts: list[Branch] = []
        """The children that are not users."""
        if parent and not is_user:
            parent.accounts.append(self)
        self.meter = usage.meter(self)
        self.meters: list[Meter] = [branch.meter for branch in self.path]
        self.at_risk = AtRisk()
        """The unprotected attempts of this user, or of the users directly in this account."""
        self.busy: dict[Branch, None] = {}
        """The children that have running jobs."""
        self.running: dict[int, Attempt] = {}
        """A user's attempts, by their jobs' order."""
        self.timeless: dict[Hashable, Any] = {}
        """For answers that hold until an attempt in the branch changes."""
        # The share is `share / per_share`. Dividing integers once keeps exact ties exact.
        self.share, self.per_share = 0, 1
        self.held: Amount = 0
        """What it is charged for a second now. It is kept only if the tree has a `blend`."""
        self.past = 0.0
        """What it was charged for a second, on average, before time 0."""
        self.is_linear = False
        """Whether its usage is just its meter's line in time."""
        self.noted = 0.0
        """Its ratio, up to its meter's `noted_until`."""


class BudgetTree:
    """Every account and user, with what each has used and holds.

    Without `charges`, an attempt is charged its GPUs. `blend` makes a branch's ratio from its
    name, its usage over its budget, and what it holds over its share. Unless it `is_pure`, it
    may also depend on anything else.
    """

    def __init__(
        self,
        view: View,
        usage: Usage,
        charges: Charges | None,
        blend: Blend | None = None,
        is_pure: bool = True,
    ) -> None:
        self._view = view
        self._blend, self._is_pure = blend, is_pure
        self._charged: dict[int, Amount] = {}
        self._usage = usage
        self._charges = charges
        self._capacity = charges.capacity if charges else view.cluster.gpus
        self._offline: Amount = 0
        self._had_outage = False
        self.changed = usage.changed
        """The meters of the branches whose noted ratios have ceased to hold."""
        self.accounts = {ROOT: Branch(ROOT, None, usage)}
        for account in view.accounts:
            parent = self.accounts[parent_of(account.path)]
            self.accounts[account.path] = Branch(account.path, parent, usage)
        self._leaves = {
            (account, user): Branch(
                f"{account}/{user}", self.accounts[account], usage, is_user=True
            )
            for account, user in view.owners
        }
        mean_weight = float(self._capacity / view.cluster.gpus)
        for account in view.accounts:
            self.accounts[account.path].past = mean_weight * account.usage_gpu_s / SLURM_MEMORY_S
            for user in account.users:
                if leaf := self._leaves.get((account.path, user.name)):
                    leaf.past = mean_weight * user.usage_gpu_s / SLURM_MEMORY_S
        self._changes = view.accounts.change_times()[::-1]
        self._now = 0
        self.exposed: dict[int, Attempt] = {}
        """The unprotected attempts, by their jobs' order."""
        self._rankings: dict[Branch, Ranking[Branch]] = {}
        self.remembered: dict[Hashable, Any] = {}
        """For answers that hold until the time or any attempt changes."""
        self.root = self.accounts[ROOT]
        self.keeps_timeless = False
        """Set it before putting anything in a branch's `timeless`."""
        self._share_out()
        self._measure_window()

    def _measure_window(self) -> None:
        """Find the whole cluster's budget in the meters' unit: what the window really had."""
        usage = self._usage
        whole = usage.in_units(self._capacity) * usage.window_s
        self._unit = usage.unit
        self._whole_budget = max(self._unit, whole - usage.meter(_OUTAGES).read(self._now))

    def _follow_unit(self) -> None:
        """Restate the budget, as a charge may have made the meters' unit finer."""
        self._whole_budget *= self._usage.unit // self._unit
        self._unit = self._usage.unit

    def _share_out(self) -> None:
        """Give every branch its share of the cluster, by the weights in force now."""
        accounts = self._view.accounts
        shares = accounts.shares(self._now)
        found = [(self.accounts[path], share) for path, share in shares.items()]
        weights: dict[str, dict[str, Fraction]] = {}
        for path, user in self._leaves:
            if path not in weights:
                weights[path] = {listed.name: listed.weight for listed in accounts[path].users}
            weights[path].setdefault(user, Fraction(1))
        for path, users in weights.items():
            children = accounts.children(path)
            # Beside users that the tree does not list, each child account counts as one user.
            beside = sum(child.weight if accounts[path].users else 1 for child in children)
            total = sum(users.values()) + beside
            for user, weight in users.items():
                if leaf := self._leaves.get((path, user)):
                    found.append((leaf, shares[path] * weight / (total or 1)))
        for branch, share in found:
            branch.share, branch.per_share = share.as_integer_ratio()
        self._forget_ratios()

    def _forget_ratios(self) -> None:
        for branch in (*self.accounts.values(), *self._leaves.values()):
            branch.is_linear = type(branch.meter) is Meter and not branch.past
            branch.meter.noted_until = -1
            self.changed.add(branch.meter)

    def leaf(self, job: Job) -> Branch:
        return self._leaves[job.account, job.user]

    def leaves_of(self, jobs: Iterable[Job]) -> list[Branch]:
        return list(map(self._leaves.__getitem__, map(_OWNER, jobs)))

    # Changes.

    def advance(self, now: int) -> None:
        self._now = now
        self._usage.advance(now)
        if self.remembered or self._rankings:
            self._rankings.clear()
            self.remembered.clear()
        if self._had_outage:
            self._measure_window()
        while self._changes and self._changes[-1] <= now:
            self._changes.pop()
            self._share_out()

    def resize(self, gpus: int, now: int) -> None:
        """The cluster now has this many GPUs in service."""
        lost = self._view.cluster.gpus - gpus
        offline = self._charges.offline(lost, now) if self._charges else lost
        self._usage.hold(_OUTAGES, offline - self._offline, now)
        self._offline, self._had_outage = offline, True
        self._forget_ratios()
        self._follow_unit()

    def start(self, attempt: Attempt, leaf: Branch) -> None:
        job, usage = attempt.job, self._usage
        charged = self._charges.start(attempt) if self._charges else job.gpus or shared_part(job)
        usage.start_on(attempt, leaf.meters, charged)
        if usage.unit != self._unit:
            self._follow_unit()
        if self._blend:
            self._charged[job.order] = charged
            self._hold(leaf, charged)
        leaf.running[job.order] = attempt
        gpus = job.gpus or 1  # as in Totals
        for branch in leaf.path:
            if not branch.gpus:
                branch.parent.busy[branch] = None
            branch.gpus += gpus
        if self.remembered or self._rankings or self.keeps_timeless:
            self._forget(leaf)

    def expose(self, attempt: Attempt) -> None:
        leaf = self.leaf(attempt.job)
        self.exposed[attempt.job.order] = attempt
        leaf.at_risk.add(attempt)
        leaf.account.at_risk.add(attempt)
        count_exposed(leaf.path, attempt, 1)
        if self.remembered or self._rankings or self.keeps_timeless:
            self._forget(leaf)

    def stop(self, attempt: Attempt, now: int) -> None:
        job = attempt.job
        leaf, gpus = self._leaves[job.account, job.user], job.gpus or 1
        self._usage.stop(attempt, now)
        del leaf.running[job.order]
        if self._charges:
            self._charges.stop(attempt)
        for branch in leaf.path:
            branch.gpus -= gpus
            if not branch.gpus:
                del branch.parent.busy[branch]
        if self._blend:
            self._hold(leaf, -self._charged.pop(job.order))
        if self.exposed.pop(job.order, None):
            leaf.at_risk.remove(attempt)
            leaf.account.at_risk.remove(attempt)
            count_exposed(leaf.path, attempt, -1)
        if self.remembered or self._rankings or self.keeps_timeless:
            self._forget(leaf)

    def _hold(self, leaf: Branch, change: Amount) -> None:
        for branch in leaf.path:
            branch.held += change

    def _forget(self, leaf: Branch) -> None:
        for branch in leaf.path:
            self._rankings.pop(branch.parent, None)
            branch.timeless.clear()
        self.root.timeless.clear()
        self.remembered.clear()

    # Questions.

    def ratio(self, branch: Branch) -> float:
        """Usage over budget, or the blend of it."""
        meter, now = branch.meter, self._now
        if now <= meter.noted_until:
            return branch.noted
        if not branch.share:
            return math.inf
        if branch.is_linear:
            used: float = meter.offset + meter.slope * now
            meter.noted_until = now if meter.slope or self._had_outage else FOREVER
        else:
            used, meter.noted_until = meter.read(now), now
            if branch.past:
                used += branch.past * meter.memory_of_past(now) * self._unit
        branch.noted = ratio = used * branch.per_share / (branch.share * self._whole_budget)
        return self._blended(branch, self._blend, ratio) if self._blend else ratio

    def _blended(self, branch: Branch, blend: Blend, used: float) -> float:
        if not self._is_pure:
            branch.meter.noted_until = -1
            if branch.meter in self.remembered:
                return cast(float, self.remembered[branch.meter])
        capacity = self._capacity - self._offline or 1
        held = branch.held * branch.per_share / (branch.share * capacity)
        ratio = branch.noted = blend(branch.name, used, float(held))
        if math.isnan(ratio):
            raise ValueError(f"budget_ratio gave NaN for {branch.name}, which cannot be ranked.")
        if not self._is_pure:
            self.remembered[branch.meter] = ratio
        return ratio

    @property
    def exposed_gpus(self) -> int:
        return sum(branch.reclaimable for branch in self.root.busy)

    def in_order(self, leaves: Collection[Branch], depth: int = 0) -> Iterator[Branch]:
        """Yield the users depth first, taking the best-ranked branch first at every level."""
        sides: dict[Branch, list[Branch]] = {}
        for leaf in leaves:
            sides.setdefault(leaf.path[depth], []).append(leaf)
        for side in sorted(sides, key=self.rank) if len(sides) > 1 else sides:
            if len(sides[side]) == 1:
                yield sides[side][0]
            else:
                yield from self.in_order(sides[side], depth + 1)

    def rank(self, branch: Branch) -> tuple[float, float, str, bool]:
        """The lowest ratio, then fewer GPUs held per share, then the name."""
        held = branch.gpus * branch.per_share / branch.share if branch.share else math.inf
        return (self.ratio(branch), held, branch.name, branch.account is not branch)

    def ranking(self, parent: Branch) -> Ranking[Branch]:
        """The children that have running jobs, by ratio."""
        ranking = self._rankings.get(parent)
        if ranking is None:
            ranking = Ranking([(self.ratio(child), child) for child in parent.busy])
            self._rankings[parent] = ranking
        return ranking
