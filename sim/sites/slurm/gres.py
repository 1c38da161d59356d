"""Reads a node's generic resources (GRES): its GPUs by type, and the shares that they offer."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

from sim.sites.slurm.conf import Line, SlurmConf, slurm_count

SHARED = ("shard", "mps")
"""The resources that are parts of a GPU."""

_SOCKETS = re.compile(r"\([^)]*\)")


class Gres(NamedTuple):
    name: str
    type: str
    amount: int


def consumable(line: Line) -> list[Gres]:
    """Parse `Gres=gpu:a100:8(S:0-1),shard:1K`, leaving out what is marked `no_consume`."""
    found = []
    for entry in _SOCKETS.sub("", line.values.get("gres", "")).split(","):
        name, *parts = entry.strip().split(":")
        if not name or "no_consume" in parts:
            continue
        has_count = len(parts) > 1 or slurm_count("".join(parts)) is not None
        count = slurm_count(parts.pop()) if has_count else 1
        if len(parts) > 1 or count is None:
            line.stop(f"Gres={entry} is not {name}:COUNT or {name}:TYPE:COUNT.")
        found.append(Gres(name.lower(), "".join(parts), count))
    return found


class GresConf:
    """The GPU types that gres.conf gives to nodes whose GPUs have none in slurm.conf."""

    def __init__(self, conf: SlurmConf) -> None:
        self._conf = conf

    @cached_property
    def _gpus(self) -> dict[str, list[Gres]]:
        """By node. Lines that name no node are under the empty name."""
        found = defaultdict(list)
        file = self._conf.beside("gres.conf")
        for line in SlurmConf(file).lines if file else ():
            if line.values.get("name", "").lower() == "gpu":
                gpus = Gres("gpu", line.values.get("type", ""), _devices(line))
                for node in line.hosts("nodename") or [""]:
                    found[node].append(gpus)
        return found

    def types_of(self, node: str, gpus: int) -> dict[str, int]:
        """Count the types of the first `gpus` listed. If too few are, they all stay untyped."""
        counts: Counter[str] = Counter()
        for listed in self._gpus.get(node) or self._gpus.get("", []):
            counts[listed.type] += min(listed.amount, gpus - counts.total())
        return dict(+counts) if counts.total() == gpus else {"": gpus}


def _devices(line: Line) -> int:
    """Count the GPUs of a line of gres.conf."""
    if "count" not in line.values:
        return len(line.hosts("file" if "file" in line.values else "files")) or 1
    if (count := slurm_count(line.values["count"])) is None:
        line.stop(f"Count={line.values['count']} is not a number.")
    return count
