"""Getting the bytes and the text of an input file, however it was packed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sim.model.errors import InputError

MAX_BYTES = 4 * 10**9
MAX_ROWS = 50_000_000
MAX_LINE_BYTES = 1 << 20
_KEPT_ON_TRUST = 1 << 29
"""A file that unpacks to more is measured to its end before memory is spent on it."""

_UNPACKERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_MARKS = {  # UTF-32 first, because its mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if it is compressed."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise _too_large(path)
            data = _content(file, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet or a zip archive. Save or unpack it as CSV.")
    if data[257:263] in (b"ustar\0", b"ustar "):
        raise InputError(f"{path} is a tar archive. Unpack it, and name the file inside.")
    return data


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
    """JSON and Parquet have no lines to speak of, so only their size is limited here."""
    size, lines, open_line, has_lines = 0, 0, 0, True
    while chunk := stream.read(MAX_LINE_BYTES):
        if not size:
            start = chunk.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
            has_lines = not start.startswith((b"{", b"[", b"PAR1", b"PK\x03\x04"))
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


def utf8(data: bytes, name: str) -> bytes:
    """Text as UTF-8 with `\\n` line ends. Most files are that already, and are not copied."""
    if b"\0" in data or data.startswith(tuple(_MARKS)[:4]) or not data or data.isspace():
        data = decode(data, name).encode()
    elif not data.isascii():
        data = b"".join(_as_utf8(block) for block in blocks(data))
    data = data.replace(codecs.BOM_UTF8, b"").rstrip(b"\x1a")  # joined files have several marks
    if not data or data.isspace():
        raise InputError(f"{name} is empty.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _as_utf8(text: bytes) -> bytes:
    """Line by line, since users of one cluster name their jobs in different encodings."""
    try:
        text.decode()
    except UnicodeDecodeError:
        if len(lines := text.splitlines(keepends=True)) > 1:
            return b"".join(map(_as_utf8, lines))
        return text.decode("cp1252", "replace").encode()
    return text


def blocks(data: bytes, size: int = 1 << 23) -> Iterator[bytes]:
    """Runs of whole lines, so that a large file is never held in a second form all at once."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        yield data[start:end]
        start = end


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32; failing those, Windows-1252."""
    encodings = [encoding for mark, encoding in _MARKS.items() if data.startswith(mark)][:1]
    if not encodings and data[:200].count(0) > len(data[:200]) / 3:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            text = data.decode(encoding).lstrip("\ufeff").rstrip("\x1a")
        except UnicodeDecodeError:
            continue
        if not text.strip():
            raise InputError(f"{name} is empty.")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise InputError(f"{name}, line {line}: a NUL byte. The file is binary or damaged.")
        return text
    raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252.")
