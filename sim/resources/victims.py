"""Chooses the running jobs to evict so that a waiting one fits."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from operator import attrgetter
from typing import NamedTuple

from sim.model.job import Attempt, Job, Placement
from sim.resources.amounts import NodeSet, Resources
from sim.resources.packing import Packed
from sim.resources.state import ClusterState

_HELD = attrgetter("footprint._packed")


class Plan(NamedTuple):
    """Where a job would go, and whom it would evict."""

    placement: Placement
    victims: Sequence[Attempt]


def plan_eviction(
    state: ClusterState,
    job: Job,
    candidates: Iterable[Attempt],
    nodes: NodeSet,
    now: int,
    read_ahead: bool,
) -> Plan | None:
    """A placement on these nodes, with victims of which none could be spared.

    Candidates are taken in order until the job fits. Then each that it can do without is put
    back, the least preferred first. `read_ahead` takes them in growing batches, which is quicker.
    """
    packing, mask = state._packing, nodes._mask & ~state._closed

    def fits(free: Packed) -> bool:
        return state._fits(job, free & mask, now)

    # Given more GPUs, a job that holds out for a rack may be offered other nodes, and refuse them.
    holds_out = now < job.submit + state.max_wait_s
    free = state.free._packed
    taken = (
        [] if fits(free) else _enough(free, iter(candidates), fits, read_ahead and not holds_out)
    )
    if taken is None:
        return None
    if len(taken) > 1:
        useful = packing.mask(packing.useful(sum(map(_HELD, taken), free), job.shape))
        taken = [victim for victim in taken if _HELD(victim) & useful]
    victims, free = _needed(taken, sum(map(_HELD, taken), free), fits, len(taken) - 1)
    if not (placement := state.place(job, Resources(free & mask, packing), now)):
        return None
    if holds_out or state.own_rule:

        def still_has_room(left: Packed) -> bool:
            return state.has_room(job, placement, Resources(left, packing))

        victims, _ = _needed(victims, free, still_has_room, len(victims))
    return Plan(placement, victims)


def _enough(
    free: Packed, candidates: Iterator[Attempt], fits: Callable[[Packed], bool], read_ahead: bool
) -> list[Attempt] | None:
    """The first few candidates, as few as make room; None if all of them do not."""
    taken: list[Attempt] = []
    while batch := list(islice(candidates, len(taken) // 2 + 1 if read_ahead else 1)):
        totals = list(accumulate(map(_HELD, batch), initial=free))
        free = totals[-1]
        if fits(free):
            return taken + batch[: bisect_left(totals, True, 1, len(batch), key=fits)]
        taken += batch
    return None


def _needed(
    victims: list[Attempt], free: Packed, fits: Callable[[Packed], bool], in_doubt: int
) -> tuple[list[Attempt], Packed]:
    """Put back those of the first `in_doubt` victims that can be spared, the last of them first."""
    needed = victims[in_doubt:]
    for victim in reversed(victims[:in_doubt]):
        if fits(without := free - victim.footprint._packed):
            free = without
        else:
            needed.append(victim)
    return needed[::-1], free
