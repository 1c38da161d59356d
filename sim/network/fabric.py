"""The links that one group of ranks has, given the hardware and where the ranks are."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, cast

from sim.network.footprint import Footprint
from sim.network.hardware import NVLINKS, Hardware

_MESH_GPUS = 4


class Link(NamedTuple):
    name: str
    gbytes_per_s: float
    """The achieved rate: per GPU inside a node, and per node on the network."""
    hop_us: float = 0
    ramp_us: float = 0
    """The overhead of each chunk of a pipelined transfer."""


class Fabric(NamedTuple):
    """The links of a group of ranks. An *island* is a node, or one NVLink domain of nodes."""

    hardware: Hardware
    ranks: int
    islands: int
    width: int
    """Ranks on the largest island."""
    launch_us: float
    inside: Link
    network: Link
    uplink_share: tuple[float, float, float] | None
    """If the group spans racks: its flows per island, other jobs' flows, and uplinks per rack."""
    rack_islands: int
    """The largest number of the group's islands in one rack."""
    socket_gbytes_per_s: float
    """The rate between CPU sockets; infinite if no traffic crosses them."""

    @property
    def on_nvlink(self) -> bool:
        return self.hardware.intra_link in NVLINKS

    @property
    def constants(self) -> Mapping[str, float]:
        """The catalog's fitted constants of the algorithms."""
        return cast(Mapping[str, float], self.hardware.catalog["algorithms"])

    def between(self, senders: float = 1) -> Link:
        """Return an island's network link, when `senders` islands of its rack send to other racks.

        Each flow is hashed to one of the rack's uplinks, and shares it with the flows that land
        there too. With many flows, that comes to the uplinks' total rate.
        """
        if self.uplink_share is None:
            return self.network
        flows, other_flows, uplinks = self.uplink_share
        sharing = max(1 + (flows * senders + other_flows - 1) / uplinks, flows * senders / uplinks)
        rate = self.network.gbytes_per_s / max(1, sharing)
        return self.network._replace(name=f"{self.network.name} between racks", gbytes_per_s=rate)


def fabric_of(footprint: Footprint, hardware: Hardware) -> Fabric:
    ranks, nics, groups = Counter[int](), Counter[int](), footprint.concurrent_groups
    per_gpu = math.ceil(hardware.nics_per_node / hardware.gpus_per_node)
    for node in footprint.nodes:
        ranks[node.domain] += node.gpus
        nics[node.domain] += min(hardware.nics_per_node, node.gpus * groups * per_gpu)
    racks = Counter(rack for _, rack in {(node.domain, node.rack) for node in footprint.nodes})
    width = max(ranks.values())
    most_flows = hardware.nics_per_node * hardware.catalog["algorithms"]["domain_nodes"]
    flows = min(*nics.values(), most_flows)
    inside, socket = _inside(hardware, width, groups)
    network = _network(hardware, flows / groups, between_racks=len(racks) > 1)
    if hardware.intra_link not in NVLINKS and width * inside.gbytes_per_s < network.gbytes_per_s:
        network = network._replace(name=inside.name, gbytes_per_s=width * inside.gbytes_per_s)
    if len(ranks) > 1:
        network = _degraded(network, footprint.degraded)
    else:
        inside = _degraded(inside, footprint.degraded)
    uplinks = (hardware.nodes_per_rack or 1) * hardware.nics_per_node / hardware.oversubscription
    other_flows = footprint.other_jobs * hardware.nics_per_node
    return Fabric(
        hardware=hardware,
        ranks=footprint.ranks,
        islands=len(ranks),
        width=width,
        launch_us=hardware.measured.get("launch_us", hardware.generation["launch_us"]),
        inside=inside,
        network=network,
        uplink_share=(flows, other_flows, uplinks) if len(racks) > 1 else None,
        rack_islands=max(racks.values()),
        socket_gbytes_per_s=socket,
    )


def _degraded(link: Link, share: float) -> Link:
    if share == 1:
        return link
    return link._replace(name=f"degraded {link.name}", gbytes_per_s=link.gbytes_per_s * share)


def _calibrated(link: Link, hardware: Hardware, side: str) -> Link:
    measured = {name: hardware.measured.get(f"{side}_{name}") for name in Link._fields[1:]}
    return Link(link.name, *(measured[name] or getattr(link, name) for name in measured))


def full_intra_link(hardware: Hardware) -> Link:
    """Return the link between the GPUs of a node, at its full rate."""
    kind, generation, pcie = hardware.intra_link, hardware.generation, hardware.catalog["pcie"]
    if kind in NVLINKS:
        rate = hardware.spec["nvlink_gbytes_per_s"] * generation["efficiency"]
        link = Link("NVLink", rate, generation["hop_us"], generation["ramp_us"])
    elif kind.endswith("_host"):
        rate = pcie["nominal"][kind[:5]] * pcie["through_host"]
        name = f"PCIe {kind[4]} through host memory"
        link = Link(name, rate, pcie["host_hop_us"], pcie["ramp_us"])
    else:
        rate = pcie["nominal"][kind] * pcie["efficiency"]
        link = Link(f"PCIe {kind[4]}", rate, pcie["hop_us"], pcie["ramp_us"])
    return _calibrated(link, hardware, "intra")


def _inside(hardware: Hardware, width: int, concurrent_groups: int) -> tuple[Link, float]:
    """Return the link that `width` ranks of an island get, and the rate between CPU sockets."""
    link, pcie = full_intra_link(hardware), hardware.catalog["pcie"]
    if hardware.intra_link == "nvlink_mesh":  # a GPU's links go to fixed neighbours
        neighbours = max(1, min(hardware.gpus_per_node, _MESH_GPUS) - 1)
        share = min(1, max(1, width - 1) / neighbours)
        return link._replace(gbytes_per_s=link.gbytes_per_s * share), math.inf
    if hardware.intra_link not in pcie["nominal"]:
        return link, math.inf
    best, used = link.gbytes_per_s / pcie["efficiency"], width * concurrent_groups
    if used > hardware.gpus_per_pcie_switch:
        rate = best * pcie["across_switches"]
        link = link._replace(name=f"{link.name} across switches", gbytes_per_s=rate)
    if used <= math.ceil(hardware.gpus_per_node / hardware.sockets):
        return link, math.inf
    socket = best * pcie["across_sockets"] / concurrent_groups
    if socket < link.gbytes_per_s:
        link = link._replace(name="the link between CPU sockets", gbytes_per_s=socket)
    return link, socket


def full_network_link(hardware: Hardware) -> Link:
    """Return the link out of a node, over all its NICs."""
    kind = hardware.catalog["networks"][hardware.network]
    rate = hardware.nics_per_node * hardware.nic_gbps / 8 * kind["efficiency"]
    hop_us = kind["hop_us"]
    if not hardware.gpudirect:
        rate *= hardware.catalog["pcie"]["through_host"] / hardware.catalog["pcie"]["efficiency"]
        hop_us += hardware.catalog["algorithms"]["staging_hop_us"]
    name = hardware.network + ("" if hardware.gpudirect else " through host memory")
    return _calibrated(Link(name, rate, hop_us, kind["ramp_us"]), hardware, "network")


def _network(hardware: Hardware, nics: float, between_racks: bool) -> Link:
    link, constants = full_network_link(hardware), hardware.catalog["algorithms"]
    hop_us = link.hop_us * (constants["gpu_initiated_hop"] if hardware.gpu_initiated else 1)
    return link._replace(
        gbytes_per_s=link.gbytes_per_s * nics / hardware.nics_per_node,
        hop_us=hop_us + constants["rack_hop_us"] * between_racks,
    )
