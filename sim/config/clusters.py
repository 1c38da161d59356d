"""The `cluster` keys: from a preset, a file and explicit values, in rising order of say."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.config import presets
from sim.io.files import read_text
from sim.io.yaml_file import YamlFile
from sim.model import keys
from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, suggest
from sim.network.hardware import Hardware, hardware_from
from sim.scenario.node_groups import Listing, read_groups
from sim.sites.slurm.nodes import is_slurm_conf, node_groups

FILE_FORMAT = 1
MEASURED_INSTEAD = {
    **dict.fromkeys(["gpu", "intra_link"], "intra"),
    **dict.fromkeys(["network", "nics_per_node", "nic_gbps", "gpudirect"], "network"),
}
"""The keys that a calibration overrides, with the link that they describe."""


@dataclass(frozen=True)
class ClusterSettings:
    nodes: int | None
    hardware: Hardware
    uplink_contention: bool
    degraded_links: dict[int, float]
    listing: Listing | None
    shaped: bool
    """Whether the user said anything of the nodes' number or size."""


def resolve(preset: Mapping[str, Any], explicit: Mapping[str, Any]) -> dict[str, Any]:
    """The result holds the file's values, so a stored configuration stands without the file."""
    path = explicit.get("file")
    topology = keys.path(explicit.get("topology"))
    stored = {} if path is None else _read(Path(str(path)).expanduser(), topology, preset)
    if topology and path is None:
        raise InputError("cluster.topology needs a slurm.conf as cluster.file.")
    groups = stored.get("node_groups") or ()
    if groups and explicit.get("gpus_per_node") and all("gpus_per_node" in one for one in groups):
        raise InputError(f"cluster.gpus_per_node cannot change nodes whose size {path} states.")
    for key, side in MEASURED_INSTEAD.items():
        was = stored.get(key, preset[key])
        rate = f"{side}_gbytes_per_s"
        if rate in stored.get("measured", {}) and explicit.get(key, was) != was:
            raise InputError(
                f"{path} was calibrated with {key}={was}, and its measured rate would hide "
                f"{key}={explicit[key]}. Change cluster.measured.{rate}, or edit the file."
            )
    return presets.overlay(presets.overlay(preset, stored), explicit)


def named(name: str) -> dict[str, Any]:
    """A preset, or the path of a cluster file."""
    if name.lower().endswith((".yaml", ".yml")):
        return resolve(presets.preset("cluster", "h100"), {"file": name})
    return presets.preset("cluster", name)


def cluster_settings(cluster: Mapping[str, Any]) -> ClusterSettings:
    keys.section("cluster", cluster, presets.preset("cluster", "h100"))
    degraded = keys.section("cluster.degraded_links", cluster["degraded_links"])
    hardware = hardware_from(cluster)
    return ClusterSettings(
        nodes=keys.optional_integer("cluster.nodes", cluster["nodes"], 1, MAX_NODES),
        hardware=hardware,
        listing=read_groups(cluster, hardware),
        shaped=any(cluster[key] for key in ("nodes", "gpus_per_node", "node_groups")),
        uplink_contention=keys.flag("cluster.uplink_contention", cluster["uplink_contention"]),
        degraded_links={
            keys.integer("cluster.degraded_links: node", node, 0): keys.number(
                f"cluster.degraded_links.{node}", share, 0.001, 1
            )
            for node, share in degraded.items()
        },
    )


def _read(path: Path, topology: Path | None, preset: Mapping[str, Any]) -> dict[str, Any]:
    if is_slurm_conf(read_text(path)):
        return {"node_groups": node_groups(path, topology)}
    if topology:
        raise InputError("cluster.topology needs a slurm.conf as cluster.file.")
    file = YamlFile(path)
    known = [key for key in preset if key not in ("file", "topology")]
    values = {}
    for key, node in file.mapping(file.root, "a cluster file").items():
        if key not in (*known, "format_version"):
            file.stop(node, f"unknown key {key}. {suggest(key, known)}")
        values[key] = file.value(node)
    version = keys.integer(f"{path}: format_version", values.pop("format_version", FILE_FORMAT), 1)
    if version > FILE_FORMAT:
        raise InputError(f"{path} has format version {version}. Upgrade schedsim to read it.")
    try:
        cluster_settings(presets.overlay(preset, values))
    except InputError as error:
        raise InputError(f"{path}: {str(error).replace('cluster.', '')}") from error
    return values
