"""The keys that change with the date or the hour, on the replay's clock."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

from sim.config.dated import ByDate
from sim.config.schema import Config
from sim.model import dates
from sim.model.accounts import Accounts, lineage
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.job import Shape
from sim.model.limits import HELD, HOURS, TOO_WIDE, Changes, Claim, Limit
from sim.model.rules import Outage, Window
from sim.model.units import FOREVER, WEEK, counted, human_time
from sim.model.workload import Source
from sim.resources.placement import BestFit
from sim.resources.shapes import Shapes
from sim.resources.state import ClusterState
from sim.scenario.notes import Notes

_HOURS_OUTLAST_S = 52 * WEEK
"""Start hours hold until this long after the last submission. Then every hour is open."""


def _changes(key: str, values: ByDate, source: Source) -> Changes:
    timed = sorted((dates.seconds_at(key, moment, source), own) for moment, own in values)
    if any(one[0] == other[0] for one, other in pairwise(timed)):
        raise InputError(f"{key} gives one moment twice.")
    first = [own for time, own in timed if time <= 0] or [own for _, own in timed[:1]]
    return (*((0, own) for own in first[-1:]), *(own for own in timed[1:] if own[0] > 0))


class DatedRules:
    """`site.capacity`, `site.outages`, `site.start_hours`, `limits.users` and `limits.accounts`."""

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        source: Source,
        last_submit_s: int,
        added_gpus: int = 0,
    ) -> None:
        """`added_gpus` are those of `cluster.add`, which come on top of `site.capacity`."""
        self._config, self._cluster, self._source = config, cluster, source
        changes = _changes("site.capacity", config.site.capacity, source)
        changes = tuple((time, gpus + added_gpus) for time, gpus in changes)
        self.capacity = [(time, int(min(gpus, cluster.gpus))) for time, gpus in changes]
        """From each time on, the GPUs that are installed. Empty if all always are."""
        self._most = max((gpus for _, gpus in changes if gpus < FOREVER), default=0)
        self._rules = config.site.start_hours
        hours = (
            list(dates.each_hour(source, last_submit_s + _HOURS_OUTLAST_S)) if self._rules else []
        )
        self._hours = [_hours_limit(rule.hours, hours, *rule[:2]) for rule in self._rules]
        self._caps = {
            (whose, name, what): self._cap(whose, name, what, values)
            for whose, caps in (("user", config.limits.users), ("account", config.limits.accounts))
            for name, own in caps.items()
            for what, values in own.items()
            if values
        }

    @property
    def limit_jobs(self) -> bool:
        return bool(self._caps or self._hours or self.capacity)

    def _cap(self, whose: str, name: str, what: str, values: ByDate) -> Limit:
        key = f"limits.{whose}s.{name}.{what}"
        changes = _changes(key, values, self._source)
        if len(changes) == 1:
            most = changes[0][1]
            return Limit(f"the limit of {whose} {name}", f"{key}={most}", most)
        return Limit(f"the limit of {whose} {name}", key, changes[0][1], HELD, changes=changes)

    def has_own_cap(self, whose: str, name: str, what: str) -> bool:
        return (whose, name, what) in self._caps

    def hours_class(self, jobs: pd.DataFrame) -> pd.Series | None:
        """For each job, the number of its rule of start hours, from 1; 0 if it has none."""
        if not self._rules:
            return None
        within = [jobs.time_limit.between(rule.over_s + 1, rule.up_to_s) for rule in self._rules]
        return pd.Series(np.select(within, list(range(1, len(within) + 1))), jobs.index)

    def least_installed(self, jobs: pd.DataFrame) -> pd.Series | None:
        """For each job, the least of the cluster's dated sizes at which it has a place.

        Enough GPUs may be on too few nodes, or on the wrong ones. None if all are always there.
        """
        sizes = sorted({gpus for _, gpus in self.capacity} - {self._cluster.gpus})
        if not sizes:
            return None
        empty = ClusterState(BestFit(self._cluster))

        @cache
        def least(shape: Shape) -> int:
            first = bisect_left(sizes, True, key=lambda gpus: empty.fits_in_first(gpus, shape))
            return sizes[first] if first < len(sizes) else self._cluster.gpus

        return pd.Series(list(map(least, Shapes(self._cluster).of(jobs))), jobs.index)

    def claims(
        self, account: str, user: str, gpus: float, hours_class: int, least_installed: int
    ) -> Iterator[Claim]:
        for whose, name in (("user", user), *(("account", path) for path in lineage(account))):
            for what, amount in (("gpus", gpus), ("jobs", 1)):
                if limit := self._caps.get((whose, name, what)):
                    yield Claim(limit, amount)
        if hours_class:
            yield Claim(self._hours[hours_class - 1], 1)
        if any(least_installed > size for _, size in self.capacity):
            # Passed over, since backfill would hold the whole cluster idle for it.
            changes = _open_when((time, least_installed <= size) for time, size in self.capacity)
            name = f"the GPUs installed, for a job of {gpus:g}"
            if any(gpus <= size < least_installed for _, size in self.capacity):
                name += " that needs more nodes, or other ones"
            yield Claim(Limit(name, "site.capacity", changes[0][1], TOO_WIDE, changes=changes), 1)

    def outages(self) -> tuple[list[Outage], list[Window]]:
        """Each closes every node, and is announced. A job that is still running runs on."""
        windows, nodes = [], tuple(range(self._cluster.nodes))
        for moments in self._config.site.outages:
            start, end = (dates.seconds_at("site.outages", own, self._source) for own in moments)
            if end <= start:
                raise InputError(
                    f"site.outages: the one from {moments[0]} must end after it begins."
                )
            windows += [Window("outage", max(start, 0), end, nodes)] * (end > 0)
        closed = [(own.start, node, own.end - own.start) for own in windows for node in nodes]
        return [
            Outage(start, node, "closed", length, True) for start, node, length in closed
        ], windows

    def note(self, jobs: pd.DataFrame, accounts: Accounts, notes: Notes) -> None:
        site, sizes = self._config.site, [gpus for _, gpus in self.capacity]
        if sizes:
            text = f"The cluster has {min(sizes):,} to {max(sizes):,} GPUs installed, by date."
            notes.assume("site.capacity", f"{text} Jobs on GPUs that are removed run on.")
        if self._most > self._cluster.gpus:
            notes.warnings.append(
                f"site.capacity reaches {self._most:,} GPUs, but the cluster has only "
                f"{self._cluster.gpus:,}. Raise cluster.nodes."
            )
        if self._config.cluster.addition and self._cluster.listed and sizes[1:]:
            notes.warnings.append(
                "While site.capacity is low, the nodes that are missing are the last ones, and so "
                "the added ones first. Only the count of GPUs is then right, and not their kinds."
            )
        if site.outages:
            text = f"The cluster closes {counted(len(site.outages), 'time')}, announced in advance."
            notes.assume("site.outages", text)
        for limit in self._hours:
            notes.assume("site.start_hours", f"{limit.name.capitalize()}: {limit.setting}.")
        users = set(jobs.user.unique()) if self._caps else set()
        known = {"user": users, "account": {account.path for account in accounts}}
        if unknown := {
            f"{whose} {name}" for whose, name, _ in self._caps if name not in known[whose]
        }:
            notes.warnings.append(
                f"These have limits, but are not here: {some_of(sorted(unknown))}."
            )
        if self._config.trace.load is not None and (sizes[1:] or site.outages or self._hours):
            notes.warnings.append(
                "trace.load moves the arrivals, and not the site's dates or hours."
            )


def _open_when(states: Iterator[tuple[int, bool]]) -> Changes:
    """A limit that is 0 or endless, with only the times at which that changes."""
    runs = groupby(states, lambda state: state[1])
    return tuple((max(0, next(run)[0]), math.inf if is_open else 0) for is_open, run in runs)


def _hours_limit(
    allowed: frozenset[int], hours: list[tuple[int, int]], over_s: int, up_to_s: int
) -> Limit:
    states = [*((time, hour in allowed) for time, hour in hours[:-1]), (hours[-1][0], True)]
    changes = _open_when(iter(states))
    bounds = [f"over {human_time(over_s)}"] * (over_s > 0)
    bounds += [f"up to {human_time(up_to_s)}"] * (up_to_s < FOREVER)
    whose = f"time limits {' and '.join(bounds)}" if bounds else "all jobs"
    name = f"the start hours of {whose}"
    return Limit(name, dates.written_hours(allowed), changes[0][1], HOURS, changes=changes)
