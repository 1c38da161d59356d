"""Puts a result in its folder only once it is whole."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sim.model.errors import InputError
from sim.store.folder import MARKERS, file_names, own_files


@contextmanager
def staged(out: Path, *, csv: bool = False) -> Iterator[Path]:
    """Yield a hidden folder to write in, whose content replaces the result in `out` on success.

    Other files in `out` stay. After a failure or an interruption, `out` is as it was.
    """
    stage = out / f".partial-{uuid.uuid4().hex[:8]}"
    try:
        created = [folder for folder in (out, *out.parents) if not folder.exists()]
        if out.exists() and not out.is_dir():
            raise InputError(f"out={out} is a file. Name a folder.")
        _refuse_clashes(out, [out / name for name in file_names(csv=csv)])
        (stage / "new").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"out={out} cannot be written: {error.strerror}.") from error
    try:
        yield stage / "new"
        _swap(stage, out)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        _remove_if_empty(created)


def _refuse_clashes(out: Path, targets: list[Path]) -> None:
    replaceable = set(own_files(out))
    for target in targets:
        if target.exists() and target not in replaceable:
            raise InputError(
                f"out={out} has a {target.relative_to(out)} that is not part of a schedsim "
                "result. Name another folder."
            )


def _swap(stage: Path, out: Path) -> None:
    """Move the old result out and the new one in. The file that marks it finished comes last."""
    old, new = own_files(out), stage / "new"
    files = (path for path in new.rglob("*") if path.is_file())
    arriving = sorted(files, key=lambda path: (path.name in MARKERS, -len(path.parts)))
    targets = [out / path.relative_to(new) for path in arriving]
    _refuse_clashes(out, targets)
    moves = [(path, stage / f"old-{number}") for number, path in enumerate(old)]
    begun = []
    try:
        for source, target in (*moves, *zip(arriving, targets, strict=True)):
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
    _remove_if_empty({up for path in old for up in path.parents if out in up.parents})


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):  # the deepest first
        with suppress(OSError):
            folder.rmdir()
