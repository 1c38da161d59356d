"""Gives each job its shape on a cluster: its GPUs by node, and the nodes that it may use."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import pandas as pd

from sim.model.cluster import Cluster
from sim.model.job import Shape
from sim.resources.grid import Grid, Nodes

NOWHERE = (0,)
"""The pools of a job that asks for a GPU type which its nodes lack."""


def shapes_of(jobs: pd.DataFrame, cluster: Cluster, grid: Grid) -> list[Shape]:
    """Equal shapes are one object."""
    shape = cache(_Shaper(cluster, grid).shape)
    columns = [jobs.gpus.tolist(), jobs.nodes.fillna(0).tolist()]
    if cluster.listed:
        columns += [jobs[name].fillna("").tolist() for name in ("gpu_type", "partition")]
    return list(map(shape, *columns))


def fitting(jobs: pd.DataFrame, cluster: Cluster) -> pd.Series:
    """Which jobs the empty cluster could hold. The others offer no load and earn no budget."""
    grid = Grid(cluster)
    fits = cache(lambda shape: grid.fits(grid.all_gpus, shape))
    return pd.Series(list(map(fits, shapes_of(jobs, cluster, grid))), jobs.index, bool)


class _Shaper:
    def __init__(self, cluster: Cluster, grid: Grid) -> None:
        self._grid = grid
        self._made: dict[tuple[object, ...], Shape] = {}
        types, partitions = defaultdict(list), defaultdict(list)
        for number, node in enumerate(cluster.listed):
            types[node.gpu_type].append(number)
            for name in node.partitions:
                partitions[name].append(number)
        self._types = {name: grid.some(nodes) for name, nodes in types.items()}
        self._partitions = {name: grid.some(nodes) for name, nodes in partitions.items()}

    def shape(self, gpus: int, nodes: int, gpu_type: str = "", partition: str = "") -> Shape:
        """Several types or partitions are separated by commas. An unknown partition binds none."""
        allowed = _union(self._partitions, partition) or self._grid.all_nodes
        if gpu_type:
            allowed &= _union(self._types, gpu_type)
        shape = self._on(allowed, gpus, nodes)
        return self._made.setdefault(
            (gpus, shape.nodes, shape.wide, shape.compact, shape.pools), shape
        )

    def _on(self, allowed: Nodes, gpus: int, nodes: int) -> Shape:
        grid = self._grid
        sizes = [size for size, members in grid.by_size.items() if members & allowed]
        if not sizes:
            return replace(Shape.of(gpus, gpus), pools=NOWHERE)
        shape = Shape.of(gpus, sizes[0], nodes or None)
        if len(sizes) > 1 and shape.nodes > 1:
            shape = replace(shape, compact=False, elastic=not nodes)
        pools = [allowed]
        if shape.nodes > 1:  # it stays on one type, unless none is large enough
            typed = (allowed & members for members in self._types.values())
            whole = (pool for pool in typed if grid.holds(grid.within(grid.all_gpus, pool), shape))
            pools = list(whole) or pools
        plain = pools == [grid.all_nodes] and len(sizes) == 1
        return shape if plain else replace(shape, pools=tuple(pools))


def _union(sets: dict[str, Nodes], names: str) -> Nodes:
    union = sets.get(names, 0)
    for name in names.split(","):
        union |= sets.get(name, 0)
    return union
