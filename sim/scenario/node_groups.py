"""`cluster.node_groups`: a cluster whose nodes differ, and which of them each job may use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from sim.io.table import plain
from sim.model import keys
from sim.model.cluster import MAX_GPUS_PER_NODE, MAX_NODES, Cluster, Node
from sim.model.errors import InputError, some_of
from sim.model.units import counted
from sim.network.hardware import Hardware, hardware_from
from sim.scenario.notes import Notes
from sim.sites.slurm.conf import expand_hosts

HOLDS = ("gpu_type", "partition")
_OF_THE_NODE = ("gpu", "gpus_per_node", "intra_link", "nvlink_nodes", "nics_per_node", "nic_gbps")
_KEYS = ("nodes", "names", "type", "rack", "partitions", *_OF_THE_NODE)


@dataclass(frozen=True)
class Listing:
    """The nodes that have GPUs."""

    cluster: Cluster
    hardware: tuple[Hardware, ...]
    """By node."""
    hold_to: tuple[str, ...]
    without_gpus: int


def read_groups(cluster: Mapping[str, Any], usual: Hardware) -> Listing | None:
    hold_to = tuple(
        keys.choice("cluster.hold_to", name, HOLDS)
        for name in _list("cluster.hold_to", cluster["hold_to"])
    )
    groups = _list("cluster.node_groups", cluster["node_groups"])
    if not groups:
        return None
    nodes: list[Node] = []
    hardware: list[Hardware] = []
    racks: dict[object, int] = {}
    kinds: dict[str, Hardware] = {}
    without_gpus = 0
    for number, entry in enumerate(groups):
        key = f"cluster.node_groups.{number}"
        group = {k: v for k, v in keys.section(key, entry, _KEYS).items() if v is not None}
        names = _names(key, group)
        if len(nodes) + without_gpus + len(names) > MAX_NODES:
            raise InputError(f"cluster.node_groups has more than {MAX_NODES:,} nodes.")
        if not keys.integer(
            f"{key}.gpus_per_node", group.get("gpus_per_node", 1), 0, MAX_GPUS_PER_NODE
        ):
            without_gpus += len(names)
            continue
        own = {name: group[name] for name in _OF_THE_NODE if name in group}
        own.setdefault("gpu", catalog_name(str(group.get("type", "")), usual) or usual.gpu)
        if str(own) not in kinds:
            kinds[str(own)] = _hardware(cluster, own, usual, key)
        kind = kinds[str(own)]
        partitions = frozenset(map(str, _list(f"{key}.partitions", group.get("partitions", []))))
        for place, name in enumerate(names):
            rack = group.get("rack")
            if rack is None and kind.nodes_per_rack:
                whole = len(nodes) if cluster["nodes_per_rack"] else place  # else NVLink domains
                rack = (cluster["nodes_per_rack"] or key, whole // kind.nodes_per_rack)
            node = Node(
                gpus=kind.gpus_per_node,
                gpu_type=str(group.get("type", group.get("gpu", ""))),
                rack=racks.setdefault(str(rack), len(racks)),
                name=name,
                partitions=partitions if "partition" in hold_to else frozenset(),
            )
            nodes.append(node)
        hardware += [kind] * len(names)
    _check(nodes, cluster["nodes"])
    listed = Cluster.of(nodes)
    racked = {id(kind): _in_racks(kind, listed) for kind in kinds.values()}
    return Listing(listed, tuple(racked[id(kind)] for kind in hardware), hold_to, without_gpus)


def one_kind(cluster: Mapping[str, Any], listing: Listing, gpu: object) -> dict[str, Any]:
    """The same keys without the list, for a prediction, which is made for equal nodes."""
    nodes = [one for one in listing.hardware if gpu is None or one.gpu == str(gpu).lower()]
    kinds = dict.fromkeys(map(str, nodes or listing.hardware))
    if len(kinds) > 1 or not nodes:
        raise InputError(
            f"A prediction is for one kind of node, and the cluster's have {'; or '.join(kinds)}. "
            "Choose one with gpu=, or describe it with keys in place of the list."
        )
    own = {name: getattr(nodes[0], name) for name in (*_OF_THE_NODE, "nodes_per_rack", "measured")}
    return {**cluster, **own, "nodes": len(nodes), "node_groups": []}


def _list(key: str, value: object) -> Sequence[Any]:
    if isinstance(value, Mapping):
        raise InputError(f"{key} must be a list, with a `-` before each entry.")
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _names(key: str, group: Mapping[str, Any]) -> list[str]:
    listed = ",".join(map(str, _list(f"{key}.names", group.get("names"))))
    names = expand_hosts(listed, f"{key}.names", MAX_NODES)
    if not names and "nodes" not in group:
        raise InputError(f"{key} needs `nodes`, a count, or `names`, like gpu[01-16].")
    count = keys.integer(f"{key}.nodes", group.get("nodes", len(names)), 1, MAX_NODES)
    if names and count != len(names):
        raise InputError(f"{key} has nodes={count}, but {counted(len(names), 'name')}.")
    return names or [""] * count


def _hardware(
    cluster: Mapping[str, Any], own: Mapping[str, Any], usual: Hardware, key: str
) -> Hardware:
    """A calibration holds only for the GPU that it was made on."""
    measured = cluster["measured"] if own["gpu"] == usual.gpu else {}
    return hardware_from({**cluster, **own, "measured": measured}, f"{key}.")


def _in_racks(kind: Hardware, cluster: Cluster) -> Hardware:
    """Room for the largest rack, in whole NVLink domains."""
    domains = -(-(cluster.nodes_per_rack or 0) // kind.nvlink_nodes)
    return replace(kind, nodes_per_rack=domains * kind.nvlink_nodes or None)


def _check(nodes: list[Node], stated: object) -> None:
    if not nodes:
        raise InputError("cluster.node_groups has no node with GPUs.")
    if stated not in (None, len(nodes)):
        raise InputError(
            f"cluster.nodes={stated} cannot resize a cluster that lists its {len(nodes):,} nodes. "
            "Change the list."
        )
    names = Counter(node.name for node in nodes if node.name)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise InputError(f"cluster.node_groups names a node twice: {some_of(repeated)}.")


def catalog_name(gpu_type: str, hardware: Hardware) -> str | None:
    """`NVIDIA_A100-SXM4-80GB` is an a100: the longest name whose words all begin one of its own."""
    words = [plain(word) for word in gpu_type.replace("_", " ").replace("-", " ").split()]
    tails = ["".join(words[first:]) for first in range(len(words))]

    def is_named(name: str) -> bool:
        return all(
            any(
                tail.startswith(part) and not word[len(part) :][:1].isdigit()
                for tail, word in zip(tails, words, strict=True)
            )
            for part in name.split("_")
        )

    return max(filter(is_named, hardware.catalog["gpus"]), key=len, default=None)


def held_types(jobs: pd.DataFrame, listing: Listing | None, notes: Notes) -> pd.Series:
    """Each job's `gpu_type` as the cluster spells it; blank where the job may use any."""
    nodes = listing.cluster.listed if listing else ()
    asked = sorted(jobs.gpu_type.dropna().unique())
    if listing is None or len({node.gpu_type for node in nodes}) == 1:
        if len(asked) > 1:
            notes.warnings.append(
                f"The trace asks for several GPU types ({some_of(asked)}), but the cluster "
                "has one, and every job runs on it."
            )
        return pd.Series("", jobs.index, "string")
    if "gpu_type" not in listing.hold_to:
        notes.assume("cluster.hold_to", "Any job may run on any type of GPU.")
        return pd.Series("", jobs.index, "string")
    gpus = {node.gpu_type: kind for node, kind in zip(nodes, listing.hardware, strict=True)}

    def spelled(name: str) -> str:
        same = [own for own in gpus if plain(name) in map(plain, [own, *own.split("+")])]
        model = catalog_name(name, listing.hardware[0])
        alike = [own for own in gpus if model and catalog_name(own, gpus[own]) == model]
        return ",".join(same or alike) or name

    notes.assume(
        "cluster.hold_to",
        f"Jobs that name a GPU type ({jobs.gpu_type.notna().sum():,}) run only on it. The others "
        "take any, but one job mixes types only if no single type could hold it.",
    )
    names = {name: ",".join(map(spelled, name.replace("|", ",").split(","))) for name in asked}
    return jobs.gpu_type.map(names).astype("string").fillna("")


def note_listing(jobs: pd.DataFrame, listing: Listing, notes: Notes) -> None:
    nodes = listing.cluster.listed
    kinds = Counter((node.gpus, node.gpu_type) for node in nodes)
    parts = (f"{count:,} of {gpus} {name or 'GPUs'}" for (gpus, name), count in kinds.items())
    rest = f" Nodes without GPUs ({listing.without_gpus:,}) are left out." * bool(
        listing.without_gpus
    )
    notes.assume("cluster.nodes", f"The cluster has these nodes: {some_of(parts)}.{rest}")
    if known := set().union(*(node.partitions for node in nodes)):
        named = jobs.partition.dropna()
        lacking = [name for name in named.unique() if known.isdisjoint(name.split(","))]
        if len(named):
            notes.assume("cluster.hold_to", "A job runs only on the nodes of its partition.")
        if lacking:
            notes.warnings.append(
                f"{counted(int(named.isin(lacking).sum()), 'job')} may use any node, because the "
                f"cluster has no GPUs in their partitions: {some_of(sorted(lacking))}."
            )
