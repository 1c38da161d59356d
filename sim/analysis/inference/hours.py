"""Hours of the week in which jobs with some time limits did not start."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.analysis.inference.record import Record, Rule
from sim.analysis.timeline import Floats, Steps
from sim.model import dates
from sim.model.dates import HOURS_IN_A_WEEK
from sim.model.units import HOUR, MINUTE, WEEK, counted

LEAST_S = 4 * WEEK
"""In fewer weeks, one outage or one busy day would pass for a rule."""
_MOST_BANDS = 30
_LEAK = 0.1
"""The starts in a closed hour, as a share of those expected in an open one."""
_PER_SWITCH, _PER_RULE = 8, 40
"""The log-likelihood that each opening or closing, and each rule, must gain to be believed."""


class Hours(NamedTuple):
    rule: Rule
    opened: pd.Series
    """For each job that it covers, when the last closed hour before its start ended."""


def infer(record: Record) -> Iterator[Hours]:
    """Split the time limits into the ranges, and the week into the hours, that fit the starts."""
    if record.middle_s < LEAST_S:
        return
    jobs = record.jobs[record.jobs.start < record.middle_s]
    common = jobs.time_limit.value_counts().index[:_MOST_BANDS]
    tops = np.append(np.sort(common[common < jobs.time_limit.max()]), np.inf)
    times, hours = np.array(list(dates.each_hour(record.source, int(record.ends[-1])))).T
    bands = np.searchsorted(tops, jobs.time_limit)
    weeks = (times - times[0]) // WEEK % 2
    slots = hours + HOURS_IN_A_WEEK * weeks
    counts = [_by_hour(jobs[bands == band], times, slots, record) for band in range(len(tops))]
    started, expected = np.array(counts).reshape(len(tops), 2, 2, -1).transpose(1, 2, 0, 3)
    halves = started * math.log(_LEAK) + (1 - _LEAK) * expected
    for first, last, closed in _best_ranges(halves.sum(axis=0)):
        if not _recurs(*halves[:, first : last + 1].sum(axis=1)):
            continue
        rule = {"over": _duration(tops[first - 1])} if first else {}
        rule |= {"up_to": _duration(tops[last])} if last < len(tops) - 1 else {}
        allowed = dates.written_hours(set(np.flatnonzero(~closed).tolist()))
        own = jobs.start[(first <= bands) & (bands <= last)]
        is_inside = ~closed[hours[np.searchsorted(times, own, "right") - 1]]
        limits = " and ".join(f"{word.replace('_', ' ')} {bound}" for word, bound in rule.items())
        evidence = (
            f"Of {counted(len(own), 'job')}{f' with a time limit {limits}' * bool(rule)}, "
            f"{is_inside.mean():.0%} started in {allowed}, which is "
            f"{1 - closed.mean():.0%} of the week."
        )
        is_covered = np.isin(np.searchsorted(tops, record.jobs.time_limit), range(first, last + 1))
        starts, openings = record.jobs.start[is_covered], np.append(0, times[closed[hours]] + HOUR)
        yield Hours(
            Rule("start hours", "site.start_hours", [rule | {"hours": allowed}], evidence),
            pd.Series(openings[np.searchsorted(openings, starts, "right") - 1], starts.index),
        )


def _recurs(even: Floats, odd: Floats) -> bool:
    """Whether the hours that seem closed in every other week are closed in the rest too.

    A blocked queue also starts nothing for hours on end, but never at the same hours.
    """
    return all(rest[_closed_hours(own)[1]].sum() > 0 for own, rest in ((even, odd), (odd, even)))


def _duration(seconds: float) -> str:
    size, unit = next(own for own in ((HOUR, "h"), (MINUTE, "m"), (1, "s")) if not seconds % own[0])
    return f"{seconds // size:.0f}{unit}"


def _by_hour(jobs: pd.DataFrame, times: Floats, hours: Floats, record: Record) -> list[Floats]:
    """By hour of the fortnight: these jobs' starts, and those to expect if no hour were closed.

    Those are the jobs submitted then; or, if more, the starts of the jobs that waited, spread over
    the hours in which some did.
    """

    def total(at: Floats, weights: Floats | None = None) -> Floats:
        hour = hours[np.searchsorted(times, at, "right") - 1]
        return np.bincount(hour, weights, 2 * HOURS_IN_A_WEEK).astype(float)

    waited = jobs[jobs.start - jobs.eligible > HOUR]
    middles = times[(times > 0) & (times < record.middle_s)] + HOUR // 2
    waiting = Steps(waited.eligible, waited.start, np.ones(len(waited))).at(middles) > 0
    chances = total(middles, (waiting & (record.installed.at(middles) > 0)).astype(float))
    starts, submits, late = (
        times[0] + np.unique((own - times[0]) // HOUR) * HOUR  # those of one hour count once
        for own in (jobs.start, jobs.eligible, waited.start)
    )
    return [total(starts), np.maximum(total(submits), chances * len(late) / max(chances.sum(), 1))]


def _best_ranges(gains: Floats) -> list[tuple[int, int, NDArray[np.bool_]]]:
    """The ranges of bands, each with its closed hours, that together gain most."""
    best: list[tuple[float, list[tuple[int, int, NDArray[np.bool_]]]]] = [(0, [])]
    for last in range(len(gains)):
        options = [best[last]]
        for first in range(last + 1):
            gain, closed = _closed_hours(gains[first : last + 1].sum(axis=0))
            if not closed.all():
                options.append(
                    (best[first][0] + gain - _PER_RULE, [*best[first][1], (first, last, closed)])
                )
        best.append(max(options, key=lambda option: option[0]))
    return best[-1][1]


def _closed_hours(gains: Floats) -> tuple[float, NDArray[np.bool_]]:
    """The hours whose closing gains most, by Viterbi's method, from the surest open hour on."""
    begin = int(gains.argmin())
    (if_open, was_open), (if_closed, was_closed) = (0.0, 0), (-math.inf, 0)
    for hour in (*range(begin + 1, HOURS_IN_A_WEEK), *range(begin)):
        closing = max((if_closed, was_closed), (if_open - _PER_SWITCH, was_open))
        if_open, was_open = max((if_open, was_open), (if_closed - _PER_SWITCH, was_closed))
        if_closed, was_closed = closing[0] + gains[hour], closing[1] | 1 << hour
    gain, bits = max((if_open, was_open), (if_closed - _PER_SWITCH, was_closed))
    return gain, np.array([bool(bits >> hour & 1) for hour in range(HOURS_IN_A_WEEK)])
