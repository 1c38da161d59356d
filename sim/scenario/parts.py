"""Cuts long jobs into parts, each of which is submitted when the one before has ended."""

import numpy as np
import pandas as pd

from sim.model.errors import InputError
from sim.scenario.notes import Notes

_MOST_PARTS = 10**7


def split(jobs: pd.DataFrame, lengths_s: pd.Series, notes: Notes) -> pd.DataFrame:
    """Cut each job that outlasts its length into chained parts of that, restart included."""
    cut = jobs.duration > lengths_s
    whole = jobs[cut]
    counts = 1 + -(-(whole.duration - lengths_s[cut]) // (lengths_s[cut] - whole.restart_s))
    if counts.sum() > _MOST_PARTS:
        raise InputError(
            f"Splitting jobs gives over {_MOST_PARTS:,} parts. Raise assume.gaming.split_length or "
            "limits.max_time."
        )
    parts = whole.loc[whole.index.repeat(counts)]
    length_s = lengths_s[parts.index].to_numpy()
    number = parts.groupby(level=0).cumcount().to_numpy()
    parts, first = parts.reset_index(drop=True), number == 0
    full_s = np.where(first, length_s, length_s - parts.restart_s)
    done_s = np.where(first, 0, length_s + (number - 1) * full_s)
    ids = parts.job_id.where(first, new_ids(parts.job_id + "#" + (number + 1).astype(str), jobs))
    parts = parts.assign(
        job_id=ids,
        part_of=parts.job_id.mask(first),
        duration=np.minimum(full_s, parts.duration - done_s),
        time_limit=np.minimum(parts.time_limit, full_s),
        eligible=parts.eligible.where(first, parts.submit),
        submit_releases=parts.submit_releases.where(first),
        end_releases=parts.end_releases.where(np.roll(first, -1), ids.shift(-1)),
        think=parts.think.where(first, 0),
        in_backlog=parts.in_backlog & first,
    )
    notes.generated += len(parts) - len(whole)
    in_place = pd.concat([jobs[~cut], parts[first].set_axis(whole.index)]).sort_index()
    return pd.concat([in_place, parts[~first]], ignore_index=True)


def new_ids(ids: pd.Series, jobs: pd.DataFrame) -> pd.Series:
    """Add primes until the ids differ from every job's."""
    while ids.isin(jobs.job_id).any():
        ids = ids + "'"
    return ids
