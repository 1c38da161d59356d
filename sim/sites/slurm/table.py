"""Reads the tables that sshare and sacctmgr print. Cells keep their indent, which gives depth."""

import csv
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from sim.sites.slurm.conf import Line

_HEADER_WITHIN = 50
_DELIMITERS = "|\t;,"
_RULE = re.compile(r"\s*-+( +-+)+\s*")


def split_lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


class SlurmTable:
    """Delimited or of fixed width. Columns are named in lower case, without spaces."""

    def __init__(self, path: Path, lines: list[str], header: int, delimiter: str | None) -> None:
        self._path = path
        self._lines = lines
        self._header = header
        self._delimiter = delimiter
        rule = "" if delimiter else lines[header + 1]
        self._spans = [found.span() for found in re.finditer("-+", rule)]
        self.titles = {_plain(title): title.strip() for title in self._cells(header)}
        """Each column's name as the file spells it."""

    @classmethod
    def find(cls, path: Path, text: str, *wanted: Collection[str]) -> "SlurmTable | None":
        """The table whose header has all the columns in one of `wanted`, if there is one."""
        lines = split_lines(text)
        for header, line in enumerate(lines[:_HEADER_WITHIN]):
            if line.lstrip().startswith("#"):
                continue
            ruled = header + 1 < len(lines) and _RULE.fullmatch(lines[header + 1])
            for delimiter in [None] if ruled else _DELIMITERS:
                names = set(map(_plain, line.split(delimiter)))
                if any(names.issuperset(columns) for columns in wanted):
                    return cls(path, lines, header, delimiter)
        return None

    def rows(self, command: str) -> Iterator[Line]:
        """`command` is offered where the table is damaged."""
        header = self._cells(self._header)
        names = list(map(_plain, header))
        for index in range(self._header + 1, len(self._lines)):
            text = self._lines[index]
            if not text.strip(f' -="{_DELIMITERS}') or text.lstrip().startswith("#"):
                continue
            cells = self._cells(index)
            row = Line(self._path, index + 1, dict(zip(names, cells, strict=False)))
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


def _plain(title: str) -> str:
    return re.sub(r"[\W_]+", "", title.lower())
