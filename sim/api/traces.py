"""Traces in the Python interface: files, DataFrames and the generated lab."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from sim.api.keywords import entry_point
from sim.config.presets import overlay, preset
from sim.config.site_folder import is_folder, jobs_in
from sim.config.trace import TRACE, FileKeys
from sim.model import keys
from sim.model.errors import InputError, warn
from sim.model.workload import Source, Workload
from sim.scenario.workloads import describe_rows, load_workload
from sim.traces.reader import digest_of, read_frame
from sim.traces.writing import native_table

FilePath = str | PathLike[str]
_Jobs: TypeAlias = pd.DataFrame | Callable[[int], pd.DataFrame]
Trace: TypeAlias = FilePath | Sequence[FilePath] | _Jobs | Mapping[str, Any] | None
"""A file or several, a table of jobs or a function from a seed to one, None for the generated
lab, or the `trace` keys."""

_PROVENANCE = "schedsim"


@entry_point
def load_trace(trace: Trace = None, *, seed: int = 0, **options: Any) -> pd.DataFrame:
    """The jobs of a trace, or of a generated workload, in native columns and submit order.

    Several files are read as one trace. `options` are the `trace` keys, and `name` is a preset.
    Times are seconds from the first submission.
    """
    given, workload = trace_keys(as_keys(trace) | options)
    if "name" in given:
        given = overlay(preset("trace", given.pop("name")), given)
    if is_folder(given.get("file")):
        given["file"] = jobs_in(Path(given["file"]).expanduser())
    if given.get("load") is not None:
        raise InputError("trace.load depends on the cluster, so give it to simulate or compare.")
    if given.get("demand", 1) != 1 or given.get("demand_by"):
        raise InputError("trace.demand depends on the accounts, so give it to simulate or compare.")
    workload = workload or load_workload(TRACE.read("trace", given), keys.integer("seed", seed, 0))
    warn(describe_rows(workload.source))
    jobs = native_table(workload)
    source = asdict(workload.source)
    source["origin"] = source["origin"] and source["origin"].isoformat()
    jobs.attrs[_PROVENANCE] = {"source": source, "digest": digest_of(workload.jobs)}
    return jobs


def trace_keys(trace: Trace) -> tuple[dict[str, Any], Workload | None]:
    """Return the `trace` keys that were given, and the jobs if they came as a DataFrame."""
    given = as_keys(trace)
    if callable(given.get("file")):
        raise InputError(
            "Only simulate, compare and sweep take a function as the trace. Call it, and pass the "
            "DataFrame that it returns."
        )
    if not isinstance(frame := given.get("file"), pd.DataFrame):
        return given, None
    given["file"] = None
    options = FileKeys.parse("trace", given)
    workload = read_frame(frame, options)
    return given, _with_provenance(workload, frame, options)


def as_keys(trace: Trace) -> dict[str, Any]:
    return dict(trace) if isinstance(trace, Mapping) else {} if trace is None else {"file": trace}


def _with_provenance(workload: Workload, frame: pd.DataFrame, options: FileKeys) -> Workload:
    """Restore the source that `load_trace` stored in a table: if edited, its name and dates."""
    if _PROVENANCE not in frame.attrs:
        return workload
    stored = frame.attrs[_PROVENANCE]
    source = Source(**stored["source"])
    origin = source.origin and pd.Timestamp(source.origin).to_pydatetime()
    if stored["digest"] == workload.source.sha256 and frame.submit.min() == 0:
        return replace(workload, source=replace(source, origin=origin))
    if origin and workload.source.origin is None:
        kept = frame.job_id.astype(str).isin(workload.jobs.job_id) | options.anonymize
        first_s = float(frame.submit[kept & (frame.gpus > 0)].min())
        origin += pd.Timedelta(seconds=first_s).to_pytimedelta()
    edited = replace(
        workload.source,
        name=workload.source.name if options.anonymize else f"{source.name} (edited)",
        generated=source.generated,
        gpus=source.gpus,
        flat=source.flat,
        teams=source.teams,
        has_sweeps=source.has_sweeps,
    )
    if workload.source.origin is None:
        edited = replace(
            edited, origin=origin, wall_clock=source.wall_clock, timezone=source.timezone
        )
    return replace(workload, source=edited)
