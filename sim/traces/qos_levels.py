"""Gives jobs a priority level from their QOS.

Slurm's own Priority field is not a level: it is what age and fair share came to at one moment.
"""

import re
from collections.abc import Sequence

import pandas as pd

from sim.model.errors import InputError, some_of
from sim.model.trace_options import TraceOptions

_LOW = re.compile(r"(?:^|[^a-z])(?:low|scaveng|preempt[aei]|preempt$|spot|standby|background)")
_HIGH = re.compile(r"(?:^|[^a-z])(?:high(?![-_]?mem)|urgent|premium|express)")


def add_priorities(tables: Sequence[pd.DataFrame], options: TraceOptions) -> str:
    """Set `priority` by `trace.qos_priority` or by names such as `low`. Return the assumption."""
    levels, anonymize = options.qos_priority, options.anonymize
    names = sorted({name for jobs in tables for name in jobs.qos.dropna().unique()})
    if levels is None:
        found = {
            name: 0 if _LOW.search(name.lower()) else 2 if _HIGH.search(name.lower()) else 1
            for name in names
        }
        if len(set(found.values())) < 2:
            return (
                "Nothing tells one QOS's level from another's, and Slurm's Priority is not a level."
            )
        how, default = "is judged from the name of each job's QOS", 1
    else:
        lowered = {name.lower(): level for name, level in levels.items()}
        if lowered and not lowered.keys() & {name.lower() for name in names}:
            present = f"Its jobs have: {some_of(names, 20)}." if names else "It has none."
            raise InputError(f"trace.qos_priority names no QOS of the trace. {present}")
        found = {name: lowered.get(name.lower(), 0) for name in names}
        how, default = "follows each job's QOS", 0
    for jobs in tables:
        jobs["priority"] = jobs.qos.map(found).astype(float).fillna(default)
    listed = "" if anonymize else some_of((f"{name} {level}" for name, level in found.items()), 20)
    return f"Priority {how}{': ' if listed else ''}{listed}."
