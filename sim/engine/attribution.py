"""Gives each queued second its cause, from the outlooks that were noted during the replay."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.engine.records import Ints
from sim.engine.wait_causes import Peers
from sim.store.tables import CAUSES, texts

_POLICY, _CPU_MEMORY, _FRAGMENTATION = map(CAUSES.index, ("policy", "cpu_memory", "fragmentation"))


class Attribution(NamedTuple):
    seconds: Ints
    """The seconds waited, by job and cause."""
    waits: pd.DataFrame
    causes: pd.DataFrame


def attribute(groups: Iterable[Peers], eligible: Ints) -> Attribution:
    """Split every wait by cause. Jobs of one size among one group of peers form a job class.

    A task that its array's throttle held was in the queue, but waits only from its `eligible`.
    """
    seconds = np.zeros((len(eligible), len(CAUSES)), np.int64, order="F")
    waits, causes = [np.empty((4, 0), np.int64)], [np.empty((5, 0), np.int64)]
    for peers in groups:
        wait, outlook = peers.waits.columns(), peers.outlooks.columns()
        wait = wait._replace(start=np.maximum(wait.start, eligible[wait.row]))
        times, bounds = outlook.time.copy(), _bounds(outlook)
        (lasted,) = (wait.end > wait.start).nonzero()
        by_size = lasted[np.argsort(wait.gpus[lasted], kind="stable")]
        sizes, firsts = np.unique(wait.gpus[by_size], return_index=True)
        for gpus, members in zip(sizes.tolist(), np.split(by_size, firsts[1:]), strict=False):
            rows, starts, ends = wait.row[members], wait.start[members], wait.end[members]
            spells = _spells(times, bounds, outlook.starved, gpus, starts, ends)
            for code, spent in _seconds_by_cause(spells, starts, ends):
                np.add.at(seconds[:, code], rows, spent)
            job_class = len(waits) - 1
            waits.append(np.array([rows, starts, ends, np.full(len(rows), job_class)]))
            causes.append(np.array([np.full(len(spells[0]), job_class), *spells]))
    rows, starts, _, _ = waited = np.concatenate(waits, axis=1)
    waited = waited[:, np.lexsort((rows, starts))]
    job_classes, starts, ends, cause, stranded = np.concatenate(causes, axis=1)
    spells_table = {"job_class": job_classes, "start": starts, "end": ends}
    spells_table |= {"cause": texts(CAUSES, cause), "stranded_gpus": stranded}
    return Attribution(
        seconds,
        pd.DataFrame(waited.T, columns=["row", "start", "end", "job_class"], copy=False),
        pd.DataFrame(spells_table, copy=False),
    )


def _bounds(outlook: Any) -> Ints:
    """For each cause from `policy` to `budget`, the largest job with that or an earlier cause.

    A job's cause is the first whose bound it is within, and `capacity` if there is none.
    """
    any_size = outlook.over_budget * np.iinfo(np.int64).max
    placeable = [outlook.placeable, outlook.if_all_open, outlook.by_gpus]
    bounds = np.array([*placeable, outlook.available, outlook.unprotected, any_size])
    for earlier, later in pairwise(bounds):
        np.maximum(earlier, later, out=later)
    return bounds


def _spells(
    times: Ints, bounds: Ints, starved: Ints, gpus: int, starts: Ints, ends: Ints
) -> list[Ints]:
    """The start, end, cause and stranded GPUs of spells that cover the times when a job waited."""
    opens, closes = _union(starts, ends)
    first, last = times.searchsorted(opens[0], "right") - 1, times.searchsorted(closes[-1])
    times, bounds = times[first:last], bounds[:, first:last]
    cause = (bounds < gpus).sum(axis=0, dtype=np.int8) + _POLICY
    stranded = bounds[_FRAGMENTATION - _POLICY] * (cause == _FRAGMENTATION)
    stranded += starved[first:last] * (cause == _CPU_MEMORY)
    changes = np.flatnonzero((cause[1:] != cause[:-1]) | (stranded[1:] != stranded[:-1])) + 1

    edges = np.sort(np.concatenate([times[changes], opens, closes]), kind="stable")
    begin, end = edges[:-1], edges[1:]
    waiting = (begin < end) & (begin < closes[opens.searchsorted(begin, "right") - 1])
    begin, end = begin[waiting], end[waiting]
    row = times.searchsorted(begin, "right") - 1
    return [begin, end, cause[row], stranded[row]]


def _union(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """The starts and ends of the spans in which at least one job waited."""
    starts, ends = np.sort(starts), np.sort(ends)
    gap = starts[1:] > ends[:-1]
    return starts[np.append(True, gap)], ends[np.append(gap, True)]


def _seconds_by_cause(spells: list[Ints], starts: Ints, ends: Ints) -> Iterator[tuple[int, Ints]]:
    """Each cause, with its seconds in every wait: the difference of a running total."""
    begin, end, cause, _ = spells
    times = np.concatenate([starts, ends])
    spell = begin.searchsorted(times, "right") - 1
    lengths, to_go = end - begin, end[spell] - times
    for code in np.bincount(cause).nonzero()[0].tolist():
        runs = cause == code
        readings = (lengths * runs).cumsum()[spell] - to_go * runs[spell]
        yield code, readings[len(starts) :] - readings[: len(starts)]
