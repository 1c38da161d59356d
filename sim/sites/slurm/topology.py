"""Reads which rack each node is in, from topology.conf."""

from collections.abc import Collection
from pathlib import Path

from sim.model.errors import InputError
from sim.sites.slurm.conf import SlurmConf


def read_racks(conf: SlurmConf, path: Path | None, nodes: Collection[str]) -> dict[str, str]:
    """Return each node's rack: the first leaf switch or block that lists it."""
    path = path or conf.beside("topology.conf")
    if path is None:
        return {}
    racks: dict[str, str] = {}
    for line in SlurmConf(path).lines:
        if line.kind in ("switchname", "blockname"):
            for name in line.hosts("nodes"):
                racks.setdefault(name, line.values[line.kind])
    if racks.keys().isdisjoint(nodes):
        raise InputError(f"{path} has no SwitchName or BlockName line with this cluster's Nodes.")
    return racks
