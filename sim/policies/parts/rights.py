"""Whose jobs may preempt whose in a budget tree.

Two rules decide. By branches: below the account that two jobs share, the victim's branch must have
a ratio above `margin` times the preemptor's. By accounts, which overrules that: a funded job may
preempt an account that is over budget, and a job that is over budget never preempts a funded one.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from sim.policies.parts.at_risk import AtRisk
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.queue_set import QueueSet
from sim.policies.view import View
from sim.resources.holdings import NO_REACH, Reach, Totals

_Ratios = tuple[float, ...]
_OVER_BUDGET = (NO_REACH, True)
_BRANCH = itemgetter(1)


class Rights:
    """Applies the rules to one pair of users, and sums them over all running jobs."""

    def __init__(self, tree: BudgetTree, margin: float, by_accounts: bool) -> None:
        self._tree = tree
        self._margin = margin
        # Where no account is below another, the two rules agree.
        self._by_accounts = by_accounts and any(len(a.path) > 1 for a in tree.accounts.values())
        self.reach = self._reach_by_both if self._by_accounts else self._reach_by_branches
        """What a user may preempt; for an account, what all its users may preempt outside it."""

    def outranks(self, user: Branch, victim: Branch) -> bool:
        for ours, theirs in zip(user.path, victim.path, strict=False):
            if ours is not theirs:
                ratio = self._tree.ratio
                by_branches = ratio(theirs) > self._margin * ratio(ours)
                if not self._by_accounts:
                    return by_branches
                return self._overrule(by_branches, user.account, victim.account)
        return False

    def _threshold(self, branch: Branch) -> float:
        return self._margin * self._tree.ratio(branch)

    def _overrule(self, by_branches: bool, ours: Branch, theirs: Branch) -> bool:
        """Whether our account may preempt theirs, given what the rule by branches says."""
        if not self._by_accounts:
            return by_branches
        own, other = self._tree.ratio(ours), self._tree.ratio(theirs)
        if own >= 1:
            return by_branches and other >= 1
        return by_branches or (other >= 1 and other > self._margin * own)

    # The same, summed over the running jobs without looking at any.

    def _reach_by_both(self, branch: Branch) -> Reach:
        reach = self._reach_by_branches(branch)
        held = self._overruled(branch if branch.account.accounts else branch.account)
        return (
            reach.plus(held, 1 if self._tree.ratio(branch.account) < 1 else -1) if held else reach
        )

    def most_reach(self, account: Branch) -> Reach:
        """A bound on what any user of the account can reclaim."""
        if not account.path:  # the root keeps no totals
            return self._tree.ranking(account).reach_above(-math.inf)
        outside = self.reach(account)
        return outside.plus(account) if account.reclaimable else outside

    def of_each(self, users: Sequence[Branch], with_surplus: bool) -> list[tuple[Reach, bool]]:
        """Each user's reach, and whether it has none because its account is over budget."""
        tree, found = self._tree, list[tuple[Reach, bool]]()
        ratio, top_level = tree.ratio, None
        scores: list[float] = []
        by_place: dict[int, tuple[Reach, bool]] = {}
        root = None if self._by_accounts else tree.root
        for user in users:
            account = user.account
            own = ratio(account)
            if own >= 1 and not with_surplus:
                found.append(_OVER_BUDGET)
            elif account.gpus or account.parent is not root or account is root:
                found.append((self.reach(user), False))
            else:  # an idle account at the top level, of which a deep queue can have very many
                if top_level is None:
                    top_level = tree.ranking(account.parent)
                    scores = [score for score, _ in top_level.above(-math.inf)]
                if (place := bisect_right(scores, self._margin * own)) not in by_place:
                    by_place[place] = (top_level.reach_above(self._margin * own), False)
                found.append(by_place[place])
        return found

    def best_reach(self, users: Sequence[Branch], evicts: Callable[[Branch], bool]) -> Reach:
        """The first reach among those that reclaim the most, of users whose account `evicts`.

        By branches, nobody preempts in a top-level branch with a lower ratio than their own. So
        users are tried from the lowest such ratio, until too little is left above.
        """
        tree, best, first = self._tree, NO_REACH, 0
        if not tree.exposed:
            return best
        ranking, ratio = tree.ranking(tree.root), tree.ratio
        ratios = [ratio(user.path[0]) for user in users]
        account, most = None, 0
        for place in sorted(range(len(ratios)), key=ratios.__getitem__):
            user = users[place]
            if user.account is not account:
                account = user.account
                left = ranking.reclaimable_from(-math.inf if self._by_accounts else ratios[place])
                if left < best.reclaimable or not left:
                    break
                most = self.most_reach(account).reclaimable if evicts(account) else 0
            if (most - user.reclaimable, first) > (best.reclaimable, place):
                reach = self.reach(user)
                if (reach.reclaimable, first) > (best.reclaimable, place):
                    best, first = reach, place
        return best

    def _reach_by_branches(self, branch: Branch) -> Reach:
        tree, remembered = self._tree, self._tree.remembered
        reach: Reach | None = remembered.get(branch)
        if reach is None:
            parent = branch.parent
            reach = NO_REACH
            if parent.path:
                reach = remembered.get(parent) or self._reach_by_branches(parent)
            if len(parent.busy) > (branch in parent.busy):
                threshold = self._margin * tree.ratio(branch)
                reach = tree.ranking(parent).reach_above(threshold, reach)
            remembered[branch] = reach
        return reach

    def _overruled(self, branch: Branch) -> Totals | None:
        """What is held by those for whom the rule by accounts changes the answer."""
        tree, key = self._tree, (branch, "overruled")
        if key not in tree.remembered:
            own, groups = tree.ratio(branch.account), []
            funded, bar = own < 1, self._margin * own
            for ours in branch.path:
                threshold = self._threshold(ours)
                for ratio, side in tree.ranking(ours.parent).above(-math.inf):
                    if side is not ours and (ratio > threshold) != funded:
                        groups += [
                            group
                            for other, group in self._groups(side)
                            if (other >= 1 and other > bar if funded else other < 1)
                        ]
            tree.remembered[key] = Totals(groups) if groups else None
        held: Totals | None = tree.remembered[key]
        return held

    def _groups(self, side: Branch) -> list[tuple[float, Branch]]:
        """Divide a branch's holdings by the account that pays, and give each that one's ratio."""
        tree, key = self._tree, (side, "groups")
        if not side.accounts:
            return [(tree.ratio(side.account), side)]
        if key not in tree.remembered:
            tree.remembered[key] = [group for child in side.busy for group in self._groups(child)]
        groups: list[tuple[float, Branch]] = tree.remembered[key]
        return groups

    def outranked(self, user: Branch) -> list[Branch]:
        """The branches, none within another, whose running jobs make up the user's `reach`."""
        ranking, found = self._tree.ranking, list[Branch]()
        for ours in user.path:
            threshold = self._threshold(ours)
            if not self._by_accounts:
                found += map(_BRANCH, ranking(ours.parent).above(threshold))
                continue
            for ratio, side in ranking(ours.parent).above(-math.inf):
                for _, group in self._groups(side) if side is not ours else ():
                    if self._overrule(ratio > threshold, user.account, group.account):
                        found.append(group)
        return found

    def victims(self, user: Branch) -> list[list[AtRisk]]:
        """The unprotected attempts that the user may preempt, in tiers, the preferred first.

        Under the rule by accounts, work that is over budget comes first. Then tiers go by the
        ratio of the branch just below the shared account, and by those of the accounts beneath.
        """
        tree, by_accounts = self._tree, self._by_accounts
        tiers: dict[_Ratios, list[AtRisk]] = defaultdict(list)
        for ours in user.path:
            threshold = self._threshold(ours)
            for ratio, side in tree.ranking(ours.parent).above(-1 if by_accounts else threshold):
                for ratios, group in self._exposed(side, (-ratio,)) if side is not ours else ():
                    if self._overrule(ratio > threshold, user.account, group.account):
                        payer = group if group.account is user.account else group.account
                        tiers[by_accounts and tree.ratio(payer) < 1, *ratios].append(group.at_risk)
        return [tiers[ratios] for ratios in sorted(tiers)]

    def able_to_evict(
        self, queues: QueueSet[Branch], evicts: Callable[[Branch], bool], view: View
    ) -> dict[Branch, int]:
        """The users with an older job that could fit by preempting, and the most GPUs they can get.

        Their account must be one that `evicts`. A bound for the whole account rules most of them
        out, without working out their ratios.
        """
        free_gpus, within_reach = view.free_gpus, view.resources.within_reach
        found, bounds = dict[Branch, int](), dict[Branch, Reach]()
        most_gpus = free_gpus + self._tree.exposed_gpus
        for user, queue in queues.with_open_lanes().items():
            if queue.least_gpus > most_gpus:
                continue
            if (bound := bounds.get(account := user.account)) is None:
                bound = bounds[account] = self.most_reach(account) if evicts(account) else NO_REACH
            if bound.reclaimable and queue.least_gpus <= free_gpus + bound.reclaimable:
                for shape in queue.shapes(free_gpus + bound.reclaimable):
                    if within_reach(shape, bound) and within_reach(shape, self.reach(user)):
                        found[user] = free_gpus + self.reach(user).reclaimable
                        break
        return found

    def able_to_reserve(
        self, queues: QueueSet[Branch], evicts: Callable[[Branch], bool], view: View
    ) -> dict[Branch, None]:
        """The users with an older job that could fit by reserving or preempting."""
        return {
            user: None
            for user, queue in queues.with_open_lanes().items()
            if evicts(user.account) and queue.least_gpus <= view.free_gpus + self.reach(user).gpus
        }

    def _exposed(self, side: Branch, ratios: _Ratios) -> Iterator[tuple[_Ratios, Branch]]:
        if side.at_risk.size:
            yield ratios, side
        for child in side.accounts:
            if child.reclaimable:
                yield from self._exposed(child, (*ratios, -self._tree.ratio(child)))
