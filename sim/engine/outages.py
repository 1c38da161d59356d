"""Nodes that fail, drain and are repaired."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sim.engine.clock import Clock
from sim.model.rules import Outage, Repairs
from sim.model.units import FOREVER
from sim.policies.view import State
from sim.resources.grid import Gpus


@dataclass(slots=True, eq=False)
class Closure:
    """An outage that has begun."""

    outage: Outage
    field: Gpus
    """Every bit of the node's field."""
    emptied: int | None = None
    end: int | None = None


class Outages:
    """Keeps the idle GPUs of closed nodes out of `state.free`. Outages of one node may overlap."""

    def __init__(self, repairs: Repairs, state: State, clock: Clock) -> None:
        self._to_come = list(reversed(repairs.outages))
        self._evict_after_s = repairs.evict_after_s
        self._state = state
        self._clock = clock
        self._grid = state.placer.grid
        self._sizes = state.placer.cluster.node_gpus
        self._draining: list[Closure] = []
        self._repairing: list[Closure] = []
        self.closures: list[Closure] = []
        self.offline: list[tuple[int, int, int]] = []
        """Rows of: time, GPUs under repair, idle GPUs on draining nodes."""
        if self._to_come:
            clock.at(self._to_come[-1].start)

    def pending(self) -> bool:
        return bool(self._to_come or self._state.closed)

    def close(self, now: int) -> Iterator[tuple[Gpus, str]]:
        """Begins the outages that are due. Gives each node whose jobs may have to leave, and why.

        The reason is `failure`, `drain`, or `person` for a drain that is no longer waited for.
        """
        to_come = self._to_come
        if to_come and to_come[-1].start == now:
            while to_come and to_come[-1].start == now:
                outage = to_come.pop()
                closure = Closure(outage, self._grid.within(-1, self._grid.only(outage.node)))
                self.closures.append(closure)
                self._draining.append(closure)
                self._state.closed |= closure.field
                if self._evict_after_s < FOREVER and outage.kind != "failure":
                    self._clock.at(now + self._evict_after_s)
                yield closure.field, "failure" if outage.kind == "failure" else "drain"
            if to_come:
                self._clock.at(to_come[-1].start)
        for closure in self._draining:
            if now - closure.outage.start == self._evict_after_s:
                yield closure.field, "person"

    def settle(self, now: int, saving: Gpus, tell: Callable[[int, int], None]) -> bool:
        """Starts and ends repairs; `saving` is still held by jobs that are leaving.

        Tells the new capacity if it has changed. Returns whether a node has opened.
        """
        state, grid = self._state, self._grid
        idle = state.free + state.offline
        for closure in list(self._draining):
            node = closure.outage.node
            if grid.on(idle, node) == self._sizes[node] and not saving & closure.field:
                closure.emptied, closure.end = now, now + closure.outage.repair_s
                self._draining.remove(closure)
                self._repairing.append(closure)
                if closure.end > now:
                    self._clock.at(closure.end)
        was_closed = state.closed
        if any(closure.end == now for closure in self._repairing):
            self._repairing = [closure for closure in self._repairing if closure.end != now]
            state.closed = sum({closure.field for closure in (*self._draining, *self._repairing)})
        if (offline := idle & state.closed) != state.offline:
            gpus = grid.total(offline)
            state.free, state.offline = idle - offline, offline
            state.free_gpus += state.offline_gpus - gpus
            state.offline_gpus = gpus
            tell(state.placer.cluster.gpus - gpus, now)
        self._note(now, saving)
        return state.closed != was_closed

    def _note(self, now: int, saving: Gpus) -> None:
        """A job that is still saving holds its GPUs, so they are not lost yet."""
        state = self._state
        repair = sum(self._sizes[node] for node in {one.outage.node for one in self._repairing})
        held = self._grid.total(saving & state.closed) if saving else 0
        row = (repair, state.offline_gpus - repair - held)
        if row != (self.offline[-1][1:] if self.offline else (0, 0)):
            self.offline.append((now, *row))
