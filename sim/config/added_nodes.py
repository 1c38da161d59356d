"""`cluster.add`: nodes that the cluster does not have yet, modelled on those that it has."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sim.config.node_groups import AMOUNTS, Listing, catalog_name, group_hardware, in_mb
from sim.io.table import plain
from sim.model.cluster import MAX_GPUS_PER_NODE, MAX_NODES, Node
from sim.model.errors import InputError, some_of, suggest
from sim.model.schema import FLAG, WORD, Group, key, real, whole
from sim.model.text import listed
from sim.model.trace_options import NAMES
from sim.network.hardware import Hardware


class AddKeys(Group):
    nodes: int = key(0, whole(0, MAX_NODES), "How many nodes to add to the cluster.")
    like: str | None = key(None, WORD, "The node, GPU type or partition whose nodes they copy.")
    gpu: str | None = key(None, WORD, "Their GPU type: one of the cluster's, or of the catalog.")
    gpus_per_node: int | None = key(None, whole(1, MAX_GPUS_PER_NODE), "GPUs in each.")
    cpus_per_node: int | None = key(None, AMOUNTS["cpus_per_node"], "CPUs in each.")
    memory_gb: float | None = key(None, AMOUNTS["memory_gb"], "The memory of each, in GiB.")
    partitions: tuple[str, ...] = key(None, NAMES, "The partitions that they join.")
    quotas: bool = key(True, FLAG, "The accounts' quotas grow by the added GPUs.")
    price: float | None = key(None, real(0), "The price of one, in any currency.")


class NodeKind(NamedTuple):
    node: Node
    hardware: Hardware


class Addition(NamedTuple):
    """What each added node is, and the cluster's own node that it is modelled on."""

    new: NodeKind
    model: NodeKind


_DIFFERENCES: dict[str, Callable[[NodeKind], object]] = {
    "gpu": lambda kind: (kind.node.gpu_type, kind.hardware.gpu, kind.hardware.intra_link),
    "gpus_per_node": lambda kind: kind.node.gpus,
    "cpus_per_node": lambda kind: kind.node.cpus,
    "memory_gb": lambda kind: kind.node.memory_mb,
    "partitions": lambda kind: kind.node.partitions,
}
"""What the nodes to copy must agree in, unless the key of that name settles it."""


def read_addition(
    add: AddKeys,
    cluster: Mapping[str, Any],
    usual: NodeKind,
    listing: Listing | None,
    *,
    holds_partitions: bool,
) -> Addition:
    """`cluster` has the cluster's keys as written, and `usual` is its node unless it lists them."""
    own = list(map(NodeKind, listing.cluster.listed, listing.hardware)) if listing else [usual]
    partitions = frozenset(add.partitions if holds_partitions else ())
    _check_partitions(partitions, own)
    models = _models(add, partitions, own)
    model = models[0]
    node = model.node._replace(
        gpus=add.gpus_per_node or model.node.gpus,
        cpus=add.cpus_per_node or model.node.cpus,
        memory_mb=in_mb(add.memory_gb) or model.node.memory_mb,
        partitions=partitions or model.node.partitions,
        features=frozenset.intersection(*(kind.node.features for kind in models)),
    )
    hardware = model.hardware
    if add.gpu and not _of_type(add.gpu, [model]):
        stated = add.gpus_per_node or (node.gpus if listing else None)
        new = _of_another_type(add.gpu, stated, own, cluster, usual.hardware)
        hardware = new.hardware
        node = node._replace(
            gpus=new.node.gpus, gpu_type=new.node.gpu_type, features=new.node.features, gpu_types=()
        )
    elif node.gpus != model.node.gpus:
        if node.gpu_types:
            raise InputError(
                f"cluster.add.gpus_per_node cannot resize a node of several types, {node.gpu_type}."
            )
        hardware = hardware.replace(gpus_per_node=node.gpus)
    _check_amounts(add, node, model.node)
    return Addition(NodeKind(node, hardware), model)


def _check_partitions(wanted: frozenset[str], own: Sequence[NodeKind]) -> None:
    """The jobs of a partition without nodes run anywhere, so giving it some would confine them."""
    known = sorted({name for kind in own for name in kind.node.partitions})
    if wanted and not known:
        raise InputError(
            "cluster.add.partitions needs a cluster with partitions, such as one from slurm.conf. "
            "Without them, any job may use the added nodes."
        )
    for name in sorted(wanted.difference(known)):
        raise InputError(
            f"cluster.add.partitions: {name} is not a partition with GPUs. {suggest(name, known)}"
        )


def _models(add: AddKeys, partitions: frozenset[str], own: list[NodeKind]) -> list[NodeKind]:
    """Narrow the cluster's nodes down to those that the keys describe, which must be alike."""
    found = _named(add.like, own) if add.like else own
    found = (_of_type(add.gpu, found) if add.gpu else []) or found
    found = [kind for kind in found if partitions <= kind.node.partitions] or found
    found = [kind for kind in found if kind.node.gpus == add.gpus_per_node] or found
    unsettled = [
        name
        for name, value_of in _DIFFERENCES.items()
        if not getattr(add, name) and len(set(map(value_of, found))) > 1
    ]
    if unsettled:
        examples: dict[tuple[object, ...], NodeKind] = {}
        for kind in found:
            examples.setdefault(tuple(value_of(kind) for value_of in _DIFFERENCES.values()), kind)
        choices = (
            f"cluster.add.like={kind.node.name or own.index(kind)} ({described(kind.node)})"
            for kind in examples.values()
        )
        raise InputError(
            f"cluster.add cannot tell which nodes to add, as the cluster's differ in "
            f"{listed(unsettled)}. Choose one to copy: {some_of(choices, 6)}."
        )
    return found


def _named(like: str, own: list[NodeKind]) -> list[NodeKind]:
    """The node of this name or number; or else those of this GPU type, or of this partition."""
    found = (
        [kind for kind in own if kind.node.name == like]
        or [kind for number, kind in enumerate(own) if str(number) == like]
        or _of_type(like, own)
        or [kind for kind in own if like in kind.node.partitions]
    )
    if not found:
        names = (name for node, _ in own for name in (node.gpu_type, *node.partitions, node.name))
        raise InputError(
            f"cluster.add.like={like} is no GPU node, GPU type or partition of the cluster. "
            + suggest(like, sorted(set(names) - {""}) or ["0"])
        )
    return found


def _of_type(name: str, kinds: Sequence[NodeKind]) -> list[NodeKind]:
    """Those with this type; or else with this model of the catalog, as `a100` in `a100_sxm4`."""
    return [kind for kind in kinds if plain(kind.node.gpu_type) == plain(name)] or [
        kind
        for kind in kinds
        if name.lower() == catalog_name(kind.node.gpu_type or kind.hardware.gpu, kind.hardware)
    ]


def _of_another_type(
    name: str,
    gpus: int | None,
    own: Sequence[NodeKind],
    cluster: Mapping[str, Any],
    usual: Hardware,
) -> NodeKind:
    """The GPUs, features and hardware of a node whose type is not that of its model."""
    if same := _of_type(name, own):
        node, hardware = same[0]
        gpus = gpus or node.gpus
        return NodeKind(node._replace(gpus=gpus), hardware.replace(gpus_per_node=gpus))
    if (model := catalog_name(name, usual)) is None:
        known = {*usual.catalog["gpus"], *(kind.node.gpu_type for kind in own)} - {""}
        raise InputError(
            f"cluster.add.gpu={name} is neither the cluster's nor in the catalog. "
            f"{suggest(name, sorted(known))} cluster.catalog can describe a new one."
        )
    keys = {"gpu": model} | ({"gpus_per_node": gpus} if gpus else {})
    hardware = group_hardware(cluster, keys, usual, "cluster.add")
    return NodeKind(Node(hardware.gpus_per_node, name), hardware)


def _check_amounts(add: AddKeys, node: Node, model: Node) -> None:
    """A node of another size has no reason to have its model's CPUs and memory."""
    declared = {"cpus_per_node": model.cpus, "memory_gb": model.memory_mb}
    lacking = [f"cluster.add.{k}" for k, has in declared.items() if has and not getattr(add, k)]
    if lacking and node.gpus != model.gpus:
        raise InputError(
            f"The added nodes have {node.gpus} GPUs, and the cluster's own have "
            f"{described(model)}. Give {listed(lacking)} for the new size."
        )


def described(node: Node) -> str:
    """Such as `4 h100 GPUs, 32 CPUs and 250 GB, in short and train`."""
    parts = [" ".join(filter(None, [str(node.gpus), node.gpu_type, "GPU" + "s" * (node.gpus > 1)]))]
    parts += [f"{node.cpus:,} CPUs"] * bool(node.cpus)
    parts += [f"{node.memory_mb / 1024:,.0f} GB"] * bool(node.memory_mb)
    return listed(parts) + f", in {listed(sorted(node.partitions))}" * bool(node.partitions)
