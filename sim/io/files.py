"""Reads input files, compressed or not, within limits on size; and writes files atomically."""

import bz2
import gzip
import io
import lzma
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from sim.io.encoding import to_utf8
from sim.io.inputs import note_input, refuse_inputs
from sim.model.errors import InputError

ZIP = b"PK\x03\x04"
MAX_BYTES = 4 * 10**9
MAX_ROWS = 50_000_000
MAX_LINE_BYTES = 1 << 20
_KEPT_ON_TRUST = 1 << 29
"""A file that unpacks to more bytes is checked to its end before any more is kept in memory."""

_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}


def read_text(path: Path, data: bytes | None = None) -> str:
    """Return a file's text, with `\\n` line ends. `data` is its content, if already read."""
    return to_utf8(read_bytes(path) if data is None else data, str(path)).decode()


def read_bytes(path: Path, *, workbook: bool = False) -> bytes:
    """Return a file's content, unpacked if it is compressed. `workbook` admits an .xlsx file."""
    note_input(path)
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise _too_large(path)
            data = _content(file, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if workbook and data.startswith(ZIP) and b"xl/workbook.xml" in data:
        return data
    if data.startswith((ZIP, b"\xd0\xcf\x11\xe0")):
        forms = "CSV or .xlsx" if workbook else "text"
        raise InputError(f"{path} is a spreadsheet or a zip archive. Save or unpack it as {forms}.")
    if data[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{path} is a tar archive. Unpack it, and name the file inside.")
    return data


@contextmanager
def atomic_write(path: Path, shown: str = "") -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    refuse_inputs([path])
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{shown or path} is a folder or a device. Name a file.")
        target = path.resolve()  # a link stays one
        partial = target.with_name(f".partial-{uuid.uuid4().hex}")  # several processes may write it
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{shown or path} cannot be written: {error.strerror}.") from error


def has_mark(path: Path, mark: str) -> bool:
    """Tell whether a file has this mark near its start, as those that schedsim writes do."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark.encode() in file.read(1000)


def write_whole(path: Path, text: str) -> None:
    """Replace a text file, or leave it as it was."""
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is more than {MAX_BYTES / 10**9:g} GB when unpacked. Split it.")


def _content(file: io.BufferedReader, path: Path) -> bytes:
    head = file.peek(8)
    unpack = next((how for magic, how in _UNPACKERS.items() if head.startswith(magic)), None)
    content = io.BytesIO()
    try:
        chunks = _within_limits(unpack(file) if unpack else file, path)
        for chunk in chunks:
            content.write(chunk)
            if unpack and file.seekable() and content.tell() > _KEPT_ON_TRUST:
                size = content.tell() + sum(map(len, chunks))
                content.close()
                file.seek(0)
                return bytes(unpack(file).read(size))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from error
    return content.getvalue()


def _within_limits(stream: BinaryIO, path: Path) -> Iterator[bytes]:
    """Yield the stream in chunks. JSON and Parquet need no lines, so only their size is limited."""
    size, lines, open_line, has_lines = 0, 0, 0, True
    while chunk := stream.read(MAX_LINE_BYTES):
        if not size:
            start = chunk.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
            has_lines = not start.startswith((b"{", b"[", b"PAR1", ZIP))
        if (size := size + len(chunk)) > MAX_BYTES:
            raise _too_large(path)
        if has_lines:
            ending = b"\n" if b"\n" in chunk else b"\r"
            first = chunk.find(ending)
            if open_line + (len(chunk) if first < 0 else first) > MAX_LINE_BYTES:
                raise InputError(f"{path}, line {lines + 1}: longer than the limit of 1 MiB.")
            open_line = len(chunk) - 1 - chunk.rfind(ending) + (open_line if first < 0 else 0)
            check_rows(lines := lines + chunk.count(ending), str(path))
        yield chunk


def check_rows(count: int, name: str) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows. Take a shorter period.")
