"""The input and the output of a trace format's reader."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from sim.io import json_records
from sim.io.table import TEXT, Table, first_lines, from_delimited, from_json, plain
from sim.io.times import Clock
from sim.model.trace_options import TraceOptions

NEVER_STARTED = "that never started"
STILL_PENDING = "still pending when the export ends"
CANCELLED = "cancelled while pending"
ENDED_UNSTARTED = "that ended without starting"
NO_TIMES = "whose attempts have no usable times"


def are_few(odd: int, total: int) -> bool:
    """Tell whether `odd` rows are exceptions, as opposed to a sign that the file is misread."""
    return odd <= min(total / 2, max(20, total / 10))


@dataclass
class Content:
    """One input: UTF-8 text, or the table of a Parquet file or a DataFrame."""

    name: str
    options: TraceOptions
    known: Collection[str]
    """The plain names of the columns that any reader could use."""
    data: bytes = b""
    typed: Table | None = None

    @cached_property
    def is_json(self) -> bool:
        return json_records.is_json(self.data)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines of the text, or none if it is JSON."""
        return [] if self.is_json else first_lines(self.data)

    @cached_property
    def table(self) -> Table:
        if self.is_json:
            return from_json(self.data, self.name, self.known, lean=True)
        header = self.options.fields
        return self.typed or from_delimited(self.data, self.name, self.known, header, lean=True)


@dataclass
class Records:
    """One file's jobs as its reader found them: unsorted, on the file's own clock."""

    table: Table
    rows: pd.DataFrame
    """Native columns, indexed like the table. A row that is skipped needs only an id and a submit.

    Where a row is one attempt, further columns may say `held` (seconds on the cluster, if more
    than the duration), `running` (at the export's end), `final` (no attempt could follow),
    `cluster`, `order` (among jobs submitted in the same second), and `attempt` (its number, where
    a lost start would leave the order in doubt).
    """
    clock: Clock
    attempts: bool = False
    """Whether rows with one id are the attempts of one job."""
    gpus: int | None = None
    flat: bool = False
    ignored_columns: tuple[str, ...] = ()
    noted: dict[str, pd.Series] = field(default_factory=dict)
    unreadable: dict[int, str] = field(default_factory=dict)
    """What is wrong with each line that gave no row."""
    enforces_limits: bool = False
    """Whether the scheduler ended jobs at their time limits, and durations leave out pauses."""

    def __post_init__(self) -> None:
        self.rows["skip"] = pd.Series(index=self.rows.index, dtype=TEXT)

    def skip(self, rows: pd.Series, why: str) -> None:
        """Skip rows that are not skipped yet. `why` completes "Skipped 3 jobs ..."."""
        if rows.any():
            self.rows["skip"] = self.rows.skip.mask(rows & self.rows.skip.isna(), why)

    def note(self, rows: pd.Series, what: str) -> None:
        """Count unusual rows that are kept. `what` completes "The trace has 3 jobs ..."."""
        if rows.any():
            self.noted[what] = rows.fillna(False).astype(bool)

    def assume(self, key: str, text: str) -> None:
        self.table.assumed[text] = key

    def ignore_all_but(self, *headers: str) -> None:
        used = {"", *map(plain, headers)}
        self.ignored_columns = tuple(h for h in self.table.headers() if plain(h) not in used)
