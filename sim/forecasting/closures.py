"""The nodes that are down or drained, and when they may be back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from sim.model import dates
from sim.model.cluster import Cluster
from sim.model.errors import some_of
from sim.model.rules import Outage, Repairs
from sim.model.units import DAY, MINUTE, counted
from sim.model.workload import Source
from sim.scenario.notes import Notes
from sim.sites.slurm.calendar import Moment, node_state, read_events
from sim.sites.slurm.scontrol import NodeState

_CLOSED = ("down", "drained")
_UNKNOWN_AGE_S = DAY
_REPAIRS_TO_TRUST = 3
"""With this many longer repairs on record, half of the draws are taken from them."""


@dataclass(frozen=True)
class Closures:
    now: int
    ages: dict[int, int]
    """By node, for how many seconds it has been closed."""
    repairs_s: Sequence[int]
    """How long earlier ones were."""

    def draw(self, planned: Repairs, rng: np.random.Generator) -> Repairs:
        """What is planned from now on, and these nodes until their return."""
        now = self.now
        left_s = {age: self._left_s(age, rng) for age in sorted(set(self.ages.values()))}
        outages = [Outage(now, node, "closed", left_s[age]) for node, age in self.ages.items()]
        for own in planned.outages:
            if own.start >= now:
                outages.append(own)
            elif (end := own.start + own.repair_s) > now:
                outages.append(own._replace(start=now, kind="closed", repair_s=end - now))
        capacity = {max(time, now): gpus for time, gpus in planned.capacity}
        return replace(planned, outages=sorted(outages), capacity=list(capacity.items()))

    def _left_s(self, age_s: int, rng: np.random.Generator) -> int:
        """Without earlier repairs to go by, it is as likely to be half over as not."""
        longer = [length - age_s for length in self.repairs_s if length > age_s]
        chance, luck = rng.random(2)
        if chance < len(longer) / (len(longer) + _REPAIRS_TO_TRUST):
            return longer[int(luck * len(longer))]
        return 1 + int(min(max(age_s, MINUTE) * luck / (1 - luck), 365 * DAY))


def find(
    states: Sequence[NodeState] | None,
    events: Path | None,
    now: int,
    cluster: Cluster,
    source: Source,
    notes: Notes,
) -> Closures:
    """Go by the nodes' present states if there are any, and else by the events still open."""

    def seconds(moment: Moment) -> int:
        if isinstance(moment, int):
            return moment - int(source.origin.timestamp() if source.origin else 0)
        return dates.seconds_at("site.events", moment, source)

    ages, repairs_s = dict[str, int](), list[int]()
    for event in read_events(events) if events else ():
        if event.state in _CLOSED and (start := seconds(event.start)) <= now:
            if event.end is None or seconds(event.end) > now:
                ages[event.node] = now - start
            else:
                repairs_s.append(seconds(event.end) - start)
    if states is not None:
        ages = {
            node.name: now - seconds(since) if (since := _since(node)) else ages.get(node.name, -1)
            for node in states
            if _is_closed(node.state.upper())
        }
    numbers = {node.name: number for number, node in enumerate(cluster.listed) if node.name}
    if ages and not numbers:
        notes.warnings.append(
            f"The cluster has no node names, so these count as open: {some_of(ages, 4)}."
        )
    if ages := {name: age for name, age in ages.items() if name in numbers}:
        notes.assume(
            "site.events",
            f"Down or drained: {some_of(ages, 4)}. Each one's return is drawn from how long it has "
            f"been closed, and from {counted(len(repairs_s), 'earlier repair')}.",
        )
    found = {numbers[name]: age if age >= 0 else _UNKNOWN_AGE_S for name, age in ages.items()}
    return Closures(now, found, repairs_s)


def _is_closed(state: str) -> bool:
    """Maintenance is left to its reservation. A node that does not respond takes no job."""
    is_silent = "NOT_RESPONDING" in state or "*" in state
    return is_silent or node_state(re.sub(r"MAINT\w*", "", state)) in _CLOSED


def _since(node: NodeState) -> Moment | None:
    if node.since and node.since.isdecimal():
        return int(node.since)
    try:
        return datetime.fromisoformat(node.since or "")
    except ValueError:  # as under SLURM_TIME_FORMAT=relative
        return None
