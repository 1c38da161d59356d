"""The waiting jobs of `fair_share`, indexed so that a pass tries only those that could act."""

from collections.abc import Callable, Collection, Iterable
from itertools import chain

from sim.model.job import Job
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.optional_rules import OptionalRules
from sim.policies.parts.queue import QueueSet
from sim.policies.parts.rights import Rights
from sim.policies.view import View


class Contenders:
    """It knows only the built-in rules of order and preemption."""

    def __init__(
        self,
        tree: BudgetTree,
        rights: Rights,
        optional: OptionalRules,
        view: View,
        *,
        may_evict: Callable[[Branch], bool] | None,
        reserves: bool,
    ) -> None:
        """`may_evict` says whether an account's jobs may preempt now. Without it, none ever may."""
        self._tree, self._rights, self._optional, self._view = tree, rights, optional, view
        self._may_evict, self._reserves = may_evict, reserves
        lane_of = optional.lane_of if optional.any_on else None
        self.queues: QueueSet[Branch] = QueueSet(view, optional.within_user, lane_of)
        self.newcomers: dict[int, Job] = {}
        """By order. Most start at once, and so never enter a queue."""

    def alone(self) -> Job | None:
        """The one job that has just joined, if no other can act: the commonest pass."""
        if len(self.newcomers) != 1:
            return None
        if self.queues.waiting and (
            self._reserves
            or self._optional.is_strict
            or self._view.everyone_may_look
            or self.queues.with_room()
        ):
            return None
        (job,) = self.newcomers.values()
        return job

    def queue_newcomers(self) -> None:
        for job in self.newcomers.values():
            self.queues.add(self._tree.leaf(job), job)
        self.newcomers.clear()

    def in_order(self, holder: Job | None) -> Iterable[Job]:
        """The first job in each lane of each user who could act, and the reservation's `holder`."""
        users = self._users(holder)
        ranked = self._tree.in_order(users) if len(users) > 1 else users
        jobs = chain.from_iterable(self._heads(user, holder) for user in ranked)
        return sorted(jobs, key=self._optional.class_of) if self._optional.has_classes else jobs

    def _heads(self, user: Branch, holder: Job | None) -> list[Job]:
        heads = self.queues.waiting[user].heads()
        if holder and self._tree.leaf(holder) is user:
            return sorted({*heads, holder}, key=self._optional.within_user)
        return heads

    def _users(self, holder: Job | None) -> Collection[Branch]:
        """The users who might start a job, reserve or block others now. No others need ranking."""
        queues, rights, view, may_evict = self.queues, self._rights, self._view, self._may_evict
        if self._optional.is_strict or (
            self._optional.rights and (view.everyone_may_look or self._reserves)
        ):
            return queues.waiting
        users = queues.with_room()
        if holder:
            users[self._tree.leaf(holder)] = 1
        if may_evict is None:
            return users
        more: Iterable[Branch] = queues.with_newcomers
        if self._reserves and not holder:
            more = rights.able_to_reserve(queues, may_evict, view)
        elif view.everyone_may_look:
            more = rights.able_to_evict(queues, may_evict, view)
        for user in more:
            users[user] = 1
        return users
