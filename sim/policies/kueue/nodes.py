"""Ties flavors to the cluster's nodes, where GPU types or features say which those are."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from sim.model.cluster import Cluster
from sim.model.cohorts import Layout
from sim.model.errors import some_of
from sim.model.units import counted


class FlavorNodes:
    """`labels` has the nodeLabels of each flavor that has a ResourceFlavor."""

    def __init__(
        self, layout: Layout, labels: Mapping[str, Mapping[str, str]], cluster: Cluster
    ) -> None:
        self._layout = layout
        self._labels = labels
        self._cluster = cluster
        self._types: dict[str, set[int]] = defaultdict(set)
        self._features: dict[str, set[int]] = defaultdict(set)
        for number, node in enumerate(cluster.listed):
            for gpu_type, _ in node.type_counts:
                self._types[gpu_type].add(number)
            for feature in node.features:
                self._features[feature.lower()].add(number)
        self._flavors = dict.fromkeys(quota.flavor for quota in layout.quotas)
        self._matches = {flavor: found for flavor in self._flavors if (found := self._find(flavor))}
        self.tied = {
            flavor: set.intersection(*found.values()) for flavor, found in self._matches.items()
        }
        """The node numbers of each flavor that is more than a quota."""

    def open_to(self, gpu_types: str, flavors: Collection[str]) -> set[str]:
        """Those of a group's flavors that a job may use which needs one of these GPU types.

        A tied flavor is left to its nodes. Another is closed if it has a different value for the
        label that gives the type; or, where no label does, if a different flavor is named for it.
        """
        wanted = gpu_types.split(",")
        labels = [label for own in self._labels.values() for label in own.items()]
        values = {name for one in wanted for name in _alike(one, [value for _, value in labels])}
        keys = {key for key, value in labels if value in values}
        named = {name for one in wanted for name in _alike(one, flavors)}

        def is_open(flavor: str) -> bool:
            if keys and flavor in self._labels:
                return all(
                    self._labels[flavor][key] in values for key in keys & set(self._labels[flavor])
                )
            return flavor in named or not named

        return {flavor for flavor in flavors if flavor in self.tied or is_open(flavor)}

    def assumptions(self) -> Iterator[str]:
        for flavor, nodes in self.tied.items():
            gpus = sum(self._cluster.node_gpus[node] for node in nodes)
            quota = sum(q.nominal for q in self._layout.quotas if q.flavor == flavor and q.is_gpu)
            yield (
                f"Flavor {flavor} runs on the {counted(len(nodes), 'node')} whose GPU type or "
                f"features match {' and '.join(self._matches[flavor])}: {counted(gpus, 'GPU')}, "
                f"for nominal quotas of {quota:,.0f}."
            )
        if loose := [flavor for flavor in self._flavors if flavor not in self.tied]:
            yield (
                "These flavors match no node's GPU type or features, so each is only a quota, and "
                f"its jobs run on any node: {some_of(loose, 20)}."
            )

    def _find(self, flavor: str) -> dict[str, set[int]]:
        """The nodes of each of its labels that the cluster knows; or else those of its name."""
        found = {
            f"{key}={value}": self._features.get(f"{key}={value}".lower()) or self._named(value)
            for key, value in self._labels.get(flavor, {}).items()
        }
        if not any(found.values()):
            found = {"its name": self._named(flavor)}
        return {what: nodes for what, nodes in found.items() if nodes}

    def _named(self, name: str) -> set[int]:
        typed = (self._types[gpu_type] for gpu_type in _alike(name, self._types))
        return self._features.get(name.lower()) or set().union(*typed)


def _alike(name: str, known: Collection[str]) -> list[str]:
    """The known names that mean this one: `a100` and `NVIDIA-A100-80GB` do, but not `a10`.

    Precedence: the same words, the most of its words and no other, and all its words and more.
    """
    if not (words := _words(name)):
        return []
    within = {other: len(own) for other in known if (own := _words(other)) and own <= words}
    if within:
        return [other for other, count in within.items() if count == max(within.values())]
    return [other for other in known if words < _words(other)]


def _words(name: str) -> set[str]:
    """The words of a name, less those that every GPU has. A bare number names no type."""
    words = set(re.findall(r"[^\W_]+", name.lower())) - {"gpu", "nvidia", "tesla", "amd"}
    return set() if all(map(str.isdigit, words)) else words
