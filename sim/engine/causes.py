"""Gives each queued second its cause, from the outlooks that the judge noted."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.engine.judge import OUTLOOK, WAIT, Peers
from sim.engine.packing import Ints, unpacked
from sim.store.tables import CAUSES, texts

_POLICY, _FRAGMENTATION = CAUSES.index("policy"), CAUSES.index("fragmentation")


class Attribution(NamedTuple):
    seconds: Ints
    """By job and cause."""
    waits: pd.DataFrame
    causes: pd.DataFrame


def attribute(groups: Iterable[Peers], job_count: int) -> Attribution:
    """A job class is one size of job within one group of peers."""
    seconds = np.zeros((job_count, len(CAUSES)), np.int64, order="F")
    waits, causes = [np.empty((4, 0), np.int64)], [np.empty((5, 0), np.int64)]
    for peers in groups:
        stays = unpacked(peers.waits, WAIT)
        stays = stays[stays[:, 3] > stays[:, 2]]
        stays = stays[np.argsort(stays[:, 1], kind="stable")].T
        times, bounds = _bounds(unpacked(peers.outlooks, OUTLOOK))
        sizes, firsts = np.unique(stays[1], return_index=True)
        classes = np.hsplit(stays, firsts[1:])
        for gpus, (rows, _, starts, ends) in zip(sizes.tolist(), classes, strict=False):
            spells = _spells(times, bounds, gpus, starts, ends)
            for code, spent in _seconds_by_cause(spells, starts, ends):
                np.add.at(seconds[:, code], rows, spent)
            job_class = len(waits) - 1
            waits.append(np.array([rows, starts, ends, np.full(len(rows), job_class)]))
            causes.append(np.array([np.full(len(spells[0]), job_class), *spells]))
    waited = np.concatenate(waits, axis=1)
    waited = waited[:, np.lexsort((waited[0], waited[1]))]
    job_classes, starts, ends, cause, stranded = np.concatenate(causes, axis=1)
    spells_table = {"job_class": job_classes, "start": starts, "end": ends}
    spells_table |= {"cause": texts(CAUSES, cause), "stranded_gpus": stranded}
    return Attribution(
        seconds,
        pd.DataFrame(waited.T, columns=["row", "start", "end", "job_class"], copy=False),
        pd.DataFrame(spells_table, copy=False),
    )


def _bounds(outlooks: Ints) -> tuple[Ints, Ints]:
    """Their times; and for each cause from `policy` to `budget`, the largest job that has that
    cause or an earlier one. The first that holds is the cause, and `capacity` if none does.
    """
    times, bounds = outlooks[:, 0].copy(), outlooks[:, 1:].T.copy()
    bounds[-1] *= np.iinfo(np.int64).max  # over budget, at any size
    for earlier, later in pairwise(bounds):
        np.maximum(earlier, later, out=later)
    return times, bounds


def _spells(times: Ints, bounds: Ints, gpus: int, starts: Ints, ends: Ints) -> list[Ints]:
    """The start, end, cause and stranded GPUs of spells that cover the times when a job waited."""
    opens, closes = _union(starts, ends)
    first, last = times.searchsorted(opens[0], "right") - 1, times.searchsorted(closes[-1])
    times, bounds = times[first:last], bounds[:, first:last]
    cause = (bounds < gpus).sum(axis=0, dtype=np.int8) + _POLICY
    stranded = bounds[_FRAGMENTATION - _POLICY] * (cause == _FRAGMENTATION)
    changes = np.flatnonzero((cause[1:] != cause[:-1]) | (stranded[1:] != stranded[:-1])) + 1

    edges = np.sort(np.concatenate([times[changes], opens, closes]), kind="stable")
    begin, end = edges[:-1], edges[1:]
    waiting = (begin < end) & (begin < closes[opens.searchsorted(begin, "right") - 1])
    begin, end = begin[waiting], end[waiting]
    row = times.searchsorted(begin, "right") - 1
    return [begin, end, cause[row], stranded[row]]


def _union(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    starts, ends = np.sort(starts), np.sort(ends)
    gap = starts[1:] > ends[:-1]
    return starts[np.append(True, gap)], ends[np.append(gap, True)]


def _seconds_by_cause(spells: list[Ints], starts: Ints, ends: Ints) -> Iterator[tuple[int, Ints]]:
    """Each cause has a clock that runs during its spells; a wait reads them at both ends."""
    begin, end, cause, _ = spells
    times = np.concatenate([starts, ends])
    spell = begin.searchsorted(times, "right") - 1
    lengths, to_go = end - begin, end[spell] - times
    for code in np.bincount(cause).nonzero()[0].tolist():
        runs = cause == code
        readings = (lengths * runs).cumsum()[spell] - to_go * runs[spell]
        yield code, readings[len(starts) :] - readings[: len(starts)]
