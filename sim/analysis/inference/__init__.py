"""Finds in a record of real starts the rules that a site's files do not state."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from sim.analysis.inference import capacity, caps, hours, outages, turnaround
from sim.analysis.inference.record import Record, Rule
from sim.analysis.timeline import Steps
from sim.model.units import DAY

__all__ = ["KINDS", "Record", "Rule", "infer"]

KINDS = ("turnaround", "outages", "capacity", "caps", "start hours")
"""In the order in which their effects are measured."""


def infer(record: Record, wanted: Collection[str] = KINDS) -> list[Rule]:
    """Outages and capacity are read from the whole record, and the rest from its first half."""
    closed = outages.find(record)
    _install(record, np.array([record.gpus]), closed)
    # Waiting for closed hours to end is no sign of any other rule, so outages are sought twice.
    if weekly := list(hours.infer(record)):
        free_from = pd.concat([record.jobs.eligible, *(own.opened for own in weekly)])
        record.jobs["eligible"] = free_from.groupby(level=0).max()
        closed = outages.find(record)
        _install(record, np.array([record.gpus]), closed)
    rules = [own.rule for own in weekly if "start hours" in wanted]
    if "outages" in wanted and len(closed):
        rules.append(outages.rule(closed, record))
    # Caps and a smaller cluster both hold jobs that seem to have room, so caps are sought twice.
    found = caps.infer(record)
    is_capped = record.jobs.index.isin([row for cap in found for row in cap.bound])
    gpus = capacity.by_day(record, pd.Series(is_capped, record.jobs.index))
    if "capacity" in wanted and gpus.min() < record.gpus:
        _install(record, gpus, closed)
        rules.append(capacity.rule(gpus, record))
        found = caps.infer(record)
    rules += [cap.rule for cap in found] if "caps" in wanted else []
    rules += turnaround.infer(record) if "turnaround" in wanted else ()
    return sorted(rules, key=lambda rule: KINDS.index(rule.kind))


def _install(record: Record, by_day: np.ndarray, closed: pd.DataFrame) -> None:
    days = np.arange(len(by_day)) * DAY
    times = np.unique(np.concatenate([days, closed.start, closed.end]))
    is_open = Steps(closed.start, closed.end, np.ones(len(closed))).at(times) == 0
    levels = by_day[np.searchsorted(days, times, "right") - 1] * is_open
    record.installed = Steps.of_samples(times, levels, max(record.held.times[-1], times[-1]) + 1)
