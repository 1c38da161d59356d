"""The nodes that reservations and announced maintenance leave to a job."""

from collections.abc import Sequence

from sim.model.job import Job
from sim.model.rules import Window
from sim.resources.amounts import NodeSet
from sim.resources.state import ClusterState


class Calendar:
    """A job keeps off a window's nodes if its time limit reaches into the window.

    A job that names a reservation runs only in it. Once the last window of that name is over, it
    is a job like any other.
    """

    def __init__(self, windows: Sequence[Window], resources: ClusterState) -> None:
        self.windows = windows
        self._all_nodes = resources.all_nodes
        self._to_end = [(window, resources.nodes(window.nodes)) for window in windows]
        self._to_end.sort(key=lambda entry: entry[0].start)
        self._last_ends = {window.name: window.end for window in sorted(windows, key=_end)}
        self._now = 0
        times = {time for own in windows for time in (own.announced, own.start, own.end)}
        self.changes = sorted(times, reverse=True)
        """The times to come at which a window is announced, begins or ends; the latest first."""

    def advance(self) -> None:
        """Call at each of the `changes` in turn."""
        self._now = self.changes.pop()
        self._to_end = [entry for entry in self._to_end if entry[0].end > self._now]

    @property
    def has_windows_left(self) -> bool:
        return bool(self._to_end)

    def open_to(self, job: Job, at: int) -> NodeSet:
        """The nodes on which the job may start at this time, by what has been announced so far."""
        is_inside = at < self._last_ends.get(job.reservation, 0) if job.reservation else False
        own, closed = NodeSet(0) if is_inside else self._all_nodes, NodeSet(0)
        for window, nodes in self._to_end:
            if window.start >= at + (job.time_limit_s or 1):
                break
            if window.end <= at or window.announced > self._now:
                continue
            if window.name != job.reservation or not is_inside:
                closed |= nodes
            elif window.start <= at:
                own |= nodes
        return own - closed


def _end(window: Window) -> int:
    return window.end
