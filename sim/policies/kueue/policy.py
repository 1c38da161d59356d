"""The `kueue` policy: its keys, its records, and its answers to the engine."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim.model import keys
from sim.model.cohorts import CHOICES, NEVER, NEWER_EQUAL, STRATEGY_LISTS, Layout, QueueRules
from sim.model.errors import InputError
from sim.model.job import Attempt, Job
from sim.model.policy_rules import PolicyRules
from sim.model.schema import FLAG, INPUT, Kind, one_of, policy_key, read_keys, site_key, whole
from sim.policies.base import Decision, Policy
from sim.policies.kueue import sources
from sim.policies.kueue.candidates import Candidates
from sim.policies.kueue.quota import Level, build_trees
from sim.policies.kueue.scheduler import Scheduler
from sim.policies.view import View
from sim.resources.holdings import NO_REACH, Reach
from sim.sites.kueue.manifests import Manifests


def _rule(name: str, help: str) -> Any:
    return site_key(getattr(QueueRules, name), one_of(*CHOICES[name]), help)


def _strategies(name: str, value: object) -> tuple[str, ...]:
    chosen = tuple(keys.choice(name, text, STRATEGY_LISTS[0]) for text in keys.listed(value))
    if chosen not in STRATEGY_LISTS:
        raise InputError(
            f"{name} must be one of [{','.join(STRATEGY_LISTS[0])}], or both in that order."
        )
    return chosen


@dataclass(kw_only=True, eq=False)
class Kueue(Policy):
    """Nominal quotas in a tree of cohorts, with borrowing, preemption and fair sharing.

    A key that is set applies to every ClusterQueue. One left at None has its value from the
    manifests, or else Kueue's default.
    """

    manifests: str | Path | None = policy_key(
        None, INPUT, "A file or folder of Kueue's manifests. Null: the accounts stand in."
    )
    queueing_strategy: str | None = _rule("queueing_strategy", "The order of a ClusterQueue.")
    within_cluster_queue: str | None = _rule("within_cluster_queue", "Victims in a job's queue.")
    reclaim_within_cohort: str | None = _rule("reclaim_within_cohort", "Victims among borrowers.")
    borrow_within_cohort: str | None = _rule("borrow_within_cohort", "Victims of a borrower.")
    max_priority_threshold: int | None = policy_key(
        None, whole(-(2**31)), "The highest priority that a borrower may evict."
    )
    fair_sharing: bool | None = policy_key(None, FLAG, "Null: on if any strategies are given.")
    preemption_strategies: Sequence[str] | str | None = policy_key(
        None, Kind(_strategies, ", ".join(STRATEGY_LISTS[0])), "Fair sharing's. Null: both."
    )

    steady = True
    indexes_owners = True

    def __post_init__(self) -> None:
        typed = read_keys(self, Kueue)
        self._manifests = Manifests(typed["manifests"]) if typed["manifests"] else None
        rule_names = (*CHOICES, "max_priority_threshold")
        self._overrides = {name: typed[name] for name in rule_names if typed[name] is not None}
        given = typed["preemption_strategies"] or (self._manifests and self._manifests.strategies)
        is_fair = bool(given) if self.fair_sharing is None else self.fair_sharing
        self._strategies: tuple[str, ...] = (given or STRATEGY_LISTS[0]) if is_fair else ()
        """The preemption strategies of fair sharing; none if fair sharing is off."""
        own = [rules for _, rules in self._manifests.layout.queues] if self._manifests else []
        in_force = [replace(rules, **self._overrides) for rules in own or [QueueRules()]]
        if self.borrow_within_cohort and any(rules.contradictory for rules in in_force):
            raise InputError(
                f"policy.borrow_within_cohort={self.borrow_within_cohort} needs "
                "policy.reclaim_within_cohort=LowerPriority or Any."
            )
        self._preempts = any(rules.preempts for rules in in_force)

    def schedule(self, view: View) -> Iterator[Decision]:
        return self._scheduler.run()

    # Bookkeeping.

    def begin(self, view: View) -> None:
        used, gpus = {account for account, _ in view.owners}, view.cluster.gpus
        site = (
            sources.from_manifests(self._manifests, used)
            if self._manifests
            else sources.from_accounts(view.accounts, used, gpus)
        )
        rules = [(quota, replace(own, **self._overrides)) for quota, own in site.layout.queues]
        queues = build_trees(Layout(site.layout.cohorts, rules))
        self._view = view
        self._queue_of = {account: queues[name] for account, name in site.queue_names.items()}
        self._scheduler = Scheduler(view, queues.values(), self._strategies)
        self._preemption = self._scheduler.preemption
        self._assumed = [*site.assumed, *self._remarks(site.layout, gpus)]

    def on_queued(self, job: Job) -> None:
        self._scheduler.add(job, self._queue_of[job.account])
        if self._view.has_limits and self._view.run_time_s(job):
            self._scheduler.retry()  # it counted against its limits until its grace period ended

    def on_started(self, attempt: Attempt) -> None:
        job, queue = attempt.job, self._queue_of[attempt.job.account]
        self._scheduler.remove(job, queue)
        queue.charge(job.gpus)
        if self._preempts:
            if job.priority not in queue.admitted:
                queue.admitted[job.priority] = Level()
            queue.admitted[job.priority].add(attempt)
            self._preemption.forget()

    def on_exposed(self, attempt: Attempt) -> None:
        if not self._preempts:
            return
        level = self._queue_of[attempt.job.account].admitted.get(attempt.job.priority)
        if level and level.attempts.get(attempt.job.order) is attempt:
            level.expose(attempt)
            self._preemption.forget()
            if attempt.protected_until > attempt.start:
                self._scheduler.retry()

    def on_stopped(self, attempt: Attempt, now: int) -> None:
        job, queue = attempt.job, self._queue_of[attempt.job.account]
        queue.charge(-job.gpus)
        self._scheduler.retry()
        if not self._preempts:
            return
        queue.admitted[job.priority].remove(attempt)
        if not queue.admitted[job.priority].attempts:
            del queue.admitted[job.priority]
        self._preemption.forget()
        if eviction := self._scheduler.evicting:
            self._preemption.evicted.setdefault(eviction.job.order, set()).add(job.order)
        else:
            self._preemption.evicted.clear()

    # What the engine asks.

    def refuses(self, job: Job) -> str | None:
        queue = self._queue_of[job.account]
        if job.gpus > queue.potential:
            return f"larger than all that ClusterQueue {queue.name} owns and may borrow"
        return None

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool:
        eviction = self._scheduler.evicting
        if eviction and eviction.job is job:  # its rights are those of the cycle's snapshot
            return victim in eviction.victims
        return self._candidates(job).include(victim, self._queue_of[victim.job.account])

    def reach(self, job: Job, view: View) -> Reach:
        return self._candidates(job).reach if self._preempts else NO_REACH

    def over_budget(self, job: Job) -> bool:
        """Whether the job cannot reclaim from other queues because it would itself be borrowing."""
        queue = self._queue_of[job.account]
        return (
            queue.rules.reclaim_within_cohort != NEVER
            and queue.usage + job.gpus > queue.nominal
            and not self._candidates(job).outside
        )

    def peer_group(self, job: Job) -> Hashable:
        queue = self._queue_of[job.account]
        if not queue.preempts:
            return None
        by_age = queue.rules.within_cluster_queue == NEWER_EQUAL
        return (queue, job.priority, self._view.lane_of(job) if by_age else job.gpus)

    def _candidates(self, job: Job) -> Candidates:
        """Whom the job may evict. One behind an older job just like it gets that job's answer."""
        queue = self._queue_of[job.account]
        if queue.rules.within_cluster_queue == NEWER_EQUAL:
            job = self._scheduler.backlogs[queue].oldest_like(job)
        return self._preemption.candidates(job, queue)

    # What reports need to know.

    @property
    def preempts(self) -> bool:
        return self._preempts

    def rules_to_explain(self) -> PolicyRules:
        return PolicyRules(
            uses_account_quotas=not self._manifests, borrows_beyond="its queue's nominal quota"
        )

    def assumptions(self) -> list[str]:
        return self._assumed

    def _remarks(self, layout: Layout, gpus: int) -> Iterator[str]:
        quotas = [*layout.cohorts, *(quota for quota, _ in layout.queues)]
        if (total := sum(quota.nominal for quota in quotas)) != gpus:
            effect = "the rest stay idle" if total < gpus else "a quota does not promise room"
            yield f"Nominal quotas add up to {total:,} GPUs and the cluster has {gpus:,}: {effect}."
        if self._manifests and self._manifests.strategies is None and self.fair_sharing is None:
            state = "on" if self._strategies else "off"
            yield f"The manifests hold no Configuration, so fair sharing is taken to be {state}."
