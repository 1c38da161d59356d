"""A site's folder in place of a trace: each of its files becomes the default of a key."""

import re
from pathlib import Path
from typing import Any

from sim.io.files import read_text
from sim.model.errors import InputError

JOBS_FILE = "jobs.txt"
_FILES = {
    "cluster.file": ("slurm.conf", "config.txt"),
    "policy.slurm_conf": ("slurm.conf", "config.txt"),
    "policy.qos_file": ("qos.txt",),
    "accounts.file": ("tree.cfg", "assoc.txt", "sshare.txt"),
    "site.events": ("events.txt",),
    "site.reservations": ("reservations.txt",),
}
"""For each key, the files that can serve, the best first."""
_BOOT = re.compile(r"^BOOT_TIME *= *(\d{4}-\S+)", re.MULTILINE)
_OWN_NODES = ("cluster.nodes", "cluster.node_groups", "cluster.gpus_per_node")


def is_folder(trace: object) -> bool:
    return isinstance(trace, str | Path) and Path(trace).expanduser().is_dir()


def jobs_in(folder: Path) -> Path:
    if not (folder / JOBS_FILE).is_file():
        raise InputError(
            f"{folder} is a folder, but has no {JOBS_FILE}. Give a trace, or a site's folder as "
            "`schedsim collect` writes it."
        )
    return folder / JOBS_FILE


def keys_of(trace: str | Path, given: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that the folder stands for. `given` are the user's, which will win."""
    folder = Path(trace).expanduser()
    found: dict[str, Any] = {"trace.file": str(jobs_in(folder)), "policy": "fair_tree"}
    found["assume.turnaround"] = "recorded"  # read from the record, so under any `assume` preset
    if not any(key.startswith("placement.") for key in given):
        found["placement"] = "slurm"
    for key, names in _FILES.items():
        paths = (folder / name for name in names)
        if path := next((path for path in paths if path.is_file() and path.stat().st_size), None):
            found[key] = str(path)
    has_nodes = (folder / "slurm.conf").is_file() or (folder / "nodes.txt").is_file()
    if not has_nodes or given.keys() & set(_OWN_NODES):
        found.pop("cluster.file", None)
    running = folder / "config.txt"
    if running.is_file() and running.stat().st_size and (boot := _BOOT.search(read_text(running))):
        found["policy.controller_started"] = boot[1]
    return found
