"""What a replay depends on: its keys, the content of its files, and the code."""

import ast
import hashlib
import json
import pickle
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from sim.config import presets
from sim.config.cell import Cell
from sim.config.paths import map_paths
from sim.config.schema import STUDY_KEYS
from sim.io.encoding import collect_warnings
from sim.model.errors import InputError
from sim.model.workload import Source
from sim.policies import loading
from sim.sites.slurm.conf import SlurmConf

_NO_PART_IN_A_REPLAY = (*STUDY_KEYS, "scenario", "price")
_LIBRARIES = ("numpy", "pandas", "simpy")
_PACKAGE = Path(__file__).parents[1]

_as_imported: dict[Path, str] = {}
"""Each module's digest when first seen. Python keeps running that code if the file is edited."""


def replay_key(cell: Cell, source: Source) -> str | None:
    """Name the replay in the cache. None if what it will run cannot be told from files."""
    if cell.given is not None or any(_of_file(p) != seen for p, seen in _imported(cell).items()):
        return None
    config = sorted(item for item in cell.written.items() if item[0] not in _NO_PART_IN_A_REPLAY)
    try:
        text = json.dumps(config, default=lambda value: pickle.dumps(value).hex())
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return _digest([text, repr(source), inputs_of(cell), *cell.warnings])[:32]


def inputs_of(cell: Cell, *, with_metrics: bool = False) -> str:
    """A digest of the code and of every file but the trace, which has its own."""
    found: list[str] = []

    def note(text: str) -> str:
        found.append(_of_input(Path(text).expanduser()))
        return text

    skipped = {"trace", *_NO_PART_IN_A_REPLAY} - ({"metrics"} if with_metrics else set())
    with collect_warnings(cell.warnings):
        map_paths("", {k: v for k, v in cell.written.items() if k not in skipped}, Path(), note)
    return _digest([_own_code(), *found, *sorted(map(_of_file, _plug_in_files(cell)))])


@cache
def _own_code() -> str:
    """Digest the source that replays depend on. The version would miss edits to a checkout."""
    parts = (part for part in _PACKAGE.iterdir() if part.name not in ("cli", "report", "configs"))
    files = [p for part in parts for p in (part, *part.rglob("*")) if p.suffix in (".py", ".yaml")]
    files += presets.CONFIG_DIR.glob("cluster/*.yaml")  # which assume.recorded_on may name
    return _digest([*sorted(map(_of_file, files)), *map(version, _LIBRARIES)])


def _of_input(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return _digest(f"{file.relative_to(path)} {_of_file(file)}" for file in files)
    # Without its NULs and byte order mark, UTF-16 matches too.
    if path.is_file() and re.search(rb"(?im)^\W*include\s", path.read_bytes().replace(b"\0", b"")):
        with suppress(InputError):
            return _digest([_of_file(path), SlurmConf(path).sha256])  # with what it includes
    return _of_file(path)


def _of_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # the code that reads the file reports this
        return "unreadable"


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()


def _imported(cell: Cell) -> dict[Path, str]:
    """Return a plug-in's modules as first seen. A `FILE.py:Name` is reloaded, so is left out."""
    files = list(_plug_in_files(cell))
    is_file = ".py:" in cell.config.policy[loading.TARGET]
    return {path: _as_imported.setdefault(path, _of_file(path)) for path in files[is_file:]}


def _plug_in_files(cell: Cell) -> dict[Path, None]:
    """Find a plug-in's module and package, then their imports, other than installed libraries."""
    if cell.given is not None:
        return {}
    target = cell.config.policy[loading.TARGET]
    module = loading.locate(target).__module__
    home = target.rpartition(":" if ":" in target else ".")[0]
    pending = [Path(home).expanduser()] if home.endswith(".py") else _sources(home, installed=True)
    pending += _sources(module, installed=True)
    files: dict[Path, None] = {}
    while pending:
        if (path := pending.pop(0).resolve()) not in files:
            files[path] = None
            pending += [file for name in _imports(path) for file in _sources(name)]
    return files


def _imports(path: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def _sources(module: str, *, installed: bool = False) -> list[Path]:
    """The files of a module's top package."""
    name = module.partition(".")[0]
    if name == "sim" or name in sys.stdlib_module_names:
        return []
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    places = spec and (spec.submodule_search_locations or [str(spec.origin)] * spec.has_location)
    libraries = [Path(sysconfig.get_path(kind)) for kind in ("purelib", "platlib")]
    return [
        file
        for place in map(Path, places or ())
        if installed or not any(map(place.is_relative_to, libraries))
        for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
    ]
