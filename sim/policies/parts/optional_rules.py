"""The rules of `fair_share` that are off by default, and the records that they share."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from sim.model.job import Job
from sim.model.units import FOREVER
from sim.policies.parts.extra_rights import Defragmenting, ExtraRight, FastLane, GivingWay, Turns
from sim.policies.parts.losses import Losses
from sim.policies.parts.waits import Waits
from sim.policies.priority import by_priority
from sim.policies.view import View

LARGE, SHORT, SMALL, USUAL, UNFUNDED = range(5)
"""The classes of waiting jobs, in the order in which they are served."""
_BACKS_OFF_FROM = 2


class OptionalRules:
    def __init__(self, keys: Mapping[str, Any], view: View) -> None:
        """`keys` are the policy's, typed."""
        self._view = view
        self._large: int = keys["large_first"] or FOREVER
        self._small = view.cluster.gpus_per_node if keys["small_first"] else 0
        self._backoff_s: int | None = keys["backoff"]
        self.waits = waits = Waits()
        self.is_strict: bool = keys["backfill"] != "any"
        submitters_choose = keys["funding"] == "submitter"
        self.giving_way = GivingWay(submitters_choose)
        self._lane = FastLane(keys["fast_lane"], waits, view) if keys["fast_lane"] else None
        self._defragmenting = Defragmenting(waits, view) if keys["defragment"] else None
        rights = (
            self.giving_way if self.is_strict or submitters_choose else None,
            Turns(keys["startup"] + keys["turn"], view) if keys["turn"] else None,
            self._lane,
            self._defragmenting,
        )
        self.rights: list[ExtraRight] = [right for right in rights if right and keys["preempt"]]
        self.losses = Losses(
            view, waits, keys["eviction_cost"], keys["max_loss"], keys["max_loss_growth"]
        )
        self.within_user: Callable[[Job], Any] = waits.in_turn if keys["turn"] else by_priority
        self.has_classes = bool(
            self._lane or keys["large_first"] or self._small or submitters_choose
        )
        self.weigh_victims = bool(
            self.rights or keys["victims"] == "least_loss" or keys["max_loss"] is not None
        )
        self.any_on = self.has_classes or self.weigh_victims or self.is_strict
        self.any_on |= bool(self._backoff_s or keys["turn"])

    def class_of(self, job: Job) -> int:
        if self.giving_way.chose_unfunded(job):
            return UNFUNDED
        if job.gpus > self._large:
            return LARGE
        if self._lane and self._lane.applies(job):
            return SHORT
        return SMALL if job.gpus < self._small else USUAL

    def borrowers_protection_s(self, job: Job) -> int:
        """What the fast lane or backing off gives a job that its budget does not protect."""
        if self._lane and self._lane.applies(job):
            return job.time_limit_s
        doublings = self.waits.starts[job.order] - _BACKS_OFF_FROM
        return self._backoff_s << doublings if self._backoff_s and doublings >= 0 else 0

    def loss_allowed(self, job: Job) -> int:
        """In GPU-seconds. With a fast lane, any new small job may spend that long on one GPU.

        That is whatever its time limit, as many short jobs ask for far more than they need.
        """
        least = self._lane.limit_s if self._lane and self._lane.is_new_and_small(job) else 0
        return max(least, self.losses.allowed(job))

    def rights_of(self, job: Job) -> list[ExtraRight]:
        if self.giving_way.chose_unfunded(job):
            return []
        return [right for right in self.rights if right.applies(job)]

    def on_preempting(self, job: Job) -> None:
        if self._defragmenting and self._defragmenting.applies(job):
            self._defragmenting.moves_for(job)

    # For the policy's indexes.

    def groups_of(self, job: Job) -> tuple[Hashable, ...]:
        return tuple(right.group(job) for right in self.rights)

    def lane_of(self, job: Job) -> Hashable:
        """Names the waiting jobs that these rules treat alike."""
        protection = self.is_strict and (job.min_runtime_s, self.waits.starts[job.order])
        is_new = self._lane and self._lane.is_new_and_small(job)
        return (
            self._view.lane_of(job),
            self.class_of(job),
            protection,
            is_new,
            self.groups_of(job),
        )
