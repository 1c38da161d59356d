"""A cache entry: the run folder of a finished replay, as one zip file."""

from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from sim.io.files import atomic_write
from sim.model.errors import InputError
from sim.store.folder import read_run, write_run
from sim.store.run import Run


def save(run: Run, entry: Path) -> None:
    with TemporaryDirectory() as files, atomic_write(entry) as path, ZipFile(path, "w") as archive:
        write_run(run, Path(files))
        for file in sorted(Path(files).iterdir()):
            archive.write(file, file.name)


def load(entry: Path) -> Run | None:
    """Return None if the entry is missing or damaged."""
    try:
        with ZipFile(entry) as archive, TemporaryDirectory() as files:
            archive.extractall(files)
            return read_run(Path(files))
    except (OSError, BadZipFile, InputError):
        return None
