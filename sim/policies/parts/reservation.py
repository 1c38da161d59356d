"""A promise of nodes to one job, which keeps no GPU idle in the meantime."""

from collections.abc import Iterable
from dataclasses import dataclass

from sim.model.job import Attempt, Job, Placement
from sim.model.units import FOREVER
from sim.policies.view import View


@dataclass(frozen=True)
class Reservation:
    """Nodes that the holder gets at the time `due`. Jobs that start there are evicted then."""

    holder: Job
    placement: Placement
    made: int
    due: int
    in_the_way: frozenset[int]
    """The jobs that were running there and have to leave."""

    @classmethod
    def soonest(cls, job: Job, candidates: Iterable[Attempt], view: View) -> "Reservation | None":
        """Reserve the nodes that can be cleared soonest. Ties evict the earlier candidates."""

        def evictable_at(attempt: Attempt) -> int:
            return max(attempt.protected_until, attempt.start + 1, view.now)

        plan = view.plan(job, sorted(candidates, key=evictable_at), at=FOREVER - 1)
        if plan is None or not plan.victims:
            return None
        in_the_way = frozenset(victim.job.order for victim in plan.victims)
        return cls(job, plan.placement, view.now, max(map(evictable_at, plan.victims)), in_the_way)

    def overlaps(self, placement: Placement) -> bool:
        return not set(placement.nodes).isdisjoint(self.placement.nodes)

    def displaces(self, attempt: Attempt, now: int) -> bool:
        """Whether the holder may now preempt this attempt, whatever the ratios."""
        bound = attempt.start >= self.made or attempt.job.order in self.in_the_way
        return now >= self.due and bound and self.overlaps(attempt.placement)
