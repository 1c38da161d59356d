"""A cache entry: one zip file with a finished replay's run folder, and a summary of its tables."""

import json
import math
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import pandas as pd

from sim.io.files import atomic_write
from sim.io.loaded import Loaded
from sim.store.folder import RUN_FILE, read_run, write_run
from sim.store.run import Run

_GROUPS, _BLOCKS, _SUMMARY = "groups.parquet", "blocks.parquet", "summary.json"


class RunSummary(NamedTuple):
    """What a study needs of every replay. A large sweep's tables would not fit in memory."""

    metrics: dict[str, float]
    info: dict[str, Any]
    groups: pd.DataFrame = None
    """Like the fields below, this is left out if no other replay is compared with this one."""
    schedule: str = ""
    """Equal for replays that ran every job at the same times, on the same nodes."""
    span_s: int = 0
    loaded: Loaded = Loaded({}, {})
    """What a plug-in may have depended on."""
    blocks: pd.DataFrame | None = None
    """Its metrics with each block of the span left out, if the span is long enough."""
    is_saturated: bool = False


def save(run: Run, summary: RunSummary, entry: Path) -> None:
    rest = [summary.schedule, summary.span_s, summary.loaded, summary.is_saturated]
    with TemporaryDirectory() as files, atomic_write(entry) as path, ZipFile(path, "w") as archive:
        write_run(run, Path(files))
        for file in sorted(Path(files).iterdir()):
            archive.write(file, file.name)
        archive.writestr(_GROUPS, summary.groups.to_parquet(index=False))
        if summary.blocks is not None:
            archive.writestr(_BLOCKS, summary.blocks.to_parquet(index=False))
        archive.writestr(_SUMMARY, json.dumps(rest))


def read_summary(entry: Path) -> RunSummary | None:
    """Return None if the entry is missing or damaged, or if what its plug-in loaded has changed."""
    try:
        with ZipFile(entry) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        metrics, info, rest = (json.loads(files[n]) for n in ("metrics.json", RUN_FILE, _SUMMARY))
    except (OSError, BadZipFile, KeyError):
        return None
    schedule, span_s, stored, is_saturated = rest
    if not (loaded := Loaded(*stored)).is_current():
        return None
    metrics = {name: math.nan if value is None else value for name, value in metrics.items()}
    groups = pd.read_parquet(BytesIO(files[_GROUPS]))
    blocks = pd.read_parquet(BytesIO(files[_BLOCKS])) if _BLOCKS in files else None
    return RunSummary(metrics, info, groups, schedule, span_s, loaded, blocks, is_saturated)


def unpack(entry: Path, folder: Path) -> None:
    with ZipFile(entry) as archive:
        archive.extractall(folder, set(archive.namelist()) - {_GROUPS, _BLOCKS, _SUMMARY})


def load(entry: Path) -> Run:
    with TemporaryDirectory() as files:
        unpack(entry, Path(files))
        return read_run(Path(files))
