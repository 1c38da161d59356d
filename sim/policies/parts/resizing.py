"""What policies that resize share: who gets spare GPUs, and how running jobs make room."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from sim.model.job import Attempt, Job, Placement
from sim.model.units import FOREVER
from sim.policies.view import View
from sim.resources.victims import Plan


class Bid(NamedTuple):
    """A job that could use more GPUs than it has."""

    order: int
    gpus: int
    asked: int
    rates: Mapping[int, float]
    """At its present size and each larger one: the recorded GPU-seconds that it does a second."""
    min_gain: float
    """What each GPU must add to that, in a step to more than it asked for."""
    attempt: Attempt | None = None

    def steps(self, gpus: int, most: int) -> Iterator[tuple[float, int]]:
        """The larger sizes up to `most` that are worth going to, each after its gain for a GPU."""
        for size, rate in self.rates.items():
            if gpus < size <= most:
                gain = (rate - self.rates[gpus]) / (size - gpus)
                if gain > (self.min_gain if size > self.asked else 0):
                    yield gain, size

    def fastest_first(self, most: int) -> list[int]:
        sizes = (size for _, size in self.steps(self.gpus, most))
        return sorted(sizes, key=self.rates.__getitem__, reverse=True)


def bid_to_start(job: Job, gpus: int, min_gain: float, view: View) -> Bid:
    """The bid of a waiting job that is sure of this size."""
    rates = {size: job.gpus * speed for size, speed in view.sizes(job).items() if size >= gpus}
    return Bid(job.order, gpus, job.gpus, rates, min_gain)


def step_up(attempt: Attempt, view: View) -> int:
    """How many GPUs it lacks for its next size; FOREVER if it has the largest."""
    gpus = attempt.job.gpus
    return next((size - gpus for size in view.sizes(attempt.job) if size > gpus), FOREVER)


def bid_to_grow(attempt: Attempt, min_gain: float, view: View) -> Bid:
    """The bid of a running job, which is taken to go on for as long again as this attempt has.

    What a resize costs in that time is taken off the rate at each larger size.
    """
    job = attempt.job
    asked, sizes = view.asked_gpus(job), view.sizes(job)
    left = 1 - view.resize_cost_s(attempt) / (view.now - attempt.start)
    rates = {size: asked * speed * left for size, speed in sizes.items() if size > job.gpus}
    rates[job.gpus] = asked * sizes[job.gpus]
    return Bid(job.order, job.gpus, asked, rates, min_gain, attempt)


def share_out(spare: int, bids: Iterable[Bid]) -> dict[int, int]:
    """Give out GPUs step by step, each time to the bid that gains the most for each of them.

    Returns the new sizes by the jobs' order, in the order in which they first gained.
    """
    heap: list[tuple[float, int, int, Bid]] = []

    def push_best_step(bid: Bid, gpus: int) -> None:
        if step := max(bid.steps(gpus, gpus + spare), default=None):
            heappush(heap, (-step[0], bid.order, step[1], bid))

    sizes: dict[int, int] = {}
    for bid in bids:
        push_best_step(bid, bid.gpus)
    while heap and spare:
        _, order, size, bid = heappop(heap)
        if (more := size - sizes.get(order, bid.gpus)) <= spare:
            sizes[order], spare = size, spare - more
        push_best_step(bid, sizes.get(order, bid.gpus))
    return sizes


def growths(bids: Iterable[Bid], view: View) -> Iterator[tuple[Attempt, Placement]]:
    """Share out the free GPUs. A job whose share has no placement takes the best size that has.

    Each must be carried out before the next is asked for.
    """
    left = {bid.order: bid for bid in bids if _has_room(bid, view)}
    while sizes := share_out(view.free_gpus, left.values()):
        for order, most in sizes.items():
            bid = left.pop(order)
            for gpus in bid.fastest_first(most):
                if bid.attempt and (placement := view.place_resized(bid.attempt, gpus)):
                    yield bid.attempt, placement
                    break


def _has_room(bid: Bid, view: View) -> bool:
    """Whether the least size that is worth growing to would fit. Mostly none would."""
    for _, gpus in bid.steps(bid.gpus, bid.gpus + view.free_gpus):
        if bid.attempt:
            return view.place_resized(bid.attempt, gpus) is not None
    return False


def room_for(
    job: Job, floors: Sequence[tuple[Attempt, int]], view: View
) -> Iterator[tuple[Attempt, Placement]]:
    """Shrink some of these attempts, the earlier first, if that is enough to place the job.

    Each comes with the least size that it must keep.
    """
    parts = (part for floor in floors if (part := _part_above(*floor, view)))
    if plan := view.plan(job, parts, read_ahead=True):
        yield from shrinkings(job, plan, {own.job.order: own for own, _ in floors}, view)


def _part_above(attempt: Attempt, gpus: int, view: View) -> Attempt | None:
    """The attempt with only what it would give up, if it shrank to this size on its own GPUs."""
    kept, held = view.at_size(attempt.job, gpus), attempt.footprint
    if gpus >= attempt.job.gpus or not (placement := view.place_resized(attempt, gpus, held)):
        return None
    return attempt._replace(footprint=held - view.resources.footprint(kept, placement, held))


def shrinkings(
    job: Job, plan: Plan, whole: Mapping[int, Attempt], view: View
) -> Iterator[tuple[Attempt, Placement]]:
    """Fit each of a plan's elastic victims, as fast as it can be, on what the job leaves free.

    A victim may stand for a part of an attempt, which `whole` has by order. One that fits nowhere
    is left out. Each must be carried out before the next is asked for.
    """
    resources = view.resources
    after = sum((victim.footprint for victim in plan.victims), resources.free)
    after -= resources.footprint(job, plan.placement, after)
    for victim in plan.victims:
        if not view.may_resize(attempt := whole[victim.job.order]):
            continue
        after += attempt.footprint - victim.footprint
        if after.covers(attempt.footprint):  # those before it have made room enough
            after -= attempt.footprint
            continue
        room, sizes = after.common(resources.free + attempt.footprint), view.sizes(attempt.job)
        smaller = (gpus for gpus in sizes if gpus <= attempt.job.gpus)
        for gpus in sorted(smaller, key=sizes.__getitem__, reverse=True):
            if placement := view.place_resized(attempt, gpus, room):
                after -= resources.footprint(view.at_size(attempt.job, gpus), placement, room)
                yield attempt, placement
                break
        else:
            after -= attempt.footprint - victim.footprint
