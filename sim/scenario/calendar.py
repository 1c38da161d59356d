"""A site's recorded drains, downtime and reservations, on the replay's clock and nodes."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.hosts import expand_hosts
from sim.model.rules import Outage, Window
from sim.model.units import FOREVER, MINUTE, counted
from sim.model.workload import Source, optional, recorded_attempts
from sim.scenario.notes import Notes
from sim.sites.slurm.calendar import Moment, Reservation, read_events, read_reservations

_EMPTIED_WITHIN_S = 2 * MINUTE
"""A drain whose event begins this soon after a job's end there had been waiting for that job."""


class RecordedCalendar:
    """Collects `outages` and `windows`. `jobs` have their recorded times."""

    def __init__(
        self, jobs: pd.DataFrame, cluster: Cluster, source: Source, notes: Notes, added: int = 0
    ) -> None:
        """The last `added` nodes have no record. They join the reservations of every other node."""
        self._own_nodes = cluster.nodes - added
        self._jobs, self._cluster, self._source, self._notes = jobs, cluster, source, notes
        self._numbers = {node.name: n for n, node in enumerate(cluster.listed) if node.name}
        self._last = int(max(jobs.submit.max(), (jobs.start.fillna(0) + jobs.duration).max()))
        self.outages: list[Outage] = []
        self.windows: list[Window] = []

    # Events.

    def add_events(self, path: Path) -> None:
        left_out: Counter[str] = Counter()
        count = 0
        for event in read_events(path):
            start, end = self._span(event.start, event.end, path)
            if end <= max(start, 0):
                continue
            if event.node not in self._numbers:
                left_out["on nodes that are not in the cluster"] += 1
            elif event.state not in ("down", "drained"):
                left_out[f"in the state {event.state or '(blank)'}"] += 1
            else:
                node, count = self._numbers[event.node], count + 1
                kind = "failure" if event.state == "down" and start > 0 else "closed"
                start = max(0, start if kind == "failure" else self._drained_from(node, start))
                self.outages.append(Outage(start, node, kind, end - start))
        if count:
            self._notes.assume(
                "site.events",
                f"{path.name} gives {counted(count, 'drain or downtime')}. Slurm records a drain "
                "from when the node was empty, so each is taken to begin when the node, after its "
                "last recorded start, first had an idle GPU. An open one outlasts the trace.",
            )
        self._note_left_out(left_out, "event", path, "site.events")

    def _drained_from(self, node: int, emptied: int) -> int:
        there = self._attempts_on(node)
        there = there[there.start < emptied]
        if not (there.end >= emptied - _EMPTIED_WITHIN_S).any():
            return emptied
        last = int(there.start.max())
        staying = there[there.end > last]
        is_full = (staying.gpus / staying.nodes).sum() >= self._cluster.node_gpus[node]
        return min(emptied, int(staying.end[staying.gpus > 0].min()) if is_full else last + 1)

    # Reservations.

    def add_reservations(self, path: Path) -> None:
        left_out: Counter[str] = Counter()
        asked = set(optional(self._jobs, "reservation").dropna())
        for found in read_reservations(path):
            start, end = self._span(found.start, found.end, path)
            if found.has_others:
                self._notes.warnings.append(
                    f"Reservation {found.name} recurs, but {path.name} has only one of its times. "
                    "`sacctmgr show reservation` lists those that have passed."
                )
            nodes = tuple(
                self._numbers[name] for name in found.nodes or () if name in self._numbers
            )
            if end <= max(start, 0):
                continue
            if found.nodes is None:
                left_out["whose nodes the file does not give (add NodeName to its format)"] += 1
            elif not nodes:
                left_out["on no node of the cluster"] += 1
            elif 0 < found.cpus < sum(self._cluster.listed[node].cpus for node in nodes) / 2:
                left_out["of only some of their nodes' cores"] += 1
            else:
                self._reserve(found, max(start, 0), end, nodes, found.name in asked)
        if self.windows:
            self._notes.assume(
                "site.reservations",
                f"{path.name} gives {counted(len(self.windows), 'reservation')} of whole nodes. "
                "Each is known from the start, or from the last real start that ignored it.",
            )
        self._note_left_out(left_out, "reservation", path, "")

    def _reserve(
        self, found: Reservation, start: int, end: int, nodes: tuple[int, ...], is_used: bool
    ) -> None:
        if len(nodes) == self._own_nodes:
            nodes += tuple(range(self._own_nodes, self._cluster.nodes))
        announced = self._announced(found.name, start, nodes)
        self.windows.append(Window(found.name, start, end, nodes, announced))
        if "maint" in found.flags and not is_used:
            self.outages += [Outage(start, node, "closed", end - start, True) for node in nodes]
        if flags := found.unmodelled_flags:
            inside = int((optional(self._jobs, "reservation") == found.name).sum())
            text = (
                f"These flags of reservation {found.name} are not modelled: {some_of(flags)} "
                f"({counted(inside, 'job')})."
            )
            self._notes.warnings += [text] * (text not in self._notes.warnings)

    def _announced(self, name: str, start: int, nodes: tuple[int, ...]) -> int:
        """A job whose time limit reached into it can only have started before it was made."""
        every = len(nodes) == self._cluster.nodes
        there = self._attempts if every else pd.concat(map(self._attempts_on, nodes))
        ignoring = (there.start < start) & (there.start + there.time_limit > start)
        return (
            int(np.max(there.start[ignoring & (there.reservation != name)].to_numpy(), initial=-1))
            + 1
        )

    # What they share.

    def _note_left_out(self, counts: Counter[str], noun: str, path: Path, key: str) -> None:
        """With a key, those that can touch no job are only listed among the assumptions."""
        for why, count in counts.items():
            text = f"Left out {counted(count, noun)} of {path.name}, {why}."
            if self._numbers and (key or "no node" in why):
                self._notes.assume(key or "site.reservations", text)
            else:
                self._notes.warnings.append(
                    text + " Give slurm.conf as cluster.file." * (not self._numbers)
                )

    def _span(self, start: Moment, end: Moment | None, path: Path) -> tuple[int, int]:
        begins = self._time(start, path)
        return begins, max(begins, self._last) if end is None else self._time(end, path)

    def _time(self, moment: Moment, path: Path) -> int:
        source = self._source
        if source.origin is None:
            raise InputError(f"{path} has dates, but the trace has none.")
        is_local = isinstance(moment, datetime) and moment.tzinfo is None
        if is_local != source.wall_clock and not source.timezone:
            text = (
                f"Of {path.name} and the trace, only one has local times. They are taken as UTC; "
                "set trace.timezone if they are not."
            )
            self._notes.warnings += [text] * (text not in self._notes.warnings)
        if isinstance(moment, datetime):
            zone = moment.tzinfo or (ZoneInfo(source.timezone) if source.timezone else UTC)
            moment = int(moment.replace(tzinfo=zone).timestamp())
        return min(moment - int(source.origin.timestamp()), FOREVER)

    @cached_property
    def _attempts(self) -> pd.DataFrame:
        jobs = self._jobs.dropna(subset="start")
        about = {
            "nodes": jobs.nodes.fillna(1).astype("int64"),
            "time_limit": jobs.time_limit.fillna(0).astype("int64"),
            **{name: optional(jobs, name).fillna("") for name in ("node_list", "reservation")},
        }
        return recorded_attempts(jobs).join(pd.DataFrame(about)).reset_index(drop=True)

    @cached_property
    def _rows_by_node(self) -> dict[int, list[int]]:
        rows: dict[int, list[int]] = defaultdict(list)
        for text, positions in self._attempts.groupby("node_list").indices.items():
            with suppress(InputError):
                for name in self._numbers.keys() & expand_hosts(str(text), ""):
                    rows[self._numbers[name]] += positions.tolist()
        return rows

    def _attempts_on(self, node: int) -> pd.DataFrame:
        return self._attempts.iloc[self._rows_by_node[node]]
