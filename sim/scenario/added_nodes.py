"""Puts the nodes of `cluster.add` into the cluster, after its own."""

from dataclasses import replace

from sim.config.added_nodes import Addition, described
from sim.config.clusters import ClusterKeys
from sim.config.node_groups import Listing, in_racks
from sim.model.cluster import MAX_GPUS_PER_NODE, MAX_NODES, Cluster
from sim.model.errors import InputError
from sim.model.units import counted
from sim.scenario.notes import Notes

KEY = "cluster.add"


def grow(
    own: Cluster, keys: ClusterKeys, notes: Notes, *, is_pool: bool
) -> tuple[Cluster, Listing | None]:
    """Return the cluster with the added nodes, and its listing if its nodes then differ."""
    if (addition := keys.addition) is None:
        if keys.add.like or keys.add.gpu or keys.add.gpus_per_node or keys.add.partitions:
            notes.assume(KEY, "No node is added, as cluster.add.nodes is 0.")
        return own, keys.listing
    if is_pool:
        return _larger_pool(own, keys, addition, notes), None
    if own.nodes + keys.add.nodes > MAX_NODES:
        raise InputError(f"cluster.add.nodes gives the cluster more than {MAX_NODES:,} nodes.")
    if not own.listed and addition.new == addition.model:
        cluster, listing = replace(own, nodes=own.nodes + keys.add.nodes), None
    else:
        listing = _listing(own, keys, addition)
        cluster = replace(listing.cluster, exclusives=own.exclusives)
    _note(own, cluster, keys, addition, notes)
    return cluster, listing


def _larger_pool(own: Cluster, keys: ClusterKeys, addition: Addition, notes: Notes) -> Cluster:
    (node, _), (model, _) = addition
    if node._replace(gpus=model.gpus) != model:
        raise InputError(
            "The trace knows no node boundaries, so the cluster is one pool, and cluster.add can "
            "give it only more GPUs of the same kind. Set cluster.nodes to have nodes."
        )
    if (gpus := own.gpus + keys.add.nodes * node.gpus) > MAX_GPUS_PER_NODE:
        raise InputError(f"cluster.add.nodes gives the pool more than {MAX_GPUS_PER_NODE:,} GPUs.")
    notes.assume(
        KEY,
        f"The pool grows from {own.gpus:,} to {gpus:,} GPUs: {counted(keys.add.nodes, 'node')} of "
        f"{node.gpus}, which cluster.add.gpus_per_node changes.",
    )
    return replace(own, gpus_per_node=gpus)


def _listing(own: Cluster, keys: ClusterKeys, addition: Addition) -> Listing:
    new, model = addition
    nodes = list(own.listed) or [
        model.node._replace(rack=own.rack_of(number)) for number in range(own.nodes)
    ]
    is_named = any(node.name for node in nodes)
    nodes += [
        new.node._replace(rack=rack, name=f"added-{number}" * is_named)
        for number, rack in enumerate(_racks(own, keys, addition), 1)
    ]
    if not any(node.shards_per_gpu for node in nodes[own.nodes :]) and own.shards_per_gpu:
        nodes = [node._replace(shards_per_gpu=own.shards_per_gpu) for node in nodes]
    cluster, before = Cluster.of(nodes), keys.listing
    hardware = [*(before.hardware if before else [model.hardware] * own.nodes)]
    hardware += [new.hardware] * keys.add.nodes
    racked = {id(kind): in_racks(kind, cluster) for kind in {id(k): k for k in hardware}.values()}
    return replace(
        before or Listing(cluster, (), keys.hold_to, 0, {}),
        cluster=cluster,
        hardware=tuple(racked[id(kind)] for kind in hardware),
        added=keys.add.nodes,
    )


def _racks(own: Cluster, keys: ClusterKeys, addition: Addition) -> list[int]:
    """Each added node's rack. No rack grows past the largest, or recorded shapes would change."""
    numbers, domain = range(keys.add.nodes), addition.new.hardware.nvlink_nodes
    if domain == 1 and keys.nodes_per_rack:  # the last rack may have room
        before = len(own.racks[-1])
        return [len(own.racks) - 1 + (before + n) // keys.nodes_per_rack for n in numbers]
    size = domain if domain > 1 else own.nodes_per_rack
    return [len(own.racks) + n // size if size else 0 for n in numbers]


def _note(
    own: Cluster, cluster: Cluster, keys: ClusterKeys, addition: Addition, notes: Notes
) -> None:
    (node, _), (model, _) = addition
    text = (
        f"The cluster has {counted(keys.add.nodes, 'added node')} throughout, and so "
        f"{cluster.gpus:,} GPUs in place of {own.gpus:,}. Each has {described(node)}."
    )
    text += f" What the keys do not state is as on {model.name}." * bool(model.name)
    if racks := len(cluster.racks) - len(own.racks):
        text += f" They take {counted(racks, 'new rack')}."
    if keys.add.partitions and "partition" not in keys.hold_to:
        text += " cluster.add.partitions does nothing, as cluster.hold_to lacks partition."
    notes.assume(KEY, text)
    if node.gpus > model.gpus:
        notes.warnings.append(
            f"The added nodes are larger than the cluster's own ({node.gpus} GPUs against "
            f"{model.gpus}). A job that states no count of nodes is shaped for the largest that it "
            "may use, so it may now wait for one of them."
        )
