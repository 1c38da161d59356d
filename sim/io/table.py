"""Finds the table in a file: delimited text, JSON Lines or Parquet. Cells stay text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NoReturn

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from sim.io import json_records
from sim.io.files import MAX_BYTES, check_rows, utf8
from sim.model.errors import InputError

TEXT = pd.StringDtype("pyarrow")
MAX_COLUMNS = 1000
HEADER_WITHIN = 50
_DELIMITERS = ",;\t| "
_BATCH = 20_000


def plain(header: object) -> str:
    """`Job ID`, `jobId` and `job_id` are one name."""
    return re.sub(r"[\W_]+", "", str(header).lower())


@dataclass
class Table:
    name: str
    cells: pd.DataFrame
    """Under the file's own headers, and indexed by line (or row) number."""
    unit: str = "line"
    delimiter: str | None = None
    noted: dict[str, int] = field(default_factory=dict)
    unread: tuple[str, ...] = ()
    """Headers whose cells were not kept, to save memory."""

    def headers(self) -> list[str]:
        return [str(header).strip() for header in (*self.cells.columns, *self.unread)]

    def has(self, *headers: str) -> bool:
        return set(map(plain, headers)) <= set(map(plain, self.cells.columns))

    def column(self, header: str) -> pd.Series | None:
        """Its cells as trimmed text, blank where there is nothing."""
        matches = [n for n, found in enumerate(self.cells.columns) if plain(found) == plain(header)]
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns named {header}.")
        if not matches:
            return None
        cells = self.cells.iloc[:, matches[0]]
        if pd.api.types.is_float_dtype(cells) and (cells.dropna() % 1 == 0).all():
            cells = cells.map("{:.0f}".format, na_action="ignore")  # integers beside blanks
        return cells.astype(TEXT).fillna("").str.strip().rename(header)

    def refuse(self, cells: pd.Series, wrong: pd.Series, why: str) -> None:
        """If any cell is wrong, stop at the first."""
        lines = cells.index[wrong.fillna(False).to_numpy(bool)]
        if len(lines):
            value = cells.loc[lines[0]]
            shown = f"{cells.name} {value[:60]!r}" if value else cells.name
            others = f" ({len(lines):,} rows are like this.)" if len(lines) > 1 else ""
            self.stop(lines[0], f"{shown} {why}{others}")

    def stop(self, line: int, what: str) -> NoReturn:
        raise InputError(f"{self.name}, {self.unit} {line}: {what}")


def from_frame(frame: pd.DataFrame, name: str) -> Table:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    return Table(name, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), unit="row")


def text_cells(rows: Iterable[tuple[int, Sequence[str]]], header: Sequence[str]) -> pd.DataFrame:
    """Numbered rows, packed as they come: Python's strings would take ten times the memory."""
    rows, parts = iter(rows), []
    while batch := list(islice(rows, _BATCH)):
        lines, cells = zip(*batch, strict=True)
        columns = (pd.array(pa.array(one, pa.string()), TEXT) for one in zip(*cells, strict=True))
        parts.append(pd.DataFrame(dict(enumerate(columns)), list(lines)))
    if not parts:
        return pd.DataFrame(columns=list(header), dtype=TEXT)
    return pd.concat(parts).set_axis(list(header), axis=1)


def from_bytes(
    data: bytes,
    name: str,
    known: Collection[str],
    header: Sequence[str] = (),
    *,
    lean: bool = False,
) -> Table:
    """`known` holds plain column names, by which a header is told from a title above it.

    `header` names the columns of a file that has none. `lean` keeps only the known columns.
    """
    if data.startswith(b"PAR1"):
        return _parquet(data, name)
    data = utf8(data, name)
    if json_records.is_json(data):
        return _json(data, name, known if lean else None)
    return _delimited(data, name, known, header, lean)


def _parquet(data: bytes, name: str) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        about = file.metadata
        check_rows(about.num_rows, name)
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        if max(size, about.num_rows * about.num_columns * 8) > MAX_BYTES:
            raise InputError(f"{name} is more than {MAX_BYTES / 10**9:g} GB when unpacked.")
        return from_frame(file.read().to_pandas(integer_object_nulls=True), name)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, LookupError, pa.ArrowException) as error:
        raise InputError(f"{name} is not readable Parquet: {error}") from error


def _json(data: bytes, name: str, kept: Collection[str] | None) -> Table:
    unit, records = json_records.objects(data, name)
    seen: dict[str, bool] = {}
    parts = []
    while batch := dict(islice(records, _BATCH)):
        for key in (key for record in batch.values() for key in record if key not in seen):
            seen[key] = kept is None or plain(key) in kept
        _check_width(len(seen), name)
        header = [key for key, wanted in seen.items() if wanted]
        rows = ([json_records.text(one.get(key)) for key in header] for one in batch.values())
        parts.append(text_cells(zip(batch, rows, strict=True), header))
    unread = tuple(json_records.text(key) for key, wanted in seen.items() if not wanted)
    return Table(name, pd.concat(parts) if parts else pd.DataFrame(), unit, unread=unread)


def _check_width(columns: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns.")


def _rows(data: bytes, name: str, delimiter: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(map(bytes.decode, io.BytesIO(data)), skip, None)
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    line = skip + 1
    try:
        for row in reader:
            yield line, row
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Is a quote left open?") from error


def first_lines(data: bytes) -> list[str]:
    """Those among which a header is sought."""
    return [line.decode().removesuffix("\n") for line in islice(io.BytesIO(data), HEADER_WITHIN)]


def _find_header(lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """The lines above the header, and the delimiter that finds the most known names in it."""
    best, most = None, 1
    for skip, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = line.split(delimiter, MAX_COLUMNS)
            if (found := len(set(map(plain, cells)).intersection(known))) > most:
                best, most = (skip, delimiter), found
    if best is None:  # the first of the widest lines, for a message that lists its names
        splits = [(skip, mark) for skip in range(len(lines)) for mark in _DELIMITERS[:-1]]
        mark = max(splits, key=lambda split: lines[split[0]].count(split[1]))[1]
        return next((n for n, line in enumerate(lines) if mark in line), 0), mark
    return best


def _delimited(
    data: bytes, name: str, known: Collection[str], header: Sequence[str], lean: bool
) -> Table:
    lines = first_lines(data)
    if header:
        sample = next((line for line in lines if line.strip()), "")
        skip, delimiter = 0, max(_DELIMITERS, key=lambda d: min(sample.count(d), len(header) - 1))
    else:
        skip, delimiter = _find_header(lines, known)
    rows = _rows(data, name, delimiter, skip)
    header = header or next((row for _, row in rows if row), [])
    _check_width(len(header), name)
    table = Table(name, pd.DataFrame(columns=header), delimiter=delimiter)
    if not set(map(plain, header)).intersection(known):
        return table  # for its reader to say what it lacks
    whole = _whole_rows(table, rows, header, quoted=b'"' in data)
    kept = [n for n, title in enumerate(header) if not lean or plain(title) in known]
    table.unread = tuple(title for n, title in enumerate(header) if n not in kept)
    if table.unread:
        whole = ((line, [row[n] for n in kept]) for line, row in whole)
    table.cells = text_cells(whole, [header[n] for n in kept])
    return table


def _whole_rows(
    table: Table, rows: Iterator[tuple[int, list[str]]], header: Sequence[str], *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold data, each as wide as the header."""
    width, short = len(header), 0
    for line, row in rows:
        if quoted:
            _refuse_swallowed_rows(table, line, row, width)
        if row and row[0].startswith("#") and header[0][:1] != "#":
            if len(row) == width and any(row[1:]):
                raise InputError(
                    f"{table.name}, line {line} starts with #, so it could be a comment or data. "
                    "Delete the line, or the #."
                )
        elif len(row) == width and row[0] and row[0] != header[0]:
            yield line, row
        elif not _is_filler(row, header):
            if any(map(str.strip, row[width:])):
                table.stop(
                    line,
                    f"{len(row)} fields, but the header has {width}. "
                    f"Put quotes around any value that contains {table.delimiter!r}.",
                )
            short += len(row) < width
            yield line, row[:width] + [""] * (width - len(row))
    if short:
        table.noted["with fewer fields than the header"] = short


def _is_filler(row: list[str], header: Sequence[str]) -> bool:
    """A blank line, a rule, or the header again where files were joined."""
    if not any(cell.strip(" \t-=") for cell in row):
        return True
    return len(row) == len(header) and all(
        plain(cell) == plain(title) for cell, title in zip(row, header, strict=True)
    )


def _refuse_swallowed_rows(table: Table, line: int, row: list[str], width: int) -> None:
    """An unclosed quote makes one cell of the following lines, and their jobs would vanish."""
    for cell in row:
        if "\n" in cell and any(
            part.count(table.delimiter or ",") >= width - 1 for part in cell.split("\n")[1:]
        ):
            table.stop(line, "a quote is left open, and swallows the lines below.")
