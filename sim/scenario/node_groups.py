"""Which nodes of a mixed cluster each job may use."""

import re
from collections import Counter

import pandas as pd

from sim.config.node_groups import Listing, catalog_name
from sim.io.table import plain
from sim.model.errors import some_of
from sim.model.units import counted
from sim.scenario.notes import Notes

_MIG_SLICE = re.compile(r"\dg\.\d+gb", re.IGNORECASE)


def with_held_types(jobs: pd.DataFrame, listing: Listing | None, notes: Notes) -> pd.DataFrame:
    """Hold jobs to the cluster's types. Limits and quotas go by `asked_type`, the trace's own."""
    is_held = jobs.gpu_type.notna().any() and (listing is None or "gpu_type" in listing.hold_to)
    asked = {"asked_type": jobs.gpu_type.fillna("")} if is_held else {}
    return jobs.assign(**asked, gpu_type=_held_types(jobs, listing, notes))


def _held_types(jobs: pd.DataFrame, listing: Listing | None, notes: Notes) -> pd.Series:
    """Return each job's `gpu_type` as the cluster spells it, or blank if it may use any."""
    nodes = listing.cluster.listed if listing else ()
    asked = sorted(jobs.gpu_type.dropna().unique())
    if listing is None or len({name for node in nodes for name, _ in node.type_counts}) == 1:
        if len(asked) > 1:
            notes.warnings.append(
                f"The trace asks for several GPU types ({some_of(asked)}), but the cluster "
                "has one, and every job runs on it."
            )
        return pd.Series("", jobs.index, "string")
    if "gpu_type" not in listing.hold_to:
        notes.assume("cluster.hold_to", "Any job may run on any type of GPU.")
        return pd.Series("", jobs.index, "string")
    kinds = zip(nodes, listing.hardware, strict=True)
    gpus = {name: kind for node, kind in kinds for name, _ in node.type_counts}
    own_types = {
        name for node in nodes[: len(nodes) - listing.added] for name, _ in node.type_counts
    }

    def spelled(name: str) -> str:
        same = [own for own in gpus if plain(name) in map(plain, [own, *own.split("+")])]
        model = catalog_name(name, listing.hardware[0])
        whole = (own for own in gpus if not (_MIG_SLICE.search(own) or _MIG_SLICE.search(name)))
        alike = [own for own in whole if model and catalog_name(own, gpus[own]) == model]
        if len(own_types) == 1:  # every job ran on that one, which added nodes must not undo
            return (
                "" if "" in own_types else ",".join(dict.fromkeys([*own_types, *(same or alike)]))
            )
        return ",".join(same or alike) or name

    notes.assume(
        "cluster.hold_to",
        f"Jobs that name a GPU type ({jobs.gpu_type.notna().sum():,}) run only on it. The others "
        "take any, but one job mixes types only if no single type could hold it.",
    )
    if any(map(_MIG_SLICE.search, gpus)):
        text = "A MIG slice counts as one GPU in the metrics, as it does in Slurm's accounting."
        notes.assume("cluster.node_groups", text)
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
    for why, names in listing.left_out.items():
        which = f": {some_of(filter(None, names))}" * any(names)
        notes.warnings.append(
            f"The cluster leaves out {counted(len(names), 'node')} ({why}){which}."
        )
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
