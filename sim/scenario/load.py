"""Offered load: sizing a cluster for it, and rescaling it."""

import math

import numpy as np
import pandas as pd

from sim.config.clusters import ClusterKeys
from sim.config.node_groups import AMOUNTS, in_mb
from sim.model.cluster import MAX_GPUS_PER_NODE, MAX_NODES, Cluster
from sim.model.errors import InputError
from sim.model.units import LONGEST, counted
from sim.model.workload import Workload, gpus_of, recorded_attempts
from sim.resources.shapes import fitting
from sim.scenario.notes import Notes

_INFERRED_LOAD = 0.9


def gpu_seconds(jobs: pd.DataFrame) -> float:
    return float((gpus_of(jobs) * jobs.duration).sum())


def is_pool(workload: Workload, site: ClusterKeys) -> bool:
    """A trace without node boundaries runs on one large node, unless the user describes others."""
    return workload.source.flat and not site.has_shape


def size_cluster(workload: Workload, site: ClusterKeys, quotas: int, notes: Notes) -> Cluster:
    if is_pool(workload, site):
        gpus, why = _nodes_needed(workload, 1, quotas)
        if gpus > MAX_GPUS_PER_NODE:
            raise InputError(f"The trace seems to need {gpus:,} GPUs ({why}). Set cluster.nodes.")
        text = f"No cluster size was given, so it is one pool of {counted(gpus, 'GPU')}: {why}."
        notes.assume("cluster.nodes", text)
        if unused := [f"cluster.{name}" for name in AMOUNTS if getattr(site, name)]:
            notes.warnings.append(
                f"One pool has no nodes, so these keys do nothing: {', '.join(unused)}. "
                "Set cluster.nodes."
            )
        return Cluster(1, gpus)
    cluster = _with_nodes(workload, site, quotas, notes)
    if workload.source.flat and cluster.nodes > 1:
        notes.warnings.append(
            f"The trace knows no node boundaries, but the cluster has {cluster.nodes:,} nodes. "
            "For one pool, set cluster.nodes=1 and cluster.gpus_per_node."
        )
    return cluster


def _with_nodes(workload: Workload, site: ClusterKeys, quotas: int, notes: Notes) -> Cluster:
    size = site.gpus_per_node
    if site.listing:
        return site.listing.cluster
    if site.nodes is not None:
        return _of_equal_nodes(site.nodes, site)
    nodes, why = _nodes_needed(workload, size, quotas)
    if nodes > MAX_NODES:
        raise InputError(f"The trace seems to need {nodes:,} nodes ({why}). Set cluster.nodes.")
    if not (workload.source.generated and workload.source.gpus):
        has = f"{counted(nodes, 'node')} of {size} GPUs"
        notes.assume("cluster.nodes", f"No cluster size was given, so it has {has}: {why}.")
    return _of_equal_nodes(nodes, site)


def _of_equal_nodes(nodes: int, site: ClusterKeys) -> Cluster:
    return Cluster(
        nodes,
        site.gpus_per_node,
        site.nodes_per_rack,
        cpus_per_node=site.cpus_per_node or 0,
        memory_mb_per_node=in_mb(site.memory_gb),
        shards_per_gpu=site.shards_per_gpu or 0,
    )


def _nodes_needed(workload: Workload, size: int, quotas: int) -> tuple[int, str]:
    """Infer how many nodes of `size` GPUs the workload needs, and give the reason."""
    if workload.source.gpus is not None:
        return math.ceil(workload.source.gpus / size), "what the trace states"
    jobs = workload.jobs
    if jobs.start.notna().mean() > 0.9:
        gpus, why = peak_gpus(jobs.dropna(subset="start")), "the most that the trace had in use"
    else:
        # In a tiny trace, the last submission may come before any job ends.
        span_s = max(jobs.submit.max(), jobs.duration.max(), 1)
        gpus = gpu_seconds(jobs) / span_s / _INFERRED_LOAD
        why = f"enough to be {_INFERRED_LOAD:.0%} busy"
    nodes = math.ceil(gpus / size)
    each = jobs.gpus_per_worker.fillna(1).clip(1, size)
    usable = size // each * each  # workers of 3 GPUs can use only 6 of a node's 8
    largest = max(math.ceil((jobs.gpus / usable).max()), int(jobs.nodes.fillna(1).max()))
    if largest > nodes:
        nodes, why = largest, "enough for the largest job"
    if quotas > nodes * size:
        nodes, why = math.ceil(quotas / size), "enough for the accounts' quotas"
    return nodes, why


def peak_gpus(jobs: pd.DataFrame) -> float:
    stays = recorded_attempts(jobs.assign(gpus=gpus_of(jobs)))
    times = np.concatenate([stays.start, stays.end])
    changes = pd.Series(np.concatenate([stays.gpus, -stays.gpus]))
    return float(changes.groupby(times).sum().cumsum().max().round(6))


def rescale(jobs: pd.DataFrame, cluster: Cluster, load: float, notes: Notes) -> pd.DataFrame:
    """Stretch or squeeze the gaps between arrivals."""
    offered = jobs[fitting(jobs, cluster)]
    span_s = gpu_seconds(offered) / cluster.gpus / load
    if not 1 <= span_s <= LONGEST or not offered.submit.max():
        raise InputError(f"trace.load={load:g} cannot be reached by moving this trace's arrivals.")
    factor = span_s / offered.submit.max()
    notes.assume(
        "trace.load",
        f"The gaps between arrivals are {factor:.3g} times the trace's, for a load of {load:g}.",
    )
    return resubmit(jobs, (jobs.submit * factor).round().astype("int64"))


def resubmit(jobs: pd.DataFrame, submit: pd.Series) -> pd.DataFrame:
    """Move the submissions, and each job's other times with its own."""
    moved = submit - jobs.submit
    return jobs.assign(submit=submit, eligible=jobs.eligible + moved, start=jobs.start + moved)
