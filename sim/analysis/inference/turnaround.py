"""The time from one job's end to the start of the next."""

from collections.abc import Iterator

import numpy as np

from sim.analysis.inference.record import Record, Rule
from sim.model.units import human_time

_LEAST_STARTS = 20


def infer(record: Record) -> Iterator[Rule]:
    """The median lag of the starts that the latest end made room for."""
    jobs = record.jobs[record.jobs.start < record.middle_s]
    starts = jobs.start.to_numpy()
    lags = record.since_last_end(starts)
    ended = np.where(np.isfinite(lags), starts - lags, 0)
    needed_it = (jobs.eligible < ended) & ~record.has_room(jobs.gpus.to_numpy(), ended - 1)
    _, firsts = np.unique(ended[needed_it], return_index=True)
    if len(firsts) >= _LEAST_STARTS and (lag := int(np.median(lags[needed_it][firsts]))):
        evidence = (
            f"When an end made room for a waiting job ({len(firsts):,} times), the job started a "
            f"median of {human_time(lag)} later."
        )
        yield Rule("turnaround", "assume.turnaround", f"{lag}s", evidence)
