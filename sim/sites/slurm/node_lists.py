"""Resolves the names in slurm.conf's lists of nodes: nodes, node sets and hostlist functions."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, some_of
from sim.sites.slurm.conf import Line, SlurmConf
from sim.sites.slurm.topology import UNITS, Topology, read_topologies, topology_file

_FUNCTION = re.compile(r"(\w+?)(with)?\{(.*)\}")


class NodeLists:
    """`lines` has the NodeName line of every node, in service or not, in the order of the file."""

    def __init__(self, conf: SlurmConf, topology: Path | None = None) -> None:
        self._conf, self._topology_file = conf, topology
        self.lines: dict[str, Line] = {}
        self._sets: dict[str, list[str]] = {}
        for line in conf.entries("nodename"):
            self._define(line)
        for line in conf.entries("nodeset"):
            having = self._by_feature.get(line.values.get("feature", ""), [])
            self._sets[line.values["nodeset"]] = self._named(line, "nodes") + having

    def members(self, line: Line) -> list[str]:
        """List the nodes of a partition. In the output of scontrol, some may have no line."""
        members = self._named(line, "nodes")
        unknown = [name for name in members if name not in self.lines]
        if unknown and not self._conf.is_from_scontrol:
            line.stop(f"no NodeName line defines {some_of(unknown)}.")
        return members

    def down(self) -> dict[str, str]:
        """Return the state of each node on a DownNodes line."""
        lines = self._conf.entries("downnodes")
        return {
            name: line.values.get("state", "DOWN")
            for line in lines
            for name in self._named(line, "downnodes")
        }

    @cached_property
    def topologies(self) -> dict[str, Topology]:
        """By name, the default first. A node's own `Topology` wins over the file."""
        path = self._topology_file or topology_file(self._conf)
        found = read_topologies(path) if path else {}
        listed = {node for topology in found.values() for node in topology.unit_of}
        is_flat = any("flat" in topology.stated for topology in found.values())
        if listed.isdisjoint(self.lines) and (listed or (self._topology_file and not is_flat)):
            raise InputError(f"{path} has no switch or block with any of this cluster's nodes.")
        for node, line in self.lines.items():
            for place in line.values.get("topology", "").split(","):
                name, *units = place.split(":")
                if units:
                    found.setdefault(name, Topology(name, "tree")).move(node, units)
        return found

    def rack_of(self, node: str, partitions: Iterable[Line]) -> str | None:
        """Name a node's leaf switch or block, in its partitions' topology or else the default."""
        default = next(iter(self.topologies), "")
        for name in (*(line.values.get("topology", "") for line in partitions), default):
            if name in self.topologies and (unit := self.topologies[name].unit_of.get(node)):
                return unit if name == default else f"{name}:{unit}"
        return None

    def _define(self, line: Line) -> None:
        names = line.hosts("nodename")
        for name in names:
            if name in self.lines:
                line.stop(f"node {name} is already defined at {self.lines[name].where}.")
            self.lines[name] = line
        if len(self.lines) > MAX_NODES:
            line.stop(f"there are more than {MAX_NODES:,} nodes.")
        for host, name in zip(line.hosts("nodehostname"), names, strict=False):
            self._sets.setdefault(host, [name])  # Slurm also finds a node by its host's name

    def _named(self, line: Line, key: str) -> list[str]:
        nodes = (node for name in line.hosts(key) for node in self._resolve(name, line))
        return list(dict.fromkeys(nodes))

    def _resolve(self, name: str, line: Line) -> list[str]:
        if name in self.lines:
            return [name]
        if name in self._sets:
            return self._sets[name]
        if name.upper() == "ALL":
            return list(self.lines)
        function = _FUNCTION.fullmatch(name)
        if function is None:
            return [name]
        if function[1] == "feature" and not function[2]:
            return self._by_feature.get(function[3], [])
        if function[1] not in UNITS.values():
            line.stop(f"{name} is not a hostlist function like feature{{NAME}} or block{{NAME}}.")
        for topology in self.topologies.values():
            unit = topology.unit_of.get(function[3]) if function[2] else function[3]
            if UNITS.get(topology.kind) == function[1] and unit in topology.nodes:
                return [node for node in topology.below(unit) if node in self.lines]
        raise InputError(
            f"{line.where}: {name} needs a topology.conf or topology.yaml in "
            f"{self._conf.path.parent} that has this {function[1]}."
        )

    @cached_property
    def _by_feature(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, line in self.lines.items():
            for feature in features_of(line):
                found.setdefault(feature, []).append(name)
        return found


def features_of(line: Line) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, line.values.get("features", "").split(","))))
