"""The replay: what happens at each instant, and in which order."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from sim.engine.arrivals import Arrivals, Feedback
from sim.engine.clock import Clock, Instant
from sim.engine.jobs import Jobs
from sim.engine.judge import Judge
from sim.engine.lifecycle import Lifecycle
from sim.engine.outages import Outages
from sim.engine.record import Record, outage_tables
from sim.engine.referee import Referee
from sim.engine.stays import DRAINED, PREEMPTED
from sim.model import keys
from sim.model.accounts import Accounts
from sim.model.job import Attempt, Job
from sim.model.rules import Limits, Pacing, Recovery, Repairs
from sim.model.units import FOREVER, counted
from sim.policies.base import Decision, Evict, Policy, Reserve, Start, Wake, overrides
from sim.policies.loading import blamed_on
from sim.policies.view import State, View
from sim.resources.limits import Caps
from sim.resources.placement import BestFit
from sim.resources.shapes import NOWHERE, shapes_of

MAX_IDLE_PASSES = 2500
"""Passes in a row with jobs waiting, none running and none to come: over a week at 5 minutes.

After that the policy is woken only when it asks, and as many times again at most.
"""

_PROGRESS_EVERY = 500
_OBJECTS_PER_COLLECTION = 2_000_000


@dataclass(frozen=True)
class Setup:
    jobs: pd.DataFrame
    """In submit order, indexed from 0, with every assumption filled in."""
    placer: BestFit
    accounts: Accounts
    recoveries: Sequence[Recovery]
    abandon_after: int
    repairs: Repairs
    backlog_gpus: float | None
    limits: Limits
    pacing: Pacing | None
    epoch_s: int
    until: int | None
    exact_causes: bool


class Outcome(NamedTuple):
    tables: dict[str, pd.DataFrame]
    end: int
    rejected: dict[str, int]


def replay(
    setup: Setup, policy: Policy, name: str, progress: Callable[[float], None] | None = None
) -> Outcome:
    """`progress` is told, now and then, the share of the jobs that are over."""
    with _rare_collections():
        engine = _Engine(setup, policy, name, progress)
        with blamed_on(policy, lambda: f"Policy {name}, at time {engine.now} s,"):
            outcome = engine.run()
        vars(engine).clear()  # its parts refer to it, and would otherwise wait for a collection
        return outcome


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A replay keeps most of what it makes, so searching that for garbage is wasted time."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION if usual[0] else 0, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class _Engine:
    def __init__(
        self, setup: Setup, policy: Policy, name: str, progress: Callable[[float], None] | None
    ) -> None:
        placer = setup.placer
        self._setup = setup
        self._policy = policy
        self._progress = progress
        self._interval = keys.duration("policy.interval", policy.interval, positive=True)
        self._until = FOREVER if setup.until is None else setup.until
        self._shapes = shapes_of(setup.jobs, placer.cluster, placer.grid)
        self._jobs = Jobs(setup.jobs, self._shapes)
        self._state = State(
            accounts=setup.accounts,
            owners=tuple(self._jobs.owners()),
            placer=placer,
            caps=Caps(setup.limits, setup.accounts),
            recoveries=setup.recoveries,
            ran_s=dict.fromkeys(setup.jobs.index[setup.jobs.part_of.notna()], 0),
            epoch_s=setup.epoch_s,
            free=placer.grid.all_gpus,
            free_gpus=placer.cluster.gpus,
        )
        self._view = View(self._state)
        self._clock = Clock(self._instant)
        self._referee = Referee(name, policy, self._state, self._view)
        self._judge = Judge(policy, self._state, self._view, bool(setup.repairs.outages))
        self._record = Record()
        self._preempts = policy.preempts
        self._steady = policy.steady
        self._needs_no_timer = self._steady and not (self._preempts or placer.max_wait_s)
        self._judge_every_pass = setup.exact_causes or not self._preempts
        self._life = Lifecycle(
            policy,
            self._state,
            self._clock,
            setup.jobs.duration.to_numpy(),
            setup.pacing,
            self._record,
            setup.abandon_after,
            self._retire,
        )
        self._outages = Outages(setup.repairs, self._state, self._clock)
        self._has_outages = self._outages.pending()
        self._live = 0
        self._idle_passes = 0

    @property
    def now(self) -> int:
        return self._state.now

    def run(self) -> Outcome:
        state = self._state
        self._policy.begin(self._view)
        self._arrivals = self._admit()
        self._clock.run(self._until)
        if self._live and self._until == FOREVER:
            self._stalled()
        if self._live:
            state.now = self._until
            self._life.cut_short()
            for order in list(self._judge.since):
                self._judge.leave(state.queue[order])
        tables = self._record.tables(
            self._arrivals.replayed(state.now), self._judge.notes, state.now
        )
        tables |= outage_tables(self._outages, self._setup.repairs.patience_s, state.now)
        rejected = {reason: len(jobs) for reason, jobs in self._record.rejected.items()}
        return Outcome(tables, state.now, rejected)

    def _admit(self) -> Arrivals:
        """Reject the jobs that could never run, and line up the others."""
        grid, caps = self._view.grid, self._state.caps
        impossible = {
            shape
            for shape in set(self._shapes)
            if shape.pools == NOWHERE or not grid.fits(grid.all_gpus, shape)
        }
        picky = impossible or caps.any or overrides(self._policy, "refuses")
        for job in self._jobs.each() if picky else ():
            if job.shape in impossible:
                reason: str | None = "too large for the cluster or its nodes"
                if job.shape.pools == NOWHERE:
                    reason = f"needs GPU type {job.gpu_type}, which its nodes lack"
            elif caps.any and (limit := caps.exceeded_by(job)):
                reason = f"over {limit}"
            else:
                reason = self._policy.refuses(job)
            if reason:
                self._record.rejected[reason].append(job.order)
        rejected = {row for rows in self._record.rejected.values() for row in rows}
        self._live = len(self._jobs) - len(rejected)
        table = self._setup.jobs
        if "think" in table:
            return Feedback(table, self._jobs, rejected, self._clock, self._setup.backlog_gpus)
        return Arrivals(table, self._jobs, rejected, self._clock)

    # One instant.

    def _instant(self, due: Instant) -> None:
        """Jobs end, nodes change state, protections end, jobs arrive, and the policy runs once."""
        now = self._clock.reach(due)
        if not self._live:
            return
        state = self._state
        state.now, queue, changed = now, state.queue, due.wake
        for attempt in due.ends:
            if state.running.get(attempt.job.order) is attempt:  # else it was cut short
                self._life.finish(attempt)
                changed = True
        if due.exposures or self._has_outages or self._life.leaving:
            changed |= self._disturb(now, due.exposures)
        joining = self._arrivals.due(now) if now >= self._arrivals.next_time else ()
        if due.rejoins:
            joining = sorted([*joining, *due.rejoins])
        for job in joining:
            order = job.order
            queue[order] = state.joined[order] = job
            self._policy.on_queued(job)
        if now == self._until:
            return

        into_interval = now % self._interval
        next_interval = now - into_interval + self._interval
        left_waiting = False
        if queue and (changed or joining):
            state.all_look = True if due.exposures else not into_interval
            started = False
            for decision in self._policy.schedule(self._view) or ():
                if type(decision) is Start:
                    self._start(decision)
                    started = True
                else:
                    self._carry_out(decision, now)
            if queue:
                left_waiting = True
                if self._needs_no_timer and state.running:
                    self._idle_passes = 0
                else:
                    self._plan_next_pass(now, next_interval, started)
        elif queue and not self._steady:
            return

        # Causes are judged after every pass if that is cheap, and otherwise once an interval.
        if self._clock.next_time() >= next_interval:
            self._judge.after_pass(True, True)
        elif left_waiting:
            self._judge.after_pass(self._judge_every_pass, False)
        if joining:
            state.joined.clear()

    def _disturb(self, now: int, exposures: list[Attempt]) -> bool:
        """Grace periods end, nodes change and protections end. Returns whether to run a pass."""
        if self._life.leaving:
            self._life.end_grace(now)
        changed = self._outages.pending() and self._change_nodes(now, exposures)
        for attempt in exposures:
            if self._state.running.get(attempt.job.order) is attempt:
                self._policy.on_exposed(attempt)
        return changed or bool(exposures)

    def _change_nodes(self, now: int, exposures: list[Attempt]) -> bool:
        """Returns whether the policy has anything new to see."""
        state, life = self._state, self._life
        before = (state.closed, len(state.running))
        drained = [attempt for attempt in exposures if attempt.footprint & state.closed]
        for node, why in self._outages.close(now):
            if why == "failure":
                life.fail(node)
            else:
                there = (one for one in state.running.values() if one.footprint & node)
                drained += [one for one in there if one.protected_until <= now or why == "person"]
        for attempt in drained:
            if state.running.get(attempt.job.order) is attempt:
                life.dismiss(attempt, DRAINED)
        saving = sum(one.attempt.footprint for one in life.leaving)
        opened = self._outages.settle(now, saving, self._policy.on_capacity)
        return opened or before != (state.closed, len(state.running))

    def _start(self, start: Start) -> None:
        job, placement, victims, protect_s, funded = start
        if type(victims) is not tuple:  # a generator could be read only once
            victims = tuple(victims or ())
        placement, _, footprint = self._referee.check_start(job, placement, victims, protect_s)
        for victim in victims:
            self._life.dismiss(victim, PREEMPTED, job)
        if not (self._preempts or job.preemptible):
            protect_s = FOREVER  # against drains, as the policy has no rule of its own
        if job.order in self._judge.since:
            self._judge.leave(job)
        self._life.start(job, placement, footprint, int(protect_s), bool(funded))
        self._idle_passes = 0

    def _carry_out(self, decision: Decision, now: int) -> None:
        referee = self._referee
        if type(decision) is Evict:
            victims = tuple(decision.victims)
            referee.check_evict(decision.job, victims)
            for victim in victims:
                self._life.dismiss(victim, PREEMPTED, decision.job)
        elif type(decision) is Wake:
            referee.check_wake(decision.time)
            self._clock.at(int(decision.time)).wake = True
        elif type(decision) is Reserve:
            referee.check_reserve(decision)
            self._record.reservations.append((now, decision))
            self._judge.regroup(decision.job)
            if decision.time > now:
                self._clock.at(int(decision.time)).wake = True
        else:
            referee.stop(f"decided {decision!r}, which is not a Start, Evict, Wake or Reserve")

    def _plan_next_pass(self, now: int, next_interval: int, started: bool) -> None:
        state = self._state
        if state.running or state.closed or self._arrivals.expected():
            self._idle_passes = 0
        else:
            self._idle_passes += 1
            if self._idle_passes > 2 * MAX_IDLE_PASSES:
                self._stalled()
        # A steady policy that has let everyone look, in vain, would find the same again.
        worth_it = not self._steady or (self._preempts and (started or not state.all_look))
        if worth_it and self._idle_passes < MAX_IDLE_PASSES:
            self._clock.at(next_interval).wake = True
        if state.placer.max_wait_s:
            for job in state.joined.values():
                if job.order in state.queue and state.placer.holds_out(job, now):
                    self._clock.at(job.submit + state.placer.max_wait_s).wake = True

    def _stalled(self) -> None:
        queue = self._state.queue
        self._referee.stop(
            f"has left {counted(len(queue), 'job')} waiting on an idle cluster with no more to "
            f"come, and starts none of them; the first is job {min(queue.values()).job_id}"
        )

    def _retire(self, job: Job) -> None:
        if self._arrivals.reacts:
            self._arrivals.retire(job, self._state.now)
        self._live -= 1
        if self._progress and self._live % _PROGRESS_EVERY == 0:
            self._progress(1 - self._live / len(self._jobs))
