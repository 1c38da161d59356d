"""Options of the trace readers: how a file is written, and which of its jobs to keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Spelling:
    """Settles what a file leaves ambiguous. None asks the reader to work it out."""

    encoding: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    format: str | None = None
    fields: tuple[str, ...] = ()
    """The header of a file that has none."""
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The file's header for each native column."""
    resource: str = "gpu"
    gpu_type: str = "allocated"
    qos_priority: Mapping[str, int] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Selection:
    """Which jobs of a trace to keep, and whether to hide their names."""

    since: datetime | int | None = None
    """A date, or seconds from the first submission."""
    before: datetime | int | None = None
    accounts: tuple[str, ...] = ()
    partitions: tuple[str, ...] = ()
    anonymize: bool = False
