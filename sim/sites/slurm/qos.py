"""Reads the output of `sacctmgr -P show qos`."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sim.io.files import read_text
from sim.model import keys
from sim.model.errors import InputError
from sim.sites.slurm.conf import options_in, slurm_seconds
from sim.sites.slurm.table import SlurmTable

_COMMAND = "sacctmgr -P show qos"
_NEUTRAL = {"", "00:00:00", "cluster", "requeue", "denyonlimit"}
_UNMODELLED = ("grp", "max", "min", "gracetime", "preemptmode", "flags", "usagethres")


class Qos(NamedTuple):
    priority: int = 0
    preempt: frozenset[str] = frozenset()
    """The QOS whose jobs this one's may preempt."""
    preempt_exempt_time_s: int | None = None
    usage_factor: float = 1


class QosFile(NamedTuple):
    by_name: dict[str, Qos]
    unmodelled: dict[str, list[str]]
    """For each column that affects scheduling but is ignored, the QOS that have a value in it."""


def read_qos(path: Path) -> QosFile:
    table = SlurmTable.find(path, read_text(path), {"name", "priority"})
    if table is None:
        raise InputError(f"{path} has no header with Name and Priority. Run `{_COMMAND}`.")
    by_name: dict[str, Qos] = {}
    unmodelled = defaultdict(list)
    for row in table.rows(_COMMAND):
        cells = {key: cell.strip() for key, cell in row.values.items()}
        name = cells["name"].lower()
        if not name or name in by_name:
            row.stop(f"QOS {name} appears twice." if name else "a QOS has no name.")
        if cut := [cells[key] for key in ("name", "preempt") if cells.get(key, "").endswith("+")]:
            row.stop(f"{cut[0]} is cut short. Run `{_COMMAND}`.")
        exempt, factor = cells.get("preemptexempttime"), cells.get("usagefactor") or "1"
        by_name[name] = Qos(
            keys.integer(f"{row.where}: Priority", cells["priority"] or 0, 0),
            frozenset(options_in(cells.get("preempt", ""))),
            slurm_seconds(f"{row.where}: PreemptExemptTime", exempt) if exempt else None,
            keys.number(f"{row.where}: UsageFactor", factor.replace(",", "."), 0, 10**9),
        )
        for key, cell in cells.items():
            if key.startswith(_UNMODELLED) and cell.lower() not in _NEUTRAL:
                unmodelled[table.titles[key]].append(name)
    if not by_name:
        raise InputError(f"{path} lists no QOS. Run `{_COMMAND}`.")
    return QosFile(by_name, dict(unmodelled))
