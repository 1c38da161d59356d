"""Which of the jobs without whole GPUs a cluster can host: those on CPUs, or on shared GPUs."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd

from sim.config.clusters import ClusterKeys
from sim.model.cluster import Cluster, Node
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.model.units import counted
from sim.model.workload import NO_GPU, TIMES, Workload, optional
from sim.scenario.notes import Notes
from sim.sites.slurm.site import SlurmSite

_UNSHARED = "on shared GPUs, which the cluster does not declare"
_PERCENT = 100
"""The parts of a GPU, where a trace has fractions and the cluster says nothing of shards."""


def hosted(workload: Workload, keys: ClusterKeys, site: SlurmSite, notes: Notes) -> Workload:
    """Add the CPU-only jobs that ran on GPU nodes, and drop the shards that no node has."""
    count, workload = len(workload.jobs), with_cpu_jobs(workload, keys, site)
    if added := len(workload.jobs) - count:
        text = (
            f"The CPU-only jobs on GPU nodes ({added:,}) are replayed, and count among the waits."
        )
        notes.assume("cluster.cpus_per_node", text)
    if "shards" in workload.jobs and not any(node.shards_per_gpu for node in _nodes(keys)):
        workload = _without_shards(workload, notes)
    return replace(workload, cpu_jobs=None)


def _nodes(keys: ClusterKeys) -> tuple[Node, ...]:
    usual = Node(1, cpus=keys.cpus_per_node or 0, shards_per_gpu=keys.shards_per_gpu or 0)
    return keys.listing.cluster.listed if keys.listing else (usual,)


def _on_gpu_nodes(
    jobs: pd.DataFrame, nodes: tuple[Node, ...], site: SlurmSite, has_others: bool
) -> pd.Series:
    """Go by the nodes that a job ran on; or else by whether its partition has only GPU nodes."""
    names = {node.name for node in nodes}
    partitions = {name for node in nodes for name in node.partitions}
    mixed = {name for node in site.nodes.values() if not node.gpus for name in node.partitions}

    @cache
    def is_hosted(node_list: str, partition: str) -> bool:
        if node_list and names != {""}:
            with suppress(InputError):
                return names.issuperset(expand_hosts(node_list, ""))
        if not (partitions and partition):
            return not has_others
        return set(partition.split(",")) <= partitions - mixed and (
            site.conf is not None or not has_others
        )

    columns = (optional(jobs, name).fillna("") for name in ("node_list", "partition"))
    return pd.Series(list(map(is_hosted, *columns)), jobs.index, bool)


def with_cpu_jobs(workload: Workload, keys: ClusterKeys, site: SlurmSite) -> Workload:
    """Add the CPU-only jobs that ran on GPU nodes, if the nodes declare their CPUs."""
    cpu_jobs, nodes = workload.cpu_jobs, _nodes(keys)
    if cpu_jobs is None or not any(node.cpus for node in nodes):
        return workload
    kept = _on_gpu_nodes(cpu_jobs, nodes, site, bool(keys.listing and keys.listing.without_gpus))
    if not kept.any():
        return workload
    places = np.setdiff1d(np.arange(len(workload.jobs) + len(cpu_jobs)), cpu_jobs.index)
    jobs = pd.concat([workload.jobs.set_axis(places), cpu_jobs[kept]]).sort_index()
    skipped = dict(workload.source.skipped)
    skipped[NO_GPU] -= int(kept.sum())
    return _from_first(workload, jobs, skipped)


def _without_shards(workload: Workload, notes: Notes) -> Workload:
    shared = workload.jobs.shards.fillna(0) > 0
    if shared.all():
        raise InputError(
            f"Every job of {workload.source.name} shares a GPU, through shards or MPS. Say into "
            "how many parts a GPU is divided with cluster.shards_per_gpu, or give slurm.conf."
        )
    if not shared.any():
        return workload
    notes.warnings.append(
        f"The real load was higher: {counted(int(shared.sum()), 'job')} used parts of GPUs. To "
        "replay them, set cluster.shards_per_gpu (100 for MPS), or give slurm.conf as cluster.file."
    )
    skipped = workload.source.skipped | {_UNSHARED: int(shared.sum())}
    return _from_first(workload, workload.jobs[~shared].drop(columns="shards"), skipped)


def _from_first(workload: Workload, jobs: pd.DataFrame, skipped: dict[str, int]) -> Workload:
    """Make a workload of these jobs, with times that count from the first of them."""
    first, origin = int(jobs.submit.min()), workload.source.origin
    jobs = jobs.assign(**{name: jobs[name] - first for name in TIMES}).reset_index(drop=True)
    source = replace(
        workload.source,
        origin=origin and origin + timedelta(seconds=first),
        skipped={why: count for why, count in skipped.items() if count},
    )
    return Workload(jobs, source)


def with_shared_gpus(cluster: Cluster, jobs: pd.DataFrame, notes: Notes) -> Cluster:
    """Let every GPU be shared, if jobs ask for fractions and no node declares shards."""
    declared = any(node.shards_per_gpu for node in cluster.every_node)
    if declared or not (optional(jobs, "gpu_fraction") > 0).any():
        return cluster
    text = "Any GPU may be shared by jobs that ask for a fraction, in steps of 1%, at full speed."
    notes.assume("cluster.shards_per_gpu", text)
    listed = tuple(node._replace(shards_per_gpu=_PERCENT) for node in cluster.listed)
    return replace(cluster, listed=listed, shards_per_gpu=_PERCENT)


def in_shards(jobs: pd.DataFrame, cluster: Cluster) -> pd.DataFrame:
    """Give each job that shares a GPU both its `shards` and its `gpu_fraction`."""
    if not {"shards", "gpu_fraction"} & set(jobs):
        return jobs
    sharing = [node for node in cluster.every_node if node.shards_per_gpu]

    def per_gpu(partition: str) -> int:
        own = [node for node in sharing if not node.partitions.isdisjoint(partition.split(","))]
        return max((node.shards_per_gpu for node in own or sharing), default=1)

    partitions = jobs.partition.fillna("")
    parts = partitions.map({name: per_gpu(name) for name in partitions.unique()}).astype(float)
    nodes = jobs.nodes.fillna(1).astype(float)
    on_each = np.ceil((optional(jobs, "gpu_fraction").astype(float) / nodes * parts).round(9))
    shards = optional(jobs, "shards").astype(float).fillna(on_each * nodes).fillna(0)
    return jobs.assign(shards=shards.astype("int64"), gpu_fraction=shards / parts)
