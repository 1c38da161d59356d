"""Reads the output of `sacctmgr -P show qos`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sim.io.files import read_text
from sim.model import keys
from sim.model.errors import InputError
from sim.sites.slurm.caps import Caps, read_caps
from sim.sites.slurm.conf import Line, options_in, slurm_seconds
from sim.sites.slurm.table import SlurmTable

_COMMAND = "sacctmgr -P show qos"
_NO_LIMITS = (
    *("name", "id", "descr", "description", "priority", "preempt", "preemptexempttime"),
    *("usagefactor", "flags"),
)
_NEUTRAL = {"gracetime": ("00:00:00", "0"), "preemptmode": ("cluster", "requeue", "off")}
MODELLED_FLAGS = (
    *("overpartqos", "partitiontimelimit", "partitionmaxnodes", "partitionminnodes", "nodecay"),
)
_FLAGS = (*MODELLED_FLAGS, "denyonlimit", "requiresreservation", "partqos")
"""Those that are modelled, and then those that bear only on which submissions are accepted."""


class Qos(NamedTuple):
    priority: int = 0
    preempt: frozenset[str] = frozenset()
    """The QOS whose jobs this one's may preempt."""
    preempt_exempt_time_s: int | None = None
    usage_factor: float = 1


class QosFile(NamedTuple):
    by_name: dict[str, Qos]
    caps: dict[str, Caps]
    flags: dict[str, frozenset[str]]
    unmodelled: dict[str, list[str]]
    """For each setting that is ignored, known or not, the QOS that have it."""


def qos_rows(path: Path) -> Iterator[Line]:
    table = SlurmTable.find(path, read_text(path), {"name", "priority"})
    if table is None:
        raise InputError(f"{path} has no header with Name and Priority. Run `{_COMMAND}`.")
    return table.rows(_COMMAND)


def read_qos(path: Path) -> QosFile:
    by_name: dict[str, Qos] = {}
    caps, flags, unmodelled = {}, {}, defaultdict(list)
    for row in qos_rows(path):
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
        neutral = [key for key, values in _NEUTRAL.items() if cells.get(key, "").lower() in values]
        caps[name], others = read_caps(row, (*_NO_LIMITS, *neutral))
        written = [flag.strip() for flag in cells.get("flags", "").split(",") if flag.strip()]
        flags[name] = frozenset(map(str.lower, written))
        if "relative" in flags[name]:  # its limits are percentages
            caps[name] = {}
        for setting in (*others, *(f"Flags={own}" for own in written if own.lower() not in _FLAGS)):
            unmodelled[setting].append(name)
    if not by_name:
        raise InputError(f"{path} lists no QOS. Run `{_COMMAND}`.")
    return QosFile(by_name, caps, flags, dict(unmodelled))
