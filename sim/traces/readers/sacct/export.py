"""The table of an export, in which a few unreadable rows are skipped instead of refused."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from sim.io.table import Table
from sim.model.errors import InputError
from sim.traces.readers.sacct.fields import UnusableExport
from sim.traces.records import Records, are_few

_AMBIGUITIES = ("trace.day_first", "trace.decimal")
"""A refusal that names one of these keys concerns the whole file, whichever rows show it."""


class _RowsDropped(Exception):  # noqa: N818
    """Parsing must start again, on the rows that are left."""


@dataclass
class Export(Table):
    """Nobody edits an export by hand, so one odd row must not cost the others."""

    unreadable: dict[int, str] = field(default_factory=dict)
    """What is wrong with each line that is not among the cells."""

    def drop(self, cells: pd.Series, wrong: pd.Series, why: str) -> None:
        """Take the rows that `wrong` marks out of the table, and record why."""
        cells = cells.loc[wrong.index[wrong.fillna(False).to_numpy(bool)]]
        for line, value in zip(cells.index.tolist(), cells.tolist(), strict=True):
            shown = f"{cells.name} {value[:60]!r}" if value else cells.name
            self.unreadable.setdefault(line, f"{shown} {why}")
        if len(cells):
            self.cells = self.cells.drop(cells.index, errors="ignore")

    def refuse(
        self, cells: pd.Series, wrong: pd.Series, why: str, error: type[InputError] = InputError
    ) -> None:
        if any(key in why for key in _AMBIGUITIES):
            super().refuse(cells, wrong, why, error)
        elif wrong.any():
            self.drop(cells, wrong, why)
            raise _RowsDropped

    def parsed(self, parse: Callable[[], Records]) -> Records:
        """Call `parse` until it refuses no row. Refuse the export if too many were lost."""
        while True:
            if not are_few(lost := len(self.unreadable), total := lost + len(self.cells)):
                line = min(self.unreadable)
                count = f"{lost:,} of {total:,} rows cannot be read, which is too many to skip."
                self.stop(line, f"{self.unreadable[line]} {count}", UnusableExport)
            with suppress(_RowsDropped):
                records = parse()
                records.unreadable = self.unreadable
                return records
