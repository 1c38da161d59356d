"""A replay that begins in mid-history, from the jobs that run and wait at one moment."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from sim.engine.admission import rejections
from sim.engine.coarse import CoarseClock, CoarseWork, Grid
from sim.engine.dependencies import Dependencies
from sim.engine.history import idle_view, tell_finished
from sim.engine.jobs import Jobs
from sim.engine.outages import Outages
from sim.engine.replay import Replay
from sim.engine.setup import Setup
from sim.engine.wait_causes import WaitCauseTracker
from sim.model.job import Attempt, Job, Placement, Shape
from sim.model.rules import Repairs
from sim.model.units import FOREVER
from sim.policies.base import Policy, Start
from sim.policies.recorded import Recorded

NOT_ARRIVING = -1
"""The `eligible` time of the jobs that do not arrive during the replay."""
_INSTANTS_PER_LOOK = 10
_Call = tuple[int, int, str, tuple[Any, ...]]
"""When a policy's hook would have been called, its turn in that instant, and the call."""


class Running(NamedTuple):
    start: int
    nodes: tuple[int, ...]
    """Empty if they are not known."""


@dataclass(frozen=True)
class State:
    """The cluster at the moment `now`. Jobs are given by their rows in the setup."""

    now: int
    running: Mapping[int, Running]
    waiting: Mapping[int, int]
    """Since when each has been eligible, unless a dependency still holds it."""
    past: pd.DataFrame
    """Attempts that are over, which policies charge for: a job's columns, `start` and `end`."""
    owners: Collection[tuple[str, str]]


class _NoCauses(WaitCauseTracker):
    """Finding why jobs wait is a large part of a replay's time, and changes no start."""

    def after_pass(self, everyone: bool, sample: bool) -> None:
        pass


class Resumed(Replay):
    """Paused just before `state.now`, with no end planned. Each `future` goes on from there.

    The setup's running and waiting jobs must be NOT_ARRIVING. So are any that are held for good.
    """

    _new_clock, _new_work, _new_tracker = CoarseClock, CoarseWork, _NoCauses
    _clock: CoarseClock
    _work: CoarseWork

    def __init__(
        self, setup: Setup, state: State, new_policy: Callable[[], Policy], name: str
    ) -> None:
        calendar = Repairs(windows=setup.repairs.windows)
        super().__init__(
            replace(setup, repairs=calendar, sizes=None), Recorded, name, changeable=True
        )
        self.advance(state.now - 1)  # an empty cluster, while the calendar moves on
        self._state.now, self.passed = state.now, state.now - 1
        self._state.owners = tuple(sorted(state.owners))
        self.jobs = list(self._jobs.of(np.arange(len(setup.jobs))))
        self.unplaced: list[int] = []
        """The rows of the running jobs for which the cluster has no room."""
        self.moved: list[int] = []
        """The rows of those that have no room on their own nodes, and run on others."""
        trial = _Trial(new_policy(), self)
        self.refused = dict(
            rejections(
                self._jobs,
                np.setdiff1d(np.arange(len(self.jobs)), list(state.running)),
                self._shapes,
                self._state,
                trial.policy,
            )
        )
        """By row, why a job that does not run yet never could."""
        calls = [
            *self._over(state.past),
            *self._run(state.running, trial),
            *self._queue({row: at for row, at in state.waiting.items() if row not in self.refused}),
        ]
        assert self._history
        for time, _, hook, arguments in sorted(calls, key=itemgetter(0, 1)):
            self._history.recall(time, hook, *arguments)
        self.set_policy(new_policy, name)
        self._history = None
        self._life.tell(self.policy)

    @property
    def dependencies(self) -> Dependencies:
        assert self._life.dependencies
        return self._life.dependencies

    @property
    def interval_s(self) -> int:
        return self._passes.interval_s

    def _over(self, past: pd.DataFrame) -> list[_Call]:
        """Earlier attempts take no resources now, so each is placed as on an empty cluster."""
        resources, limits, calls = self._state.resources, self._state.limits, list[_Call]()
        if past.empty:
            return calls
        places: dict[Shape, Placement | None] = {}
        jobs = Jobs(past, self._shapes.of(past)).of(np.arange(len(past)))
        for made, start, end in zip(jobs, past.start.tolist(), past.end.tolist(), strict=True):
            job = made._replace(order=made.order - len(past), row=0)
            if job.shape not in places:
                places[job.shape] = resources.place(job, resources.capacity, FOREVER)
            if end > start and (placement := places[job.shape]):
                held = resources.footprint(job, placement)
                attempt = Attempt(job, start, placement, True, start, held)
                calls += _begun(attempt, FOREVER)
                calls.append((end, 0, "on_stopped", (attempt, end, "finished")))
        for time, _, hook, (attempt, *_) in sorted(calls, key=itemgetter(0, 1)) * limits.are_timed:
            if hook == "on_started":
                self._count(attempt)
            elif hook == "on_stopped":
                limits.stop(attempt.job, time)
        return calls

    def _run(self, running: Mapping[int, Running], trial: "_Trial") -> list[_Call]:
        """Put the running jobs on their nodes, and then those without any, the largest first."""
        state, resources, calls = self._state, self._state.resources, list[_Call]()

        def run(row: int, nodes: Sequence[int]) -> bool:
            job, start = self.jobs[row], running[row].start
            free = resources.free.on(resources.nodes(nodes)) if nodes else resources.free
            if not (placement := resources.place(job, free, FOREVER)):
                return False
            protect_s, funded = trial.terms(job)
            held, until = resources.footprint(job, placement), start + min(protect_s, FOREVER)
            attempt = state.running[job.order] = Attempt(job, start, placement, funded, until, held)
            resources.allocate(job, held)
            self.dependencies.on_start(job.job_id, start)
            calls.extend(_begun(attempt, state.now))
            return True

        left = [row for row, own in running.items() if not (own.nodes and run(row, own.nodes))]
        for row in sorted(left, key=lambda row: -self.jobs[row].gpus):
            if not run(row, ()):
                self.unplaced.append(row)
                self.dependencies.on_end(self.jobs[row].job_id, state.now)
            elif running[row].nodes:
                self.moved.append(row)
        oldest_first = sorted(state.running.items(), key=lambda entry: entry[1].start)
        state.running.clear()
        state.running.update(oldest_first)
        for attempt in state.running.values() if state.limits.has_limits else ():
            self._count(attempt)
        return calls

    def _count(self, attempt: Attempt) -> None:
        job, start, placement, *_ = attempt
        limits = self._state.limits
        limits.start(job, placement, limits.option_taken(job, placement), start)

    def _queue(self, waiting: Mapping[int, int]) -> list[_Call]:
        rows = sorted(waiting, key=lambda row: (waiting[row], row))
        ready = self.dependencies.ready([self.jobs[row] for row in rows], self._state.now)
        self._state.queue.update((job.order, job) for job in ready)
        return [(waiting[job.row], 2, "on_queued", (job,)) for job in ready]

    def future(self, longer: Setup, grid: Grid | None = None) -> "Resumed":
        """A copy, in which jobs last as `longer` says, and its further jobs and outages come.

        A running job's duration counts from now. No outage may begin earlier. With a `grid`,
        attempts end and timers run only at its times.
        """
        fork, now = cast(Resumed, self.copy()), self._state.now
        state, clock = fork._state, fork._clock
        durations = longer.jobs.duration.to_numpy().copy()
        for job, start, *_ in state.running.values():
            durations[job.row] = max(1, durations[job.row] - state.turnaround_s) + now - start
        fork.add_jobs(replace(longer, jobs=longer.jobs.assign(duration=durations)), first_row=0)
        clock.grid, clock.exact_at, fork._work.clock = grid, set(), clock
        for attempt in state.running.values():
            end = fork._work.plan(attempt, attempt.start)
            clock.ends.setdefault(end, []).append(attempt)
            clock.stop_at(end)
            if now < attempt.protected_until < end:
                clock.exposures.setdefault(attempt.protected_until, []).append(attempt)
                clock.stop_at(attempt.protected_until)
        fork._outages = Outages(longer.repairs, state, clock, fork._life)
        fork._has_outages = bool(longer.repairs.outages or longer.repairs.capacity)
        fork._outages.update(now, ())
        clock.wake_at(now)
        return fork

    def starts(self, rows: Sequence[int], until: int) -> list[int | None]:
        """Replay until these jobs have started. None for one that has not by the time `until`."""
        started_at, ids = self.dependencies.started_at, [self.jobs[row].job_id for row in rows]
        left = list(ids)
        while left and self.advance(until, _INSTANTS_PER_LOOK):
            while left and started_at(left[-1]) is not None:
                left.pop()
        return list(map(started_at, ids))


def _begun(attempt: Attempt, now: int) -> list[_Call]:
    calls: list[_Call] = [
        (attempt.start, 1, "on_queued", (attempt.job,)),
        (attempt.start, 1, "on_started", (attempt,)),
    ]
    if attempt.protected_until <= now:
        calls.append((attempt.protected_until, 1, "on_exposed", (attempt,)))
    return calls


class _Trial:
    """Asks the policy on what terms it would start a job, which no record keeps."""

    def __init__(self, policy: Policy, replay: Replay) -> None:
        self.policy, self._view = policy, idle_view(replay._state, 0)
        policy.begin(self._view)

    def terms(self, job: Job) -> tuple[int, bool]:
        """The job's protection and whether it is funded, if it starts on an idle cluster."""
        policy, view = self.policy, self._view
        if not policy.preempts:
            return (0 if job.preemptible else FOREVER), True
        queue = view._state.queue
        queue[job.order] = job
        policy.on_queued(job)
        start = next((own for own in policy.schedule(view) or () if type(own) is Start), None)
        del queue[job.order]
        placement = start.placement if start else Placement((0,), (job.gpus,))
        attempt = Attempt(job, 0, placement, True, 0, view.resources.footprint(job, placement))
        policy.on_started(attempt)
        policy.on_exposed(attempt)
        tell_finished(policy, attempt, 0)
        return (int(start.protect_s), bool(start.funded)) if start else (0, True)
