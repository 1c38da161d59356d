"""The future, cut into slices of time in each of which the same resources are free."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate
from operator import and_

from sim.model.job import Shape
from sim.model.units import FOREVER
from sim.resources.amounts import Resources
from sim.resources.packing import Packed


class Slices:
    """What is free from each of some times until the next."""

    def __init__(
        self, now: int, free: Resources, releases: Iterable[tuple[int, Resources]]
    ) -> None:
        """`releases` are the later times at which more comes free, with what does."""
        by_time = {now: free._packed}
        for time, held in releases:
            by_time[time] = by_time.get(time, 0) + held._packed
        self._packing = free._packing
        self._times = sorted(by_time)
        self._free = list(accumulate(map(by_time.__getitem__, self._times)))

    def advance(self, now: int) -> None:
        """Forget what is past."""
        first = bisect_right(self._times, now) - 1
        del self._times[:first], self._free[:first]
        self._times[0] = now

    def free_at(self, time: int) -> Resources:
        return Resources(self._free[max(0, bisect_right(self._times, time) - 1)], self._packing)

    def has(self, wanted: Resources, start: int, end: int) -> bool:
        """Whether this much is free throughout a span."""
        times, tops = self._times, self._packing.tops
        span = self._free[max(0, bisect_right(times, start) - 1) : bisect_left(times, end)]
        left = tops - wanted._packed  # as in Resources.covers
        return reduce(and_, map(left.__add__, span), tops) == tops

    def take(self, held: Resources, start: int, end: int) -> None:
        self._change(-held._packed, start, end)

    def give_back(self, held: Resources, start: int, end: int) -> None:
        self._change(held._packed, start, end)

    def _change(self, by: Packed, start: int, end: int) -> None:
        times, free = self._times, self._free
        if end <= (start := max(start, times[0])):
            return
        first, last = self.cut(start), self.cut(end)
        free[first:last] = [amount + by for amount in free[first:last]]
        for at in (last, first):
            if at and free[at] == free[at - 1]:
                del times[at], free[at]

    def cut(self, time: int) -> int:
        """The number of the slice that starts at this time, which is made if need be."""
        at = bisect_left(self._times, time)
        if at == len(self._times) or self._times[at] != time:
            self._times.insert(at, time)
            self._free.insert(at, self._free[at - 1])
        return at

    def openings(self, shape: Shape, length_s: int, by: int) -> Iterator[tuple[int, Resources]]:
        """Yield each start up to `by` that may suit the shape, and what it can use from then."""
        packing, times, free = self._packing, self._times, self._free
        is_regular = not (shape.shares_nodes or shape.mixes_sizes)
        gpus, needed = (shape.wide, shape.wide_nodes) if is_regular else (1, 1)
        bias, anywhere = packing.bias(gpus), packing.all_nodes
        first, stop = 0, bisect_right(times, min(by, FOREVER - 1))
        while first < stop:
            if (nodes := free[first] + bias & anywhere).bit_count() < needed:
                first += 1
                continue
            last = bisect_left(times, min(times[first] + length_s, FOREVER), first + 1)
            # From the far end, since a shortage there rules out every start before it too.
            through = anywhere
            for at in range(last - 1, first, -1):
                through &= free[at] + bias
                if not through or (needed > 1 and through.bit_count() < needed):
                    first = at + 1
                    break
            else:
                if (nodes := nodes & through).bit_count() >= needed:
                    if is_regular and not (shape.narrow or shape.needs):
                        usable = packing.within(free[first], nodes)
                    else:
                        usable = reduce(packing.lesser, free[first:last])
                    yield times[first], Resources(usable, packing)
                first += 1
