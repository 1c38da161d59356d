"""Gives each job its shape on a cluster: its GPUs by node, and the nodes that it may use."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import pandas as pd

from sim.model.cluster import Cluster
from sim.model.job import Shape
from sim.resources.packing import Packing

_NOWHERE: tuple[frozenset[int]] = (frozenset(),)
"""The pools of a job that asks for a GPU type which its nodes lack."""


def fitting(jobs: pd.DataFrame, cluster: Cluster) -> pd.Series:
    """Which jobs the empty cluster could hold. The others offer no load and earn no budget."""
    shapes = Shapes(cluster)
    return pd.Series(list(map(cache(shapes.is_possible), shapes.of(jobs))), jobs.index, bool)


class Shapes:
    """The shapes of jobs on one cluster. Equal shapes are one object."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._packing = Packing(cluster)
        self._all_nodes = frozenset(range(cluster.nodes))
        self._made: dict[tuple[object, ...], Shape] = {}
        self._types: dict[str, set[int]] = defaultdict(set)
        self._partitions: dict[str, set[int]] = defaultdict(set)
        for number, node in enumerate(cluster.listed):
            self._types[node.gpu_type].add(number)
            for name in node.partitions:
                self._partitions[name].add(number)

    def of(self, jobs: pd.DataFrame) -> list[Shape]:
        columns = [jobs[name].fillna(0).tolist() for name in ("gpus", "nodes", "gpus_per_worker")]
        if self._cluster.listed:
            columns += [jobs[name].fillna("").tolist() for name in ("gpu_type", "partition")]
        return list(map(cache(self._shape), *columns))

    def is_possible(self, shape: Shape) -> bool:
        """Whether the empty cluster could hold it."""
        return self._packing.fits(self._packing.capacity, shape)

    @staticmethod
    def why_impossible(shape: Shape, gpu_type: str) -> str:
        if shape.pools == _NOWHERE:
            return f"needs GPU type {gpu_type}, which its nodes lack"
        return "too large for the cluster or its nodes"

    def _shape(
        self, gpus: int, nodes: int, per_worker: int, gpu_type: str = "", partition: str = ""
    ) -> Shape:
        """Several types or partitions are separated by commas. An unknown partition binds none."""
        allowed = _union(self._partitions, partition) or self._all_nodes
        if gpu_type:
            allowed &= _union(self._types, gpu_type)
        shape = self._on(allowed, gpus, nodes, per_worker)
        key = (gpus, shape.nodes, shape.wide, shape.compact, shape.shares_nodes, shape.pools)
        return self._made.setdefault(key, shape)

    def _on(self, allowed: frozenset[int], gpus: int, nodes: int, per_worker: int) -> Shape:
        packed = self._packing.pool(allowed)
        sizes = [size for size, members in self._packing.by_size.items() if members & packed]
        if not sizes:
            return replace(Shape.of(gpus, gpus), pools=_NOWHERE)
        shape = Shape.of(gpus, sizes[0], nodes or None)
        if 0 < per_worker < gpus and not nodes:
            shape = Shape.of_workers(gpus, per_worker)
        pools = [allowed]
        if shape.nodes > 1:
            if len(sizes) > 1 and not shape.shares_nodes:
                shape = replace(shape, compact=False, mixes_sizes=not nodes)
            # It stays on one type of GPU, unless none is large enough.
            typed = (allowed & members for members in self._types.values())
            pools = [p for p in typed if self.is_possible(replace(shape, pools=(p,)))] or pools
        anywhere = len(pools[0]) == self._cluster.nodes and len(sizes) == 1
        return shape if anywhere else replace(shape, pools=tuple(pools))


def _union(sets: dict[str, set[int]], names: str) -> frozenset[int]:
    return frozenset().union(*(sets.get(name, ()) for name in (names, *names.split(","))))
