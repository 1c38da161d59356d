"""Writes a workload in the native format."""

import math
from pathlib import Path

import pandas as pd

from sim.io.files import atomic_write
from sim.model.errors import InputError
from sim.model.units import FOREVER
from sim.model.workload import REQUIRED_COLUMNS, Workload, extra_names
from sim.traces.readers.native import ORIGIN

_PACKING = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}


def native_table(workload: Workload, unlimited: float | str = math.inf) -> pd.DataFrame:
    """Return the jobs without empty columns, and with `unlimited` for an endless duration."""
    jobs = workload.jobs
    empty = [name for name, column in jobs.items() if column.isna().all()]
    needed = [*REQUIRED_COLUMNS, *extra_names(jobs)]
    jobs = jobs.drop(columns=[name for name in empty if name not in needed])
    for name in {"time_limit", "min_runtime"}.intersection(jobs):
        if (endless := jobs[name].eq(FOREVER).fillna(False)).any():
            kind = object if isinstance(unlimited, str) else float
            jobs[name] = jobs[name].astype(kind).mask(endless, unlimited)
    return jobs.rename(columns=extra_names(jobs))


def form_of(path: Path) -> str:
    """Return the suffix that gives an output file's format, or refuse the name."""
    packed = path.suffix.lower() in _PACKING
    form = (Path(path.stem) if packed else path).suffix.lower()
    if form not in (".csv", ".jsonl") and (packed or form != ".parquet"):
        raise InputError(f"out={path} must end in .csv, .csv.gz, .jsonl, .jsonl.gz or .parquet.")
    return form


def write_trace(workload: Workload, path: Path) -> None:
    form, packing = form_of(path), _PACKING.get(path.suffix.lower())
    jobs = native_table(workload, math.inf if form == ".parquet" else "unlimited")
    if origin := workload.source.origin:
        zone = None if workload.source.wall_clock else origin.tzinfo
        jobs[ORIGIN] = origin.replace(tzinfo=zone).isoformat()
    with atomic_write(path, f"out={path}") as partial:
        if form == ".parquet":
            jobs.to_parquet(partial, index=False)
        elif form == ".csv":
            jobs.to_csv(partial, index=False, compression=packing)
        else:
            jobs.to_json(partial, orient="records", lines=True, compression=packing)
