"""Finds out whether a stored run's input files are still those that it was made from."""

import hashlib
import math
from pathlib import Path

from sim.config.cell import Cell
from sim.config.paths import files_in
from sim.io.files import read_bytes
from sim.model.errors import InputError, some_of
from sim.model.workload import Workload
from sim.sites.slurm.conf import FILES_BESIDE, SlurmConf
from sim.store.folder import RUN_FILE
from sim.store.run import Run
from sim.version import __version__

_AGAIN = "Its results no longer describe the site. Run the command again, and export that."
_SAME = ("wait_mean_s", "wait_max_s", "goodput", "preemptions", "jobs_rejected", "fairness_worst")
_NOT_REPLAYED = ("metrics", "scenario", "recorded_queue")


def _inputs(run: Run) -> list[Path]:
    keys = {key: value for key, value in run.config.items() if key not in _NOT_REPLAYED}
    return list(dict.fromkeys(files_in(keys)))


def refuse_missing(run: Run, place: Path) -> None:
    if run.config["trace"].get("file", True) is None:
        raise InputError(
            f"{place} was made from a table in Python, so its jobs cannot be replayed again. "
            "Save them as a trace, and run that."
        )
    if gone := [path for path in _inputs(run) if not path.exists()]:
        hint = "" if gone[0].is_absolute() else " Run export from the folder where that was run."
        raise InputError(f"{place} was made from files that are gone: {some_of(gone)}.{hint}")


def refuse_changed(run: Run, place: Path, cell: Cell, workload: Workload) -> None:
    """Compare the trace and the accounts file with the digests that the run keeps of them."""
    digests, accounts = run.info["digests"], cell.config.accounts.file
    if digests["trace"] != workload.source.sha256:
        raise InputError(f"The trace {workload.source.name} has changed since {place}. {_AGAIN}")
    if accounts and digests["accounts"] != hashlib.sha256(read_bytes(accounts)).hexdigest():
        raise InputError(f"{accounts} has changed since {place}. {_AGAIN}")


def check_replay(run: Run, place: Path, cell: Cell, again: Run) -> list[str]:
    """A run keeps no digest of its other files, so they are judged by replaying it.

    Returns a warning if some were saved since, to no effect on this run.
    """
    edited = some_of(_saved_since(run, place, cell))
    for name in _SAME:
        was, now = run.metrics.get(name, math.nan), again.metrics[name]
        if not math.isnan(was) and not math.isclose(was, now, rel_tol=1e-6):
            cause = f"These were saved since: {edited}." if edited else "An input has changed."
            if not edited and run.info["version"] != __version__:
                cause = f"It was made by schedsim {run.info['version']}."
            raise InputError(
                f"{place} does not replay as it did: {name} was {was:g}, and is {now:g}. {cause} "
                f"{_AGAIN}"
            )
    kept = "The results still replay as they did, and the export starts from the files as they are."
    return [f"These were saved after the run: {edited}. {kept}"] if edited else []


def _saved_since(run: Run, place: Path, cell: Cell) -> list[Path]:
    digested = files_in({key: run.config[key] for key in ("trace", "accounts")})
    paths = [path for path in _inputs(run) if path not in digested]
    if conf := cell.config.site.slurm_conf:
        paths += [path for own in SlurmConf(conf).included.values() for path in own]
        paths += map(conf.with_name, FILES_BESIDE)
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    made = (place / RUN_FILE).stat().st_mtime
    return [file for file in dict.fromkeys(files) if file.stat().st_mtime > made]
