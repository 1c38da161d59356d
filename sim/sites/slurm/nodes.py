"""Reads the nodes of a site from slurm.conf and topology.conf, as `cluster.node_groups`."""

import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, some_of
from sim.sites.slurm.conf import Line, SlurmConf

_NODE_LINE = re.compile(r"^\s*(nodename|clustername|slurmctldhost)\s*=|^include\s", re.I | re.M)
_SOCKETS = re.compile(r"\([^)]*\)")


def is_slurm_conf(text: str) -> bool:
    return bool(_NODE_LINE.search(text))


def node_groups(path: Path, topology: Path | None) -> list[dict[str, Any]]:
    """Group consecutive nodes that are alike. `topology` defaults to topology.conf beside it."""
    conf = SlurmConf(path)
    lines = _node_lines(conf)
    gpus = {name: _gpus(line) for name, line in lines.items()}
    if not any(count for _, count in gpus.values()):
        raise InputError(f"{path} has no node with GPUs. A NodeName line needs Gres=gpu:COUNT.")
    partitions = _partitions(conf, lines)
    if topology is None and path.with_name("topology.conf").is_file():
        topology = path.with_name("topology.conf")
    racks = _racks(topology, lines) if topology else {}

    def traits(name: str) -> dict[str, Any]:
        found = {"type": gpus[name][0], "rack": racks.get(name), "partitions": partitions[name]}
        return {"gpus_per_node": gpus[name][1]} | {key: found[key] for key in found if found[key]}

    return [{"names": ",".join(names), **shared} for shared, names in groupby(lines, traits)]


def _node_lines(conf: SlurmConf) -> dict[str, Line]:
    lines: dict[str, Line] = {}
    for line in conf.entries("nodename"):
        for name in line.hosts("nodename"):
            if name in lines:
                line.stop(f"node {name} is already defined at {lines[name].where}.")
            lines[name] = line
        if len(lines) > MAX_NODES:
            line.stop(f"there are more than {MAX_NODES:,} nodes.")
    return lines


def _gpus(line: Line) -> tuple[str, int]:
    """Parse the GPUs of `Gres=gpu:a100:8(S:0-1),shard:64`. Mixed types give a type like `a+b`."""
    counts: Counter[str] = Counter()
    for entry in _SOCKETS.sub("", line.values.get("gres", "")).split(","):
        name, *parts = entry.strip().split(":")
        if name.lower() == "gpu" and "no_consume" not in parts:
            count = parts.pop() if len(parts) > 1 or "".join(parts).isdecimal() else "1"
            if len(parts) > 1 or not re.fullmatch(r"[0-9]{1,7}", count):
                line.stop(f"Gres={entry} is not gpu:COUNT or gpu:TYPE:COUNT.")
            counts["".join(parts)] += int(count)
    return "+".join(name for name in counts if name), counts.total()


def _partitions(conf: SlurmConf, nodes: dict[str, Line]) -> dict[str, list[str]]:
    sets = {"ALL": list(nodes)}
    for line in conf.entries("nodeset"):
        feature = line.values.get("feature")
        sets[line.values["nodeset"]] = line.hosts("nodes") + [
            name for name, own in nodes.items() if feature in _features(own)
        ]
    found: dict[str, list[str]] = defaultdict(list)
    for line in conf.entries("partitionname"):
        listed = ("ALL" if name.upper() == "ALL" else name for name in line.hosts("nodes"))
        members = dict.fromkeys(node for name in listed for node in sets.get(name, [name]))
        if unknown := [name for name in members if name not in nodes]:
            line.stop(f"no NodeName line defines {some_of(unknown)}.")
        for name in members:
            found[name].append(line.values["partitionname"])
    return found


def _features(line: Line) -> list[str]:
    return line.values.get("features", line.values.get("feature", "")).split(",")


def _racks(path: Path, nodes: dict[str, Line]) -> dict[str, str]:
    """Return each node's rack: the first leaf switch or block that lists it."""
    racks: dict[str, str] = {}
    for line in SlurmConf(path).lines:
        if line.kind in ("switchname", "blockname"):
            for name in line.hosts("nodes"):
                racks.setdefault(name, line.values[line.kind])
    if racks.keys().isdisjoint(nodes):
        raise InputError(f"{path} has no SwitchName or BlockName line with this cluster's Nodes.")
    return racks
