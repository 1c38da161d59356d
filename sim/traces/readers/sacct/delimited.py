"""Splits sacct's parsable output, in which nothing is quoted or escaped.

A line with the right number of fields is simply split. Any other is matched against the shapes
of its fields, which puts the extra delimiters in the free text where they belong.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.io.table import as_cells, numbered_lines
from sim.traces.readers.sacct import fields
from sim.traces.readers.sacct.fields import UnusableExport

_TRES = r"(?:[\w/:.-]+=[\w.]+(?:,[\w/:.-]+=[\w.]+)*)?"
_SHAPES = {
    **dict.fromkeys(fields.TRES, _TRES),
    **dict.fromkeys(fields.TIMES, r"(?:\d[\dTZ :./+APM-]{7,32}|Unknown|None|0|)"),
    **dict.fromkeys(("Elapsed", "Suspended"), r"(?:[\d:.-]*|INVALID)"),
    **dict.fromkeys(("ElapsedRaw", "UID", "NNodes", "NCPUS", "AllocCPUS"), r"[\d.K]*"),
    "JobID": r"(?:\d[\w+.-]*(?:\[[^\]]*\]?)?)",
    "ExitCode": r"(?:\d+:\d+)?",
}
_COMMA_LISTS = {"NodeList": r"[^=]*?", "Flags": r"[A-Za-z,]*?"}


class Splitter:
    """Splits the lines of one export into its fields `names`, and keeps the `wanted` ones."""

    def __init__(self, file: str, names: Sequence[str], delimiter: str, wanted: list[int]) -> None:
        self._file, self._names, self._delimiter, self._wanted = file, names, delimiter, wanted
        self._broken = next((n for n in (*fields.MANY_LINES, "JobName") if n in names), None)
        """The free-text field that may contain line breaks."""

    def split(self, data: bytes, skip: int) -> pd.DataFrame:
        parts = []
        left: dict[int, str] = {}
        for numbers, lines in numbered_lines(data, skip):
            split = pc.split_pattern(lines, self._delimiter, max_splits=len(self._names))
            regular = pc.equal(pc.list_value_length(split), len(self._names))
            split = split.filter(regular)
            columns = {self._names[n]: pc.list_element(split, n) for n in self._wanted}
            parts.append(as_cells(numbers.filter(regular), columns))
            others = pc.invert(regular)
            if pc.any(others).as_py():
                matched, unmatched = self._match(numbers.filter(others), lines.filter(others))
                parts.append(matched)
                left |= unmatched
        if joined := self._joined(left):
            matched, left = self._match(pa.array(joined), pa.array(joined.values(), pa.string()))
            parts.append(matched)
            for number, line in left.items():
                count = line.count(self._delimiter) + 1
                self._stop(number, f"{count} fields, where {len(self._names)} are expected.")
        return pd.concat(parts).sort_index()

    def _stop(self, line: int, what: str) -> NoReturn:
        raise UnusableExport(f"{self._file}, line {line}: {what}")

    def _pattern(self, count: int, *, greedy: bool = False) -> str:
        """Return a regex for the first `count` fields. Arrow matches it in linear time."""
        gap = "".join(rf"\x{{{ord(char):x}}}" for char in self._delimiter)
        other = f"[^{gap}]*" if len(self._delimiter) == 1 else r"[\w .:,/=+\[\]%()*-]*?"
        shapes = _SHAPES | dict.fromkeys(fields.FREE_TEXT, ".*" if greedy else ".*?")
        if self._delimiter == ",":
            shapes |= _COMMA_LISTS | {n: _TRES for n in self._names if n.startswith("TRESUsage")}
        parts = [f" *{shapes[name]} *" if name in shapes else other for name in self._names[:count]]
        named = [f"(?P<f{n}>{part})" if n in self._wanted else part for n, part in enumerate(parts)]
        return "(?s)^" + gap.join(named) + ("$" if count == len(self._names) else gap)

    def _match(self, numbers: pa.Array, lines: pa.Array) -> tuple[pd.DataFrame, dict[int, str]]:
        """Return the cells of the lines that fit the fields' shapes, and the other lines."""
        found = pc.extract_regex(lines, self._pattern(len(self._names)))
        fits, rest = found.is_valid(), found.is_null()
        left = zip(numbers.filter(rest).to_pylist(), lines.filter(rest).to_pylist(), strict=True)
        numbers, lines, found = numbers.filter(fits), lines.filter(fits), found.filter(fits)
        cells = self._cells(numbers, found)
        if len(set(fields.FREE_TEXT).intersection(self._names)) > 1:
            greedy = pc.extract_regex(lines, self._pattern(len(self._names), greedy=True))
            for line in cells.index[(cells != self._cells(numbers, greedy)).any(axis=1)]:
                self._stop(line, f"a {self._delimiter!r} in free text lets it be read two ways.")
        return cells, dict(left)

    def _cells(self, numbers: pa.Array, found: pa.Array) -> pd.DataFrame:
        cells = as_cells(numbers, {self._names[n]: found.field(f"f{n}") for n in self._wanted})
        for first, second in pairwise(self._names):
            if self._delimiter == "," and {first, second} == set(fields.TRES) and len(cells):
                codes, lists = (cells[first] + "," + cells[second]).factorize()
                halves = pd.DataFrame(map(_two_lists, lists), dtype=cells[first].dtype).take(codes)
                cells[first], cells[second] = halves[0].array, halves[1].array
        return cells

    def _joined(self, left: dict[int, str]) -> dict[int, str]:
        """Rejoin records that span several lines, and drop blank lines and comments."""
        before = self._names.index(self._broken) if self._broken else 0
        lines = pa.array(left.values(), pa.string())
        begins = pc.match_substring_regex(lines, self._pattern(before)).to_pylist()
        # If a script is the last field, its further lines follow a line that is already whole.
        trails = self._broken in fields.MANY_LINES and not any(self._names[before + 1 :])
        records: dict[int, list[str]] = {}
        pieces: list[str] = []
        for (number, line), is_start in zip(left.items(), begins, strict=True):
            if number - 1 not in left:
                pieces = []
            is_blank = not line.strip(f" \t-{self._delimiter}")
            is_remark = is_blank or line.startswith(("#", "sacct: "))
            is_short = line.count(self._delimiter) < len(self._names)
            if self._broken and pieces and is_short and not is_start:
                pieces.append(line)
            elif not is_remark and not (trails and not self._is_like_a_row(line)):
                records[number] = pieces = [line]
        return {number: "\n".join(lines) for number, lines in records.items()}

    def _is_like_a_row(self, line: str) -> bool:
        first, found, _ = line.partition(self._delimiter)
        return bool(found and first[:1].isdigit()) or line.count(self._delimiter) > 4


def _two_lists(joined: str) -> tuple[str, str]:
    """Split two TRES lists joined by a comma, where a name repeats or their order restarts."""
    items = joined.split(",")
    if not items[0] or not items[-1]:
        return ("", joined[1:]) if not items[0] else (joined[:-1], "")
    names = [item.partition("=")[0] for item in items]
    is_sorted = names[0] <= min(names[1:])
    seen = set()
    for n, name in enumerate(names):
        if name in seen or (is_sorted and n and name.count(":") == 0 and name < names[n - 1][:4]):
            return ",".join(items[:n]), ",".join(items[n:])
        seen.add(name)
    return joined, joined
