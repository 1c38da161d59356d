"""The links that one group of ranks has, given the hardware and where the ranks are."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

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


class Fabric:
    """The links of a group of ranks. An *island* is a node, or one NVLink domain of nodes."""

    def __init__(self, footprint: Footprint, hardware: Hardware) -> None:
        self.hardware, self._other_jobs = hardware, footprint.other_jobs
        self.constants: Mapping[str, float] = hardware.catalog["algorithms"]
        self.on_nvlink = hardware.intra_link in NVLINKS
        self.launch_us: float = hardware.measured.get("launch_us", hardware.generation["launch_us"])
        ranks, nics, groups = Counter[int](), Counter[int](), footprint.concurrent_groups
        nics_per_gpu = math.ceil(hardware.nics_per_node / hardware.gpus_per_node)
        for node in footprint.nodes:
            ranks[node.domain] += node.gpus
            nics[node.domain] += min(hardware.nics_per_node, node.gpus * groups * nics_per_gpu)
        racks = Counter(rack for _, rack in {(node.domain, node.rack) for node in footprint.nodes})
        self.ranks, self.islands, self._spans_racks = ranks.total(), len(ranks), len(racks) > 1
        self.width = max(ranks.values())  # ranks on the largest island
        self.rack_islands = max(racks.values())  # islands in the fullest rack
        self._flows = min(*nics.values(), hardware.nics_per_node * self.constants["domain_nodes"])

        inside, self.socket_gbytes_per_s = _inside(hardware, self.width, groups)
        name, rate, hop_us, ramp_us = full_network_link(hardware)
        rate = rate * (self._flows / groups) / hardware.nics_per_node
        if not self.on_nvlink and self.width * inside.gbytes_per_s < rate:
            name, rate = inside.name, self.width * inside.gbytes_per_s
        hop_us *= self.constants["gpu_initiated_hop"] if hardware.gpu_initiated else 1
        hop_us += self.constants["rack_hop_us"] * self._spans_racks
        network = Link(name, rate, hop_us, ramp_us)
        self.inside = inside if self.islands > 1 else _degraded(inside, footprint.degraded)
        self.network = _degraded(network, footprint.degraded) if self.islands > 1 else network

    def between(self, senders: float = 1) -> Link:
        """Return an island's network link, when `senders` islands of its rack send to other racks.

        Each flow is hashed to one of the rack's uplinks, and shares it with the flows that land
        there too. With many flows, that comes to the uplinks' total rate.
        """
        if not self._spans_racks:
            return self.network
        hardware, flows, nics = self.hardware, self._flows * senders, self.hardware.nics_per_node
        uplinks = (hardware.nodes_per_rack or 1) * nics / hardware.oversubscription
        sharing = max(1 + (flows + self._other_jobs * nics - 1) / uplinks, flows / uplinks)
        rate = self.network.gbytes_per_s / max(1, sharing)
        return self.network._replace(name=f"{self.network.name} between racks", gbytes_per_s=rate)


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
    """Return the link among `width` ranks, and the rate between CPU sockets (inf if unused)."""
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
