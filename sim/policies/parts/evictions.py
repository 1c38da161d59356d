"""How a waiting job of `fair_share` finds its victims.

Who outranks whom is in Rights and in each ExtraRight.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Protocol

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER
from sim.policies.parts import shrinking
from sim.policies.parts.at_risk import by_least_lost
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.coverage import Coverage
from sim.policies.parts.extra_rights import ExtraRight
from sim.policies.parts.optional_rules import OptionalRules
from sim.policies.parts.reservation import Reservation
from sim.policies.parts.rights import Rights
from sim.policies.view import View
from sim.resources.amounts import Resources
from sim.resources.holdings import NO_REACH, Reach
from sim.resources.victims import Plan

_GPUS = attrgetter("job.gpus")


class Rules(shrinking.Rules, Protocol):
    preempt: bool
    rebalance_surplus: bool
    victims: str

    def reach(self, job: Job, view: View) -> Reach: ...

    def queue_order(self, jobs: Sequence[Job], view: View) -> Iterable[Job]: ...


class Evictions:
    """Answers from the tree's indexes, unless a subclass's own rules have to be asked."""

    own_rights = False
    """Whether a subclass says who may preempt whom."""
    own_rules = False
    """Whether it says that, or in which order jobs or victims go."""
    rest_s = 0
    """For how long after a start a job may not preempt again.

    Where holdings count, each eviction swings both ratios, and could be undone at once.
    """

    def __init__(
        self, rules: Rules, tree: BudgetTree, rights: Rights, optional: OptionalRules, view: View
    ) -> None:
        self._rules, self._view = rules, view
        self._tree, self._rights, self._optional = tree, rights, optional
        self._coverage = Coverage(tree, rights, view)
        self.reservation: Reservation | None = None
        self.holder: Job | None = None
        """The job that has the reservation."""

    # Rights.

    def may_evict(self, job: Job) -> bool:
        """Whether the job has the rights that budgets give."""
        if not self._rules.preempt or self._optional.giving_way.chose_unfunded(job):
            return False
        return self._rules.rebalance_surplus or self._rules.is_funded(job, self._view)

    def account_may_evict(self, account: Branch) -> bool:
        return self._rules.rebalance_surplus or self._tree.ratio(account) < 1

    def test_of_victims(self, job: Job) -> Callable[[Attempt], bool]:
        """The built-in `may_preempt` for one job, which is quick to ask about many attempts."""
        tree, rights, view = self._tree, self._optional.rights_of(job), self._view
        reservation = self.reservation if job is self.holder else None
        outranks = self.may_evict(job) and partial(self._rights.outranks, tree.leaf(job))

        def may_preempt(victim: Attempt) -> bool:
            for right in rights:
                if right.covers(job, victim):
                    return True
            if reservation and reservation.displaces(victim, view.now):
                return True
            return bool(outranks and outranks(tree.leaf(victim.job)))

        return may_preempt

    def reach(self, job: Job) -> Reach | None:
        """What the job outranks; None if only asking about each attempt can tell."""
        is_due = job is self.holder and self.reservation and self._view.now >= self.reservation.due
        if is_due or self.own_rights:
            return None
        return self.reach_with(job, self._optional.rights_of(job) if self._optional.rights else ())

    def reach_with(self, job: Job, rights: Sequence[ExtraRight]) -> Reach:
        """What the job outranks by its budget, and by these extra rights."""
        leaf = self._tree.leaf(job) if self.may_evict(job) else None
        reach = self._rights.reach(leaf) if leaf else NO_REACH
        return self._coverage.reach(job, rights, reach) if rights else reach

    def outranked(self, job: Job) -> list[Attempt]:
        """The attempts that the job may preempt, protection aside; the least work lost first."""
        return sorted(filter(self._test(job), self._view.running), key=self._view.work_at_risk)

    def _test(self, job: Job) -> Callable[[Attempt], bool]:
        """The policy's `may_preempt` for one job, be it a subclass's own or the built-in one."""
        if self.own_rights:
            return lambda victim: self._rules.may_preempt(job, victim, self._view)
        return self.test_of_victims(job)

    # Plans.

    def plan(self, job: Job) -> Plan | None:
        """For a job that has no placement on free GPUs."""
        view, started = self._view, self._optional.waits.last_start
        if self.rest_s and view.now < started.get(job.order, -FOREVER) + self.rest_s:
            return None
        if self.own_rules or self._optional.weigh_victims:
            return self.plan_by_weighing(job)
        reach = self._rules.reach(job, view)
        if reach.reclaimable and view.resources.within_reach(job.shape, reach):
            preferred = self.preferred(job, view.resources.free.with_reclaimed(reach))
            return view.plan(job, preferred, read_ahead=True)
        return None

    def plan_by_weighing(self, job: Job) -> Plan | None:
        """Consider each unprotected attempt, and keep within the loss allowed."""
        rules, view, optional = self._rules, self._view, self._optional
        has_more = self.own_rights or optional.rights_of(job)
        reach = self.reach(job) if has_more else rules.reach(job, view)
        if reach and not view.resources.within_reach(job.shape, reach):
            return None
        losses, allowed = optional.losses, optional.loss_allowed(job)
        if (ranked := self._tree.remembered.get(losses)) is None:
            ranked = self._tree.remembered[losses] = losses.ranked(self._tree.exposed.values())
        affordable = [victim for loss, victim in ranked if loss <= allowed]
        if not (self.own_rules or self._would_make_room(job, affordable)):
            return None
        outranked = list(filter(self._test(job), affordable))
        if not (self.own_rules or self._would_make_room(job, outranked)):
            return None
        in_order = rules.victims == "least_loss" and not self.own_rules
        candidates = outranked if in_order else rules.victim_order(job, outranked, view)
        plan = view.plan(job, candidates, read_ahead=not self.own_rules)
        return plan if plan and sum(map(losses.of, plan.victims)) <= allowed else None

    def _would_make_room(self, job: Job, victims: list[Attempt]) -> bool:
        """Whether the job would fit if they all left. Most searches end with this."""
        view = self._view
        if job.gpus > sum(map(_GPUS, victims), view.free_gpus):
            return False
        return view.resources.within_reach(job.shape, Reach.of(victims, view.now))

    def preferred(self, job: Job, available: Resources) -> Iterator[Attempt]:
        """Victims in order: from the account furthest over budget, then the least work lost.

        `available` is all that could be freed. Nodes where that is too little need no ranking.
        """
        for tier in self._rights.victims(self._tree.leaf(job)):
            yield from by_least_lost(tier, self._view, available, job.shape)
