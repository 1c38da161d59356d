"""The `kueue` policy: its keys, its records, and its answers to the engine."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sim.model import keys
from sim.model.cohorts import CHOICES, NEVER, NEWER_EQUAL, STRATEGY_LISTS, Layout, QueueRules
from sim.model.errors import InputError, some_of
from sim.model.job import Attempt, Job
from sim.model.policy_rules import PolicyRules
from sim.model.schema import FLAG, INPUT, Kind, one_of, policy_key, read_keys, site_key, whole
from sim.policies.base import Decision, Policy
from sim.policies.kueue import sources
from sim.policies.kueue.candidates import Candidates
from sim.policies.kueue.demands import Demands
from sim.policies.kueue.nodes import FlavorNodes
from sim.policies.kueue.omissions import Omissions
from sim.policies.kueue.quota import Level, build_trees, charge
from sim.policies.kueue.requests import Request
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
    fair_sharing: bool | None = policy_key(
        None, FLAG, "Share by weight. Null: on if strategies are given."
    )
    preemption_strategies: Sequence[str] | str | None = policy_key(
        None,
        Kind(_strategies, ", ".join(STRATEGY_LISTS[0])),
        "When fair sharing evicts. Null: both.",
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
        rules = [(queue, replace(own, **self._overrides)) for queue, own in site.layout.queues]
        queues = build_trees(Layout(site.layout.cohorts, rules))
        labels = self._manifests.node_labels if self._manifests else {}
        flavors = FlavorNodes(site.layout, labels, view.cluster)
        self._view = view
        self._queue_of = {account: queues[name] for account, name in site.queue_names.items()}
        self._demands = Demands(view, self._queue_of, flavors)
        self._scheduler = Scheduler(view, queues.values(), self._demands, self._strategies)
        self._preemption = self._scheduler.preemption
        self._held = self._preemption.held
        self._omissions = self._manifests and Omissions(self._manifests, self._queue_of)
        self._assumed = [*site.assumed, *self._remarks(site.layout, gpus)]
        if self._manifests:
            self._assumed += flavors.assumptions()

    def on_queued(self, job: Job) -> None:
        self._scheduler.add(job, self._queue_of[job.account])
        if self._omissions:
            self._omissions.note(job)
        if self._view.has_limits and self._view.run_time_s(job):
            self._scheduler.retry()  # it counted against its limits until its grace period ended

    def on_started(self, attempt: Attempt) -> None:
        job = attempt.job
        request = self._held.get(job.order)
        if request is None:
            request = self._held[job.order] = self._scheduler.assigner.infer(attempt)
        self._scheduler.remove(job, request.queue)
        charge(request.amounts)
        if self._preempts:
            levels, key = request.queue.admitted, (job.priority, request.uses)
            if key not in levels:
                levels[key] = Level()
            levels[key].admit(attempt, request.amounts)
            self._preemption.forget()

    def on_exposed(self, attempt: Attempt) -> None:
        job = attempt.job
        if not self._preempts or (request := self._held.get(job.order)) is None:
            return
        level = request.queue.admitted[job.priority, request.uses]
        if level.attempts[job.order][0] is attempt:
            level.expose(attempt)
            self._preemption.forget()
            if attempt.protected_until > attempt.start:
                self._scheduler.retry()

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        job = attempt.job
        request = self._held.pop(job.order)
        charge(request.amounts, -1)
        self._scheduler.retry()
        if not self._preempts:
            return
        levels, key = request.queue.admitted, (job.priority, request.uses)
        levels[key].remove(attempt)
        if not levels[key].attempts:
            del levels[key]
        self._preemption.forget()
        if eviction := self._scheduler.evicting:
            self._preemption.evicted.setdefault(eviction.job.order, set()).add(job.order)
        else:
            self._preemption.evicted.clear()

    # What the engine asks.

    def refuses(self, job: Job) -> str | None:
        return self._demands.of(job).refusal

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool:
        eviction = self._scheduler.evicting
        if eviction and eviction.job is job:  # its rights are those of the cycle's snapshot
            return victim in eviction.victims
        return self._candidates(job).include(victim, self._held[victim.job.order])

    def reach(self, job: Job, view: View) -> Reach:
        return self._candidates(job).reach if self._preempts else NO_REACH

    def over_budget(self, job: Job) -> bool:
        """Whether the job cannot reclaim from other queues because it would itself be borrowing."""
        return (
            self._queue_of[job.account].rules.reclaim_within_cohort != NEVER
            and all(map(Request.borrowing, self._demands.of(job).requests))
            and not self._candidates(job).outside
        )

    def peer_group(self, job: Job) -> Hashable:
        queue = self._queue_of[job.account]
        if not queue.preempts:
            return None
        by_age = queue.rules.within_cluster_queue == NEWER_EQUAL
        return (job.priority, self._demands.lane_of(job) if by_age else self._demands.of(job))

    def _candidates(self, job: Job) -> Candidates:
        """Whom the job may evict, in the flavors where that is most.

        One behind an older job just like it gets that job's answer.
        """
        demand = self._demands.of(job)
        if demand.queue.rules.within_cluster_queue == NEWER_EQUAL:
            job = self._scheduler.backlogs[demand.queue].oldest_like(job)
        if len(demand.requests) == 1:
            return self._preemption.candidates(job, demand.requests[0])
        each = (self._preemption.candidates(job, request) for request in demand.requests)
        return max(each, key=lambda candidates: candidates.reach.gpus)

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

    def unmodelled(self, jobs: pd.DataFrame) -> list[str]:
        return self._omissions.sentences(jobs) if self._omissions else []

    def _remarks(self, layout: Layout, gpus: int) -> Iterator[str]:
        quotas = [quota for quota in layout.quotas if quota.is_gpu]
        if len(names := dict.fromkeys(quota.resource for quota in quotas)) > 1:
            yield f"A job's GPUs may come from the quota of any one of {some_of(names)}."
        if (total := int(sum(quota.nominal for quota in quotas))) != gpus:
            effect = "the rest stay idle" if total < gpus else "a quota does not promise room"
            yield f"Nominal quotas add up to {total:,} GPUs and the cluster has {gpus:,}: {effect}."
        if self._manifests and self._manifests.strategies is None and self.fair_sharing is None:
            state = "on" if self._strategies else "off"
            yield f"The manifests hold no Configuration, so fair sharing is taken to be {state}."
