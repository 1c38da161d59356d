"""The waiting jobs of `fair_share`, indexed so that a pass tries only those that could act."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain

from sim.model.job import Job, Shape
from sim.model.units import FOREVER
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.evictions import Evictions
from sim.policies.parts.optional_rules import UNFUNDED, OptionalRules
from sim.policies.parts.queue_set import QueueSet
from sim.policies.parts.rights import Rights
from sim.policies.parts.standings import Standings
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
        evictions: Evictions | None,
        reserves: bool,
    ) -> None:
        """Without `evictions`, no job may ever preempt."""
        self._tree, self._rights, self._optional, self._view = tree, rights, optional, view
        self._evictions = evictions
        lane_of = optional.lane_of if optional.any_on else None
        self.queues: QueueSet[Branch] = QueueSet(view, optional.within_user, lane_of)
        self.newcomers: dict[int, Job] = {}
        """By order. Most start at once, and so never enter a queue."""
        self._standings = Standings(tree, self.queues.waiting)
        self._by_rights: dict[tuple[Hashable, Shape], dict[Branch, dict[int, Job]]] = {}
        """The queued jobs that can have extra rights: by those and shape, by user, and by order."""
        self._classes: Counter[tuple[int, int]] = Counter()
        """How many queued jobs there are of each class and size, if there are classes."""
        self._first_new_class = UNFUNDED
        self._tries_all = reserves or optional.is_strict

    def alone(self) -> Job | None:
        """The one job that has just joined, if no other can act: the commonest pass."""
        if len(self.newcomers) != 1:
            return None
        if self.queues.waiting and (
            self._tries_all or self._view.everyone_may_look or self.queues.with_room()
        ):
            return None
        (job,) = self.newcomers.values()
        return job

    def queue_newcomers(self) -> None:
        optional, self._first_new_class = self._optional, UNFUNDED
        for job in self.newcomers.values():
            self.queues.add(user := self._tree.leaf(job), job)
            self._standings.touched.add(user)
            if optional.rights and any(groups := optional.groups_of(job)):
                users = self._by_rights.setdefault((groups, job.shape), {})
                users.setdefault(user, {})[job.order] = job
            if optional.has_classes:
                self._classes[own := optional.class_of(job), job.gpus] += 1
                self._first_new_class = min(self._first_new_class, own)
        self.newcomers.clear()

    def remove_queued(self, user: Branch, job: Job) -> None:
        self.queues.remove(user, job)
        self._standings.touched.add(user)
        optional = self._optional
        if optional.has_classes:
            kind = (optional.class_of(job), job.gpus)
            if left := self._classes.pop(kind) - 1:
                self._classes[kind] = left
        if optional.rights and any(groups := optional.groups_of(job)):
            users = self._by_rights[groups, job.shape]
            del users[user][job.order]
            if not users[user]:
                del users[user]
            if not users:
                del self._by_rights[groups, job.shape]

    def in_order(self, holder: Job | None) -> Iterable[Job]:
        """The first job in each lane that could act, and the reservation's `holder`."""
        queues, view = self.queues, self._view
        if not holder and queues.all_held():
            return ()
        evicting = self._evicting() if view.everyone_may_look and not self._tries_all else {}
        users: Mapping[Branch, object] = (
            self._blocking_or_reserving(holder)
            if self._tries_all
            else {**queues.with_room(), **queues.with_newcomers, **evicting}
        )
        if not users:
            return ()
        most_gpus = FOREVER if self._tries_all else view.free_gpus
        ranked = self._standings.in_order(users.keys()) if len(users) > 1 else users
        jobs = chain.from_iterable(
            self._heads(user, evicting.get(user, most_gpus), holder) for user in ranked
        )
        if self._optional.has_classes:
            return self._by_class(jobs, max([most_gpus, *evicting.values()]))
        return jobs

    def _by_class(self, jobs: Iterable[Job], most_gpus: int) -> Iterator[Job]:
        """Sort the jobs by class. Those of the first that can occur need not await the others."""
        classes = [own for own, gpus in self._classes if gpus <= most_gpus]
        first, class_of, later = min([self._first_new_class, *classes]), self._optional.class_of, []
        for job in jobs:
            if class_of(job) == first:
                yield job
            else:
                later.append(job)
        yield from sorted(later, key=class_of)

    def _heads(self, user: Branch, most_gpus: int, holder: Job | None) -> Iterable[Job]:
        if self._view.limits.has_limits and not holder and self.queues.is_held(user):
            return ()
        heads = self.queues.waiting[user].heads(most_gpus)
        if holder and self._tree.leaf(holder) is user:
            return sorted({*heads, holder}, key=self._optional.within_user)
        return heads

    def _evicting(self) -> dict[Branch, int]:
        """The users whose older jobs might start by preempting, and the most GPUs they can get."""
        evictions, view = self._evictions, self._view
        if not (evictions and self._tree.exposed):
            return {}
        found = self._rights.able_to_evict(self.queues, evictions.account_may_evict, view)
        within_reach, of_all = view.resources.within_reach, self._rights.most_reach(self._tree.root)
        for (_, shape), users in self._by_rights.items():
            if not within_reach(shape, of_all):
                continue
            rights = self._optional.rights_of(_any_job(next(iter(users.values()))))
            only_own = all(right.within_user for right in rights)
            for user, jobs in users.items() if rights else ():
                if found.get(user, -1) >= shape.gpus or (only_own and not user.reclaimable):
                    continue
                if within_reach(shape, evictions.reach_with(_any_job(jobs), rights)):
                    found[user] = max(shape.gpus, view.free_gpus)
        return found

    def _blocking_or_reserving(self, holder: Job | None) -> Mapping[Branch, object]:
        """The users who might start a job, reserve or block others now."""
        queues, view = self.queues, self._view
        if self._optional.is_strict or self._optional.rights or not self._evictions:
            return queues.waiting
        users: dict[Branch, object] = {**queues.with_room(), **queues.with_newcomers}
        if not holder:
            may_evict = self._evictions.account_may_evict
            return users | self._rights.able_to_reserve(queues, may_evict, view)
        users[self._tree.leaf(holder)] = None
        return users | self._evicting() if view.everyone_may_look else users


def _any_job(jobs: dict[int, Job]) -> Job:
    return next(iter(jobs.values()))
