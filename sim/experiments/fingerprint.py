"""What a replay is known to depend on before it runs: its keys, the files they name, and our code.

What a plug-in loads is known only afterwards, and is stored with the result.
"""

import hashlib
import json
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from sim.config import presets
from sim.config.cell import Cell
from sim.config.paths import files_in
from sim.config.schema import STUDY_KEYS
from sim.config.trace import FileKeys
from sim.io.encoding import collect_warnings
from sim.io.files import read_bytes
from sim.io.loaded import digest_of
from sim.model.errors import InputError
from sim.model.workload import Workload
from sim.policies import loading
from sim.sites.slurm.conf import FILES_BESIDE, SlurmConf

_NO_PART_IN_A_REPLAY = (*STUDY_KEYS, "scenario", "price")
_LIBRARIES = ("numpy", "pandas", "simpy")
_PACKAGE = Path(__file__).parents[1]
_SLURM_LINE = re.compile(
    rb"(?im)^\W*(include\s|(nodename|clustername|slurmctld|control|priority|sched|preempt)\w*\s*=)"
)


def replay_key(cell: Cell, workload: Workload) -> str | None:
    """Name the replay in the cache. None if what it will run cannot be told from files."""
    if cell.given is not None or cell.config.policy[loading.TARGET].startswith("__main__"):
        return None
    written = presets.overlay(cell.written, presets.nested("cluster.add.price", None))
    config = sorted(item for item in written.items() if item[0] not in _NO_PART_IN_A_REPLAY)
    try:
        text = json.dumps(config, default=lambda value: pickle.dumps(value).hex())
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    where = str(Path.cwd()) if cell.has_plug_in else ""  # which the paths that it opens start from
    jobs = [repr(workload.source), *_of_given_tables(cell, workload)]
    return _digest([text, *jobs, inputs_of(cell), where, *cell.warnings])[:32]


def _of_given_tables(cell: Cell, workload: Workload) -> Iterator[str]:
    """Digest jobs that came from Python. Their source's digest leaves out those without GPUs."""
    if isinstance(cell.config.trace, FileKeys) and not cell.config.trace.file:
        for table in vars(workload).values():
            if isinstance(table, pd.DataFrame):
                rows = pd.util.hash_pandas_object(table).to_numpy().tobytes()
                yield f"{list(table)} {hashlib.sha256(rows).hexdigest()}"


def inputs_of(cell: Cell, *, with_metrics: bool = False) -> str:
    """A digest of our code and of every file that a key names, but for the trace."""
    skipped = {"trace", *_NO_PART_IN_A_REPLAY} - ({"metrics"} if with_metrics else set())
    files = files_in({key: value for key, value in cell.written.items() if key not in skipped})
    with collect_warnings(cell.warnings):
        return _digest([_own_code(), *map(_of_input, files)])


@cache
def _own_code() -> str:
    """Digest the source that replays depend on. The version would miss edits to a checkout."""
    parts = (part for part in _PACKAGE.iterdir() if part.name not in ("cli", "report", "configs"))
    files = [p for part in parts for p in (part, *part.rglob("*")) if p.suffix in (".py", ".yaml")]
    files += presets.CONFIG_DIR.glob("cluster/*.yaml")  # which assume.recorded_on may name
    return _digest([*sorted(map(digest_of, files)), *map(version, _LIBRARIES)])


def _of_input(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return _digest(f"{file.relative_to(path)} {digest_of(file)}" for file in files)
    if not _is_slurm_file(path):
        return digest_of(path)
    beside = filter(Path.is_file, map(path.with_name, FILES_BESIDE))
    return _digest([_with_includes(path), *(file.name + _with_includes(file) for file in beside)])


def _is_slurm_file(path: Path) -> bool:
    with suppress(InputError):
        # Without its NULs and byte order mark, UTF-16 matches too.
        return path.is_file() and bool(_SLURM_LINE.search(read_bytes(path).replace(b"\0", b"")))
    return False


def _with_includes(path: Path) -> str:
    with suppress(InputError), collect_warnings([]):  # whoever reads the file reports these
        return digest_of(path) + SlurmConf(path).sha256
    return digest_of(path)


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()
