"""Traces in the Python interface: files, DataFrames and the generated lab."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, TypeAlias

import pandas as pd

from sim.config import presets
from sim.model import keys
from sim.model.errors import InputError, ReplayWarning
from sim.model.trace_options import Selection
from sim.model.workload import Source, Workload
from sim.scenario.workloads import describe_rows, load_workload, trace_settings
from sim.traces.reader import digest_of, read_frame
from sim.traces.writing import native_table

FilePath = str | PathLike[str]
Trace: TypeAlias = FilePath | Sequence[FilePath] | pd.DataFrame | Mapping[str, Any] | None
"""A file or several, a table of jobs, None for the generated lab, or the `trace` keys."""

_PROVENANCE = "schedsim"


def load_trace(
    trace: FilePath | Sequence[FilePath] | None = None, *, seed: int = 0, **options: Any
) -> pd.DataFrame:
    """The jobs of a trace, or of the generated lab, in native columns and submit order.

    Several files are read as one trace. `options` are the `trace` keys. Times are seconds from
    the first submission.
    """
    if "load" in options:
        raise InputError("trace.load depends on the cluster, so give it to simulate or compare.")
    given = options if trace is None else {"file": trace, **options}
    settings = trace_settings(_trace_group(given))
    workload = load_workload(settings, keys.integer("seed", seed, 0))
    warn(describe_rows(workload.source))
    jobs = native_table(workload)
    source = asdict(workload.source)
    source["origin"] = source["origin"] and source["origin"].isoformat()
    jobs.attrs[_PROVENANCE] = {"source": source, "digest": digest_of(workload.jobs)}
    return jobs


def warn(sentences: list[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, ReplayWarning, stacklevel=3)


def trace_keys(trace: Trace) -> tuple[dict[str, Any], Workload | None]:
    """The `trace` group; and the jobs, if they came as a DataFrame."""
    group = _trace_group(
        trace if isinstance(trace, Mapping) else {} if trace is None else {"file": trace}
    )
    workload = None
    if isinstance(frame := group.get("file"), pd.DataFrame):
        group["file"] = None
        settings = trace_settings(group)
        workload = read_frame(frame, settings.spelling, settings.selection)
        workload = _with_provenance(workload, frame, settings.selection)
    return group, workload


def _trace_group(given: Mapping[str, Any]) -> dict[str, Any]:
    return presets.preset("trace", "file" if "file" in given else "lab") | dict(given)


def _with_provenance(workload: Workload, frame: pd.DataFrame, selection: Selection) -> Workload:
    """A table from `load_trace` remembers its file; once edited, only its name and dates."""
    if _PROVENANCE not in frame.attrs:
        return workload
    stored = frame.attrs[_PROVENANCE]
    source = Source(**stored["source"])
    origin = source.origin and pd.Timestamp(source.origin).to_pydatetime()
    if stored["digest"] == workload.source.sha256 and frame.submit.min() == 0:
        return replace(workload, source=replace(source, origin=origin))
    if origin and workload.source.origin is None:
        kept = frame.job_id.astype(str).isin(workload.jobs.job_id) | selection.anonymize
        first_s = float(frame.submit[kept & (frame.gpus > 0)].min())
        origin += pd.Timedelta(seconds=first_s).to_pytimedelta()
    edited = replace(
        workload.source,
        name=workload.source.name if selection.anonymize else f"{source.name} (edited)",
        generated=source.generated,
        gpus=source.gpus,
        flat=source.flat,
    )
    if workload.source.origin is None:
        edited = replace(
            edited, origin=origin, wall_clock=source.wall_clock, timezone=source.timezone
        )
    return replace(workload, source=edited)
