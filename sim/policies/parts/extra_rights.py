"""Rights to preempt that `fair_share` can grant besides those that budgets give."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from sim.model.job import Attempt, Job
from sim.model.units import FOREVER, HOUR
from sim.policies.parts.waits import Waits
from sim.policies.view import View

_RUN_PER_MOVE_S = HOUR


class ExtraRight(ABC):
    within_user = False
    """True if it `covers` only attempts of the job's own user.

    Otherwise the victim alone must say whether it does, and the same for as long as it runs.
    """

    @abstractmethod
    def group(self, job: Job) -> Hashable:
        """Jobs of one group have the same victims. It is fixed while they wait; None has none."""

    def applies(self, job: Job) -> bool:
        """Whether the job has the right at this moment."""
        return self.group(job) is not None

    @abstractmethod
    def covers(self, job: Job, victim: Attempt) -> bool:
        """Whether a job to which it applies may preempt this attempt, protection aside."""


class GivingWay(ExtraRight):
    """Jobs that chose to be unfunded, or passed a blocked one, give way to those that did not."""

    def __init__(self, submitters_choose: bool) -> None:
        self._submitters_choose = submitters_choose
        self.backfilled: set[int] = set()
        """The orders of the running jobs that passed a blocked one."""

    def chose_unfunded(self, job: Job) -> bool:
        return self._submitters_choose and not job.min_runtime_s

    def group(self, job: Job) -> Hashable:
        return None if self.chose_unfunded(job) else True

    def covers(self, job: Job, victim: Attempt) -> bool:
        return victim.job.order in self.backfilled or self.chose_unfunded(victim.job)


class Turns(ExtraRight):
    """A job that has had its turn gives way to its user's others, unless they matter less."""

    within_user = True

    def __init__(self, turn_s: int, view: View) -> None:
        """`turn_s` counts from when a job is given its GPUs."""
        self._turn_s, self._view = turn_s, view

    def group(self, job: Job) -> Hashable:
        return (job.account, job.user, job.priority)

    def covers(self, job: Job, victim: Attempt) -> bool:
        other = victim.job
        is_own = other.user == job.user and other.account == job.account
        had_turn = self._view.now - victim.start >= self._turn_s
        return is_own and had_turn and other.priority <= job.priority


class FastLane(ExtraRight):
    """A small job with a short time limit may, at its first start, preempt small long ones."""

    def __init__(self, limit_s: int, waits: Waits, view: View) -> None:
        self.limit_s, self._waits = limit_s, waits
        self._node = view.cluster.gpus_per_node

    def is_new_and_small(self, job: Job) -> bool:
        return job.gpus <= self._node and job.order not in self._waits.starts

    def group(self, job: Job) -> Hashable:
        return self.applies(job) or None

    def applies(self, job: Job) -> bool:
        return job.time_limit_s <= self.limit_s and self.is_new_and_small(job)

    def covers(self, job: Job, victim: Attempt) -> bool:
        return victim.job.gpus <= self._node and victim.job.time_limit_s > self.limit_s


class Defragmenting(ExtraRight):
    """A job of a node or more, for which enough GPUs are free, may move jobs of less than a node.

    It must run for an hour before it does so again, or it and they could evict each other in turn.
    """

    def __init__(self, waits: Waits, view: View) -> None:
        self._waits, self._view, self._node = waits, view, view.cluster.gpus_per_node
        self._latest: dict[int, tuple[int, int]] = {}
        """By order: the number of the attempt that last moved others, and the run time before."""

    def group(self, job: Job) -> Hashable:
        if job.gpus < self._node:
            return None
        attempt, ran_s = self._latest.get(job.order, (FOREVER, 0))
        has_moved = self._waits.starts[job.order] >= attempt
        too_soon = has_moved and self._view.run_time_s(job) < ran_s + _RUN_PER_MOVE_S
        return None if too_soon else job.shape

    def applies(self, job: Job) -> bool:
        resources = self._view.resources
        if not self._node <= job.gpus <= resources.free_gpus or self.group(job) is None:
            return False
        return not job.shape.pools or job.gpus <= resources.free.gpus_in_best_pool(job.shape)

    def covers(self, job: Job, victim: Attempt) -> bool:
        return victim.job.gpus < self._node

    def moves_for(self, job: Job) -> None:
        """The job is about to start by moving others."""
        attempt = self._waits.starts[job.order] + 1
        self._latest[job.order] = (attempt, self._view.run_time_s(job))
