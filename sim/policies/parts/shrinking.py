"""How `fair_share` treats elastic jobs: they shrink in place of being evicted, and grow back."""

import math
from collections.abc import Callable, Iterator, Sequence

from sim.model.job import Attempt, Job, Placement
from sim.policies.base import Resize, Start, Wake
from sim.policies.parts.resizing import bid_to_grow, growths, room_for, shrinkings
from sim.policies.view import View
from sim.resources.victims import Plan


class Shrinking:
    """A resize renews no protection, and is funded or not as a start would be."""

    def __init__(
        self, view: View, is_funded: Callable[[Job, View], bool], cooldown_s: int, interval_s: int
    ) -> None:
        self._view, self._is_funded = view, is_funded
        self._cooldown_s, self._interval_s = cooldown_s, interval_s
        self.small: dict[int, Attempt] = {}
        """By order, the attempts that are below their job's own size."""

    def in_place_of(self, start: Start) -> Iterator[Resize]:
        """Keep each victim that fits beside the job, at the fastest size that does."""
        whole = {victim.job.order: victim for victim in start.victims}
        plan = Plan(start.placement, start.victims)
        return self._resizes(shrinkings(start.job, plan, whole, self._view))

    def shared_among(self, job: Job, attempts: Sequence[Attempt]) -> Iterator[Resize]:
        """Take a part from several attempts, the earlier first, if that places the job."""
        floors = [(attempt, min(self._view.sizes(attempt.job))) for attempt in attempts]
        return self._resizes(room_for(job, floors, self._view))

    def grow_back(self, may_grow: bool) -> Iterator[Resize | Wake]:
        """Once an interval, give free GPUs to small attempts, up to their jobs' own sizes."""
        view, settled = self._view, self._view.now - self._cooldown_s
        if may_grow and view.free_gpus and not view.now % self._interval_s:
            ready = (own for own in self.small.values() if own.start <= settled)
            bids = [bid_to_grow(own, math.inf, view) for own in ready if view.may_resize(own)]
            yield from self._resizes(growths(bids, view))
        yield Wake(view.now - view.now % self._interval_s + self._interval_s)

    def _resizes(self, changes: Iterator[tuple[Attempt, Placement]]) -> Iterator[Resize]:
        for attempt, placement in changes:
            yield Resize(attempt, placement, funded=self._is_funded(attempt.job, self._view))
