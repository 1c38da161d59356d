"""The `trace` keys, and the workload that they describe."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from sim.config import presets
from sim.model import keys
from sim.model.errors import InputError, suggest
from sim.model.trace_options import Selection, Spelling
from sim.model.units import HOUR, counted, seconds_in
from sim.model.workload import COLUMNS, Source, Workload
from sim.traces.lab import Lab, generate
from sim.traces.reader import read_trace
from sim.traces.readers import READERS


@dataclass(frozen=True)
class TraceSettings:
    files: tuple[Path, ...]
    lab: Lab | None
    spelling: Spelling
    load: float | None
    selection: Selection = field(default_factory=Selection)


def trace_settings(trace: Mapping[str, Any]) -> TraceSettings:
    keys.section("trace", trace, presets.preset("trace", "file" if "file" in trace else "lab"))
    if "file" in trace:  # a configuration stored by an earlier version lacks the newer keys
        trace = presets.preset("trace", "file") | dict(trace)
    load = None if trace["load"] is None else keys.number("trace.load", trace["load"], 0.001, 100)
    if "file" not in trace:
        gpus = keys.integer("trace.gpus", trace["gpus"], 1, 200_000)
        span_s = max(1, keys.duration("trace.span", trace["span"], positive=True))
        if gpus * span_s > 2 * 10**8 * HOUR:
            raise InputError("trace.gpus x trace.span is over 200 million GPU-hours. Lower either.")
        lab = Lab(gpus, keys.integer("trace.users", trace["users"], 1, 100_000), span_s)
        return TraceSettings((), lab, Spelling(), load)
    files = tuple(Path(str(one)).expanduser() for one in _listed(trace["file"]))
    selection = Selection(
        since=_moment("trace.since", trace["since"]),
        before=_moment("trace.before", trace["before"]),
        accounts=_names(trace["accounts"]),
        partitions=_names(trace["partitions"]),
        anonymize=keys.flag("trace.anonymize", trace["anonymize"]),
    )
    return TraceSettings(files, None, _spelling(trace), load, selection)


def _spelling(trace: Mapping[str, Any]) -> Spelling:
    day_first, decimal, layout = trace["day_first"], trace["decimal"], trace["format"]
    columns = keys.section("trace.columns", trace["columns"] or {}, [*COLUMNS, "end"])
    levels = None
    if trace["qos_priority"] is not None:
        levels = {
            str(name): keys.integer(f"trace.qos_priority.{name}", level, -(2**53))
            for name, level in keys.section("trace.qos_priority", trace["qos_priority"]).items()
        }
    return Spelling(
        encoding=trace["encoding"],
        day_first=None if day_first is None else keys.flag("trace.day_first", day_first),
        decimal=None
        if decimal is None
        else keys.choice("trace.decimal", decimal, ("point", "comma")),
        timezone=None if trace["timezone"] is None else _zone(str(trace["timezone"])),
        format=None if layout is None else keys.choice("trace.format", layout, sorted(READERS)),
        fields=_names(trace["fields"]),
        columns={name: str(header) for name, header in columns.items() if header is not None},
        resource=keys.choice("trace.resource", trace["resource"], ("gpu", "cpu")),
        gpu_type=keys.choice(
            "trace.gpu_type", trace["gpu_type"], ("allocated", "requested", "none")
        ),
        qos_priority=levels,
    )


def _listed(value: object) -> list[object]:
    return (
        [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]
    )


def _names(value: object) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else _listed(value)
    return tuple(unicodedata.normalize("NFC", str(name).strip()) for name in names)


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        hint = suggest(name, sorted(available_timezones()))
        hint = hint if "mean" in hint else "Write it like Europe/Oslo."
        raise InputError(f"trace.timezone={name} is not known. {hint}") from None


def _moment(key: str, value: object) -> datetime | int | None:
    if value is None:
        return None
    if isinstance(value, timedelta) or value in (0, "0") or seconds_in(str(value)) is not None:
        return keys.duration(key, value)
    with suppress(ValueError):
        if 1970 <= (when := datetime.fromisoformat(str(value))).year <= 2200:
            return when
    raise InputError(
        f"{key}={value} is not a date such as 2026-03-01 or 2026-03-01T09:30, or a time from the "
        "first submission such as 7d."
    )


def load_workload(trace: TraceSettings, seed: int) -> Workload:
    if trace.lab is not None:
        return generate(trace.lab, np.random.default_rng(seed))
    if not trace.files:
        raise InputError("trace=file needs a path: give it after the command, or as trace.file.")
    return read_trace(trace.files, trace.spelling, trace.selection)


def describe_rows(source: Source) -> list[str]:
    """What the reader left out, and what it found odd."""
    noun = "job" if source.format in ("sacct", "philly") else "row"  # there, a row is an attempt
    return [
        *source.warnings,
        *(f"Skipped {counted(count, noun)} {why}." for why, count in source.skipped.items()),
        *(f"The trace has {counted(count, noun)} {what}." for what, count in source.noted.items()),
    ]
