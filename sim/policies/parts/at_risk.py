"""Unprotected attempts, in order of the work that preempting them would lose.

That order changes every second, and a team may have thousands. So a large group is ranked with
numpy, and only as far as it is read.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.model.job import Attempt, Shape
from sim.policies.view import View
from sim.resources.amounts import Resources

FEW = 24
"""A group of up to this many attempts is simply sorted."""
_ROW = Struct("6q")
"""The job's order, its node (-1 if it has several), and its `View.checkpoint_cycle`."""
_FIRST_BATCH, _GROWTH = 64, 4


def by_least_lost(
    groups: "Sequence[AtRisk]", view: View, available: Resources, shape: Shape
) -> Iterable[Attempt]:
    """The least work at risk first, then the latest job. Read it before anything changes.

    It may leave out attempts on nodes where all that is `available` is too little for the shape.
    """

    def key(attempt: Attempt) -> tuple[int, int]:
        return (view.work_at_risk(attempt), -attempt.job.order)

    each = [
        group.ranked(view, available.useful_nodes(shape))
        if group.size > FEW
        else sorted(group, key=key)
        for group in groups
    ]
    return each[0] if len(each) == 1 else merge(*each, key=key)


class AtRisk:
    """A group of unprotected attempts, with a row of numbers for each that has been ranked."""

    __slots__ = ("_listed", "_rows", "_slots", "_unlisted", "size")

    def __init__(self) -> None:
        self.size = 0
        self._unlisted: dict[int, Attempt] = {}  # most end before anybody asks
        self._listed: list[Attempt] = []
        self._rows = bytearray()
        self._slots: dict[int, int] = {}

    def add(self, attempt: Attempt) -> None:
        self.size += 1
        self._unlisted[attempt.job.order] = attempt

    def remove(self, attempt: Attempt) -> None:
        self.size -= 1
        if self._unlisted.pop(attempt.job.order, None):
            return
        slot, last, rows = self._slots.pop(attempt.job.order), self._listed.pop(), self._rows
        if last is not attempt:  # the last fills the gap
            self._listed[slot], self._slots[last.job.order] = last, slot
            rows[slot * _ROW.size : (slot + 1) * _ROW.size] = rows[-_ROW.size :]
        del rows[-_ROW.size :]

    def __iter__(self) -> Iterator[Attempt]:
        return chain(self._listed, self._unlisted.values())

    def ranked(self, view: View, nodes: NDArray[np.uint8]) -> Iterator[Attempt]:
        """The attempts on the flagged nodes, in the order of `by_least_lost`."""
        for order, attempt in self._unlisted.items():
            self._slots[order] = len(self._listed)
            self._listed.append(attempt)
            node, *others = attempt.placement.nodes
            self._rows += _ROW.pack(order, -1 if others else node, *view.checkpoint_cycle(attempt))
        self._unlisted.clear()
        slots, orders, lost = self._lost_on(nodes, view.now)
        given, count = 0, _FIRST_BATCH
        while given < len(slots):
            last = min(given + count, len(slots)) - 1
            (least,) = (lost <= np.partition(lost, last)[last]).nonzero()
            least = least[np.lexsort((-orders[least], lost[least]))][given:]
            yield from map(self._listed.__getitem__, slots[least].tolist())
            given, count = given + len(least), count * _GROWTH

    def _lost_on(self, wanted: NDArray[np.uint8], now: int) -> tuple[Any, Any, Any]:
        """The slot, order and work at risk of each attempt on a wanted node, or on several."""
        rows = np.frombuffer(self._rows, np.int64).reshape(self.size, -1)
        nodes = rows[:, 1]
        (slots,) = (wanted[nodes] | (nodes < 0)).nonzero()
        orders, _, gpus, since, period_s, interval_s = rows.take(slots, axis=0).T
        return slots, orders, gpus * np.minimum(np.maximum(now - since, 0) % period_s, interval_s)
