"""Remembers the files that a command has read, so that it never writes over one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from sim.model.errors import InputError

_inputs: ContextVar[set[tuple[int, int] | None]] = ContextVar("inputs")


@contextmanager
def one_command() -> Iterator[None]:
    """Protect the files that are noted within this block, until it ends."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    _inputs.get(set()).add(_identity(path))


def refuse_inputs(paths: Iterable[Path]) -> None:
    """Raise if any of these files is an input of the command, under whatever name or link."""
    inputs = _inputs.get(set()) - {None}
    for path in paths:
        if _identity(path) in inputs:
            raise InputError(f"{path} is also an input, and would be lost. Write somewhere else.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # there is no such file
        return None
    return status.st_dev, status.st_ino
