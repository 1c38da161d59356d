"""The base of policies that rank the queue and never preempt."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sim.model.job import Attempt, Job
from sim.policies.base import Decision, Policy, key
from sim.policies.parts.ranked_queue import RankedQueue
from sim.policies.view import View


@dataclass(kw_only=True, eq=False)
class Ranked(Policy):
    """Starts jobs by rising `rank`, then submit order. A job is ranked as it joins the queue."""

    blocking: bool = key(True, "flag", "Whether a job that does not fit holds up those behind it.")

    steady = True

    def __post_init__(self) -> None:
        self.read_key("blocking")

    @abstractmethod
    def rank(self, job: Job, view: View) -> Any:
        """Lower goes first. If it changes while the job waits, call `self.queue.rerank`."""

    def schedule(self, view: View) -> Iterable[Decision]:
        return self.queue.starts(self._blocking)

    def begin(self, view: View) -> None:
        self.queue, self._blocking = RankedQueue(view, self.rank), self.read_key("blocking")

    def on_queued(self, job: Job) -> None:
        self.queue.add(job)

    def on_started(self, attempt: Attempt) -> None:
        self.queue.remove(attempt.job)
