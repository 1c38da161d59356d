"""The hops and the traffic per link of each collective algorithm. See docs/reference/network.md."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from sim.network.fabric import Fabric, Link

PROTOCOLS = ("ll", "ll128", "simple")


class Traffic(NamedTuple):
    """What one link carries: `copies` bytes per byte of the buffer, at `share` of its rate."""

    link: Link
    copies: float
    share: float = 1.0
    forwards: float = 0
    """How many links of this kind the first chunk crosses before the pipeline is full."""

    @property
    def us_per_byte(self) -> float:
        return self.copies / (self.link.gbytes_per_s * self.share * 1e3)


class Route(NamedTuple):
    """One way to run a collective, for a buffer of any size."""

    protocol: str
    latency_us: float
    traffic: tuple[Traffic, ...]


def ring_copies(collective: str, ranks: int) -> float:
    """Return the bytes that each rank of a ring sends, for each byte of the buffer."""
    if collective == "broadcast":
        return 1
    return (2 if collective == "all_reduce" else 1) * (ranks - 1) / ranks


def tree_depth(islands: int) -> int:
    """Return the hops from the furthest leaf to the root in NCCL's double binary tree."""
    return (islands - 1).bit_length()


def _protocols(fabric: Fabric) -> Iterator[tuple[str, float, float, float]]:
    """Yield each usable protocol, and the µs of its launch, its inner hop and its network hop."""
    hardware = fabric.hardware
    ordered = not hardware.is_staged and hardware.catalog["networks"][hardware.network]["ll128"]
    ll128_is_safe = (fabric.on_nvlink or fabric.width == 1) and (ordered or fabric.islands == 1)
    for name in PROTOCOLS:
        if name != "ll128" or ll128_is_safe:
            protocol = hardware.catalog["protocols"][name]
            launch_us = fabric.launch_us + protocol["extra_us"]
            yield name, launch_us, fabric.inside.hop_us * protocol["hop"], _far_us(fabric, name)


def _far_us(fabric: Fabric, protocol: str = "simple") -> float:
    """Return the time of one hop between islands."""
    own: Mapping[str, float] = fabric.hardware.catalog["protocols"][protocol]
    return fabric.network.hop_us * own["network_hop"] + own["network_extra_us"]


def _traffic(
    fabric: Fabric, protocol: str, inside: Traffic, between: Traffic
) -> tuple[Traffic, ...]:
    """Return the traffic on the links that the group uses, slowed by the protocol's overhead."""
    share = fabric.hardware.catalog["protocols"][protocol]["efficiency"]
    traffic = [inside] * (fabric.width > 1) + [between] * (fabric.islands > 1)
    traffic = [t._replace(share=t.share * share) for t in traffic]
    if protocol == "ll":
        cap = fabric.hardware.generation["ll_cap"]
        if fabric.islands > 1:
            cap = fabric.constants["ll_cap_two" if fabric.islands == 2 else "ll_cap_more"]
            cap *= fabric.hardware.measured.get("network_ll_share", 1)
        traffic.append(Traffic(Link("the LL protocol's cap", cap), max(t.copies for t in traffic)))
    return tuple(traffic)


def _end_steps(fabric: Fabric) -> float:
    """Return the extra copies for reading and writing the buffer, which show only on NVLink."""
    return fabric.constants["end_steps"] * fabric.on_nvlink / fabric.ranks


def ring(collective: str, fabric: Fabric) -> Iterator[Route]:
    if collective == "all_to_all":
        return
    ranks, islands, copies = fabric.ranks, fabric.islands, ring_copies(collective, fabric.ranks)
    for protocol, launch_us, hop_us, far_us in _protocols(fabric):
        if collective == "broadcast":
            # A pipelined chain, as nccl-tests times it: calls follow each other after one hop,
            # and the mean rank is half way down the chain.
            inside = Traffic(fabric.inside, 1, forwards=(ranks - islands) / 2)
            between = Traffic(fabric.between(), 1, forwards=(islands - 1) / 2)
            first_us = hop_us if fabric.width > 1 else far_us
            yield Route(protocol, launch_us + first_us, _traffic(fabric, protocol, inside, between))
            continue
        laps = 2 if collective == "all_reduce" else 1
        hops_us = laps * ((ranks - islands) * hop_us + (islands - 1) * far_us)
        inside = Traffic(fabric.inside, copies + _end_steps(fabric))
        traffic = _traffic(fabric, protocol, inside, Traffic(fabric.between(), copies))
        yield Route(protocol, launch_us + hops_us, traffic)


def _tree_network(fabric: Fabric, efficiency: str) -> Traffic:
    """Return a tree's network traffic: the buffer goes up and down, or once between two islands."""
    link = fabric.between(min(fabric.rack_islands, 2))
    if fabric.islands > 2:
        return Traffic(link, 2, fabric.constants[efficiency], forwards=tree_depth(fabric.islands))
    return Traffic(link, 1, forwards=1)


def tree(collective: str, fabric: Fabric) -> Iterator[Route]:
    """A chain of GPUs inside each island, and a double binary tree between the islands."""
    if collective != "all_reduce":
        return
    hardware, chain, depth = fabric.hardware, fabric.width - 1, tree_depth(fabric.islands)
    share = fabric.constants["tree_efficiency"] if fabric.on_nvlink and chain > 1 else 1
    copies = 2 if chain > 1 or fabric.islands > 1 else 1
    inside = Traffic(fabric.inside, copies + _end_steps(fabric), share, chain - 1)
    cap = hardware.generation["tree_cap_two" if fabric.islands == 2 else "tree_cap_more"]
    # There is a channel for each GPU, but for 4 at least and 8 at most.
    kernels = Traffic(Link("the GPUs' tree kernels", cap * min(max(fabric.width, 4), 8)), 2)
    for protocol, launch_us, hop_us, far_us in _protocols(fabric):
        traffic = _traffic(
            fabric, protocol, inside, _tree_network(fabric, "tree_network_efficiency")
        )
        traffic += (kernels,) * (fabric.islands > 1)
        yield Route(protocol, launch_us + 2 * (chain * hop_us + depth * far_us), traffic)


def _in_switch(fabric: Fabric) -> Traffic | None:
    """Return the traffic to an NVSwitch that reduces, if any: the buffer, and then one shard."""
    share = fabric.hardware.generation["switch_efficiency"]
    if fabric.hardware.intra_link != "nvswitch" or not share or fabric.width == 1:
        return None
    ramp_us = fabric.inside.ramp_us * fabric.hardware.generation["switch_ramp"]
    if fabric.width > 8:
        share *= fabric.constants["switch_domain_efficiency"]
    return Traffic(fabric.inside._replace(ramp_us=ramp_us), 1 + 1 / fabric.width, share)


def _switch_us(fabric: Fabric, hops: int = 0) -> float:
    """Return the latency of reducing in a switch, plus that of hops between islands."""
    return fabric.launch_us + fabric.constants["switch_us"] + hops * _far_us(fabric)


def nvls(collective: str, fabric: Fabric) -> Iterator[Route]:
    """Reduction, or multicast, in the NVSwitch of one island."""
    inside = _in_switch(fabric)
    if inside and fabric.islands == 1 and collective not in ("broadcast", "all_to_all"):
        copies = inside.copies if collective == "all_reduce" else 1
        yield Route("simple", _switch_us(fabric), (inside._replace(copies=copies),))


def nvls_tree(collective: str, fabric: Fabric) -> Iterator[Route]:
    """NVLS inside each island, and a double binary tree between them."""
    inside, depth = _in_switch(fabric), tree_depth(fabric.islands)
    if inside and fabric.islands > 1 and collective == "all_reduce":
        inside = inside._replace(share=inside.share * fabric.constants["switch_tree_inner"])
        between = _tree_network(fabric, "switch_tree_efficiency")
        yield Route("simple", _switch_us(fabric, 2 * depth), (inside, between))


def sharp(collective: str, fabric: Fabric) -> Iterator[Route]:
    """Reduction in the network's switches: each island sends the buffer once."""
    capable = fabric.hardware.catalog["networks"][fabric.hardware.network]["in_network_reduction"]
    if capable and fabric.islands > 1 and collective == "all_reduce":
        copies = min(fabric.width - 1, 2)
        chain = Traffic(fabric.inside, copies, fabric.constants["tree_efficiency"])
        between = Traffic(fabric.between(), 1, fabric.constants["sharp_efficiency"])
        traffic = _traffic(fabric, "simple", _in_switch(fabric) or chain, between)
        yield Route("simple", _switch_us(fabric, 2), traffic)


def direct(collective: str, fabric: Fabric) -> Iterator[Route]:
    """Every rank sends its shards straight to their owners."""
    if collective != "all_to_all":
        return
    constants, ranks, width = fabric.constants, fabric.ranks, fabric.width
    share, far = constants["all_to_all_efficiency"], fabric.islands > 1
    other_racks = 1 - fabric.rack_islands / fabric.islands
    senders = fabric.rack_islands * other_racks / (1 - 1 / fabric.islands) if far else 1
    inside = Traffic(fabric.inside, (width - 1) / ranks + _end_steps(fabric), share)
    between = Traffic(fabric.between(senders), width * (ranks - width) / ranks, share)
    traffic = _traffic(fabric, "simple", inside, between)
    if math.isfinite(fabric.socket_gbytes_per_s):  # half of the GPUs send to the other half
        socket = Link("the link between CPU sockets", fabric.socket_gbytes_per_s)
        traffic += (Traffic(socket, width * width / 4 / ranks),)
    # Sends go to an island's worth of peers at a time.
    hops_us = (fabric.islands - 1) * _far_us(fabric)
    yield Route("simple", fabric.launch_us + constants["all_to_all_us"] + hops_us, traffic)


def gather_to_one(collective: str, fabric: Fabric) -> Iterator[Route]:
    """The naive baseline: everything passes through one GPU's links."""
    shard = 1 / fabric.ranks
    each = {"broadcast": 1, "all_gather": 1 + shard, "reduce_scatter": 1 + shard}.get(collective, 2)
    nic_share = 1 / min(fabric.width, fabric.hardware.nics_per_node)
    inside = Traffic(fabric.inside, each * (fabric.width - 1))
    between = Traffic(fabric.between(), each * (fabric.ranks - fabric.width), nic_share)
    traffic = _traffic(fabric, "simple", inside, between)
    *_, (_, launch_us, hop_us, far_us) = _protocols(fabric)
    yield Route("simple", launch_us + 2 * (far_us if fabric.islands > 1 else hop_us), traffic)


ALGORITHMS: dict[str, Callable[[str, Fabric], Iterator[Route]]] = {
    algorithm.__name__: algorithm
    for algorithm in (ring, tree, nvls, nvls_tree, sharp, direct, gather_to_one)
}
