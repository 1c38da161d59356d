"""Reads the nodes of a site from slurm.conf and the files beside it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from sim.model import keys
from sim.model.errors import InputError
from sim.model.hosts import expand_hosts
from sim.sites.slurm import gres, scontrol
from sim.sites.slurm.conf import Line, SlurmConf, options_in, slurm_count
from sim.sites.slurm.node_lists import NodeLists, features_of

_NODE_LINE = re.compile(r"^\s*(nodename|clustername|slurmctldhost)\s*=|^include\s", re.I | re.M)
_OUT_OF_SERVICE = re.compile(r"\b(FUTURE|DOWN|DRAIN|FAIL)")
_FORCED_JOBS = 4
"""The jobs on each CPU under OverSubscribe=FORCE without a number."""


@dataclass(frozen=True)
class SiteNode:
    """A node as Slurm's files describe it. An amount that they do not state is 0."""

    gpu_types: Mapping[str, int]
    """The count of each type, in the order listed. GPUs without a type have the empty name."""
    cpus: int
    """Those that jobs may use, without the specialized ones."""
    memory_mb: int
    """RealMemory less MemSpecLimit, whether or not memory is consumable."""
    threads_per_core: int
    """The CPUs in a core: 1 if `CPUs` counts cores."""
    shards: int
    """The node's count of `shard` or `mps`, over all its GPUs."""
    features: frozenset[str]
    weight: int
    partitions: tuple[str, ...] = ()
    jobs_per_cpu: int = 1
    """The highest OverSubscribe=FORCE:N of its partitions."""
    left_out: str = ""
    """Why no job can run on it, if none can: its state, or `in no partition`."""

    @property
    def gpus(self) -> int:
        return sum(self.gpu_types.values())


def is_slurm_conf(text: str) -> bool:
    return bool(_NODE_LINE.search(text)) or scontrol.is_config(text)


def read_nodes(conf: SlurmConf) -> dict[str, SiteNode]:
    """Return every node in service by name, with or without GPUs."""
    lists = NodeLists(conf)
    nodes = _every_node(conf, lists, _partitions(conf, lists))
    return {name: node for name, node in nodes.items() if not node.left_out}


def memory_is_consumable(conf: SlurmConf) -> bool:
    """Tell whether jobs wait for memory. Slurm's default is CR_Core_Memory, unless it is linear."""
    options = options_in(conf.get("selecttypeparameters")).keys()
    if options & {"cr_cpu", "cr_core", "cr_socket", "cr_board"}:
        return any(option.endswith("_memory") for option in options)
    is_linear = conf.get("selecttype").lower().endswith("linear")
    return not is_linear or any(option.endswith("_memory") for option in options)


def node_groups(path: Path, topology: Path | None) -> list[dict[str, Any]]:
    """Describe the nodes as `cluster.node_groups`, grouping consecutive ones that are alike."""
    conf = SlurmConf(path)
    lists = NodeLists(conf, topology)
    partitions = _partitions(conf, lists)
    nodes = _every_node(conf, lists, partitions)
    if not any(node.gpus for node in nodes.values()):
        raise InputError(_no_gpus(conf, has_nodes=bool(nodes)))
    has_memory = memory_is_consumable(conf)

    def traits(name: str) -> list[tuple[str, Any]]:
        rack = lists.rack_of(name, partitions.get(name, []))
        return _group_keys(nodes[name], rack, has_memory=has_memory)

    groups = [{"names": ",".join(names), **dict(own)} for own, names in groupby(nodes, traits)]
    # scontrol hides FUTURE nodes, and may hide those in a cloud, but their partitions name them.
    if hidden := [name for name in partitions if name not in nodes]:
        groups.append({"names": ",".join(hidden), "left_out": "not in nodes.txt"})
    return groups


def _no_gpus(conf: SlurmConf, *, has_nodes: bool) -> str:
    if conf.is_from_scontrol and not has_nodes:
        return (
            f"{conf.path} is the output of `scontrol show config`, which has no nodes. Save that "
            "of `scontrol show nodes` beside it as nodes.txt, and that of "
            "`scontrol show partitions` as partitions.txt."
        )
    if conf.is_from_scontrol:
        return f"{conf.beside('nodes.txt')} has no node with GPUs in its Gres."
    advice = (
        " If nodes register themselves, give the output of `scontrol show config`, with that of "
        "`scontrol show nodes` beside it as nodes.txt."
    )
    is_dynamic = "maxnodecount" in conf.settings
    return (
        f"{conf.path} has no node with GPUs. A NodeName line needs Gres=gpu:COUNT."
        + advice * is_dynamic
    )


def _group_keys(node: SiteNode, rack: str | None, *, has_memory: bool) -> list[tuple[str, Any]]:
    stated: dict[str, Any] = {}
    if node.gpus and node.left_out:
        stated = {"left_out": node.left_out}
    elif node.gpus:
        types = {name or "untyped": count for name, count in node.gpu_types.items()}
        stated = {
            **({"types": types} if len(types) > 1 else {"type": next(iter(node.gpu_types))}),
            "cpus_per_node": node.cpus * node.jobs_per_cpu,
            "memory_gb": has_memory * node.memory_mb / 1024,
            "shards_per_gpu": node.shards and max(1, node.shards // node.gpus),
            "features": sorted(node.features),
            "rack": rack,
            "partitions": list(node.partitions),
        }
    return [("gpus_per_node", node.gpus), *(item for item in stated.items() if item[1])]


def _partitions(conf: SlurmConf, lists: NodeLists) -> dict[str, list[Line]]:
    """Return the lines of each node's partitions."""
    partitions: dict[str, list[Line]] = defaultdict(list)
    for line in conf.entries("partitionname"):
        for name in lists.members(line):
            partitions[name].append(line)
    return partitions


def _every_node(
    conf: SlurmConf, lists: NodeLists, partitions: Mapping[str, list[Line]]
) -> dict[str, SiteNode]:
    gres_conf, down = gres.GresConf(conf), lists.down()
    has_partitions = any(conf.entries("partitionname"))
    nodes = {}
    for _, alike in groupby(lists.lines.items(), lambda item: id(item[1])):
        names = dict(alike)
        line = next(iter(names.values()))
        node = _as_stated(line)
        for name in names:
            states = f"{line.values.get('state', '')} {down.get(name, '')}".upper()
            state, own = _OUT_OF_SERVICE.search(states), partitions.get(name, [])
            is_untyped = node.gpu_types.keys() == {""}
            nodes[name] = replace(
                node,
                gpu_types=gres_conf.types_of(name, node.gpus) if is_untyped else node.gpu_types,
                partitions=tuple(partition.values["partitionname"] for partition in own),
                jobs_per_cpu=max(map(_jobs_per_cpu, own), default=1),
                left_out=state[0] if state else "in no partition" * (has_partitions and not own),
            )
    return nodes


def _as_stated(line: Line) -> SiteNode:
    """Read what a NodeName line says by itself."""
    types: Counter[str] = Counter()
    shards = 0
    for resource in gres.consumable(line):
        if resource.name == "gpu":
            types[resource.type] += resource.amount
        elif resource.name in gres.SHARED:
            shards += resource.amount
    memory_mb, kept_mb = _number(line, "RealMemory"), _number(line, "MemSpecLimit")
    cpus, threads = _cpus(line)
    return SiteNode(
        gpu_types=dict(+types),
        cpus=cpus,
        memory_mb=memory_mb - kept_mb * (kept_mb < memory_mb),  # Slurm ignores a larger one
        threads_per_core=threads,
        shards=shards,
        features=features_of(line),
        weight=_weight(line),
    )


def _cpus(line: Line) -> tuple[int, int]:
    """Return the CPUs that jobs may use, and how many of them make a core."""
    boards, per_board = _number(line, "Boards"), _number(line, "SocketsPerBoard")
    sockets = (boards or 1) * per_board or _number(line, "Sockets")
    per_socket, threads = _number(line, "CoresPerSocket"), _number(line, "ThreadsPerCore")
    cores = (sockets or boards or 1) * (per_socket or 1)
    cpus = _number(line, "CPUs")
    if not any((cpus, boards, sockets, per_socket, threads)):
        return 0, 1
    threads = threads or 1
    cpus = cpus or cores * threads
    per_core = 1 if sockets and cpus == cores else threads
    kept_cores = _number(line, "CoreSpecCount")
    if listed := line.values.get("cpuspeclist"):
        ids = expand_hosts(f"[{listed.strip('[]')}]", f"{line.where}: CpuSpecList")
        kept_cores = len({int(cpu) // threads for cpu in ids})
    if kept_cores * per_core >= cpus:
        line.stop(f"CoreSpecCount or CpuSpecList leaves none of the {cpus:,} CPUs.")
    return cpus - kept_cores * per_core, per_core


def _weight(line: Line) -> int:
    if line.values.get("weight", "").upper() in ("INFINITE", "UNLIMITED"):
        return 2**32 - 1
    return _number(line, "Weight", default=1)


def _jobs_per_cpu(partition: Line) -> int:
    text = partition.values.get("oversubscribe", "")
    mode, _, jobs = text.partition(":")
    if mode.upper() != "FORCE":
        return 1
    return max(1, keys.integer(f"{partition.where}: OverSubscribe=FORCE", jobs or _FORCED_JOBS, 0))


def _number(line: Line, name: str, default: int = 0) -> int:
    text = line.values.get(name.lower()) or str(default)
    return keys.integer(f"{line.where}: {name}", slurm_count(text) or text, 0)
