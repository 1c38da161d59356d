"""What the extra rights of `fair_share` add to a job's reach."""

from collections.abc import Sequence

from sim.model.job import Job
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.extra_rights import ExtraRight
from sim.policies.parts.rights import Rights
from sim.policies.view import View
from sim.resources.holdings import NO_REACH, Reach

_Extra = tuple[ExtraRight, ...]


class Coverage:
    """Sums what rights cover by branch, and again only where an attempt has changed."""

    def __init__(self, tree: BudgetTree, rights: Rights, view: View) -> None:
        self._tree, self._rights, self._view = tree, rights, view

    def reach(self, job: Job, extra: Sequence[ExtraRight], by_budget: Reach) -> Reach:
        """All that the job outranks. `by_budget` is its user's reach, or none."""
        remembered = self._tree.remembered
        wide = tuple([right for right in extra if not right.within_user])
        if (reach := remembered.get((wide, by_budget)) if wide else by_budget) is None:
            reach = remembered[wide, by_budget] = self._widened(job, wide, by_budget)
        if len(wide) == len(extra):
            return reach
        key = (reach, *[(right, right.group(job)) for right in extra if right.within_user])
        if key not in remembered:
            user = self._tree.leaf(job)
            more = self._of_user(job, extra, user).without(self._in_branch(job, wide, user))
            remembered[key] = Reach.of_all([reach, more]) if more.gpus else reach
        found: Reach = remembered[key]
        return found

    def _widened(self, job: Job, wide: _Extra, by_budget: Reach) -> Reach:
        outranked = self._rights.outranked(self._tree.leaf(job)) if by_budget.gpus else ()
        twice = Reach.of_all([self._in_branch(job, wide, branch) for branch in outranked])
        return Reach.of_all([by_budget, self._in_branch(job, wide, self._tree.root).without(twice)])

    def _in_branch(self, job: Job, wide: _Extra, branch: Branch) -> Reach:
        if not wide:
            return NO_REACH
        if (found := branch.timeless.get(wide)) is None:
            self._tree.keeps_timeless = True
            found = branch.timeless[wide] = (
                self._of_user(job, wide, branch)
                if branch.running
                else Reach.of_all([self._in_branch(job, wide, child) for child in branch.busy])
            )
        return found

    def _of_user(self, job: Job, extra: Sequence[ExtraRight], user: Branch) -> Reach:
        covered = {
            order: attempt
            for right in extra
            for order, attempt in user.running.items()
            if right.covers(job, attempt)
        }
        return Reach.of(covered.values(), self._view.now)
