"""`calibrate`: from nccl-tests logs to a cluster file, with the error on rows left out."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from sim.io.encoding import collect_warnings
from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, some_of
from sim.model.schema import Group, defaults, key, whole
from sim.model.units import counted
from sim.network import catalog, fitting
from sim.network.collectives import AUTO, nearest_available
from sim.network.fabric import full_intra_link
from sim.network.fitting import LARGE_BYTES, Floats, Measurement
from sim.network.hardware import CLUSTER_FILE_FORMAT, Hardware, Spread, hardware_from
from sim.network.nccl_log import Benchmark, Log, read_log
from sim.network.predictions import ALGORITHM, PROTOCOL


class CalibrationKeys(Group):
    """What the logs may leave open."""

    nodes: int | None = key(None, whole(1), "The nodes of a log that does not list its ranks.")
    algorithm: str | None = key(None, ALGORITHM, "The one that was forced. Null: as the log says.")
    protocol: str | None = key(None, PROTOCOL, "The one that was forced. Null: as the log says.")


class Errors(NamedTuple):
    """For each size, the unsigned error of a prediction as a share of the measured time."""

    sizes: Floats
    errors: Floats

    def median_and_p90(self, least_bytes: int = 0) -> tuple[float, float] | None:
        errors = self.errors[self.sizes >= least_bytes]
        return (float(np.median(errors)), float(np.quantile(errors, 0.9))) if len(errors) else None


@dataclass(frozen=True)
class Calibration:
    curves: list[Measurement]
    hardware: Hardware
    cluster: dict[str, Any]
    """The keys of the cluster file."""
    checks: dict[str, Errors]
    warnings: list[str]

    def as_yaml(self) -> str:
        comments = [
            "Written by `schedsim calibrate`. Use it with cluster.file=PATH.",
            *self.warnings,
        ]
        content = {"format_version": CLUSTER_FILE_FORMAT, **self.cluster}
        values = yaml.safe_dump(content, sort_keys=False)
        return "".join(f"# {' '.join(comment.split())}\n" for comment in comments) + values


def calibrate(
    paths: Sequence[Path], given: CalibrationKeys, cluster: Mapping[str, Any], stated: set[str]
) -> Calibration:
    """Fit a cluster's links to logs.

    `cluster` has the keys that differ from their defaults. No log overrides those in `stated`.
    """
    with collect_warnings([]) as warnings:
        logs = {path: read_log(path) for path in paths}
    warnings += [
        f"{path}: skipped {counted(count, 'row')} {why}."
        for path, log in logs.items()
        for why, count in log.skipped.items()
    ]
    benchmarks = [one for log in logs.values() for one in log.benchmarks]
    found = _identify(benchmarks, defaults(Hardware) | dict(cluster), stated, warnings)
    values = {name: value for name, value in cluster.items() if name != "measured"} | found
    hardware = hardware_from(values)
    curves = [
        _curve(path, benchmark, _forced(path, log, given, warnings), given, hardware, warnings)
        for path, log in logs.items()
        for benchmark in log.benchmarks
    ]
    if given.protocol is None:
        curves = _with_likelier_protocol(curves, hardware, warnings)
    fitted = fitting.calibrate(curves, hardware)
    if "network_gbytes_per_s" not in fitted.measured:
        warnings.append("No log crosses the network, so its figures stay those of the spec sheet.")
    checks = {
        "From the spec sheet": _errors(curves, hardware),
        **_held_out(curves, hardware, warnings),
    }
    checks["Calibrated, on the rows that it was fitted to"] = _errors(curves, fitted)
    node = {
        key: getattr(fitted, key)
        for key in ("gpu", "gpus_per_node", "intra_link", "network", "nics_per_node", "nic_gbps")
    }
    stored = node | values | {"measured": dict(fitted.measured)}
    return Calibration(curves, fitted, stored, checks, list(dict.fromkeys(warnings)))


def _identify(
    benchmarks: list[Benchmark], cluster: Mapping[str, Any], stated: set[str], warnings: list[str]
) -> dict[str, Any]:
    """Identify the GPU and the node, as far as the logs show them."""
    tables = catalog.extended(cluster["catalog"])
    names = sorted({one.gpu for one in benchmarks if one.gpu})
    found: dict[str, Any] = {"gpu": cluster["gpu"]}
    if "gpu" not in stated and not names:
        warnings.append(
            f"The logs name no GPU, so {cluster['gpu']} is assumed. Set gpu=NAME if it is another."
        )
    named = {name: _gpu_named(name, tables) for name in names}
    if len({gpu and tables["gpus"][gpu]["generation"] for gpu in named.values()}) > 1 or (
        "gpu" not in stated and len(set(named.values())) > 1
    ):
        raise InputError(
            f"The logs are of different GPUs: {some_of(names)}. Calibrate each kind apart."
        )
    if names and "gpu" not in stated:
        if named[names[0]] is None:
            raise InputError(
                f"The GPU {names[0]!r} is not known. Name the nearest with gpu=NAME "
                f"({some_of(tables['gpus'], 30)}), or add it to the `catalog` of a cluster file."
            )
        found["gpu"] = named[names[0]]
    if cluster["intra_link"] is None and any(
        re.search(r"(?i)pcie|\bnvl\b", name) for name in names
    ):
        generation = tables["gpus"][str(found["gpu"]).lower()]["generation"]
        found["intra_link"] = {"volta": "pcie3", "ampere": "pcie4"}.get(generation, "pcie5")
    usual = hardware_from(dict(cluster) | found).gpus_per_node
    widths = [one.gpus_per_node for one in benchmarks if one.gpus_per_node]
    whole = [
        one.gpus_per_node
        for one in benchmarks
        if one.gpus_per_node and one.ranks[0] > one.gpus_per_node
    ]
    # Tests on several nodes use whole nodes, as a rule; one on a single node may use a part.
    if (
        "gpus_per_node" not in stated
        and widths
        and (max(whole, default=1) > 1 or max(widths) > usual)
    ):
        found["gpus_per_node"] = max(widths)
    return found


def _gpu_named(name: str, tables: Mapping[str, Any]) -> str | None:
    """The longest catalog name whose words the log's has: `A100-SXM4-40GB` is a100_40gb."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    runs = {"".join(words[first : first + n]) for first in range(len(words)) for n in (1, 2)}
    # The RTX 5000 Ada shares only its number with the RTX 5000.
    matches = [
        gpu
        for gpu in tables["gpus"]
        if runs.issuperset(gpu.split("_")) and ("ada" in gpu) == ("ada" in words)
    ]
    return max(matches, key=len, default=None)


def _forced(path: Path, log: Log, given: CalibrationKeys, warnings: list[str]) -> tuple[str, str]:
    forced = log.forced | {name: value for name, value in given if value}
    hints = set(re.findall(r"[a-z]+", path.name.lower())) & {"ring", "tree"}
    if "algorithm" not in forced and len(hints) == 1:
        forced["algorithm"] = hints.pop()
        warnings.append(
            "A log named ring or tree is taken as forced to it; algorithm=auto undoes that."
        )
    return (
        ALGORITHM.read("algorithm", forced.get("algorithm", AUTO)),
        PROTOCOL.read("protocol", forced.get("protocol", AUTO)),
    )


def _curve(
    path: Path,
    benchmark: Benchmark,
    forced: tuple[str, str],
    given: CalibrationKeys,
    hardware: Hardware,
    warnings: list[str],
) -> Measurement:
    ranks, width = _layout(path, benchmark, given, hardware, warnings)
    spread = Spread.compact([width] * (ranks // width), hardware)
    used = nearest_available(benchmark.collective, spread, hardware, *forced)
    if used != forced and benchmark.collective != "all_to_all":  # which NCCL never forces
        warnings.append(
            f"{path}: {' with '.join(forced)} cannot run here, so {' with '.join(used)} is fitted."
        )
    sizes, times_us = np.array(sorted(benchmark.points), float).T
    return Measurement(benchmark.collective, ranks // width, width, sizes, times_us, *used)


def _layout(
    path: Path,
    benchmark: Benchmark,
    given: CalibrationKeys,
    hardware: Hardware,
    warnings: list[str],
) -> tuple[int, int]:
    """Count all ranks, and those on a node. `nodes` only settles what the log leaves open."""
    least, most = benchmark.ranks
    if most < 2:
        raise InputError(f"{path} has one rank, which sends nothing.")
    width = benchmark.gpus_per_node
    if width is None:
        width = int(min(hardware.gpus_per_node, most))
        warnings.append(f"{path} has no full list of ranks; {width} on each node are assumed.")
    options = range(math.ceil(least / width), int(min(most / width, MAX_NODES)) + 1)
    nodes = options[0] if len(options) == 1 else given.nodes
    if not options:
        raise InputError(
            f"{path} has about {least:.0f} ranks, which do not fill nodes of {width}. "
            "Set gpus_per_node."
        )
    if nodes is None or nodes not in options:
        raise InputError(
            f"{path} could be of {options[0]:,} to {options[-1]:,} nodes. Say which with nodes=N."
        )
    return nodes * width, width


def _with_likelier_protocol(
    curves: list[Measurement], hardware: Hardware, warnings: list[str]
) -> list[Measurement]:
    """Whoever forces an algorithm often forces Simple too, and the log does not say.

    Taken for the automatic choice, Simple's slow hops would pass for slow links.
    """
    open_cases = [one.algorithm != AUTO and one.protocol == AUTO for one in curves]
    if not any(open_cases):
        return curves
    simple = [
        one._replace(protocol="simple") if is_open else one
        for one, is_open in zip(curves, open_cases, strict=True)
    ]

    def misfit(trial: list[Measurement]) -> float:
        """The error after fitting, and how far the fit had to move the hop latency."""
        fitted = fitting.calibrate(trial, hardware)
        moved = full_intra_link(fitted).hop_us / full_intra_link(hardware).hop_us
        return float(np.median(_errors(trial, fitted).errors)) + 0.05 * abs(math.log(moved))

    if misfit(simple) >= misfit(curves):
        return curves
    warnings.append("The times suggest that Simple was forced too; protocol=auto undoes that.")
    return simple


def _errors(curves: Sequence[Measurement], hardware: Hardware) -> Errors:
    errors = [np.abs(curve.errors(hardware)) for curve in curves]
    return Errors(np.concatenate([curve.sizes for curve in curves]), np.concatenate(errors))


def _held_out(
    curves: list[Measurement], hardware: Hardware, warnings: list[str]
) -> dict[str, Errors]:
    """Each fold is fitted without the rows that it is judged on."""
    counts = sorted({curve.nodes for curve in curves})
    halves = [
        [curve.only(np.arange(len(curve.sizes)) % 2 == odd) for curve in curves] for odd in (0, 1)
    ]
    halves = [[curve for curve in half if len(curve.sizes)] for half in halves]
    folds = {
        "Calibrated, on sizes left out": [(halves[0], halves[1]), (halves[1], halves[0])],
        "Calibrated, on node counts left out": [
            ([c for c in curves if c.nodes != count], [c for c in curves if c.nodes == count])
            for count in counts
        ],
    }
    checks = {}
    for name, pairs in folds.items():
        if found := [
            _errors(held, fitting.calibrate(seen, hardware))
            for seen, held in pairs
            if seen and held
        ]:
            checks[name] = Errors(*map(np.concatenate, zip(*found, strict=True)))
    if not checks:
        warnings.append("There are too few rows to leave any out, so the fit is unchecked.")
    if max(curve.sizes.max() for curve in curves) < LARGE_BYTES:
        warnings.append(
            "No size reaches 64 MiB, so the bandwidths are uncertain. Run the test with -e 8G."
        )
    if [count for count in counts if count > hardware.nvlink_nodes] == [2]:
        warnings.append("Two nodes can reach twice the rate of more. Add a log of four or more.")
    return checks
