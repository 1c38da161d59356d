"""Splits sacct's parsable output, in which nothing is quoted or escaped.

A line with the right number of fields is simply split. Any other is matched against the shapes
of its fields, which puts the extra delimiters in the free text where they belong. Lines that
still do not fit are joined to their neighbours, since free text may contain line breaks.
"""

from collections.abc import Collection, Sequence
from itertools import compress, pairwise

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sim.io.table import as_cells, numbered_lines
from sim.traces.readers.sacct import fields
from sim.traces.readers.sacct.patterns import Patterns

Lines = dict[int, str]
"""Text, by the number of its first line."""
_MOST_LINES = 500
"""A row is not sought over more lines than this."""


class Splitter:
    """Splits the lines of one export into its fields `names`, and keeps the `wanted` ones.

    An `optional` field that could be read two ways is left blank.
    """

    def __init__(
        self, names: Sequence[str], delimiter: str, wanted: list[int], optional: Collection[str]
    ) -> None:
        self._optional = optional
        self._names, self._delimiter, self._wanted = names, delimiter, wanted
        self._patterns = Patterns(names, delimiter, wanted)
        self._free = [name in fields.FREE_TEXT + fields.SELDOM_FREE_TEXT for name in names]
        self.unreadable: dict[int, str] = {}
        """What is wrong with each row that could not be split, by line."""

    def split(self, data: bytes, skip: int) -> pd.DataFrame:
        parts = []
        left: Lines = {}
        for numbers, lines in numbered_lines(data, skip):
            split = pc.split_pattern(lines, self._delimiter, max_splits=len(self._names))
            regular = pc.equal(pc.list_value_length(split), len(self._names))
            split = split.filter(regular)
            columns = {self._names[n]: pc.list_element(split, n) for n in self._wanted}
            parts.append(as_cells(numbers.filter(regular), columns))
            others = pc.invert(regular)
            left |= self._match(numbers.filter(others), lines.filter(others), parts)
        if not all(map(self._is_remark, left.values())):
            rows = self._rejoined(left, data, skip)
            parts = [pd.concat(parts).drop(list(rows), errors="ignore")]
            self.unreadable = {n: why for n, why in self.unreadable.items() if n not in rows}
            self._match(pa.array(rows, pa.int64()), pa.array(rows.values(), pa.string()), parts)
        return pd.concat(parts).sort_index()

    def _match(self, numbers: pa.Array, lines: pa.Array, parts: list[pd.DataFrame]) -> Lines:
        """Add the cells of the lines that fit the fields' shapes to `parts`. Return the others."""
        for usual in (True, False):
            if not len(lines):
                break
            found = pc.extract_regex(lines, self._patterns.row(usual=usual))
            fits, rest = found.is_valid(), found.is_null()
            cells = self._cells(numbers.filter(fits), found.filter(fits))
            if sum(self._free) > 1:
                pattern = self._patterns.row(usual=usual, greedy=True)
                greedy = pc.extract_regex(lines.filter(fits), pattern)
                differ = cells != self._cells(numbers.filter(fits), greedy)
                for name in cells.columns.intersection(list(self._optional)):
                    cells[name] = cells[name].mask(differ.pop(name), "")
                doubts = differ.any(axis=1)
                ids = cells.get("JobID", pd.Series("", cells.index))
                ids = ids[doubts & ~ids.str.match(fields.STEP)]
                for line, job in zip(ids.index.tolist(), ids, strict=True):
                    whose = f"job {job[:60]}" if job else "it"
                    why = f"a {self._delimiter!r} in free text lets {whose} be read two ways."
                    self.unreadable[line] = why
                cells = cells[~doubts]
            parts.append(cells)
            numbers, lines = numbers.filter(rest), lines.filter(rest)
        return dict(zip(numbers.to_pylist(), lines.to_pylist(), strict=True))

    def _cells(self, numbers: pa.Array, found: pa.Array) -> pd.DataFrame:
        cells = as_cells(numbers, {self._names[n]: found.field(f"f{n}") for n in self._wanted})
        for first, second in pairwise(self._names):
            if self._delimiter == "," and {first, second} == set(fields.TRES) and len(cells):
                codes, lists = (cells[first] + "," + cells[second]).factorize()
                halves = pd.DataFrame(map(_two_lists, lists), dtype=cells[first].dtype).take(codes)
                cells[first], cells[second] = halves[0].array, halves[1].array
        return cells

    def _rejoined(self, left: Lines, data: bytes, skip: int) -> Lines:
        """Return the rows that span several lines. Any other line of `left` is unreadable."""
        rows = self._broken_rows(left) if any(self._free) else {}
        heads = {n + text.count("\n"): n for n, text in rows.items()}
        used = {line for last, first in heads.items() for line in range(first, last + 1)}
        left = {n: line for n, line in left.items() if n not in used}
        row_like = _matching(left, self._patterns.trace_of_a_row())
        strays: dict[int, list[str]] = {}
        for number, line in left.items():
            if number in row_like or number - 1 not in left:
                strays[number] = pieces = []
            pieces.append(line)
        # A row can look whole before its last line: the lines below it may be its own.
        tails = {n: p for n, p in strays.items() if n not in row_like}
        above = _lines_at([n - 1 for n in tails], data, skip)
        longer = {}
        for number, pieces in tails.items():
            while pieces and self._is_remark(pieces[-1]):
                pieces.pop()
            first = heads.get(number - 1, number - 1)
            if pieces and number - 1 in above:
                longer[number] = "\n".join([rows.get(first) or above[first], *pieces])
        for number in self._whole(longer):
            rows[heads.get(number - 1, number - 1)] = longer[number]
            del strays[number]
        last_line = data.count(b"\n")
        for number, pieces in strays.items():
            if pieces and (number in row_like or not self._free[0]):
                count = "".join(pieces).count(self._delimiter) + 1
                why = f"{count} fields, where {len(self._names)} are expected."
                is_cut = count < len(self._names) and number + len(pieces) > last_line
                self.unreadable[number] = why + " Is the file cut short?" * is_cut
        return rows

    def _broken_rows(self, left: Lines) -> Lines:
        """Extend each line that opens like a row, a line at a time, until the row is whole."""
        growing = {n: left[n] for n in _matching(left, self._patterns.opening())}
        whole: Lines = {}
        for more in range(1, _MOST_LINES):
            growing = {n: f"{t}\n{left[n + more]}" for n, t in growing.items() if n + more in left}
            ending = {n: t for n, t in growing.items() if self._delimiter in left[n + more]}
            whole |= {n: growing.pop(n) for n in self._whole(ending)}
        rows: Lines = {}
        first = last = 0
        for number, text in sorted(whole.items()):
            end = number + text.count("\n")
            if number > last:
                rows[number], first, last = text, number, end
            elif end == last:  # either line could be the row's first
                rows.pop(first, None)
        return rows

    def _whole(self, texts: Lines) -> set[int]:
        return _matching(texts, self._patterns.row(usual=False))

    def _is_remark(self, line: str) -> bool:
        return not line.strip(f" \t-{self._delimiter}") or line.startswith(("#", "sacct: "))


def _matching(texts: Lines, pattern: str) -> set[int]:
    if not texts:
        return set()
    found = pc.match_substring_regex(pa.array(texts.values(), pa.string()), pattern)
    return set(compress(texts, found.to_pylist()))


def _lines_at(wanted: Collection[int], data: bytes, skip: int) -> Lines:
    found: Lines = {}
    for numbers, lines in numbered_lines(data, skip):
        kept = pc.is_in(numbers, pa.array(wanted, pa.int64()))
        found |= zip(numbers.filter(kept).to_pylist(), lines.filter(kept).to_pylist(), strict=True)
    return found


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
