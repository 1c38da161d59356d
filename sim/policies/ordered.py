"""The simplest kind of plug-in: one function that orders the queue."""

from collections.abc import Callable, Iterator
from typing import Any

from sim.model.job import Job
from sim.policies.base import Decision, Policy, Start
from sim.policies.parts.ranked_queue import checked_rank
from sim.policies.view import View

FLAGS = ("blocking", "oracle", "splits_jobs")
"""Keys of every ordering function. An attribute of the function sets its default."""


class Ordered(Policy):
    """Starts jobs by rising `order(job, view)`, then submit order. Nothing is preempted.

    The queue is sorted once in each pass, and a job that does not fit is passed over or, with
    `blocking`, holds up the rest.
    """

    def __init__(
        self,
        order: Callable[[Job, View], Any],
        blocking: bool = False,
        oracle: bool = False,
        splits_jobs: bool = False,
    ) -> None:
        self.order = order
        self.blocking, self.oracle, self.splits_jobs = blocking, oracle, splits_jobs
        # Time can change only the order, which frees a job only if another was holding it up.
        self.steady = not blocking  # type: ignore[misc]

    def begin(self, view: View) -> None:
        self._by_lane: dict[object, dict[int, Job]] = {}
        self._lane_of = view.lane_of

    def on_queued(self, job: Job) -> None:
        self._by_lane.setdefault(self._lane_of(job), {})[job.order] = job

    def schedule(self, view: View) -> Iterator[Decision]:
        lanes = [lane for lane in self._by_lane.values() if _has_room(lane, view)]
        if lanes and self.blocking:
            lanes = list(self._by_lane.values())
        jobs = [job for lane in lanes for job in lane.values()]
        for job in sorted(jobs, key=lambda job: (self._rank(job, view), job.order)):
            if placement := view.place(job):
                name = self._lane_of(job)
                del self._by_lane[name][job.order]
                if not self._by_lane[name]:
                    del self._by_lane[name]
                yield Start(job, placement)
            elif self.blocking and view.within_limits(job):
                return

    def _rank(self, job: Job, view: View) -> Any:
        return checked_rank(job, self.order(job, view))


def _has_room(lane: dict[int, Job], view: View) -> bool:
    job = next(iter(lane.values()))
    return view.resources.free.fits(job.shape) and view.within_limits(job)
