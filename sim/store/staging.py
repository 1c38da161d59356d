"""Puts a result in its folder only once it is whole, and undoes a swap that was cut short.

A command writes in a hidden folder, its stage, which it keeps locked. To swap results, it lists the
files in a journal, moves them, and deletes the journal. So a stage that has a journal but is not
locked belongs to a command that died while swapping, and the next command undoes its moves.
"""

import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from sim.io.files import write_whole
from sim.io.inputs import refuse_inputs
from sim.model.errors import InputError

_STAGES, _JOURNAL = ".partial-????????", "journal.json"


class Layout(NamedTuple):
    """The files of one kind of result."""

    names: Sequence[str]
    """Those known beforehand, so that a clash is found before the work. The first arrive last."""
    own_files: Callable[[Path], list[Path]]
    """Lists the files of an earlier result in a folder. No others are ever replaced."""


@contextmanager
def staged(out: Path, layout: Layout) -> Iterator[Path]:
    """Yield a hidden folder to write in, whose content replaces the result in `out` on success.

    Other files in `out` stay. After a failure or an interruption, `out` is as it was.
    """
    with _stage(out, layout) as stage:
        yield stage / "new"
        _swap(stage, layout)


def check_writable(out: Path, layout: Layout) -> None:
    """Raise now the errors that `staged` would raise on entry, and leave nothing behind."""
    with _stage(out, layout):
        pass


@contextmanager
def _stage(out: Path, layout: Layout) -> Iterator[Path]:
    stage = out / f".partial-{uuid.uuid4().hex[:8]}"
    try:
        created = [folder for folder in (out, *out.parents) if not folder.exists()]
        if out.exists() and not out.is_dir():
            raise InputError(f"out={out} is a file. Name a folder.")
        for earlier in filter(Path.is_dir, list(out.glob(_STAGES))):
            _discard(earlier)
        _replaceable(out, layout, map(Path, layout.names))
        (stage / "new").mkdir(parents=True)
    except OSError as error:
        raise InputError(f"out={out} cannot be written: {error.strerror}.") from error
    try:
        with _locked(stage):
            yield stage
    finally:
        _discard(stage)
        _remove_if_empty(created)


def restore(folder: Path) -> None:
    """Bring back the folder's result, if a command died while replacing it."""
    for journal in list(folder.glob(f"{_STAGES}/{_JOURNAL}")):
        _discard(journal.parent)


def _replaceable(out: Path, layout: Layout, arriving: Iterable[Path]) -> list[Path]:
    """Return the earlier result's files, or raise if replacing it would lose any other file."""
    old = layout.own_files(out)
    refuse_inputs(old)
    ours = set(old)
    for name in arriving:
        if (out / name).exists() and out / name not in ours:
            raise InputError(
                f"{out} has a {name} that is not part of a schedsim result. Move it away, or name "
                "another folder."
            )
    return [path.relative_to(out) for path in old]


def _swap(stage: Path, layout: Layout) -> None:
    out, ranks = stage.parent, {name: rank for rank, name in enumerate(layout.names)}
    new = [path.relative_to(stage / "new") for path in (stage / "new").rglob("*") if path.is_file()]
    new.sort(key=lambda path: (len(path.parts), ranks.get(path.name, len(ranks))), reverse=True)
    old = _replaceable(out, layout, new)
    write_whole(stage / _JOURNAL, json.dumps([old, new], default=str))
    for source, target in _moves(stage, old, new):
        _move(source, target)
    _remove_if_empty(out / up for path in old for up in path.parents[:-1])
    (stage / _JOURNAL).unlink()


def _moves(stage: Path, old: list[Path], new: list[Path]) -> list[tuple[Path, Path]]:
    leaving = [(stage.parent / path, stage / "old" / path) for path in old]
    return leaving + [(stage / "new" / path, stage.parent / path) for path in new]


@contextmanager
def _locked(stage: Path) -> Iterator[None]:
    """Raise Timeout if another command has the lock. It is released when a process dies."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(stage / "lock", timeout=0))
        except Timeout:
            raise
        except (OSError, NotImplementedError):  # some clusters' file systems have no locks
            pass
        yield


def _discard(stage: Path) -> None:
    """Undo any swap that a stage has begun, and delete it; unless its command is still running."""
    with suppress(Timeout):
        with _locked(stage):
            if (stage / _JOURNAL).exists():
                _undo(stage)
        shutil.rmtree(stage, ignore_errors=True)


def _undo(stage: Path) -> None:
    """Reverse the moves that were made. If this is itself cut short, it can be run again."""
    try:
        old, new = (list(map(Path, names)) for names in json.loads((stage / _JOURNAL).read_bytes()))
        if any(path.anchor or ".." in path.parts for path in old + new):
            raise ValueError("it names a file outside its folder")
    except (ValueError, TypeError) as error:
        raise InputError(f"{stage / _JOURNAL} is damaged: {error}.") from error
    for source, target in reversed(_moves(stage, old, new)):
        if target.exists() and not source.exists():
            _move(target, source)
    for path in old:
        if (stage / "old" / path).exists():
            raise InputError(
                f"{stage.parent / path} is in the way of the result that a killed command was "
                "replacing. Move it away, and that result is restored."
            )
    _remove_if_empty(stage.parent / up for path in new for up in path.parents[:-1])
    (stage / _JOURNAL).unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):  # the deepest first
        with suppress(OSError):
            folder.rmdir()
