"""The whole nodes that one backfill pass has promised, over time."""

from bisect import bisect_right, insort
from functools import reduce
from operator import and_

from sim.resources.grid import Nodes


class Reservations:
    """Time from now on is cut into slices, each with the nodes that are not reserved in it."""

    def __init__(self, now: int, nodes: Nodes, resolution_s: int) -> None:
        self._resolution_s = resolution_s
        self._starts = [now]
        self._open = [nodes]
        self.openings = [now]
        """Now, and each time at which a reservation ends, in order."""

    def open_for(self, start: int, length_s: int) -> Nodes:
        """The nodes that nobody has reserved in this span, or from the instant that it ends."""
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, start + length_s, first + 1)
        return reduce(and_, self._open[first:last])

    def add(self, nodes: Nodes, start: int, length_s: int) -> None:
        """The span is rounded outwards to the resolution."""
        end = start + max(1, length_s)
        end += -end % self._resolution_s
        first = self._cut(max(start - start % self._resolution_s, self._starts[0]))
        last = self._cut(end)
        others = ~nodes
        self._open[first:last] = [one & others for one in self._open[first:last]]
        if end not in self.openings:
            insort(self.openings, end)

    def _cut(self, time: int) -> int:
        """The index of the slice that starts at this time, which is made if need be."""
        index = bisect_right(self._starts, time)
        if self._starts[index - 1] == time:
            return index - 1
        self._starts.insert(index, time)
        self._open.insert(index, self._open[index - 1])
        return index
