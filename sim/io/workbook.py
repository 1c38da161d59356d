"""Turns a sheet of an Excel workbook into tab-separated text, which the table readers take."""

import csv
import io
import warnings
import zipfile
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from sim.io.files import MAX_BYTES
from sim.model.errors import InputError, some_of, suggest


def sheet_as_text(
    data: bytes, name: str | Path, sheet: str | None = None, key: str = "", mark: str = "."
) -> bytes:
    """Return the named sheet, or the only one with content. `key` is the key that names one.

    Formulas give the values that were last saved. Numbers are written with the decimal `mark`.
    """
    import openpyxl  # it takes a quarter of a second, and few commands need it

    text = io.StringIO()
    try:
        _check_size(data, name)
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not support
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            rows = _chosen(book, name, sheet, key).iter_rows(values_only=True)
            cells = [[_text(value, mark) for value in row] for row in rows]
    except InputError:
        raise
    except Exception as error:  # damage shows as any error of zipfile, zlib, XML or openpyxl
        raise InputError(f"{name} is not a readable .xlsx workbook: {error}") from error
    width = max(map(len, cells), default=0)
    padded = (row + [""] * (width - len(row)) for row in cells)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue().encode()


def _check_size(data: bytes, name: str | Path) -> None:
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_BYTES:
        raise InputError(f"{name} is more than {MAX_BYTES / 10**9:g} GB when unpacked.")


def _chosen(book: Any, name: str | Path, wanted: str | None, key: str) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs state too few rows
    if wanted is not None:
        if wanted not in sheets:
            raise InputError(f"{name} has no sheet {wanted}. {suggest(wanted, list(sheets))}")
        return sheets[wanted]
    filled = [title for title, sheet in sheets.items() if any(map(any, sheet.values))]
    if len(filled) > 1:
        fix = f"Choose one with {key}." if key else "Keep one."
        raise InputError(f"{name} has several sheets: {some_of(filled)}. {fix}")
    return sheets[filled[0]] if filled else book.worksheets[0]


def _text(value: object, mark: str) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else str(value).replace(".", mark)
    return "" if value is None else str(value)
