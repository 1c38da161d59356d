"""Finds the settings in a site's files that a replay does not follow, by inventory.yaml."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sim.io.yaml_file import read_yaml
from sim.model.errors import some_of
from sim.sites.settings import Reader, Setting, digest, normal
from sim.sites.slurm import gres
from sim.sites.slurm.conf import ENTRIES, Line, SlurmConf
from sim.sites.slurm.node_lists import NodeLists
from sim.sites.slurm.nodes import SiteNode, read_nodes
from sim.sites.slurm.topology import topology_file

_SYNONYMS = {"false": "no", "0": "no", "down": "no", "infinite": "unlimited", "-1": "unlimited"}
_NAMES_SHOWN = 4


class Unmodelled(NamedTuple):
    """A setting, with the partitions or the nodes that have it. With neither, it bears on all."""

    setting: str
    partitions: frozenset[str] = frozenset()
    nodes: frozenset[str] = frozenset()


class Section:
    """The inventory of one kind of line, or of the options of one setting. Keys are lower case."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.differing: dict[str, str] = data.get("where_they_differ", {})
        """With their defaults, and spelled as in the inventory."""
        self._readers = {
            name: reader
            for heading, reader in (("modelled", Reader.RULES), ("fair_tree", Reader.FAIR_TREE))
            for name in data.get(heading, "").lower().split()
        }
        self._irrelevant = set(
            " ".join([data.get("irrelevant", ""), *self.differing]).lower().split()
        )
        self._harmless, self._at_submission = (
            {name.lower(): values.split() for name, values in data.get(heading, {}).items()}
            for heading in ("not_modelled", "at_submission")
        )
        self._quiet = {*self._readers, *self._irrelevant, *self._at_submission}
        self._options = {
            name.lower(): Section(own) for name, own in data.get("options", {}).items()
        }

    def check(self, title: str, value: str, key: str = "") -> Iterator[str]:
        """Yield what is not modelled of a setting. `key` is its name today, if `title` is older.

        An unknown setting may hold a password, so its value is not shown.
        """
        key = key or title.lower()
        if key in self._options:
            for name, own in _options(value):
                yield from (f"{title}={found}" for found in self._options[key].check(name, own))
        elif key in self._harmless:
            if not _is_one_of(value, self._harmless[key]):
                yield f"{title}={value}" if value else title
        elif key not in self._quiet:
            yield f"{title} (unknown)"

    def check_line(self, line: Line, reported: Mapping[str, str] | None = None) -> Iterator[str]:
        """Check each value, except empty ones and those that repeat a `reported` one."""
        for key, value in line.values.items():
            if value and value.lower() != (reported or {}).get(key):
                yield from self.check(line.titles[key], value, key)

    def settings(self, title: str, value: str, key: str = "") -> Iterator[Setting]:
        """Yield a setting, or each of its options, unless it is irrelevant or harmless."""
        key = key or title.lower()
        if key in self._options:
            for name, own in _options(value):
                for found in self._options[key].settings(name.lower(), own):
                    if "/" in name:  # the choice of a plug-in
                        yield found._replace(name=title, value=found.name)
                    else:
                        yield found._replace(name=f"{title}.{found.name}")
        elif key in self._readers:
            yield Setting(title, normal(value) or "set", self._readers[key])
        elif (harmless := self._harmless.get(key, self._at_submission.get(key))) is not None:
            if not _is_one_of(value, harmless):
                yield Setting(title, normal(value) or "set")
        elif key not in self._irrelevant:
            yield Setting(title, digest(normal(value)))


def _options(value: str) -> Iterator[tuple[str, str]]:
    pairs = (option.partition("=") for option in value.split(",") if option.strip())
    return ((name.strip(), own.strip()) for name, _, own in pairs)


def _is_one_of(value: str, values: list[str]) -> bool:
    return not {value.lower(), _SYNONYMS.get(value.lower())}.isdisjoint(values)


@cache
def inventory() -> dict[str, Section]:
    data = read_yaml(Path(__file__).with_name("inventory.yaml"))
    return {name.lower(): Section(section) for name, section in data.items()}


def unmodelled(conf: SlurmConf) -> list[Unmodelled]:
    """List what bears on the schedule and is not modelled, and whatever is unknown."""
    lists, nodes = NodeLists(conf), read_nodes(conf)
    found = [
        *_of_the_cluster(conf),
        *_of_partitions(conf),
        *_of_nodes(conf, nodes),
        *_where_nodes_differ(lists, nodes),
        *_of_topologies(conf, lists),
    ]
    return list(dict.fromkeys(found))


def _of_the_cluster(conf: SlurmConf) -> Iterator[Unmodelled]:
    for key, line in conf.settings.items():
        if value := line.values[key]:
            yield from map(Unmodelled, inventory()["cluster"].check(line.titles[key], value))
    for line in conf.lines:
        if line.kind in ENTRIES and line.kind not in ("nodename", "partitionname"):
            # The lines of topology.conf are unknown in slurm.conf.
            section = inventory().get(line.kind, Section({}))
            title = line.titles[line.kind]
            yield from (Unmodelled(f"{one} on a {title} line") for one in section.check_line(line))


def _of_partitions(conf: SlurmConf) -> Iterator[Unmodelled]:
    inherited = {key: conf.get(key).lower() for key in conf.settings}  # scontrol repeats them
    having = defaultdict(list)
    for line in conf.entries("partitionname"):
        for setting in inventory()["partitionname"].check_line(line, inherited):
            having[setting].append(line.values["partitionname"])
    for setting, names in having.items():
        yield Unmodelled(f"{setting} of {_listed('partition', names)}", frozenset(names))


def _of_nodes(conf: SlurmConf, nodes: Mapping[str, SiteNode]) -> Iterator[Unmodelled]:
    """Check the NodeName lines and gres.conf, for the nodes in service."""
    having: dict[str, dict[str, None]] = defaultdict(dict)

    def add(settings: Iterator[str], names: list[str]) -> None:
        if in_service := dict.fromkeys(name for name in names if name in nodes):
            for setting in settings:
                having[setting] |= in_service

    for line in conf.entries("nodename"):
        add(inventory()["nodename"].check_line(line), line.hosts("nodename"))
        add(unmodelled_gres(line), line.hosts("nodename"))
    if file := conf.beside("gres.conf"):
        with_gpus = [name for name, node in nodes.items() if node.gpus]
        for line in SlurmConf(file).lines:
            # Each GPU has other Cores, and one mention is enough.
            found = inventory()["gres.conf"].check_line(line)
            names = (one if one.lower().startswith("flags") else one.split("=")[0] for one in found)
            add((f"{name} in gres.conf" for name in names), line.hosts("nodename") or with_gpus)
    for setting, own in having.items():
        yield Unmodelled(f"{setting} of {_listed('node', list(own))}", nodes=frozenset(own))


def unmodelled_gres(line: Line) -> Iterator[str]:
    """Yield the resources that are not GPUs, and shares that the GPUs cannot have equally."""
    resources = gres.consumable(line)
    gpus = sum(one.amount for one in resources if one.name == "gpu")
    shares = sum(one.amount for one in resources if one.name in gres.SHARED)
    for one in resources:
        if one.name in gres.SHARED and (not gpus or shares % gpus):
            yield f"Gres={one.name} in unequal parts"
        elif one.name not in ("gpu", *gres.SHARED):
            yield f"Gres={one.name}"


def _where_nodes_differ(lists: NodeLists, nodes: Mapping[str, SiteNode]) -> Iterator[Unmodelled]:
    """Check what only makes Slurm prefer or pass over some of a partition's GPU nodes."""
    for title, default in inventory()["nodename"].differing.items():
        values = defaultdict(set)
        for name, node in nodes.items():
            for partition in (node.partitions or ("",)) if node.gpus else ():
                values[partition].add(lists.lines[name].values.get(title.lower()) or default)
        if names := [partition for partition, own in values.items() if len(own) > 1]:
            where = f" in {_listed('partition', names)}" if all(names) else ""
            yield Unmodelled(f"the nodes' unequal {title}{where}", frozenset(filter(None, names)))


def _of_topologies(conf: SlurmConf, lists: NodeLists) -> Iterator[Unmodelled]:
    """Racks are read from these files, but Slurm's choice of nodes by them is not modelled."""
    file = topology_file(conf)
    if file is None:
        return
    section = inventory()[file.name]
    if file.name == "topology.conf":
        for line in SlurmConf(file).lines:
            yield from (Unmodelled(f"{one} in {file.name}") for one in section.check_line(line))
        return
    for name, topology in lists.topologies.items():
        found = [one for key, value in topology.stated.items() for one in section.check(key, value)]
        if topology.kind != "flat":
            found.insert(0, f"the choice of nodes by {topology.kind}")
        for one in found:
            yield Unmodelled(f"{one} in topology {name}", nodes=frozenset(topology.unit_of))


def _listed(noun: str, names: list[str]) -> str:
    return f"{noun}{'s' * (len(names) > 1)} {some_of(names, _NAMES_SHOWN)}"
