"""Fair share: hierarchical budgets of GPU time over a window, with time-limited protection."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from operator import is_

from sim.model.accounts import lineage
from sim.model.errors import InputError
from sim.model.job import Attempt, Job, Placement
from sim.model.policy_rules import BudgetRules, PolicyRules
from sim.model.schema import read_keys
from sim.model.units import FOREVER, HOUR, human_time
from sim.policies.base import Decision, Reserve, Start, overrides
from sim.policies.fair_share_keys import FairShareKeys, in_words
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.charges import Charges
from sim.policies.parts.contenders import Contenders
from sim.policies.parts.evictions import Evictions
from sim.policies.parts.optional_rules import UNFUNDED, OptionalRules
from sim.policies.parts.reservation import Reservation
from sim.policies.parts.reserving import Reserving
from sim.policies.parts.rights import Rights
from sim.policies.parts.shrinking import Shrinking
from sim.policies.parts.usage import Usage
from sim.policies.view import View
from sim.resources.holdings import Reach

RUN_PER_RESERVATION_S = HOUR
"""A job must run this long between reservations, and be sure to if it moves jobs that outrank it.

Otherwise a holder and its victims could evict each other every second.
"""


@dataclass(kw_only=True, eq=False)
class FairShare(FairShareKeys):
    """Accounts that have used the least of their budget go first, and may preempt the others.

    Its rules are the public methods of the first section, which a subclass may override.
    """

    indexes_owners = True
    asks_may_preempt = True

    def __post_init__(self) -> None:
        self._typed = typed = read_keys(self, FairShare)
        self.margin = typed["margin"]
        self._submitters_choose = self.funding == "submitter"
        self._charges: Charges | None = None
        if typed["fast_lane"]:
            self.uses_time_limits = True  # type: ignore[misc]
        if self.reserve and not self.preempt:
            raise InputError("policy.reserve=true needs policy.preempt=true.")
        if self.turn and not self.preempt:
            raise InputError("policy.turn needs policy.preempt=true.")
        if typed["eviction_cost"] and self.victims == "by_ratio" and typed["max_loss"] is None:
            raise InputError("policy.eviction_cost needs policy.victims=least_loss or max_loss.")

    # The rules.

    def usage_meter(self) -> Usage:
        """A new meter, which sets how long usage is remembered and how it is forgotten."""
        return Usage(self.window, self.usage, self.borrowed_charge)

    def budget_ratio(self, name: str, used: float, held: float) -> float:
        """The ratio of an account or user, by which it is ranked, funded and preempted.

        `used` is its usage over its budget, and `held` its GPUs now over its share.
        """
        holding: float = self._typed["holding"]
        return (1 - holding) * used + holding * held

    def is_funded(self, job: Job, view: View) -> bool:
        """Whether the job would start on its account's budget, and so may preempt."""
        if self._submitters_choose and self._chose_unfunded(job):
            return False
        return self._tree.ratio(self._accounts[job.account]) < 1 or job is self._evictions.holder

    def protection_s(self, job: Job, funded: bool, view: View) -> int:
        """For how long the job cannot be preempted, if it starts now."""
        if funded or self.protect == "all":
            return self._asked_s(job)
        return min(self._optional.borrowers_protection_s(job), self._asked_s(job))

    def queue_order(self, jobs: Sequence[Job], view: View) -> Iterable[Job]:
        """The waiting jobs, in the order in which they are tried. One left out does not start."""
        by_user: dict[Branch, list[Job]] = {}
        for job in sorted(jobs, key=self._optional.within_user):
            by_user.setdefault(self._tree.leaf(job), []).append(job)
        ranked = (job for leaf in self._tree.in_order(by_user) for job in by_user[leaf])
        return sorted(ranked, key=self._optional.class_of)

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool:
        """Whether the job outranks a running attempt, protection aside."""
        return self._evictions.test_of_victims(job)(victim)

    def victim_order(
        self, job: Job, candidates: Sequence[Attempt], view: View
    ) -> Iterable[Attempt]:
        """The unprotected attempts that the job outranks, with those to evict first.

        One left out is spared.
        """
        if self.victims == "least_loss":
            return [victim for _, victim in self._optional.losses.ranked(candidates)]
        preferred = self._evictions.preferred(job, view.resources.capacity)
        places = {victim.job.order: place for place, victim in enumerate(preferred)}
        gives_way = partial(self._optional.giving_way.covers, job)
        return sorted(
            sorted(candidates, key=view.work_at_risk),
            key=lambda victim: -1 if gives_way(victim) else places.get(victim.job.order, FOREVER),
        )

    def refuses(self, job: Job) -> str | None:
        if self.over_cap == "clip" or job.min_runtime_s >= FOREVER:  # which asks for the most
            return None
        cap_s = self._caps_s[job.account]
        return f"a minimum runtime over {human_time(cap_s)}" if job.min_runtime_s > cap_s else None

    def ratio_of(self, job: Job) -> float:
        """The present `budget_ratio` of the job's account."""
        return self._tree.ratio(self._accounts[job.account])

    # A pass. Shares, usage and ratios are in BudgetTree, and the search for victims in Evictions.

    def schedule(self, view: View) -> Iterator[Decision]:
        """A job whose reservation is due goes first. Then the best-ranked job that can, acts."""
        self._tree.advance(view.now)
        alone = None if self._evictions.own_rules else self._waiting.alone()
        if alone and (placement := view.place(alone)):
            yield self._start(alone, placement, (), view)
        else:
            self._waiting.queue_newcomers()
            queues = self._waiting.queues
            while queues.waiting and (decision := self._decide(view)):
                if view.has_elastic_jobs and self.shrink and type(decision) is Start:
                    yield from self._shrinking.carry_out(decision, self._start)
                else:
                    yield decision
            queues.settle()
        if self._shrinking.small:
            is_blocked = self._optional.is_strict and self._waiting.queues.waiting
            yield from self._shrinking.grow_back(may_grow=not is_blocked)

    def _decide(self, view: View) -> Start | Reserve | None:
        """The best-ranked job that can start, or reserve. One that cannot is passed over."""
        evictions, reservation = self._evictions, self._evictions.reservation
        if reservation and (plan := self._reserving.plan_if_due(reservation)):
            return self._start(reservation.holder, *plan, view)
        if evictions.own_rules:
            jobs = iter(self.queue_order(view.queue, view))
        else:
            jobs = iter(self._waiting.in_order(evictions.holder))
        for job in jobs:
            if placement := view.place(job):
                return self._start(job, placement, (), view)
            if view.may_look(job) and (plan := evictions.plan(job)):
                return self._start(job, *plan, view)
            if self.reserve and (reserved := self._reserving.try_for(job)):
                return reserved
            if (
                self._optional.is_strict
                and view.within_limits(job)
                and self._optional.class_of(job) != UNFUNDED
            ):
                return self._backfill(job, jobs, view)
        return None

    def _backfill(self, blocked: Job, others: Iterable[Job], view: View) -> Start | None:
        """Start the first of the others that fits, and that the blocked job could evict in time."""
        spare_s = None if self.backfill == "deadline" else 0
        for job in others:
            if placement := view.place(job):
                protect_s = self.protection_s(job, self.is_funded(job, view), view)
                if protect_s and spare_s is None:
                    soonest = Reservation.soonest(blocked, self._evictions.outranked(blocked), view)
                    spare_s = soonest.due - view.now - self.launch_delay_s if soonest else 0
                if protect_s <= max(0, spare_s or 0):
                    self._optional.giving_way.backfilled.add(job.order)
                    return self._start(job, placement, (), view)
        return None

    def _start(
        self, job: Job, placement: Placement, victims: Sequence[Attempt], view: View
    ) -> Start:
        funded, reservation = self.is_funded(job, view), self._evictions.reservation
        protect_s = self.protection_s(job, funded, view)
        if reservation and job is not reservation.holder and reservation.overlaps(placement):
            protect_s = min(protect_s, max(0, reservation.due - view.now - self.launch_delay_s))
        if victims:
            self._optional.on_preempting(job)
        return Start(job, placement, victims, protect_s, funded)

    def _chose_unfunded(self, job: Job) -> bool:
        return self._optional.giving_way.chose_unfunded(job)

    def _asked_s(self, job: Job) -> int:
        return min(job.min_runtime_s, self._caps_s[job.account])

    # Bookkeeping.

    def begin(self, view: View) -> None:
        typed, own = self._typed, partial(overrides, self, base=FairShare)
        self._view = view
        if typed["gpu_weights"] or any(typed["charge"].values()):
            self._charges = Charges(typed["gpu_weights"], typed["charge"], view)
        blend = self.budget_ratio if typed["holding"] or own("budget_ratio") else None
        is_pure = not own("budget_ratio")
        self._tree = BudgetTree(view, self.usage_meter(), self._charges, blend, is_pure)
        self._rights = Rights(self._tree, self.margin, self.borrowers == "preemptible")
        self._accounts = self._tree.accounts
        self._inherits_usage = any(account.usage_gpu_s for account in view.accounts)
        self._caps_s = {}
        for account in view.accounts:
            caps = (view.accounts[path].max_protection_s for path in lineage(account.path))
            least = min((cap for cap in caps if cap is not None), default=FOREVER)
            self._caps_s[account.path] = min(least, typed["max_protection"])
        self._optional = optional = OptionalRules(typed, view)
        self._shrinking = Shrinking(view, self, typed["cooldown"], typed["interval"])
        self._stopped: Attempt | None = None
        """The attempt that has just stopped. If its job starts at once, that is a resize."""
        self._was_backfilled = False
        self._evictions = evictions = Evictions(self, self._tree, self._rights, optional, view)
        self._reserving = Reserving(
            self, evictions, optional, view, self._asked_s, RUN_PER_RESERVATION_S
        )
        evictions.rest_s = typed["interval"] if blend else 0
        optional.any_on |= bool(blend)

        # A subclass's rules are asked about every job, as Contenders does not know them.
        evictions.own_rights = own("may_preempt") or own("is_funded")
        evictions.own_rules = evictions.own_rights or own("queue_order") or own("victim_order")
        evictions.own_rules |= optional.is_strict and own("protection_s")
        has_own_answers = evictions.own_rights or own("reach") or own("over_budget")
        self._by_budget = self.preempt and not (has_own_answers or self._submitters_choose)
        """Whether a job without extra rights or a reservation has just its user's rights."""
        evicts = evictions if self.preempt else None
        self._waiting = Contenders(
            self._tree, self._rights, optional, view, evictions=evicts, reserves=self.reserve
        )

    def on_queued(self, job: Job) -> None:
        self._waiting.newcomers[job.order], self._stopped = job, None
        if self._optional.any_on:
            self._optional.waits.since[job.order] = self._view.now

    def on_started(self, attempt: Attempt) -> None:
        job = attempt.job
        leaf = self._tree.leaf(job)
        self._tree.start(attempt, leaf)
        if self._view.has_elastic_jobs:
            if job.gpus < self._view.asked_gpus(job):
                self._shrinking.small[job.order] = attempt
            if self._stopped and self._stopped.job.order == job.order:
                if self._was_backfilled:
                    self._optional.giving_way.backfilled.add(job.order)
                return
        if not self._waiting.newcomers.pop(job.order, None):
            self._waiting.remove_queued(leaf, job)
        if self._optional.any_on:
            self._optional.waits.count_start(job, attempt.start)
        if job is self._evictions.holder:
            self._evictions.reservation = self._evictions.holder = None

    def on_exposed(self, attempt: Attempt) -> None:
        self._tree.expose(attempt)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        self._tree.stop(attempt, now)
        self._stopped = attempt
        if self._shrinking.small:
            self._shrinking.small.pop(attempt.job.order, None)
        if self._optional.is_strict:
            backfilled = self._optional.giving_way.backfilled
            self._was_backfilled = attempt.job.order in backfilled
            backfilled.discard(attempt.job.order)

    def on_capacity(self, gpus: int, now: int) -> None:
        self._tree.resize(gpus, now)

    # What the engine and reports ask.

    def reach(self, job: Job, view: View) -> Reach:
        return self._evictions.reach(job) or super().reach(job, view)

    def over_budget(self, job: Job) -> bool:
        return self.preempt and not (self._evictions.may_evict(job) or self._chose_unfunded(job))

    def rights_of_each(self, jobs: Sequence[Job], view: View) -> list[tuple[Reach, bool]]:
        if not self._by_budget:
            return super().rights_of_each(jobs, view)
        found = self._rights.of_each(self._tree.leaves_of(jobs), self.rebalance_surplus)
        special: list[Callable[[Job], bool]] = [right.applies for right in self._optional.rights]
        if holder := self._evictions.holder:
            special.append(partial(is_, holder))
        for applies in special:
            for place, job in compress(enumerate(jobs), map(applies, jobs)):
                found[place] = (self.reach(job, view), self.over_budget(job))
        return found

    def best_reach(self, jobs: Sequence[Job], view: View) -> Reach:
        if self._optional.rights or self._evictions.holder or not self._by_budget:
            return super().best_reach(jobs, view)
        users = self._tree.leaves_of(jobs)
        return self._rights.best_reach(users, self._evictions.account_may_evict)

    def peer_group(self, job: Job) -> Hashable:
        if job is self._evictions.holder:
            return Reservation
        if self._evictions.own_rights:
            return job.order
        if self._optional.rights:
            return (self._tree.leaf(job), *self._optional.groups_of(job))
        return self._tree.leaf(job) if self.preempt else None

    def rules_to_explain(self) -> PolicyRules:
        own, meter = partial(overrides, self, base=FairShare), self.usage_meter()
        blended = self._typed["holding"] or own("budget_ratio")
        by_usage = not (blended or own("is_funded") or self.funding == "submitter")
        has_others = own("may_preempt") or self._optional.rights
        budgets = BudgetRules(
            window_s=meter.window_s,
            usage=meter.kind,
            borrowed_charge=meter.borrowed_charge,
            margin=self.margin if self.preempt and by_usage and not has_others else None,
            rebalance_surplus=self.rebalance_surplus,
            by_accounts=self.borrowers == "preemptible",
            charges=self._charges.rules() if self._charges else None,
            funds_by_usage=by_usage,
            other_rules=list(in_words(self._typed)),
        )
        return PolicyRules(budgets=budgets, launch_delay_s=self.launch_delay_s)

    def assumptions(self) -> list[str]:
        notes = list(self._charges.assumptions()) if self._charges else []
        if self._inherits_usage:
            notes.append(
                "The starting usage is taken as steady use of GPUs up to the first job, which "
                "Slurm had decayed with a half-life of 7 days."
            )
        if self.victims == "least_loss" or self._typed["max_loss"] is not None:
            notes.append("The scheduler knows when each job last saved a checkpoint.")
        return notes

    @property
    def preempts(self) -> bool:
        return self.preempt

    @property
    def may_refuse(self) -> bool:
        return self.over_cap != "clip" or overrides(self, "refuses", FairShare)

    @property
    def launch_delay_s(self) -> int:
        return int(self._typed["startup"])

    @property
    def memory_s(self) -> int:
        return self.usage_meter().window_s
