"""A table that a Slurm command printed. Slurm quotes nothing, so free text may hold any mark."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

SEPARATOR = "\x1f"
"""Ends each cell, where a command lets us choose: job names and constraints often hold a `|`."""

Row = tuple[str, ...]


@dataclass
class Listing:
    header: Row
    rows: list[Row] = field(default_factory=list)
    unreadable: int = 0
    """How many rows were left out, because their cells could not be told apart."""

    @classmethod
    def parse(cls, text: str, delimiter: str) -> "Listing":
        """Split a table, whose rows may run over several lines. Line breaks become spaces."""
        first, *lines = text.removesuffix("\n").split("\n")
        header = first.split(delimiter)
        end = -1 if delimiter == SEPARATOR else None  # the last cell has a separator too
        listing = cls(tuple(header[:end]))
        for cells in _rows(lines, delimiter, len(header)):
            if len(cells) > len(header) and "Reason" in header and delimiter == "|":
                at = header.index("Reason")
                reason = slice(at, at + len(cells) - len(header) + 1)
                cells[reason] = ["/".join(cells[reason])]
            if len(cells) == len(header):
                listing.rows.append(tuple(map(sys.intern, cells[:end])))  # most cells repeat
            else:
                listing.unreadable += 1
        return listing

    def lines(self) -> Iterator[str]:
        """Yield the table in the form of Slurm's `--parsable2`."""
        return ("|".join(row) + "\n" for row in (self.header, *self.rows))


def _rows(lines: list[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """Join lines until they have `width` cells or more."""
    row = ""
    for line in lines:
        row = f"{row} {line}" if row else line
        if row.count(delimiter) >= width - 1:
            yield row.replace("\r", " ").split(delimiter)
            row = ""
    if row.strip():
        yield row.split(delimiter)
