"""Nodes that fail, drain and are repaired."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sim.engine.attempts import DRAINED
from sim.engine.clock import Clock
from sim.engine.lifecycle import Lifecycle
from sim.engine.records import Values
from sim.model.job import Attempt
from sim.model.rules import Outage, Repairs
from sim.model.units import FOREVER
from sim.policies.view import ReplayState


@dataclass(slots=True, eq=False)
class Closure:
    """An outage that has begun. The node drains until it is `emptied`, and is repaired by `end`."""

    outage: Outage
    emptied: int | None = None
    end: int | None = None


def _nodes(closures: Iterable[Closure]) -> set[int]:
    return {closure.outage.node for closure in closures}


class Outages:
    """Closes nodes, moves their jobs off, and opens them again. A node's outages may overlap."""

    def __init__(self, repairs: Repairs, state: ReplayState, clock: Clock, life: Lifecycle) -> None:
        self._to_come = Values(reversed(repairs.outages))
        self._evict_after_s = repairs.evict_after_s
        self._state = state
        self._clock = clock
        self._life = life
        self._draining: list[Closure] = []
        self._repairing: list[Closure] = []
        self._closed_set = self._announced_set = state.resources.nodes(())
        self.closed: set[int] = set()
        self.closures: list[Closure] = []
        self.offline: Values[tuple[int, int, int]] = Values()
        """Rows of: time, GPUs under repair, idle GPUs on draining nodes."""
        self._capacities = Values(reversed(repairs.capacity))
        self._absent_nodes, self._absent = state.resources.beyond(state.resources.cluster.gpus)
        self._absent_gpus, self._is_dated = 0, bool(repairs.capacity)
        if self._to_come:
            clock.stop_at(self._to_come[-1].start)
        for time, _ in repairs.capacity:
            clock.stop_at(time)

    def update(self, now: int, exposed: Sequence[Attempt]) -> bool:
        """Carry out what is due. Returns whether the policy has anything new to see.

        A draining node loses each job as its protection ends; `exposed` are those that end now.
        """
        resized = bool(self._capacities) and self._capacities[-1][0] == now
        if resized:
            resources, (_, gpus) = self._state.resources, self._capacities.pop()
            self._absent_nodes, self._absent = resources.beyond(gpus)
            self._absent_gpus = resources.cluster.gpus - gpus
            self._state.reopened += 1
        elif not (
            self.closed or self._absent_gpus or (self._to_come and self._to_come[-1].start == now)
        ):
            return False
        running, closed = self._state.running, self.closed
        were_running, was_closed = len(running), closed
        emptying = _nodes(own for own in self._draining if own.outage.kind != "closed")
        evicted = [own for own in exposed if not emptying.isdisjoint(own.placement.nodes)]
        while self._to_come and self._to_come[-1].start == now:
            evicted += self._begin(self._to_come.pop())
        for closure in self._draining:
            overruled = now - closure.outage.start == self._evict_after_s
            if overruled and closure.outage.kind != "closed":
                evicted += self._life.running_on(closure.outage.node)
        for attempt in evicted:
            if running.get(attempt.job.order) is attempt:
                self._life.evict(attempt, DRAINED)
        before_repairs = self.closed
        self._repair(now)
        self._take_offline(now, nodes_changed=resized or self.closed is not was_closed)
        return (
            resized
            or len(running) != were_running
            or not was_closed == before_repairs == self.closed
        )

    def _begin(self, outage: Outage) -> list[Attempt]:
        """Close the node. A failure kills its jobs; a drain returns the unprotected ones."""
        self.closures.append(closure := Closure(outage))
        self._draining.append(closure)
        self.closed = self.closed | {outage.node}
        if self._to_come and self._to_come[-1].start > outage.start:
            self._clock.stop_at(self._to_come[-1].start)
        if outage.kind == "failure":
            self._life.fail(outage.node)
            return []
        if outage.kind == "closed":
            closure.end = outage.start + outage.repair_s
            self._clock.stop_at(closure.end)
            return []
        if self._evict_after_s < FOREVER:
            self._clock.stop_at(outage.start + self._evict_after_s)
        running = self._life.running_on(outage.node)
        return [attempt for attempt in running if attempt.protected_until <= outage.start]

    def _repair(self, now: int) -> None:
        """Begin the repair of each node that has emptied, and end the repairs that are over."""
        resources = self._state.resources
        saving = {node for leaver in self._life.leaving for node in leaver.attempt.placement.nodes}
        for closure in list(self._draining):
            is_empty = resources.is_idle(node := closure.outage.node) and node not in saving
            if is_empty or closure.end == now:
                closure.emptied = now
                closure.end = now + closure.outage.repair_s if closure.end is None else closure.end
                self._draining.remove(closure)
                self._repairing.append(closure)
                if closure.end > now:
                    self._clock.stop_at(closure.end)
        if any(closure.end == now for closure in self._repairing):
            self._repairing = [closure for closure in self._repairing if closure.end != now]
            self.closed = _nodes(self._draining) | _nodes(self._repairing)

    def _take_offline(self, now: int, nodes_changed: bool) -> None:
        """Keep what is idle on closed nodes from the policy, and log how much that is."""
        resources = self._state.resources
        if nodes_changed:
            self._closed_set = resources.nodes(self.closed) | self._absent_nodes
            closures = (*self._draining, *self._repairing)
            sudden = _nodes(closure for closure in closures if not closure.outage.announced)
            self._announced_set = resources.nodes(self.closed - sudden) - self._absent_nodes
            self._state.awaits_nodes = bool(sudden or self._capacities)
        absent = (self._absent_nodes, self._absent) if self._is_dated else None
        if resources.set_closed(self._closed_set, self._announced_set, absent):
            self._life.listener.on_capacity(resources.cluster.gpus - resources.offline_gpus, now)
        under_repair = sum(resources.cluster.node_gpus[node] for node in _nodes(self._repairing))
        saving = (leaver.attempt.footprint.on(self._closed_set) for leaver in self._life.leaving)
        row = (under_repair, resources.offline_gpus - under_repair - sum(s.gpus() for s in saving))
        if row != (self.offline[-1][1:] if self.offline else (0, 0)):
            self.offline.append((now, *row))
