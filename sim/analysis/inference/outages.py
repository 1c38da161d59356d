"""Times when the whole cluster was closed."""

import numpy as np
import pandas as pd

from sim.analysis.inference.record import Record, Rule
from sim.model import dates
from sim.model.units import HOUR, MINUTE, counted, human_time

_LEAST_S = 2 * HOUR
_ALMOST_NOTHING = 0.05
"""Of the cluster."""
_PROMPT_S = 5 * MINUTE
"""A start this soon after an end was waiting for that end, and not for the cluster to open."""


def find(record: Record) -> pd.DataFrame:
    """The `start` and `end` of each long stretch in which jobs waited, almost none ran, and none
    started."""
    jobs, held = record.jobs, record.held
    firsts = jobs.eligible.groupby(jobs.start).min()
    ends = firsts.index.to_numpy()
    waited_since = np.minimum.accumulate(firsts.to_numpy()[::-1])[::-1]
    quiet_since = np.maximum(waited_since, np.append(0, ends[:-1]))
    # When use last fell to almost nothing, for each of its steps.
    is_busy = held.levels > _ALMOST_NOTHING * record.gpus
    calm = np.maximum.accumulate(np.where(is_busy, np.append(held.times[1:], np.inf), -1))
    starts = np.maximum(quiet_since, calm[np.searchsorted(held.times, ends) - 1])
    # While a few jobs run on, the others may be waiting for them, and a newcomer may slip past.
    reopens = (ends - firsts.to_numpy() > _PROMPT_S) | (held.at(ends - 1) == 0)
    is_outage = (ends - starts >= _LEAST_S) & (record.since_last_end(ends) > _PROMPT_S) & reopens
    return pd.DataFrame({"start": starts[is_outage], "end": ends[is_outage]}).astype(int)


def rule(found: pd.DataFrame, record: Record) -> Rule:
    spans = [
        [dates.written(time, record.source) for time in own] for own in found.to_numpy().tolist()
    ]
    lengths = found.end - found.start
    evidence = (
        f"On {counted(len(found), 'occasion')}, for {human_time(_LEAST_S)} or more, jobs waited "
        f"while none started and almost none ran: {human_time(lengths.sum())} in all."
    )
    if found.end.iloc[0] <= record.jobs.start.min():
        first = human_time(lengths.iloc[0])
        evidence += f" The first, of {first}, may only be where the record begins."
    return Rule("outages", "site.outages", [{"start": a, "end": b} for a, b in spans], evidence)
