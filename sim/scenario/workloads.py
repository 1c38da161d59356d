"""Reads or generates the workload that the `trace` keys describe."""

import numpy as np

from sim.config.trace import TraceKeys
from sim.model.errors import InputError
from sim.model.generator_keys import BacklogKeys, LabKeys
from sim.model.units import counted
from sim.model.workload import Source, Workload
from sim.traces import backlog, lab
from sim.traces.reader import read_trace


def load_workload(trace: TraceKeys, seed: int, draw: int = 0) -> Workload:
    """Each `draw` of a generated workload is independent of the others, and of other seeds'."""
    rng = np.random.default_rng([seed, 3, draw] if draw else seed)
    if isinstance(trace, LabKeys):
        return lab.generate(trace, rng)
    if isinstance(trace, BacklogKeys):
        return backlog.generate(trace, rng)
    if not trace.file:
        raise InputError("trace=file needs a path: give it after the command, or as trace.file.")
    return read_trace(trace.file, trace)


def describe_rows(source: Source) -> list[str]:
    """Return warnings about the rows that the reader skipped or found odd."""
    noun = "job" if source.format in ("sacct", "philly") else "row"  # there, a row is an attempt
    return [
        *source.warnings,
        *(f"Skipped {counted(count, noun)} {why}." for why, count in source.skipped.items()),
        *(f"The trace has {counted(count, noun)} {what}." for what, count in source.noted.items()),
    ]
