"""Reads which switch or block each node is under, from topology.yaml or topology.conf."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import yaml

from sim.io.yaml_file import YamlFile, is_null
from sim.model import keys
from sim.model.hosts import expand_hosts
from sim.sites.slurm.conf import SlurmConf

UNITS = {"tree": "switch", "block": "block", "ring": "ring", "torus3d": "torus"}
"""For each kind of topology, what its groups of nodes are called."""

_LISTS = {"tree": "switches", "block": "blocks", "ring": "rings", "torus3d": "toruses"}


@dataclass
class Topology:
    name: str
    kind: str = "flat"
    nodes: dict[str, list[str]] = field(default_factory=dict)
    """By switch, block, ring or torus, the nodes directly under it."""
    children: dict[str, list[str]] = field(default_factory=dict)
    """By switch, the switches below it."""
    unit_of: dict[str, str] = field(default_factory=dict)
    """By node, the first unit that lists it."""
    stated: dict[str, str] = field(default_factory=dict)
    """Every key that topology.yaml has for it, at any depth, with its value if that is single."""

    def add(self, unit: str, nodes: list[str], children: list[str]) -> None:
        self.nodes.setdefault(unit, []).extend(nodes)
        self.children.setdefault(unit, []).extend(children)
        for node in nodes:
            self.unit_of.setdefault(node, unit)

    def move(self, node: str, path: list[str]) -> None:
        """Put a node where its own `Topology` says: under switches, or at a place in a unit."""
        units = path[:1] if self.kind in ("ring", "torus3d") else path
        if node in self.unit_of:
            self.nodes[self.unit_of.pop(node)].remove(node)
        for above, below in pairwise(units):
            self.add(above, [], [below])
        self.add(units[-1], [node], [])

    def below(self, unit: str) -> list[str]:
        """List the nodes of a unit, with those of all the switches below it."""
        units = [unit]
        for above in units:
            units += [
                name for name in dict.fromkeys(self.children.get(above, [])) if name not in units
            ]
        return [node for name in units for node in self.nodes.get(name, [])]


def topology_file(conf: SlurmConf) -> Path | None:
    """Find the file beside slurm.conf. Slurm ignores topology.conf if topology.yaml exists."""
    return conf.beside("topology.yaml") or conf.beside("topology.conf")


def read_topologies(path: Path) -> dict[str, Topology]:
    """Return the topologies by name, the cluster's default first."""
    if not keys.is_yaml(path):
        return {"default": _from_conf(SlurmConf(path))}
    file = YamlFile(path)
    entries = _entries(file, file.root, "the file") if file.documents else []
    found = [_from_yaml(file, entry) for entry in entries]
    found.sort(key=lambda one: one.stated.get("cluster_default", "").lower() not in ("true", "yes"))
    return {topology.name: topology for topology in found}


def _from_conf(file: SlurmConf) -> Topology:
    topology = Topology("default")
    kinds = {f"{unit}name": kind for kind, unit in UNITS.items()}
    for line in file.lines:
        if line.kind in kinds:
            topology.kind = kinds[line.kind]
            topology.add(line.values[line.kind], line.hosts("nodes"), line.hosts("switches"))
    return topology


def _from_yaml(file: YamlFile, entry: yaml.Node) -> Topology:
    fields = file.mapping(entry, "a topology")
    if "topology" not in fields:
        file.stop(entry, "a topology needs a name, as in `- topology: main`.")
    kind = next((kind for kind in UNITS if kind in fields), "flat")
    topology = Topology(file.text(fields["topology"], "topology"), kind)
    topology.stated = dict(_keys_in(file.value(entry)))
    if kind == "flat":
        return topology
    name = "name" if kind == "torus3d" else UNITS[kind]
    listed = file.fields(fields[kind], kind, None).get(_LISTS[kind])
    for item in _entries(file, listed, _LISTS[kind]):
        unit = file.mapping(item, f"a {UNITS[kind]}")
        if name not in unit:
            file.stop(item, f"this {UNITS[kind]} needs a name, under `{name}`.")
        regions = (
            file.mapping(one, "a region") for one in _entries(file, unit.get("regions"), "regions")
        )
        nodes = [node for part in (unit, *regions) for node in _hosts(file, part.get("nodes"))]
        topology.add(file.text(unit[name], name), nodes, _hosts(file, unit.get("children")))
    return topology


def _entries(file: YamlFile, node: yaml.Node | None, what: str) -> list[yaml.Node]:
    if node is None or is_null(node):
        return []
    if not isinstance(node, yaml.SequenceNode):
        file.stop(node, f"{what} must be a list, with a `-` before each entry.")
    return list(node.value)


def _hosts(file: YamlFile, node: yaml.Node | None) -> list[str]:
    if node is None or is_null(node):
        return []
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return expand_hosts(",".join(file.text(item, "a node") for item in items), file.where(node))


def _keys_in(value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key, "" if isinstance(item, dict | list) else str(item)
            yield from _keys_in(item)
    elif isinstance(value, list):
        for item in value:
            yield from _keys_in(item)
