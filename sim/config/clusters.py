"""The `cluster` keys. Precedence, lowest first: a preset, `cluster.file`, explicit keys."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from sim.config import presets
from sim.config.added_nodes import Addition, AddKeys, NodeKind, read_addition
from sim.config.node_groups import AMOUNTS, Listing, as_list, in_mb, read_groups
from sim.io.files import read_text
from sim.io.yaml_file import YamlFile
from sim.model import keys
from sim.model.cluster import MAX_NODES, Node
from sim.model.errors import InputError
from sim.model.schema import INPUT, Kind, declared, defaults, group_of, key, whole
from sim.network.hardware import CLUSTER_FILE_FORMAT, Hardware
from sim.sites.slurm import nodes as slurm

_HOLDS = ("gpu_type", "partition")
_MEASURED_INSTEAD = {
    **dict.fromkeys(["gpu", "intra_link"], "intra"),
    **dict.fromkeys(["network", "nics_per_node", "nic_gbps", "gpudirect"], "network"),
}
"""The keys that a calibration overrides, with the link that they describe."""
_CONDITIONS = ("degraded_links", "uplink_contention")
"""No recorded duration is taken to include these, so they slow jobs in whichever cell has them."""
_OF_A_KIND = tuple(name for name in declared(Hardware) if name not in _CONDITIONS)
HARDWARE_KEYS = (*_OF_A_KIND, "node_groups")
"""The keys that describe what a duration was recorded on."""


def _holds(name: str, value: object) -> tuple[str, ...]:
    return tuple(keys.choice(name, hold, _HOLDS) for hold in as_list(name, value))


class ClusterKeys(Hardware):
    """A cluster: its usual node's hardware, and how many or which nodes it has."""

    file: Path | None = key(None, INPUT, "slurm.conf, its config.txt, or YAML of these keys.")
    topology: Path | None = key(
        None, INPUT, "Slurm's topology file. Null: the one beside slurm.conf, if any."
    )
    nodes: int | None = key(None, whole(1, MAX_NODES), "The size. Null: inferred from the trace.")
    cpus_per_node: int | None = key(
        None, AMOUNTS["cpus_per_node"], "CPUs that jobs may use. Null: they never run out."
    )
    memory_gb: float | None = key(
        None, AMOUNTS["memory_gb"], "A node's memory, in GiB. Null: it never runs out."
    )
    shards_per_gpu: int | None = key(
        None, AMOUNTS["shards_per_gpu"], "The parts in which a GPU is shared. Null: it is not."
    )
    node_groups: list[Any] = key(
        [], Kind(as_list, "a list"), "Nodes that differ, like [{nodes:4,gpu:a100},{nodes:2}]."
    )
    hold_to: tuple[str, ...] = key(
        list(_HOLDS), Kind(_holds, ", ".join(_HOLDS)), "What ties a job to some of those nodes."
    )
    add: AddKeys = key({}, group_of(AddKeys), "Further nodes, to try.")
    addition: Addition | None = None
    """What `add` comes to, if it adds any node."""
    listing: Listing | None = None
    """The nodes of `node_groups`, if there are any."""
    has_shape: bool = False
    """Whether the user gave the number or the size of the nodes."""

    @property
    def kinds(self) -> list[Hardware]:
        """The kinds of its own nodes, from that with the most GPUs down."""
        nodes = self.listing.hardware if self.listing else (self,)
        counts, kinds = Counter(map(id, nodes)), {id(kind): kind for kind in nodes}
        return sorted(kinds.values(), key=lambda kind: -counts[id(kind)] * kind.gpus_per_node)

    @property
    def nodes_described(self) -> str:
        return f"nodes with {'; or '.join(dict.fromkeys(map(str, self.kinds)))}"

    def completed(self, prefix: str, given: Mapping[str, Any]) -> Self:
        usual = super().completed(prefix, given)
        listing, addition = (
            read_groups(self.node_groups, given, usual, self.hold_to, self.nodes),
            None,
        )
        if self.add.nodes:
            node = Node(
                usual.gpus_per_node,
                usual.gpu,
                cpus=self.cpus_per_node or 0,
                memory_mb=in_mb(self.memory_gb),
                shards_per_gpu=self.shards_per_gpu or 0,
            )
            holds = "partition" in self.hold_to
            addition = read_addition(
                self.add, given, NodeKind(node, usual), listing, holds_partitions=holds
            )
        return usual.replace(
            listing=listing,
            addition=addition,
            has_shape=bool(self.nodes or self.gpus_per_node or self.node_groups),
        )


def differences(one: Hardware, other: Hardware) -> list[str]:
    """Name the keys in which two kinds of node differ."""
    return [name for name in _OF_A_KIND if getattr(one, name) != getattr(other, name)]


def differ(one: ClusterKeys, other: ClusterKeys) -> bool:
    """Whether two clusters differ in their kinds of node or their network, and not only in size."""
    sizes = {len(own.listing.hardware) if own.listing else own.nodes for own in (one, other)}
    # A list of nodes has the rack size of its largest rack, which grows with the list.
    has_grown = len(sizes) > 1 and one.nodes_per_rack == other.nodes_per_rack
    ignored = {"nodes_per_rack"} if has_grown else set()
    return not all(
        any(ignored.issuperset(differences(kind, match)) for match in theirs.kinds)
        for ours, theirs in ((one, other), (other, one))
        for kind in ours.kinds
    )


def changed(name: str, cluster: Mapping[str, Any], changes: Mapping[str, Any]) -> ClusterKeys:
    """The hardware of these `cluster` keys, with the values that the key `name` puts in place."""
    keys.section(name, changes, HARDWARE_KEYS)
    for own, side in _MEASURED_INSTEAD.items():
        rate, is_changed = f"{side}_gbytes_per_s", changes.get(own) not in (None, cluster.get(own))
        if is_changed and "measured" not in changes and rate in cluster.get("measured", {}):
            raise InputError(
                f"cluster.measured.{rate} would hide {name}.{own}={changes[own]}. Give "
                f"{name}.measured too, if only as {{}}."
            )
    kept = {own: cluster[own] for own in HARDWARE_KEYS if own in cluster}
    try:
        return ClusterKeys.parse(name, kept | dict(changes))
    except InputError as error:
        raise InputError(
            str(error).replace("cluster.node_groups", f"{name}.node_groups")
        ) from error


def resolve(preset: Mapping[str, Any], explicit: Mapping[str, Any]) -> dict[str, Any]:
    """Merge in the values of `cluster.file`, so that a stored configuration needs no file."""
    path = explicit.get("file", preset["file"])
    topology = keys.path(explicit.get("topology", preset["topology"]))
    stored = {} if path is None else _read(Path(str(path)).expanduser(), topology, preset)
    if topology and path is None:
        raise InputError("cluster.topology needs a slurm.conf as cluster.file.")
    groups = keys.listed(stored.get("node_groups"))
    used = [group for group in groups if group.get("gpus_per_node") != 0]
    used = [group for group in used if not group.get("left_out")]
    for name in ("gpus_per_node", *AMOUNTS):
        if used and explicit.get(name) and all(name in group for group in used):
            raise InputError(f"cluster.{name} cannot change nodes whose size {path} states.")
    for name, side in _MEASURED_INSTEAD.items():
        was = stored.get(name, preset[name])
        rate = f"{side}_gbytes_per_s"
        if rate in stored.get("measured", {}) and explicit.get(name, was) != was:
            raise InputError(
                f"{path} was calibrated with {name}={was}, and its measured rate would hide "
                f"{name}={explicit[name]}. Change cluster.measured.{rate}, or edit the file."
            )
    return presets.overlay(presets.overlay(preset, stored), explicit)


def from_file(path: str) -> ClusterKeys:
    return ClusterKeys.parse("cluster", resolve(defaults(ClusterKeys), {"file": path}))


def _read(path: Path, topology: Path | None, preset: Mapping[str, Any]) -> dict[str, Any]:
    if slurm.is_slurm_conf(read_text(path)):
        return {"node_groups": slurm.node_groups(path, topology)}
    if topology:
        raise InputError("cluster.topology needs a slurm.conf as cluster.file.")
    known = [name for name in preset if name not in ("file", "topology")]
    values = YamlFile(path).values("a cluster file", [*known, "format_version"])
    written = values.pop("format_version", CLUSTER_FILE_FORMAT)
    if (version := keys.integer(f"{path}: format_version", written, 1)) > CLUSTER_FILE_FORMAT:
        raise InputError(f"{path} has format version {version}. Upgrade schedsim to read it.")
    try:
        ClusterKeys.parse("cluster", presets.overlay(preset, values))
    except InputError as error:
        raise InputError(f"{path}: {str(error).replace('cluster.', '')}") from error
    return values
