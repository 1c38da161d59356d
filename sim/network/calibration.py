"""From nccl-tests logs to a cluster's fitted links, with the error on rows left out of the fit."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from sim.io.encoding import collect_warnings
from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, some_of
from sim.model.schema import Group, defaults, key, whole
from sim.model.units import counted
from sim.network import catalog
from sim.network.cases import ALGORITHM, PROTOCOL, Values
from sim.network.collectives import AUTO, nearest_available
from sim.network.fabric import full_intra_link
from sim.network.fitting import LARGE_BYTES, Measurement, fit_links
from sim.network.footprint import Footprint
from sim.network.hardware import CLUSTER_FILE_FORMAT, Hardware, hardware_from
from sim.network.nccl_log import Benchmark, Log, read_log

_ALWAYS_WRITTEN = ("gpu", "gpus_per_node", "intra_link", "network", "nics_per_node", "nic_gbps")


class CalibrationKeys(Group):
    nodes: int | None = key(None, whole(1), "The nodes of a log that does not list its ranks.")
    algorithm: str | None = key(None, ALGORITHM, "The one that was forced. Null: as the log says.")
    protocol: str | None = key(None, PROTOCOL, "The one that was forced. Null: as the log says.")


@dataclass(frozen=True, eq=False)
class Calibration:
    measured: dict[str, float]
    errors: pd.DataFrame
    """The median and p90 of the unsigned relative error in time, before and after the fit."""
    cluster: dict[str, Any]
    """The keys of the cluster file."""
    warnings: list[str]
    curves: list[Measurement] = field(repr=False)
    hardware: Hardware = field(repr=False)

    def as_yaml(self) -> str:
        notes = ["Written by `schedsim calibrate`. Use it with cluster.file=PATH.", *self.warnings]
        content = {"format_version": CLUSTER_FILE_FORMAT, **self.cluster}
        comments = "".join(f"# {' '.join(note.split())}\n" for note in notes)
        return comments + yaml.safe_dump(content, sort_keys=False)


def calibrate(
    paths: Sequence[Path], given: CalibrationKeys, cluster: dict[str, Any], stated: set[str]
) -> Calibration:
    """`cluster` has the keys that differ from their defaults. No log overrides those `stated`."""
    with collect_warnings([]) as warnings:
        logs = [read_log(path) for path in dict.fromkeys(paths)]
    for log in logs:
        for why, count in log.skipped.items():
            warnings.append(f"{log.path}: skipped {counted(count, 'row')} {why}.")
    benchmarks = [benchmark for log in logs for benchmark in log.benchmarks]
    cluster = cluster | _node_in(benchmarks, defaults(Hardware) | cluster, stated, warnings)
    hardware = hardware_from(cluster)
    curves = [curve for log in logs for curve in _curves(log, given, hardware, warnings)]
    if given.protocol is None:
        curves = _with_likelier_protocol(curves, hardware, warnings)
    fitted = fit_links(curves, hardware)
    if "network_gbytes_per_s" not in fitted.measured:
        warnings.append("No log crosses the network, so its figures stay those of the spec sheet.")
    errors = {
        "From the spec sheet": _errors(curves, hardware),
        **_held_out_errors(curves, hardware, warnings),
        "Calibrated, on the rows that it was fitted to": _errors(curves, fitted),
    }
    table = pd.DataFrame(map(_summary, errors.values()), list(errors))
    measured, node = dict(fitted.measured), {key: getattr(fitted, key) for key in _ALWAYS_WRITTEN}
    stored = node | cluster | {"measured": measured}
    return Calibration(measured, table, stored, list(dict.fromkeys(warnings)), curves, fitted)


def _node_in(
    benchmarks: list[Benchmark], cluster: Values, stated: set[str], warnings: list[str]
) -> dict[str, Any]:
    """Return the node's keys as far as the logs show them: its GPU, inner link and size."""
    gpus = catalog.extended(cluster["catalog"])["gpus"]
    names = sorted({benchmark.gpu for benchmark in benchmarks if benchmark.gpu})
    matches = {_gpu_named(name, gpus) for name in names}
    generations = {gpu and gpus[gpu]["generation"] for gpu in matches}
    if len(generations if "gpu" in stated else matches) > 1:
        raise InputError(
            f"The logs are of different GPUs: {some_of(names)}. Calibrate each kind apart."
        )
    gpu = matches.pop() if names and "gpu" not in stated else cluster["gpu"]
    if gpu is None:
        raise InputError(
            f"The GPU {names[0]!r} is not known. Name the nearest with gpu=NAME "
            f"({some_of(gpus, 30)}), or add it to the `catalog` of a cluster file."
        )
    if not names and "gpu" not in stated:
        warnings.append(
            f"The logs name no GPU, so {gpu} is assumed. Set gpu=NAME if it is another."
        )
    node = {"gpu": gpu}
    if cluster["intra_link"] is None and re.search(r"(?i)pcie|\bnvl\b", " ".join(names)):
        generation = gpus[str(gpu).lower()]["generation"]
        node["intra_link"] = {"volta": "pcie3", "ampere": "pcie4"}.get(generation, "pcie5")
    # Tests on several nodes use whole nodes, as a rule; one on a single node may use a part.
    widest = max(benchmark.gpus_per_node or 0 for benchmark in benchmarks)
    shows_whole_nodes = any(1 < (b.gpus_per_node or 0) < b.ranks[0] for b in benchmarks)
    usual = hardware_from({**cluster, **node}).gpus_per_node
    if "gpus_per_node" not in stated and (shows_whole_nodes or widest > usual):
        node["gpus_per_node"] = widest
    return node


def _gpu_named(name: str, gpus: Values) -> str | None:
    """Find the longest catalog name whose words are in `name`: A100-SXM4-40GB is a100_40gb."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    runs = {"".join(words[first : first + n]) for first in range(len(words)) for n in (1, 2)}
    # The RTX 5000 Ada shares only its number with the RTX 5000.
    same_family = (gpu for gpu in gpus if ("ada" in gpu) == ("ada" in words))
    return max((gpu for gpu in same_family if runs >= set(gpu.split("_"))), key=len, default=None)


def _curves(
    log: Log, given: CalibrationKeys, hardware: Hardware, warnings: list[str]
) -> Iterator[Measurement]:
    """Yield a log's benchmarks, each with its nodes and the algorithm and protocol that it ran."""
    said = log.forced | {name: value for name, value in given if value}
    hints = set(re.findall(r"[a-z]+", log.path.name.lower())) & {"ring", "tree"}
    if "algorithm" not in said and len(hints) == 1:
        said["algorithm"] = hints.pop()
        warnings.append(
            "A log named ring or tree is taken as forced to it; algorithm=auto undoes that."
        )
    algorithm = ALGORITHM.read("algorithm", said.get("algorithm", AUTO))
    forced = (algorithm, PROTOCOL.read("protocol", said.get("protocol", AUTO)))
    for collective, ranks, width, _, points in log.benchmarks:
        if ranks[1] < 2:
            raise InputError(f"{log.path} has one rank, which sends nothing.")
        if width is None:
            width = int(min(hardware.gpus_per_node, ranks[1]))
            warnings.append(
                f"{log.path} has no full list of ranks; {width} on each node are assumed."
            )
        nodes = _count_nodes(log.path, *ranks, width, given.nodes)
        footprint = Footprint.compact([width] * nodes, hardware)
        used = nearest_available(collective, footprint, hardware, *forced)
        if used != forced and collective != "all_to_all":  # which NCCL never forces
            asked, fitted = " with ".join(forced), " with ".join(used)
            warnings.append(f"{log.path}: {asked} cannot run here, so {fitted} is fitted.")
        sizes, times_us = np.array(sorted(points), float).T
        yield Measurement(collective, nodes, width, sizes, times_us, *used)


def _count_nodes(path: Path, least: float, most: float, width: int, stated: int | None) -> int:
    """Count the nodes that hold `least` to `most` ranks. `stated` only settles an ambiguity."""
    options = range(math.ceil(least / width), int(min(most / width, MAX_NODES)) + 1)
    if not options:
        raise InputError(
            f"{path} has about {least:.0f} ranks, which do not fill nodes of {width}. "
            "Set gpus_per_node."
        )
    nodes = options[0] if len(options) == 1 else stated
    if nodes is None or nodes not in options:
        raise InputError(
            f"{path} could be of {options[0]:,} to {options[-1]:,} nodes. Say which with nodes=N."
        )
    return nodes


def _with_likelier_protocol(
    curves: list[Measurement], hardware: Hardware, warnings: list[str]
) -> list[Measurement]:
    """Assume the Simple protocol beside a forced algorithm, if that fits the times better.

    It is often forced without the log saying so, and its slow hops would pass for slow links.
    """
    unclear = [curve.algorithm != AUTO and curve.protocol == AUTO for curve in curves]
    simple = [c._replace(protocol="simple") if unclear[n] else c for n, c in enumerate(curves)]

    def misfit(trial: list[Measurement]) -> float:
        """The error after fitting, plus a penalty for how far the fit moved the hop latency."""
        fitted = fit_links(trial, hardware)
        moved = full_intra_link(fitted).hop_us / full_intra_link(hardware).hop_us
        return float(_errors(trial, fitted).median()) + 0.05 * abs(math.log(moved))

    if not any(unclear) or misfit(simple) >= misfit(curves):
        return curves
    warnings.append("The times suggest that Simple was forced too; protocol=auto undoes that.")
    return simple


def _errors(curves: Sequence[Measurement], hardware: Hardware) -> pd.Series:
    """Return the unsigned relative error of each predicted time, indexed by its size."""
    return pd.concat(pd.Series(curve.errors(hardware), curve.sizes) for curve in curves).abs()


def _summary(errors: pd.Series) -> dict[str, float]:
    large = errors[errors.index >= LARGE_BYTES]
    summary = {"median": errors.median(), "p90": errors.quantile(0.9)}
    return summary | {"large_median": large.median(), "large_p90": large.quantile(0.9)}


def _held_out_errors(
    curves: list[Measurement], hardware: Hardware, warnings: list[str]
) -> dict[str, pd.Series]:
    """Cross-validate: leave out every other size, and then each node count in turn."""
    counts = sorted({curve.nodes for curve in curves})
    even, odd = ([c.every_other(first) for c in curves if len(c.sizes) > first] for first in (0, 1))
    folds = {
        "Calibrated, on sizes left out": [(even, odd), (odd, even)],
        "Calibrated, on node counts left out": [
            ([c for c in curves if c.nodes != count], [c for c in curves if c.nodes == count])
            for count in counts
        ],
    }
    errors = {
        name: pd.concat(_errors(held, fit_links(seen, hardware)) for seen, held in pairs)
        for name, pairs in folds.items()
        if all(seen and held for seen, held in pairs)
    }
    if not errors:
        warnings.append("There are too few rows to leave any out, so the fit is unchecked.")
    if max(curve.sizes.max() for curve in curves) < LARGE_BYTES:
        warnings.append(
            "No size reaches 64 MiB, so the bandwidths are uncertain. Run the test with -e 8G."
        )
    if [count for count in counts if count > hardware.nvlink_nodes] == [2]:
        warnings.append("Two nodes can reach twice the rate of more. Add a log of four or more.")
    return errors
