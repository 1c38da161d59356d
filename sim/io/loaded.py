"""What users' code has really loaded in this process: modules, however imported, and data files.

Python shares a module among all who import it, and tells nobody of a second import. So this is one
record for the process, not one for each plug-in. That may cost a needless replay, but never allows
a wrong reuse.
"""

import hashlib
import os
import site
import sys
import sysconfig
import time
from contextlib import suppress
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from sim.io.inputs import note_input

RUN_FROM_A_FILE = "schedsim_plugin_"
"""Begins the name of a `FILE.py` module. That is run anew when edited, so is not recorded here."""
IN_DOUBT = "in doubt"
"""In place of a digest, for a module that may have been edited since it was imported."""

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_NOT_USERS = ("<", *(f"{place}{os.sep}" for place in _LIBRARIES if Path(place) != Path(sys.prefix)))
_BEGAN = time.time()

_first_seen: dict[str, str] = {}
"""Each file's digest when it was first loaded. Python keeps running that code after an edit."""
_packages: set[str] = set()
"""The plug-ins' own packages, which count as users' code even if they are installed."""


class Loaded(NamedTuple):
    files: dict[str, str]
    """The digest of each of the users' files, as it was loaded."""
    packages: dict[str, str]
    """Which file each top-level module came from, and for a library, when that was installed."""

    def is_current(self) -> bool:
        """Tell whether a replay, here or in a new process, would load the same."""
        return all(
            digest == digest_of(Path(path)) == _first_seen.get(path, digest)
            for path, digest in self.files.items()
        ) and all(_origin(name) in (origin, None) for name, origin in self.packages.items())


def watch(module: str) -> None:
    """Begin to record, before a user's module or file is loaded."""
    if not _packages:
        sys.addaudithook(_on_event)
    _packages.add(module.partition(".")[0])
    so_far()


def so_far() -> Loaded:
    packages = {}
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top.startswith((RUN_FROM_A_FILE, "__")):
            continue
        path = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(path, str) or path.startswith(_OURS):
            continue
        if name == top and (origin := _origin(name)):
            packages[name] = origin
        if path not in _first_seen and (top in _packages or not path.startswith(_NOT_USERS)):
            is_in_doubt = _saved_at(path) > _BEGAN and not path.startswith(_NOT_USERS)
            _first_seen[path] = IN_DOUBT if is_in_doubt else digest_of(Path(path))
    return Loaded(dict(_first_seen), packages)


def digest_of(path: Path) -> str:
    with suppress(OSError, ValueError):  # the code that reads the file reports these
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"


def _origin(name: str) -> str | None:
    """None if the module cannot be found yet, as when a plug-in extends `sys.path` as it runs."""
    with suppress(ImportError, ValueError, AttributeError):
        if (spec := find_spec(name)) and (path := spec.origin):
            return f"{path} {_saved_at(path)}" if path.startswith(_NOT_USERS) else path
    return None


def _saved_at(path: str) -> float:
    with suppress(OSError):
        return Path(path).stat().st_mtime
    return 0


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    """Python calls this before it opens any file, among other events."""
    if event != "open" or isinstance(args[0], int) or args[2] & (os.O_WRONLY | os.O_CREAT):
        return
    if not (opener := sys._getframe().f_back):
        return
    with suppress(OSError, ValueError):
        path = os.fsdecode(args[0])
        is_import = opener.f_code.co_filename.startswith("<frozen importlib")
        if is_import or _for_a_plug_in(opener):
            with suppress(ValueError):  # it is not compiled code
                path = source_from_cache(path) if path.endswith(".pyc") else path
            path = str(Path(path).absolute())
            if not path.startswith((_OURS, *_NOT_USERS)):
                note_input(Path(path))
                _first_seen.setdefault(path, digest_of(Path(path)))


def _for_a_plug_in(frame: FrameType | None) -> bool:
    """Tell whether, libraries aside, this is a user's code that ours has called."""
    in_users_code = False
    while frame:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        if file.startswith(_OURS):
            return in_users_code
        in_users_code |= module.partition(".")[0] in _packages or not file.startswith(_NOT_USERS)
        frame = frame.f_back
    return False
