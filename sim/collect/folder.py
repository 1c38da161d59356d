"""Writes a site folder whole or not at all, and never over an existing file."""

import os
from pathlib import Path

from sim.collect.gathering import HOLDS, Files
from sim.model.errors import InputError, some_of
from sim.store import staging

_LAYOUT = staging.Layout(list(HOLDS), own_files=lambda folder: [])


def check_free(folder: Path) -> None:
    """Refuse a folder with any of a site's files: old and new ones must not pass for one site."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    staging.restore(folder)
    if present := [name for name in HOLDS if os.path.lexists(folder / name)]:
        raise InputError(f"{folder} already has {some_of(present, 3)}. Name another folder.")
    try:
        staging.check_writable(folder, _LAYOUT)
    except InputError as error:
        raise InputError(str(error).removeprefix("out=")) from error  # collect has no such key


def write_folder(folder: Path, files: Files) -> None:
    with staging.staged(folder, _LAYOUT) as stage:
        for name, content in files.items():
            with (stage / name).open("w", encoding="utf-8", newline="\n") as file:
                file.writelines([content] if isinstance(content, str) else content.lines())
