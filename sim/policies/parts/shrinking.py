"""How `fair_share` treats elastic jobs: they shrink in place of being evicted, and grow back."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from sim.model.job import Attempt, Job, Placement
from sim.policies.base import Resize, Start, Wake
from sim.policies.parts.resizing import bid_to_grow, growths, room_for, shrinkings
from sim.policies.view import View
from sim.resources.victims import Plan


class Rules(Protocol):
    """What shrinking asks of the policy."""

    def is_funded(self, job: Job, view: View) -> bool: ...

    def may_preempt(self, job: Job, victim: Attempt, view: View) -> bool: ...

    def victim_order(
        self, job: Job, candidates: Sequence[Attempt], view: View
    ) -> Iterable[Attempt]: ...


class Shrinking:
    """A resize renews no protection, and is funded or not as a start would be."""

    def __init__(self, view: View, rules: Rules, cooldown_s: int, interval_s: int) -> None:
        self._view, self._rules = view, rules
        self._cooldown_s, self._interval_s = cooldown_s, interval_s
        self.small: dict[int, Attempt] = {}
        """By order, the attempts that are below their job's own size."""

    def carry_out(
        self, start: Start, new_start: Callable[[Job, Placement, Sequence[Attempt], View], Start]
    ) -> Iterator[Resize | Start]:
        """Elastic victims shrink. If one cannot, several others may give up a part in its place."""
        view, rules = self._view, self._rules
        job, left = start.job, {victim.job.order: victim for victim in start.victims}
        resizes = 0
        for resize in self._in_place_of(start) if left else ():
            del left[resize.attempt.job.order]
            resizes += 1
            yield resize
        if any(map(view.may_resize, left.values())):
            able = filter(view.may_resize, view.running)
            outranked = [attempt for attempt in able if rules.may_preempt(job, attempt, view)]
            for resize in self._shared_among(job, list(rules.victim_order(job, outranked, view))):
                left.pop(resize.attempt.job.order, None)
                resizes += 1
                yield resize
        if not resizes:
            yield start
            return
        victims = [victim for victim in left.values() if rules.may_preempt(job, victim, view)]
        if plan := view.plan(job, victims):
            yield new_start(job, *plan, view)

    def _in_place_of(self, start: Start) -> Iterator[Resize]:
        """Keep each victim that fits beside the job, at the fastest size that does."""
        whole = {victim.job.order: victim for victim in start.victims}
        plan = Plan(start.placement, start.victims)
        return self._resizes(shrinkings(start.job, plan, whole, self._view))

    def _shared_among(self, job: Job, attempts: Sequence[Attempt]) -> Iterator[Resize]:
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
            yield Resize(attempt, placement, funded=self._rules.is_funded(attempt.job, self._view))
