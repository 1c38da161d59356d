"""Resolves the node names of slurm.conf, and the lists of them in partitions and node sets."""

from sim.model.cluster import MAX_NODES
from sim.model.errors import some_of
from sim.sites.slurm.conf import Line, SlurmConf


class NodeLists:
    """`lines` has the NodeName line of every node, in service or not, in the order of the file."""

    def __init__(self, conf: SlurmConf) -> None:
        self.lines: dict[str, Line] = {}
        for line in conf.entries("nodename"):
            for name in line.hosts("nodename"):
                if name in self.lines:
                    line.stop(f"node {name} is already defined at {self.lines[name].where}.")
                self.lines[name] = line
            if len(self.lines) > MAX_NODES:
                line.stop(f"there are more than {MAX_NODES:,} nodes.")
        self._sets = {"ALL": list(self.lines)}
        for line in conf.entries("nodeset"):
            feature = line.values.get("feature")
            self._sets[line.values["nodeset"]] = line.hosts("nodes") + [
                name for name, own in self.lines.items() if feature in features_of(own)
            ]

    def members(self, line: Line, key: str = "nodes") -> list[str]:
        """Return the nodes that a line lists under `key`, each once."""
        listed = ("ALL" if name.upper() == "ALL" else name for name in line.hosts(key))
        members = dict.fromkeys(node for name in listed for node in self._sets.get(name, [name]))
        if unknown := [name for name in members if name not in self.lines]:
            line.stop(f"no NodeName line defines {some_of(unknown)}.")
        return list(members)


def features_of(line: Line) -> frozenset[str]:
    listed = line.values.get("features", line.values.get("feature", "")).split(",")
    return frozenset(filter(None, map(str.strip, listed)))
