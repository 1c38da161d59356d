"""Reads the tables that sshare and sacctmgr print. Cells keep their indent, which gives depth."""

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from sim.io.table import HEADER_WITHIN, plain
from sim.sites.slurm.conf import Line

_DELIMITERS = "|\t;,"
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
"""A spreadsheet's error, such as #N/A, begins a damaged row and no comment."""
_RULE = re.compile(r"\s*-+( +-+)+\s*")


class SlurmTable:
    """A delimited or fixed-width listing. Column names are in lower case, without spaces."""

    def __init__(self, path: Path, lines: list[str], header: int, delimiter: str | None) -> None:
        self._path, self._lines, self._header, self._delimiter = path, lines, header, delimiter
        rule = "" if delimiter else lines[header + 1]
        self._spans = [found.span() for found in re.finditer("-+", rule)]
        self.titles = {plain(title): title.strip() for title in self._cells(header)}
        """Each column's name as the file spells it."""

    @classmethod
    def find(cls, path: Path, text: str, *wanted: Collection[str]) -> "SlurmTable | None":
        """Return the table whose header has all the columns in one of `wanted`, if there is one."""
        lines = text.split("\n")
        for header, line in enumerate(lines[:HEADER_WITHIN]):
            if line.lstrip().startswith("#"):
                continue
            ruled = header + 1 < len(lines) and _RULE.fullmatch(lines[header + 1])
            for delimiter in [None] if ruled else _DELIMITERS:
                names = set(map(plain, line.split(delimiter)))
                if any(names.issuperset(columns) for columns in wanted):
                    return cls(path, lines, header, delimiter)
        return None

    def rows(self, command: str) -> Iterator[Line]:
        """Yield the rows. An error about a damaged row tells the user to run `command`."""
        header = self._cells(self._header)
        names = list(map(plain, header))
        for index in range(self._header + 1, len(self._lines)):
            text = self._lines[index]
            if not text.strip(f' -="{_DELIMITERS}') or _COMMENT.match(text):
                continue
            cells = self._cells(index)
            row = Line(self._path, index + 1, dict(zip(names, cells, strict=False)), self.titles)
            if cells == header:
                continue
            if any(cells[len(names) :]) or any(names[len(cells) :]):
                row.stop(f"{len(cells)} fields, but the header has {len(names)}. Run `{command}`.")
            if any(text[end : end + 1].strip() for _, end in self._spans):
                row.stop(f"the columns are out of line. Run `{command}`.")
            yield row

    def _cells(self, index: int) -> list[str]:
        text = self._lines[index]
        if self._delimiter is None:
            return [text[start:end].rstrip() for start, end in self._spans]
        try:
            return [cell.rstrip() for cell in next(csv.reader([text], delimiter=self._delimiter))]
        except csv.Error as error:
            Line(self._path, index + 1, {}).stop(f"{error}.")
