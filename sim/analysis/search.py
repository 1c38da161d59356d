"""Bisection along a key: which values to replay next, and what those replayed say.

Values are numbered from the most wanted, such as the fewest nodes. Bisection assumes that once
one keeps the limits, so does every later one.
"""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from sim.analysis import choice
from sim.analysis.objectives import Limit
from sim.store.study import Tables


class Standing(IntEnum):
    """How a cell stands against the limits. Without intervals, it is MISSES or KEEPS."""

    MISSES = 0
    MAY_KEEP = 1
    """Its means miss some, but every one that they miss lies within its interval."""
    KEEPS = 2
    """Its means keep them."""
    SURELY_KEEPS = 3
    """So do its whole intervals."""


Seen = Mapping[int, Standing]
"""By the number of the value, the cells that have been replayed."""


class Bounds(NamedTuple):
    """The numbers of three values. None means that no value seen is such."""

    hopeful: int | None
    """The first that the intervals do not rule out. A clear miss rules out all before it too."""
    estimate: int | None
    """The first whose means keep the limits."""
    safe: int | None
    """The first from which on all the intervals keep them."""


def standings(tables: Tables, limits: Sequence[Limit]) -> dict[str, Standing]:
    missed = choice.excesses(tables, limits)
    found = {
        cell: Standing.MAY_KEEP if own else Standing.SURELY_KEEPS for cell, own in missed.items()
    }
    for limit in (limit for given in limits for limit in given.each(tables)):
        for cell, mean, margin, _ in limit.measure.estimates(tables).itertuples():
            worse = math.copysign(margin, limit.excess(limit.bound + 1))
            if str(limit) in missed[cell]:
                if not limit.holds(mean - worse):
                    found[cell] = Standing.MISSES
            elif not (math.isnan(mean) or limit.holds(mean + worse)):
                found[cell] = min(found[cell], Standing.KEEPS)
    return found


def bounds(seen: Seen) -> Bounds:
    unsure = max((at for at in seen if seen[at] < Standing.SURELY_KEEPS), default=-1)
    estimate = min((at for at in seen if seen[at] >= Standing.KEEPS), default=None)
    before = [at for at in seen if estimate is None or at < estimate]
    ruled_out = max((at for at in before if seen[at] == Standing.MISSES), default=-1)
    return Bounds(
        min((at for at in seen if at > ruled_out), default=None),
        estimate,
        min((at for at in seen if at > unsure), default=None),
    )


def next_to_try(seen: Seen, count: int) -> set[int]:
    """First both ends and the middle. Then the middle of the gap before each of the bounds."""
    if first := {0, (count - 1) // 2, count - 1} - seen.keys():
        return first
    found = [bound for bound in bounds(seen) if bound]
    return {(max(at for at in seen if at < bound) + bound) // 2 for bound in found} - seen.keys()


def violations(seen: Seen) -> list[int]:
    """The values that miss the limits although an earlier one keeps them."""
    first = bounds(seen).estimate
    return sorted(
        at for at in seen if first is not None and at > first and seen[at] < Standing.KEEPS
    )
