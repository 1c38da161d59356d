"""The outages of a replay: planned ones from a file, and random ones from rates."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sim.config.assume import OutageRates
from sim.config.schema import Config
from sim.model.cluster import Cluster
from sim.model.errors import InputError, some_of
from sim.model.rules import Outage, Repairs, Window
from sim.model.trace_options import TraceOptions
from sim.model.units import DAY, FOREVER, WEEK, counted, human_time
from sim.model.workload import Workload, optional
from sim.scenario.calendar import RecordedCalendar
from sim.scenario.dated import DatedRules
from sim.scenario.load import gpu_seconds
from sim.scenario.notes import Notes
from sim.sites.maintenance import read_maintenance

_MOST_OUTAGES = 2 * 10**6
_HORIZON_FACTOR = 3
"""Random outages are drawn for this many times as long as the work should take."""


def plan(
    config: Config,
    jobs: pd.DataFrame,
    cluster: Cluster,
    workload: Workload,
    dated: DatedRules,
    seed: list[int],
    notes: Notes,
) -> Repairs:
    """`jobs` are those to replay, and `workload` has them with their recorded times."""
    rates, maintenance = config.assume.outages, config.assume.maintenance
    outages, windows = _recorded(config, workload, cluster, notes)
    closed, closures = dated.outages()
    outages, windows = [*outages, *closed], [*windows, *closures]
    if maintenance:
        options = config.trace if isinstance(config.trace, TraceOptions) else TraceOptions()
        planned = read_maintenance(maintenance, cluster, workload.source, options)
        planned = _from_time_zero(_distinct(planned, notes), notes)
        outages += [own._replace(announced=config.assume.maintenance_announced) for own in planned]
        text = f"{maintenance.name} plans {counted(len(planned), 'drain')}, each with a repair."
        if config.assume.maintenance_announced:
            windows += _announced(planned)
            text += " No job starts on a node if its time limit reaches into one."
        else:
            text += " They come unannounced, unless assume.maintenance_announced=true."
        notes.assume("assume.maintenance", text)
        if config.trace.load is not None:
            notes.warnings.append("trace.load moves the arrivals, and not the planned drains.")
    kinds = {"failure": rates.failures_per_node_day, "degraded": rates.drains_per_node_day}
    horizon_s = FOREVER
    if any(kinds.values()):
        work_s = gpu_seconds(jobs) / cluster.gpus
        weeks = (
            int(_HORIZON_FACTOR * (max(jobs.submit.max(), work_s) + jobs.duration.max()) // WEEK)
            + 1
        )
        horizon_s = weeks * WEEK
        if sum(kinds.values()) * cluster.nodes * horizon_s / DAY > _MOST_OUTAGES:
            raise InputError(
                f"assume.outages gives over {_MOST_OUTAGES:,} outages. Lower its rates."
            )
        outages += _random(kinds, rates.repair_s, cluster.nodes, weeks, seed)
        notes.assume(
            "assume.outages",
            f"In 1,000 node-days, {kinds['failure'] * 1000:g} nodes fail and "
            f"{kinds['degraded'] * 1000:g} degrade, at random. A repair takes "
            f"{human_time(rates.repair_s)} on average.",
        )
    if maintenance or rates.drains_per_node_day:
        _note_drains(rates, notes)
    return Repairs(
        sorted(outages), rates.patience_s, rates.evict_after_s, horizon_s, windows, dated.capacity
    )


def _recorded(
    config: Config, workload: Workload, cluster: Cluster, notes: Notes
) -> tuple[list[Outage], list[Window]]:
    events, reservations = config.site.events, config.site.reservations
    named = set(optional(workload.jobs, "reservation").dropna()) - {""}
    if not (events or reservations or named):
        return [], []
    added = config.cluster.add.nodes
    calendar = RecordedCalendar(workload.jobs, cluster, workload.source, notes, added)
    if events:
        calendar.add_events(events)
    if reservations:
        calendar.add_reservations(reservations)
    if unknown := sorted(named - {window.name for window in calendar.windows}):
        count = counted(int(workload.jobs.reservation.isin(unknown).sum()), "job")
        notes.warnings.append(
            f"The reservations of {count} are not in site.reservations, so they queue like any "
            f"other: {some_of(unknown, 4)}."
        )
    if config.trace.load is not None and (calendar.outages or calendar.windows):
        notes.warnings.append("trace.load moves the arrivals, and not the site's calendar.")
    if added and (calendar.outages or calendar.windows):
        text = "Of the site's calendar, only reservations of every node touch the added nodes."
        notes.assume("cluster.add", text)
    return calendar.outages, calendar.windows


def _announced(drains: list[Outage]) -> list[Window]:
    nodes = defaultdict(list)
    for drain in drains:
        nodes[drain.start, drain.start + drain.repair_s].append(drain.node)
    return [Window("maintenance", *span, tuple(own)) for span, own in nodes.items()]


def _distinct(planned: list[Outage], notes: Notes) -> list[Outage]:
    kept = list(dict.fromkeys(planned))
    if repeats := len(planned) - len(kept):
        notes.warnings.append(
            f"Left out {counted(repeats, 'repeated drain')} of assume.maintenance."
        )
    return kept


def _from_time_zero(planned: list[Outage], notes: Notes) -> list[Outage]:
    """Clip drains that began before time 0. Their nodes were empty, so repair began at once."""
    kept = [
        drain
        if drain.start >= 0
        else drain._replace(start=0, repair_s=drain.repair_s + drain.start)
        for drain in planned
        if drain.start >= 0 or drain.start + drain.repair_s > 0
    ]
    if early := len(planned) - len(kept):
        notes.warnings.append(
            f"Left out {counted(early, 'drain')} of assume.maintenance, over before the first job."
        )
    return kept


def _random(
    kinds: dict[str, float], repair_s: int, nodes: int, weeks: int, seed: list[int]
) -> Iterator[Outage]:
    """Draw outages, with a stream for each week and kind, so that other keys do not move them."""
    for number, (kind, rate) in enumerate(kinds.items()):
        for week in range(weeks if rate else 0):
            rng = np.random.default_rng([*seed, number, week])
            count = rng.poisson(rate * nodes * WEEK / DAY)
            starts = week * WEEK + rng.integers(WEEK, size=count)
            lengths = rng.exponential(repair_s, count).round().astype(int)
            for start, node, length in zip(
                starts.tolist(),
                rng.integers(nodes, size=count).tolist(),
                lengths.tolist(),
                strict=True,
            ):
                yield Outage(start, node, kind, length)


def _note_drains(rates: OutageRates, notes: Notes) -> None:
    text = "Jobs leave a draining node when their protection ends."
    if rates.patience_s < FOREVER:
        text += f" A drain of over {human_time(rates.patience_s)} needs a person."
    if rates.evict_after_s < FOREVER:
        text += f" After {human_time(rates.evict_after_s)}, that person has the jobs removed."
    notes.assume("assume.outages.patience", text)
