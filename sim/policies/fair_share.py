"""Fair share: hierarchical budgets of GPU time over a window, with time-limited protection."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sim.model import keys
from sim.model.accounts import lineage
from sim.model.errors import InputError
from sim.model.job import Attempt, Job, Placement
from sim.model.keys import Duration
from sim.model.policy_rules import BudgetRules, PolicyRules
from sim.model.schema import (
    DURATION_OR_UNLIMITED,
    FLAG,
    PERIOD,
    SHARE,
    Kind,
    by_name,
    one_of,
    policy_key,
    read_keys,
    real,
)
from sim.model.units import FOREVER, HOUR
from sim.model.workload import KINDS
from sim.policies.base import Decision, Policy, Reserve, Start, overrides
from sim.policies.parts.at_risk import by_least_lost
from sim.policies.parts.budgets import Branch, BudgetTree
from sim.policies.parts.charges import Charges
from sim.policies.parts.queue import QueueSet
from sim.policies.parts.reservation import Reservation
from sim.policies.parts.rights import Rights
from sim.policies.parts.usage import METERS, Usage
from sim.policies.priority import by_priority
from sim.policies.view import View
from sim.resources.amounts import Resources
from sim.resources.holdings import NO_REACH, Reach
from sim.resources.victims import Plan

RUN_PER_RESERVATION_S = HOUR
"""A job must run this long between reservations, and be sure to if it moves jobs that outrank it.

Otherwise a holder and its victims could evict each other every second.
"""
_FACTOR = real(0, 10**6)


def _factors(key: str, value: object) -> dict[str, dict[str, float]]:
    """Read `policy.charge`. As in Slurm, the name of a QOS has no case."""
    factors = {}
    for field, named in keys.section(key, value, ("qos", "partition", "kind")).items():
        read = by_name(_FACTOR, KINDS if field == "kind" else None).read(f"{key}.{field}", named)
        factors[field] = {name.lower() if field == "qos" else name: read[name] for name in read}
    return factors


@dataclass(kw_only=True, eq=False)
class FairShare(Policy):
    """Accounts that have used the least of their budget go first, and may preempt the others."""

    window: Duration = policy_key("7d", PERIOD, "How far back usage counts.")
    max_protection: Duration = policy_key(
        "8h", DURATION_OR_UNLIMITED, "The longest that a job is safe from preemption."
    )
    margin: float = policy_key(1.1, real(1), "A victim's ratio must exceed this times the job's.")
    usage: str = policy_key("sliding", one_of(*METERS), "How old usage leaves the window.")
    protect: str = policy_key("funded", one_of("funded", "all"), "Which attempts are protected.")
    borrowed_charge: float = policy_key(1, SHARE, "How much unfunded time counts as usage.")
    gpu_weights: Mapping[str, float] | None = policy_key(
        None, by_name(_FACTOR).or_null({}), "What a GPU of each type costs, like {h100:2,a100:1}."
    )
    charge: Mapping[str, Mapping[str, float]] | None = policy_key(
        None,
        Kind(_factors, "by qos, partition or kind", is_open=True).or_null({}),
        "Factors on what jobs are charged, like {qos:{debug:0},kind:{interactive:2}}.",
    )
    preempt: bool = policy_key(True, FLAG, "false only orders the queue.")
    rebalance_surplus: bool = policy_key(False, FLAG, "Over-budget jobs may preempt too.")
    reserve: bool = policy_key(False, FLAG, "A blocked job reserves the nodes that clear soonest.")
    borrowers: str = policy_key(
        "preemptible",
        one_of("preemptible", "by_branch"),
        "by_branch: work over budget is safe while its parent account is the further behind.",
    )

    indexes_owners = True

    def __post_init__(self) -> None:
        self._reservation: Reservation | None = None
        self._holder: Job | None = None
        typed = read_keys(self, FairShare)
        self._window_s: int = typed["window"]
        self._cap_s: int = typed["max_protection"]
        self.margin = typed["margin"]
        self._gpu_weights, self._factors = typed["gpu_weights"], typed["charge"]
        self._charges: Charges | None = None
        if self.reserve and not self.preempt:
            raise InputError("policy.reserve=true needs policy.preempt=true.")

    # Order. Shares, usage and ratios are in BudgetTree.

    def schedule(self, view: View) -> Iterator[Decision]:
        """A job whose reservation is due goes first. Then the best-ranked job that can, acts."""
        self._tree.advance(view.now)
        if start := self._start_alone(view):
            yield start
            return
        self._queue_newcomers()
        queues = self._queues
        while queues.waiting and (decision := self._start_reserved(view) or self._decide(view)):
            yield decision
        queues.settle()

    def _decide(self, view: View) -> Start | Reserve | None:
        """The best-ranked job that can start, or reserve. One that cannot is passed over."""
        leaves = self._contenders(view)
        for leaf in self._tree.in_order(leaves) if len(leaves) > 1 else leaves:
            for job in self._heads(leaf):
                if plan := self._plan(job, view):
                    return self._start(job, *plan, view)
                if self.reserve and (reserved := self._try_to_reserve(job, view)):
                    return reserved
        return None

    # Funding and protection.

    def _funded(self, job: Job) -> bool:
        return self._tree.ratio(self._accounts[job.account]) < 1 or job is self._holder

    def _protection_s(self, job: Job) -> int:
        return min(job.min_runtime_s, self._caps_s[job.account])

    def _start(
        self, job: Job, placement: Placement, victims: Sequence[Attempt], view: View
    ) -> Start:
        funded, reservation = self._funded(job), self._reservation
        protect_s = self._protection_s(job) if funded or self.protect == "all" else 0
        if reservation and job is not reservation.holder and reservation.overlaps(placement):
            protect_s = min(protect_s, max(0, reservation.due - view.now))
        return Start(job, placement, victims, protect_s, funded)

    # Preemption. Who outranks whom is in Rights.

    def _may_evict(self, job: Job) -> bool:
        return self.preempt and (
            self._account_may_evict(self._accounts[job.account]) or job is self._holder
        )

    def _account_may_evict(self, account: Branch) -> bool:
        return self.rebalance_surplus or self._tree.ratio(account) < 1

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool:
        tree, reservation = self._tree, self._reservation
        if reservation and job is reservation.holder and reservation.displaces(victim, view.now):
            return True
        return self._may_evict(job) and self._rights.outranks(tree.leaf(job), tree.leaf(victim.job))

    def _plan(self, job: Job, view: View) -> Plan | None:
        if placement := view.place(job):
            return Plan(placement, ())
        reach = self.reach(job, view) if view.may_look(job) else NO_REACH
        if reach.reclaimable and view.resources.within_reach(job.shape, reach):
            preferred = self._preferred_victims(
                job, view.resources.free.with_reclaimed(reach), view
            )
            return view.plan(job, preferred, read_ahead=True)
        return None

    def _preferred_victims(self, job: Job, available: Resources, view: View) -> Iterator[Attempt]:
        """Victims in order: from the account furthest over budget, then the least work lost.

        `available` is all that could be freed. Nodes where that is too little need no ranking.
        """
        for tier in self._rights.victims(self._tree.leaf(job)):
            yield from by_least_lost(tier, view, available, job.shape)

    # The reservation.

    def _try_to_reserve(self, job: Job, view: View) -> Reserve | None:
        """Reserve for a funded job that only protection or fragmentation blocks, one at a time."""
        if self._reservation or not self._funded(job) or not view.within_limits(job):
            return None
        if view.run_time_s(job) < self._may_reserve_after.get(job.order, 0):
            return None
        reach = self.reach(job, view)
        enough = job.gpus <= view.free_gpus + reach.gpus
        if not enough or view.resources.within_reach(job.shape, reach):
            return None
        running = sorted(view.running, key=view.work_at_risk)
        outranked = [attempt for attempt in running if self.may_preempt(job, attempt, view)]
        # Jobs that it does not outrank are moved only if no nodes can be cleared without them.
        made = Reservation.soonest(job, outranked, view)
        if not made and self._protection_s(job) >= min(job.time_limit_s, RUN_PER_RESERVATION_S):
            made = Reservation.soonest(job, running, view)
        if not made:
            return None
        self._reservation, self._holder = made, job
        self._may_reserve_after[job.order] = view.run_time_s(job) + RUN_PER_RESERVATION_S
        return Reserve(job, made.placement, made.due)

    def _start_reserved(self, view: View) -> Start | None:
        """From the reserved time on, the holder is served first."""
        reservation = self._reservation
        if reservation is None or view.now < reservation.due:
            return None
        holder = reservation.holder
        preferred = self._preferred_victims(holder, view.resources.capacity, view)
        displaced = filter(lambda attempt: reservation.displaces(attempt, view.now), view.running)
        candidates = dict.fromkeys([*preferred, *sorted(displaced, key=view.work_at_risk)])
        plan = view.plan(holder, candidates)
        return self._start(holder, *plan, view) if plan else None

    # Bookkeeping.

    def begin(self, view: View) -> None:
        usage = Usage(self.window, self.usage, self.borrowed_charge)
        if self._gpu_weights or any(self._factors.values()):
            self._charges = Charges(self._gpu_weights, self._factors, view)
        self._tree = BudgetTree(view, usage, self._charges)
        self._rights = Rights(self._tree, self.margin, self.borrowers == "preemptible")
        self._queues: QueueSet[Branch] = QueueSet(view, by_priority)
        self._newcomers: dict[int, Job] = {}  # most start at once, and so never enter a queue
        self._accounts = self._tree.accounts
        self._reservation = self._holder = None
        self._may_reserve_after: dict[int, int] = {}  # by order, in the job's run time
        self._inherits_usage = any(account.usage_gpu_s for account in view.accounts)
        self._caps_s = {}
        for account in view.accounts:
            caps = (view.accounts[path].max_protection_s for path in lineage(account.path))
            own = min((cap for cap in caps if cap is not None), default=FOREVER)
            self._caps_s[account.path] = min(own, self._cap_s)

    def on_queued(self, job: Job) -> None:
        self._newcomers[job.order] = job

    def _start_alone(self, view: View) -> Start | None:
        """The commonest pass needs no ranking: one job joins and fits, and no other can act."""
        if len(self._newcomers) != 1:
            return None
        if self._queues.waiting and (
            self.reserve or view.everyone_may_look or self._queues.with_room()
        ):
            return None
        (job,) = self._newcomers.values()
        placement = view.place(job)
        return placement and self._start(job, placement, (), view)

    def _queue_newcomers(self) -> None:
        for job in self._newcomers.values():
            self._queues.add(self._tree.leaf(job), job)
        self._newcomers.clear()

    def on_started(self, attempt: Attempt) -> None:
        job = attempt.job
        leaf = self._tree.leaf(job)
        if not self._newcomers.pop(job.order, None):
            self._queues.remove(leaf, job)
        self._tree.start(attempt, leaf)
        if job is self._holder:
            self._reservation = self._holder = None

    def on_exposed(self, attempt: Attempt) -> None:
        self._tree.expose(attempt)

    def on_stopped(self, attempt: Attempt, now: int) -> None:
        self._tree.stop(attempt, now)

    def on_capacity(self, gpus: int, now: int) -> None:
        self._tree.resize(gpus, now)

    def _contenders(self, view: View) -> Collection[Branch]:
        """The users who might start a job or reserve now. No others need ranking."""
        queues = self._queues
        leaves = queues.with_room()
        if self._holder:
            leaves[self._tree.leaf(self._holder)] = 1
        if self.reserve and not self._reservation:
            leaves.update(dict.fromkeys(self._able_to_reserve(view), 1))
        elif self.preempt and view.everyone_may_look:
            leaves.update(dict.fromkeys(self._able_to_evict(view), 1))
        elif self.preempt:
            for leaf in queues.with_newcomers:
                leaves[leaf] = 1
        return leaves

    def _able_to_reserve(self, view: View) -> Iterator[Branch]:
        """Yield the users whose first job could fit by reserving or preempting."""
        for leaf, queue in self._queues.waiting.items():
            if self._account_may_evict(leaf.account):
                reach = self._rights.reach(leaf)
                if queue.heads(view.free_gpus + reach.gpus):
                    yield leaf

    def _able_to_evict(self, view: View) -> Iterator[Branch]:
        """Yield the users with a job that could fit by preempting.

        A bound for the whole account rules most of them out, without working out their ratios.
        """
        rights, within_reach = self._rights, view.resources.within_reach
        for shape, leaves in self._queues.by_shape.items():
            hopeful: dict[Branch, bool] = {}
            for leaf in leaves:
                account = leaf.account
                if account not in hopeful:
                    evicts = self._account_may_evict(account)
                    hopeful[account] = evicts and within_reach(shape, rights.most_reach(account))
                if hopeful[account] and within_reach(shape, rights.reach(leaf)):
                    yield leaf

    def _heads(self, leaf: Branch) -> list[Job]:
        heads = self._queues.waiting[leaf].heads()
        if self._reservation and self._tree.leaf(self._reservation.holder) is leaf:
            return sorted({*heads, self._reservation.holder}, key=by_priority)
        return heads

    def reach(self, job: Job, view: View) -> Reach:
        if self._reservation and view.now >= self._reservation.due and job is self._holder:
            return super().reach(job, view)
        return self._rights.reach(self._tree.leaf(job)) if self._may_evict(job) else NO_REACH

    def over_budget(self, job: Job) -> bool:
        return self.preempt and not self._may_evict(job)

    def peer_group(self, job: Job) -> Hashable:
        if job is self._holder:
            return Reservation
        return self._tree.leaf(job) if self.preempt else None

    def rules_to_explain(self) -> PolicyRules:
        by_ratio = self.preempt and not overrides(self, "may_preempt", FairShare)
        budgets = BudgetRules(
            window_s=self._window_s,
            usage=self.usage,
            borrowed_charge=float(self.borrowed_charge),
            margin=self.margin if by_ratio else None,
            rebalance_surplus=self.rebalance_surplus,
            by_accounts=self.borrowers == "preemptible",
            charges=self._charges.rules() if self._charges else None,
        )
        return PolicyRules(budgets=budgets)

    def assumptions(self) -> list[str]:
        notes = list(self._charges.assumptions()) if self._charges else []
        if self._inherits_usage:
            notes.append(
                "The starting usage is taken as steady use of GPUs up to the first job, which "
                "Slurm had decayed with a half-life of 7 days."
            )
        return notes

    @property
    def preempts(self) -> bool:
        return self.preempt

    @property
    def memory_s(self) -> int:
        return self._window_s
