"""The life of an attempt: taking GPUs, giving them up, and what then becomes of the job."""

from collections.abc import Callable
from typing import NamedTuple

from sim.engine.clock import Clock
from sim.engine.packing import Ints
from sim.engine.record import Record
from sim.engine.stays import FAILED, UNFINISHED
from sim.engine.work import Work
from sim.model import keys
from sim.model.job import Attempt, Job, Placement, quickly
from sim.model.rules import Pacing
from sim.model.units import FOREVER
from sim.policies.base import Policy
from sim.policies.view import State
from sim.resources.grid import Gpus


class _Leaving(NamedTuple):
    """An attempt in its grace period. To the policy it is over, and its GPUs are free."""

    attempt: Attempt
    told: int
    until: int
    outcome: int
    preempted_by: Job | None


class Lifecycle:
    def __init__(
        self,
        policy: Policy,
        state: State,
        clock: Clock,
        durations: Ints,
        pacing: Pacing | None,
        record: Record,
        abandon_after: int,
        retire: Callable[[Job], None],
    ) -> None:
        self._policy = policy
        self._state = state
        self._clock = clock
        self._work = Work(durations, pacing, state, record.stays)
        self._pacing = pacing
        self._caps = state.caps if state.caps.any else None
        self._record = record
        self._abandon_after = abandon_after
        self._retire = retire
        self._requeue_delay_s = keys.integer("requeue_delay_s", policy.requeue_delay_s, 1)
        self._futile: dict[int, int] = {}
        self.leaving: list[_Leaving] = []

    def start(
        self, job: Job, placement: Placement, footprint: Gpus, protect_s: int, funded: bool
    ) -> None:
        state, order = self._state, job.order
        begins = now = state.now
        del state.queue[order]
        state.free -= footprint
        state.free_gpus -= job.gpus
        if self._caps:
            self._caps.count(job, 1)
        if self.leaving:
            begins = self._vacated(job, placement)
            # A job that waits for its victims must not be preempted before it has begun.
            protect_s = max(protect_s, begins > now)
        until = begins + (protect_s if protect_s < FOREVER else FOREVER)
        attempt = quickly(Attempt, (job, now, placement, funded, until, footprint))
        state.running[order] = attempt
        end = self._work.plan(job, placement, begins, until, funded)
        self._clock.at(end).ends.append(attempt)
        self._policy.on_started(attempt)
        if until == now:
            self._policy.on_exposed(attempt)
        elif until < end:
            self._clock.at(until).exposures.append(attempt)

    def _vacated(self, job: Job, placement: Placement) -> int:
        """When those still saving leave room on these nodes, and any evicted for it are gone."""
        state, grid = self._state, self._state.placer.grid
        evicted = (one for one in self.leaving if one.preempted_by is job)
        time = max((one.until + (one.told < state.now) for one in evicted), default=state.now)
        for node in placement.nodes:
            spare = grid.on(state.free, node)
            for one in sorted(self.leaving, key=lambda one: -one.until):
                spare -= grid.on(one.attempt.footprint, node)
                if spare < 0:
                    time = max(time, one.until)
                    break
        return time

    def finish(self, attempt: Attempt) -> None:
        job = self._release(attempt)
        if self._caps or self._pacing:
            self._close(job)
        self._retire(job)

    def dismiss(self, attempt: Attempt, outcome: int, preempted_by: Job | None = None) -> None:
        """Preempt or drain it, after any grace period."""
        job, now = self._release(attempt), self._state.now
        one = _Leaving(attempt, now, now + self._work.grace_s(job), outcome, preempted_by)
        if one.until > now:
            self.leaving.append(one)
            self._clock.at(one.until).wake |= self._state.caps.any  # its owner has room again
        else:
            self._leave(one)

    def fail(self, nodes: Gpus) -> None:
        """Kill what runs on these nodes, and what is saving there."""
        now = self._state.now
        for one in [one for one in self.leaving if one.attempt.footprint & nodes]:
            self.leaving.remove(one)
            self._leave(one)
        for attempt in [one for one in self._state.running.values() if one.footprint & nodes]:
            self._release(attempt)
            self._requeue(attempt, self._cut(attempt, now, FAILED, None, saved=False))

    def end_grace(self, now: int) -> None:
        for one in [one for one in self.leaving if one.until == now]:
            self.leaving.remove(one)
            self._leave(one)

    def cut_short(self) -> None:
        """The replay stops."""
        for attempt in list(self._state.running.values()):
            self._release(attempt)
            self._cut(attempt, self._state.now, UNFINISHED, None, saved=True)
        for one in self.leaving:
            self._cut(one.attempt, one.told, UNFINISHED, None, saved=True)

    def _release(self, attempt: Attempt) -> Job:
        state, job = self._state, attempt.job
        del state.running[job.order]
        state.free += attempt.footprint
        state.free_gpus += job.gpus
        self._policy.on_stopped(attempt, state.now)
        return job

    def _leave(self, one: _Leaving) -> None:
        recovery = self._state.recoveries[one.attempt.job.row]
        saved = recovery.saves_in_grace and self._state.now == one.until
        kept = self._cut(one.attempt, one.told, one.outcome, one.preempted_by, saved)
        self._requeue(one.attempt, kept)

    def _cut(
        self, attempt: Attempt, stopped: int, outcome: int, by: Job | None, saved: bool
    ) -> bool | None:
        """Ends it early. Returns whether it kept any work; None if it never got its GPUs."""
        self._close(attempt.job)
        return self._work.cut(attempt.job, stopped, outcome, by.row if by else 0, saved)

    def _close(self, job: Job) -> None:
        """The job is off its GPUs."""
        if self._caps:
            self._caps.count(job, -1)
        if self._pacing:
            self._pacing.stop(job)

    def _requeue(self, attempt: Attempt, kept_work: bool | None) -> None:
        state, job = self._state, attempt.job
        if kept_work is not None:
            state.ran_s[job.row] = state.ran_s.get(job.row, 0) + state.now - attempt.start
            self._futile[job.row] = 0 if kept_work else self._futile.get(job.row, 0) + 1
        if self._futile.get(job.row, 0) < self._abandon_after:
            back = state.now + self._requeue_delay_s
            self._clock.at(back).rejoins.append(job)
            self._record.hold(job, state.now, back)
        else:
            self._record.abandoned.append(job.row)
            self._retire(job)
            self._clock.at(state.now + 1)  # for any submission that this sets off
