"""Reads trace files, or a DataFrame, into a Workload."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sim.io.encoding import collect_warnings, recode, to_utf8
from sim.io.files import ZIP, check_rows, read_bytes
from sim.io.json_records import without_preamble
from sim.io.table import PARQUET, Table, from_frame, from_parquet, plain
from sim.io.workbook import sheet_as_text
from sim.model.errors import InputError, some_of
from sim.model.trace_options import TraceOptions
from sim.model.workload import NO_GPU, Workload
from sim.traces.assembly import assemble
from sim.traces.extras import add_named, add_unused
from sim.traces.plausibility import IMPLAUSIBLE
from sim.traces.readers import READERS
from sim.traces.records import Content, Records
from sim.traces.unfinished import with_queue

_KEY = "trace.encoding"
_HEADERS = {plain(header) for reader in READERS.values() for header in reader.HEADERS}


def read_trace(paths: Path | Sequence[Path], options: TraceOptions) -> Workload:
    paths = [paths] if isinstance(paths, Path) else paths
    return _with_jobs(survey(paths, options), some_of(paths, 3))


def read_whole_queue(
    paths: Sequence[Path], options: TraceOptions, queue: Table | None = None
) -> Workload:
    """Read a trace with its jobs that never started, which a replay has no use for.

    `queue` has the jobs that wait or run now, in sacct's fields. Its pending jobs replace the
    trace's.
    """
    return _with_jobs(survey(paths, options, unstarted=True, queue=queue), some_of(paths, 3))


def survey(
    paths: Sequence[Path],
    options: TraceOptions,
    *,
    unstarted: bool = False,
    queue: Table | None = None,
) -> Workload:
    """Read files as `read_trace` does, but accept a trace in which every job was skipped."""
    with collect_warnings([]) as warnings:
        formats, files, digests = [], [], []
        for path in paths:
            name, records, digest = _read_file(path, options, as_asked=unstarted)
            formats.append(name)
            files.append(records)
            digests.append(digest)
            if name != formats[0]:
                raise InputError(
                    f"{paths[0]} is in the {formats[0]} format, but {path} in the {name} format. "
                    "The files of one trace must agree: convert each with "
                    "`schedsim inspect FILE out=...`."
                )
            check_rows(sum(len(file.rows) for file in files), "The trace")
    if len(set(digests)) > 1:
        digests = [hashlib.sha256(" ".join(sorted(set(digests))).encode()).hexdigest()]
    name = some_of((path.name for path in paths), 3)
    if queue is not None:
        files = with_queue(files, queue, options)
    workload = assemble(files, name, formats[0], options, unstarted)
    source = replace(
        workload.source, sha256=digests[0], warnings=(*warnings, *workload.source.warnings)
    )
    return replace(workload, source=source)


def read_frame(frame: pd.DataFrame, options: TraceOptions) -> Workload:
    table = from_frame(frame, "the DataFrame")
    name, records = _read(Content(table.name, options, _HEADERS, typed=table))
    if not (options.extra or options.anonymize):
        add_unused(records)
    workload = assemble([records], "a DataFrame", name, options)
    source = replace(workload.source, sha256=digest_of(workload.jobs))
    return _with_jobs(replace(workload, source=source), table.name)


def digest_of(jobs: pd.DataFrame) -> str:
    """Identify a table of jobs. Stored digests that lack `gpus_per_worker` must still match."""
    if jobs.gpus_per_worker.isna().all():
        jobs = jobs.drop(columns="gpus_per_worker")
    return hashlib.sha256(pd.util.hash_pandas_object(jobs).to_numpy().tobytes()).hexdigest()


def _read_file(path: Path, options: TraceOptions, as_asked: bool) -> tuple[str, Records, str]:
    """Return a file's format, its records, and the digest of its bytes."""
    data, name = read_bytes(path, workbook=True), str(path)
    named = map(plain, [*options.columns.values(), *options.extra])
    content = Content(name, options, _HEADERS.union(named))
    if data.startswith(ZIP):
        mark = "," if options.decimal == "comma" else "."
        content.data = sheet_as_text(data, name, options.sheet, "trace.sheet", mark)
    elif options.sheet is not None:
        raise InputError(f"trace.sheet is set, but {name} is not an .xlsx workbook.")
    elif data.startswith(PARQUET):
        content.typed = from_parquet(data, name)
    elif options.encoding:
        content.data = without_preamble(recode(data, name, _KEY, options.encoding))
    else:
        content.data = without_preamble(to_utf8(data, name, _KEY, anonymous=options.anonymize))
    digest = hashlib.sha256(data).hexdigest()
    del data  # it may be a second copy of a large file
    return *_read(content, as_asked), digest


def _read(content: Content, as_asked: bool = False) -> tuple[str, Records]:
    """With `as_asked`, no job is held to a GPU type just because it was given one."""
    options = content.options
    name = options.format or next(n for n, reader in READERS.items() if reader.recognises(content))
    if options.columns and not READERS[name].HEADERS:
        raise InputError(f"trace.columns does not apply to {content.name}, a {name} trace.")
    if options.units and name == "swf":
        raise InputError(f"trace.units does not apply to {content.name}: SWF is in seconds.")
    if name != "sacct" and (options.resource, options.gpu_type) != ("gpu", "allocated"):
        key = "trace.resource" if options.resource != "gpu" else "trace.gpu_type"
        raise InputError(f"{key} is for sacct's output, and {content.name} is a {name} trace.")
    if as_asked and name == "sacct" and options.gpu_type == "allocated":
        content.options = options.replace(gpu_type="requested")
    records = READERS[name].read(content)
    add_named(records, name, options)
    return name, records


def _with_jobs(workload: Workload, name: str) -> Workload:
    if workload.jobs.empty:
        raise InputError(f"{name} {why_empty(workload)}")
    return workload


def why_empty(workload: Workload) -> str:
    """Explain why no job is left, in words that follow the trace's name."""
    skipped = workload.source.skipped
    what, hint = "that uses a GPU" if set(skipped) == {NO_GPU} else "left to replay", ""
    if set(skipped) & set(IMPLAUSIBLE):
        hint = " To replay jobs whose values are in doubt, set trace.implausible=keep."
    elif workload.source.format == "sacct" and not any("trace." in why for why in skipped):
        what = "that ran on a GPU"
        hint = (
            " Slurm records GPUs only if AccountingStorageTRES has gres/gpu. To replay CPUs "
            "in their place, set trace.resource=cpu."
        )
    counts = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
    return f"has no job {what}. Skipped: {counts}.{hint}"
