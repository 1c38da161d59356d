"""Lists every setting of slurm.conf, and of the files beside it, that can bear on jobs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from sim.io.yaml_file import YamlFile
from sim.model import keys
from sim.sites.settings import Reader, Setting, normal
from sim.sites.slurm import gres
from sim.sites.slurm.conf import ENTRIES, Line, SlurmConf, options_in
from sim.sites.slurm.inventory import Section, inventory, unmodelled_gres
from sim.sites.slurm.node_lists import NodeLists
from sim.sites.slurm.nodes import memory_is_consumable, read_nodes
from sim.sites.slurm.topology import topology_file

_REPEATABLE = ("epilog", "epilogslurmctld")
"""Every line of these counts. Of other settings, the last does."""
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")

_OfNodes = Iterator[tuple[Setting, Iterable[str]]]
"""Settings, each with the nodes that have it."""


def conf_settings(path: Path, topology: Path | None = None) -> list[Setting]:
    """`topology` is a file to read in place of the one beside slurm.conf."""
    conf = SlurmConf(path)
    lists = NodeLists(conf, topology)
    with_gpus = {name for name, line in lists.lines.items() if _has_gpus(line)} or set(lists.lines)
    of_nodes = [
        *_of_node_lines(conf),
        *_of_gres_conf(conf, with_gpus),
        *_where_nodes_differ(lists, with_gpus),
        *_of_hardware(conf, lists),
    ]
    return [
        *_of_the_cluster(conf),
        *_of_partitions(conf, lists, with_gpus),
        *_by_hosts(of_nodes, with_gpus),
        *_of_topology(topology or topology_file(conf), lists),
    ]


def _has_gpus(line: Line) -> bool:
    return any(one.name == "gpu" for one in gres.consumable(line))


def _of_line(section: Section, line: Line) -> Iterator[Setting]:
    for key, value in line.values.items():
        if value and key != line.kind:
            yield from section.settings(line.titles[key], value, key)


def _unread(settings: Iterable[Setting]) -> Iterator[Setting]:
    return (setting for setting in settings if setting.reader is Reader.NONE)


def _of_the_cluster(conf: SlurmConf) -> Iterator[Setting]:
    for line in conf.lines:
        if line.kind not in ENTRIES:
            for key, value in line.values.items():
                if value and (conf.settings[key] is line or key in _REPEATABLE):
                    yield from inventory()["cluster"].settings(line.titles[key], value)
        elif line.kind not in ("nodename", "partitionname"):
            owner = (line.kind, normal(line.values[line.kind]))
            found = _of_line(inventory().get(line.kind, Section({})), line)
            yield from (setting._replace(owner=owner) for setting in _unread(found))
    if delay := options_in(conf.get("authinfo")).get("cred_expire"):  # the rest may be secret
        yield Setting("AuthInfo.cred_expire", delay, Reader.FAIR_TREE)
    if not memory_is_consumable(conf):
        yield Setting("SelectTypeParameters.memory", "not consumable", Reader.CLUSTER)


def _of_partitions(conf: SlurmConf, lists: NodeLists, with_gpus: set[str]) -> Iterator[Setting]:
    section, cluster = inventory()["partitionname"], inventory()["cluster"]
    for line in conf.entries("partitionname"):
        owner = ("partition", line.values["partitionname"])
        if members := with_gpus.intersection(lists.members(line)):
            yield Setting("Nodes", _hosts(members), Reader.CLUSTER, owner)
        for key, value in line.values.items():
            inherited = conf.get(key)  # which scontrol repeats
            if key in ("partitionname", "nodes") or normal(value) in ("", normal(inherited)):
                continue
            found = list(section.settings(line.titles[key], value, key))
            if not found and inherited and any(cluster.settings(key, inherited)):
                found = [Setting(line.titles[key], normal(value))]  # it undoes the cluster's
            if key in ("maxnodes", "maxtime") and not value.strip("0:-"):
                found = [Setting(line.titles[key], "0")]  # which a replay takes for no limit
            yield from (setting._replace(owner=owner) for setting in found)


def _of_node_lines(conf: SlurmConf) -> _OfNodes:
    for line in conf.entries("nodename"):
        found = list(_unread(_of_line(inventory()["nodename"], line)))
        if any(unmodelled_gres(line)):
            others = (one for one in gres.consumable(line) if one.name != "gpu")
            found += [
                Setting(f"Gres.{one.name}", f"{one.type.lower()}:{one.amount}".lstrip(":"))
                for one in others
            ]
        yield from ((setting, line.hosts("nodename")) for setting in found)


def _of_gres_conf(conf: SlurmConf, with_gpus: set[str]) -> _OfNodes:
    section, file = inventory()["gres.conf"], conf.beside("gres.conf")
    nodes = read_nodes(conf)
    for line in SlurmConf(file).lines if file else ():
        for key, value in line.values.items():
            for setting in _unread(section.settings(line.titles[key], value) if value else ()):
                yield setting._replace(file="gres.conf"), line.hosts("nodename") or with_gpus
        # A replay goes by slurm.conf's type, whereas Slurm drains a node on which the two disagree.
        kind, named = line.values.get("type", "").lower(), line.hosts("nodename") or with_gpus
        if kind and line.values.get("name", "").lower() == "gpu":
            known = ((name, nodes[name].gpu_types) for name in named if name in nodes)
            others = [name for name, types in known if kind not in map(str.lower, types)]
            yield Setting("Type", kind, file="gres.conf"), others


def _where_nodes_differ(lists: NodeLists, with_gpus: set[str]) -> _OfNodes:
    for title, default in inventory()["nodename"].differing.items():
        values = {
            name: normal(lists.lines[name].values.get(title.lower()) or default)
            for name in with_gpus
        }
        if len(set(values.values())) > 1:
            yield from ((Setting(title, value), [name]) for name, value in values.items())


def _of_hardware(conf: SlurmConf, lists: NodeLists) -> _OfNodes:
    """Yield what a cluster is made from, for the nodes in service."""
    for name, node in read_nodes(conf).items():
        types = (f"{kind or 'gpu'}:{count}" for kind, count in node.gpu_types.items())
        stated = {
            "Gres": ",".join([*types, *[f"shard:{node.shards}"] * bool(node.shards)]),
            "CPUs": node.cpus,
            "RealMemory": node.memory_mb,
            "Features": ",".join(node.features),
            "Topology": lists.rack_of(name, []),
        }
        for title, value in stated.items():
            if value:
                yield Setting(title, normal(str(value)), Reader.CLUSTER), [name]


def _by_hosts(found: Iterable[tuple[Setting, Iterable[str]]], nodes: set[str]) -> Iterator[Setting]:
    """Yield a setting for each value, however the nodes are divided among lines."""
    spelled: dict[str, str] = {}
    having: dict[Setting, set[str]] = defaultdict(set)
    for setting, names in found:
        name = spelled.setdefault(setting.name.lower(), setting.name)
        having[setting._replace(name=name)].update(nodes.intersection(names))
    for setting, own in having.items():
        if own:  # a value that all nodes have stays the same when one like them is added
            has_all = own == nodes and setting.reader is Reader.NONE
            yield setting._replace(
                value=setting.value if has_all else f"{setting.value} on {_hosts(own)}",
                owner=("nodes", ""),
            )


def _hosts(names: Iterable[str]) -> str:
    """Write a host list, such as `gpu[01-16],old1`."""
    parts = sorted(
        (found[1], len(found[2]), int(found[2]))
        if (found := _NUMBERED.fullmatch(name))
        else (name, 0, 0)
        for name in names
    )
    ranges = []
    for (stem, width, _), run in groupby(enumerate(parts), lambda p: (*p[1][:2], p[1][2] - p[0])):
        first, *rest = (f"{number:0{width}}" * bool(width) for _, (_, _, number) in run)
        ranges.append(f"{stem}[{first}-{rest[-1]}]" if rest else stem + first)
    return ",".join(ranges)


def _of_topology(file: Path | None, lists: NodeLists) -> Iterator[Setting]:
    """A replay knows each node's rack, but not what lies above the racks."""
    for name, topology in lists.topologies.items():
        for switch, children in topology.children.items():
            if children:
                yield Setting("Switches", _hosts(set(children)), owner=("switch", switch))
        if file and keys.is_yaml(file) and topology.kind != "flat":
            yield Setting("topology", topology.kind, owner=("topology", name))
    if file and keys.is_yaml(file):
        yaml = YamlFile(file)
        entries = yaml.value(yaml.root) if yaml.documents else []
        for entry in keys.listed(entries):
            owner = ("topology", str(entry["topology"]))
            for key, value in _leaves("", entry):
                found = _unread(inventory()["topology.yaml"].settings(key, value))
                yield from (setting._replace(owner=owner) for setting in found)
    elif file:
        for line in SlurmConf(file).lines:
            for key, value in line.values.items():
                found = _unread(inventory()["topology.conf"].settings(line.titles[key], value))
                yield from (setting._replace(file="topology.conf") for setting in found)


def _leaves(key: str, value: object) -> Iterator[tuple[str, str]]:
    """Yield each key at any depth, with all that is under it as text."""
    if key:
        yield key, _flat(value)
    for item in keys.listed(value):
        if isinstance(item, Mapping):
            for name, own in item.items():
                yield from _leaves(name, own)


def _flat(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{key}=({_flat(value[key])})" for key in sorted(value))
    return ",".join(map(_flat, value)) if isinstance(value, list) else str(value)
