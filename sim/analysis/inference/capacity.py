"""How many GPUs the cluster had, day by day."""

from itertools import groupby

import numpy as np
import pandas as pd

from sim.analysis.inference.record import Record, Rule
from sim.analysis.timeline import Floats, Steps
from sim.model import dates
from sim.model.units import DAY, HOUR, MINUTE

_SMOOTHED_DAYS = 7
"""One day's peak understates capacity, so a dip must last this long."""
_LEAST_DIP = 0.03
_PRESSED_S = 6 * HOUR
_FULL = 0.9
_LEAST_FILLINGS = 10


def by_day(record: Record, is_capped: pd.Series) -> Floats:
    """The GPUs of each day: the cluster's, unless use stayed lower although jobs wanted more.

    `is_capped` marks the jobs whose waits a cap may explain.
    """
    held = record.held
    edges = np.arange(0, record.last_submit_s + DAY + 1, DAY, dtype=float)
    days = np.clip(held.times // DAY, 0, len(edges) - 1).astype(int)
    peaks = held.at(edges)
    np.maximum.at(peaks, days, held.levels)
    window = {"window": _SMOOTHED_DAYS, "center": True, "min_periods": 1}
    envelope = pd.Series(peaks[:-1]).rolling(**window).max().rolling(**window).min()
    is_pressed = pd.Series(_pressed_s(record, is_capped, edges) >= _PRESSED_S)
    is_known = is_pressed.rolling(**window).mean() >= 0.5
    is_known &= _fillings(record, is_capped, envelope).rolling(**window).sum() >= _LEAST_FILLINGS
    known = envelope.where(is_known & (envelope > 0))
    if not (known < (1 - _LEAST_DIP) * record.gpus).any():
        return np.full(len(envelope), float(record.gpus))
    # From each such day on, the cluster keeps its size until the record shows a larger one.
    gpus = envelope.groupby(known.notna().cumsum()).cummax()
    first = known.first_valid_index()
    gpus[:first] = gpus[:first].clip(lower=known[first])
    return np.asarray(np.ceil(gpus).clip(upper=record.gpus))


def _fillings(record: Record, is_capped: pd.Series, envelope: pd.Series) -> pd.Series:
    """How often, each day, a job that had waited started and left use near its peak.

    A full cluster does that again and again, unlike a held job or a chain on an idle one.
    """
    jobs = record.jobs[(record.jobs.start > record.jobs.eligible + 5 * MINUTE) & ~is_capped]
    starts = np.unique(jobs.start[jobs.start < len(envelope) * DAY])
    days = (starts // DAY).astype(int)
    is_full = record.held.at(starts) >= _FULL * envelope.to_numpy()[days]
    return pd.Series(np.bincount(days[is_full], minlength=len(envelope)))


def _pressed_s(record: Record, is_capped: pd.Series, edges: Floats) -> Floats:
    """Each day's time in which the whole cluster would have had room for any of the waiting jobs.

    No policy explains that, whereas it may well keep small jobs behind a large one. One of them
    must be of the smallest size, since any other may have lacked only the right nodes.
    """
    jobs = record.jobs[(record.jobs.start > record.jobs.eligible) & ~is_capped]
    times = np.arange(0, edges[-1], HOUR // 4)
    free = record.gpus - record.held.at(times)
    largest, smallest = np.zeros(len(times)), np.zeros(len(times), bool)
    for gpus, own in jobs.groupby("gpus"):
        waiting = Steps(own.eligible, own.start, np.ones(len(own))).at(times) > 0
        largest[waiting] = gpus
        smallest |= waiting & (gpus <= record.jobs.gpus.quantile(0.25))
    pressed = smallest & (largest <= free) & (record.installed.at(times) > 0)
    return np.asarray(pressed.reshape(len(edges) - 1, -1).mean(axis=1) * DAY)


def rule(gpus: Floats, record: Record) -> Rule:
    runs = groupby(enumerate(gpus.astype(int).tolist()), lambda day: day[1])
    changes = {dates.written(next(run)[0] * DAY, record.source): own for own, run in runs}
    evidence = (
        f"Use stayed below the cluster's {record.gpus:,} GPUs although jobs waited that would have "
        f"fitted. Its peaks, smoothed over {_SMOOTHED_DAYS} days, run from {int(gpus.min()):,} to "
        f"{int(gpus.max()):,}."
    )
    return Rule("capacity", "site.capacity", changes, evidence)
