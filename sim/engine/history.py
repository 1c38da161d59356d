"""What a policy has been told, kept so that another policy can take over in mid-replay."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sim.engine.records import Values
from sim.model.job import Attempt, Job
from sim.policies.base import Policy, Start, takes_outcome
from sim.policies.view import ReplayState, View
from sim.resources.calendar import Calendar


class _Event(NamedTuple):
    time: int
    hook: str
    arguments: tuple[Any, ...]


class PolicyHistory:
    """Stands between the engine and the `policy`, and notes each call of a hook."""

    policy: Policy
    _tells_outcome = False

    def __init__(self, state: ReplayState) -> None:
        self._state = state
        self._events: Values[_Event] = Values()

    def on_queued(self, job: Job) -> None:
        self._tell("on_queued", job)

    def on_started(self, attempt: Attempt) -> None:
        self._tell("on_started", attempt)

    def on_exposed(self, attempt: Attempt) -> None:
        self._tell("on_exposed", attempt)

    def on_stopped(self, attempt: Attempt, now: int, outcome: str = "finished") -> None:
        self._tell("on_stopped", attempt, now, outcome)

    def on_capacity(self, gpus: int, now: int) -> None:
        self._tell("on_capacity", gpus, now)

    def recall(self, time: int, hook: str, *arguments: Any) -> None:
        """Note a call that came before the replay, for `retell`. Give them in order of time."""
        self._events.append(_Event(time, hook, arguments))

    def _tell(self, hook: str, *arguments: Any) -> None:
        self._events.append(_Event(self._state.now, hook, arguments))
        _call(self.policy, hook, arguments, self._tells_outcome)

    def retell(self, policy: Policy, new_policy: Callable[[], Policy]) -> None:
        """Tell `policy`, which has just begun, all that has happened, each thing at its time.

        A policy that takes jobs off its own queue only as it starts them would never lose those
        that another policy started, so it is not told that those were queued.
        """
        self.policy, self._tells_outcome = policy, takes_outcome(policy)
        state = self._state
        events = _queued_as_started(self._events) if state.sizes.speedups else self._events
        now, untold = state.now, set[int]()
        started = next((event for event in events if event.hook == "on_started"), None)
        if started and _dequeues_in_schedule(new_policy(), state, started.arguments[0]):
            queued = [(at, e.arguments[0]) for at, e in enumerate(events) if e.hook == "on_queued"]
            waiting = {job.order: at for at, job in queued if job.order in state.queue}
            untold = {at for at, _ in queued} - set(waiting.values())
        for at, (time, hook, arguments) in enumerate(events):
            if at not in untold:
                state.now = time
                _call(policy, hook, arguments, self._tells_outcome)
        state.now = now


def _queued_as_started(events: Sequence[_Event]) -> list[_Event]:
    """Have each job queued at the size at which it then started, also after a resize.

    That is what a policy expects which knows nothing of elastic jobs.
    """
    told, waiting = list[_Event](), dict[int, int]()
    for event in events:
        if event.hook == "on_queued":
            waiting[event.arguments[0].order] = len(told)
        elif event.hook == "on_started":
            job = event.arguments[0].job
            if (at := waiting.pop(job.order, None)) is None:
                told.append(_Event(event.time, "on_queued", (job,)))
            else:
                told[at] = told[at]._replace(arguments=(job,))
        told.append(event)
    return told


def _call(policy: Policy, hook: str, arguments: tuple[Any, ...], tells_outcome: bool) -> None:
    if hook != "on_stopped":
        getattr(policy, hook)(*arguments)
    else:
        outcome = {"outcome": arguments[2]} if tells_outcome else {}
        policy.on_stopped(*arguments[:2], **outcome)


def tell_finished(policy: Policy, attempt: Attempt, now: int) -> None:
    _call(policy, "on_stopped", (attempt, now, "finished"), takes_outcome(policy))


def idle_view(state: ReplayState, now: int) -> View:
    """The same cluster and limits, with no job and no calendar, for a trial of a spare policy."""
    resources = state.resources.emptied()
    limits, calendar = state.limits.emptied(), Calendar((), resources)
    empty = ReplayState(resources, limits, calendar, state.accounts, state.epoch_s)
    empty.progress, empty.has_oracle, empty.columns = state.progress, True, state.columns
    return View(replace(empty, owners=state.owners, recoveries=state.recoveries, now=now))


def _dequeues_in_schedule(policy: Policy, state: ReplayState, attempt: Attempt) -> bool:
    """Whether the policy, on an empty cluster, starts a job that it was told had already run."""
    job, now = attempt.job, attempt.start
    policy.begin(view := idle_view(state, now))
    with suppress(Exception):  # no policy is otherwise asked to schedule an empty queue
        policy.on_queued(job)
        policy.on_started(attempt)
        tell_finished(policy, attempt, now)
        return type(next(iter(policy.schedule(view)), None)) is Start
    return False
