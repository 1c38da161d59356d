"""`collective` and `steptime`: one case, or a table of cases, against a cluster's keys."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.config import presets
from sim.config.clusters import cluster_settings
from sim.io import cells as parse
from sim.io.files import read_bytes
from sim.io.table import from_bytes, plain
from sim.model import keys
from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, suggest
from sim.model.job import Shape
from sim.network import profiles, training
from sim.network.algorithms import ALGORITHMS, COLLECTIVES, PROTOCOLS
from sim.network.collectives import AUTO, Collective, Unavailable, nearest_available
from sim.network.hardware import Hardware, Spread, hardware_from
from sim.network.step import Step, step_time
from sim.network.training import Training

Case = Mapping[str, Any]
"""Keys, or the cells of a row. What is unknown is absent."""

HARDWARE_KEYS = ("gpu", "intra_link", "nvlink_nodes", "network", "nics_per_node", "nic_gbps")
COLLECTIVE_KEYS = (
    *HARDWARE_KEYS,
    "nodes",
    "gpus_per_node",
    "collective",
    "algorithm",
    "protocol",
    "bytes",
)
STEP_KEYS = (*HARDWARE_KEYS, "gpus_per_node", "model", *training.FIELDS)
_NAMES = (
    "gpu",
    "intra_link",
    "network",
    "collective",
    "algorithm",
    "protocol",
    "model",
    "precision",
    "recompute",
    "sharding",
    "kernels",
)
_ALIASES = {
    "collnet": "sharp",
    "collnetdirect": "sharp",
    "collnetchain": "sharp",
    "naive": "gather_to_one",
}
_PLOTTED_GPUS = 4096
_BYTE_UNITS = {"": 1, "b": 1} | {
    prefix + unit: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for unit, base in (("b", 1000), ("ib", 1024), ("", 1024))
}


def name_among(key: str, value: object, names: tuple[str, ...]) -> str:
    """`AllReduce` and `all_reduce` are one name."""
    spelled = {plain(name): name for name in names} | {
        k: v for k, v in _ALIASES.items() if v in names
    }
    return spelled.get(plain(value)) or keys.choice(key, value, names)


def size_in_bytes(value: object) -> float:
    found = re.fullmatch(r"(.*?[\d.])\s*([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in _BYTE_UNITS:
        raise InputError(f"bytes={value} is not a size. Write it like 1048576, 64MiB or 14GB.")
    return keys.number("bytes", found[1], 0, 1e15) * _BYTE_UNITS[found[2]]


def hardware_for(case: Case, cluster: Mapping[str, Any], node_size: object = None) -> Hardware:
    """The cluster, but for what the case says."""
    own = {name: case[name] for name in HARDWARE_KEYS if name in case}
    own |= {name: str(own[name]).lower() for name in _NAMES if name in own}
    if node_size is not None:
        own["gpus_per_node"] = node_size
    return hardware_from({**cluster, **own}, prefix="")


def _cluster_for(row: Case, cluster: Mapping[str, Any], warnings: list[str]) -> Mapping[str, Any]:
    """A calibration holds for rows with its generation of GPU, whatever they say of the links."""
    if not cluster["measured"]:
        return cluster
    plain_cluster = presets.preset("cluster", "h100") | {"catalog": cluster["catalog"]}
    site, asked = (
        hardware_from(cluster),
        hardware_for({"gpu": cluster["gpu"], **row}, plain_cluster),
    )
    if asked.spec["generation"] != site.spec["generation"]:
        warnings.append(f"The calibration is of {site.gpu}, so {asked.gpu} gets its spec sheet.")
        return plain_cluster
    if any(
        getattr(asked, key) != getattr(site, key)
        for key in ("nics_per_node", "nic_gbps")
        if key in row
    ):
        warnings.append("The calibrated network rate is used, and not the NICs of this row.")
    return cluster


def _spread(parts: tuple[int, ...], hardware: Hardware, cluster: Mapping[str, Any]) -> Spread:
    degraded = cluster_settings(cluster).degraded_links if cluster["degraded_links"] else {}
    worst = min((share for node, share in degraded.items() if node < len(parts)), default=1.0)
    return Spread.compact(parts, hardware)._replace(degraded=worst)


@dataclass(frozen=True)
class CollectiveCase:
    name: str
    algorithm: str
    protocol: str
    spread: Spread
    hardware: Hardware

    @classmethod
    def of(cls, case: Case, cluster: Mapping[str, Any]) -> "CollectiveCase":
        used = keys.optional_integer("gpus_per_node", case.get("gpus_per_node"), 1, 1024)
        nodes = keys.integer("nodes", case.get("nodes", cluster["nodes"] or 1), 1, MAX_NODES)
        hardware = hardware_for(case, cluster)
        if used and used > hardware.gpus_per_node:
            hardware = hardware_for(case, cluster, used)
        return cls(
            name_among("collective", case.get("collective", "all_reduce"), COLLECTIVES),
            name_among("algorithm", case.get("algorithm", AUTO), (AUTO, *ALGORITHMS)),
            name_among("protocol", case.get("protocol", AUTO), (AUTO, *PROTOCOLS)),
            _spread((used or hardware.gpus_per_node,) * nodes, hardware, cluster),
            hardware,
        )

    def by(self, algorithm: str, protocol: str) -> Collective:
        return Collective(self.name, self.spread, self.hardware, algorithm, protocol)

    def by_each_algorithm(self) -> dict[str, Collective]:
        found = {}
        for algorithm in ALGORITHMS:
            try:
                found[algorithm] = self.by(algorithm, self.protocol)
            except Unavailable:
                continue
        return found


@dataclass(frozen=True)
class StepCase:
    given: Mapping[str, Any]
    training: Training
    hardware: Hardware
    cluster: Mapping[str, Any]

    @classmethod
    def of(cls, case: Case, cluster: Mapping[str, Any]) -> "StepCase":
        """A `model` names a profile, unless `params_b` is given: then it is only a label."""
        hardware = hardware_for(case, cluster, case.get("gpus_per_node"))
        given = {name: case[name] for name in training.FIELDS if name in case}
        if "model" in case and "params_b" not in case:
            known = profiles.parse_profiles(
                "model", presets.preset("assume", "default")["profiles"]
            )
            if not (profile := profiles.find(known, str(case["model"]))):
                hint = suggest(case["model"], (one.name for one in known))
                raise InputError(
                    f"model={case['model']} has no profile, and there is no params_b. {hint}"
                )
            gpus = keys.optional_integer("gpus", given.get("gpus"), 1, 10**6)
            untouched = given.keys().isdisjoint(("tp", "pp", "cp", "ep", "dp"))
            given = {**(profile.cut_to(gpus) if gpus and untouched else profile.fields), **given}
        given = training.checked(given)
        return cls(given, training.plan(given, hardware), hardware, cluster)

    def warnings(self) -> list[str]:
        slow = self.training.precision == "fp8" and self.hardware.generation["fp8_speedup"] == 1
        return [f"No gain from fp8 is modelled on {self.hardware.gpu}."] * slow

    def step(self, layout: Training | None = None) -> Step:
        layout = layout or self.training
        parts = Shape.of(layout.gpus, self.hardware.gpus_per_node).parts
        return step_time(layout, _spread(parts, self.hardware, self.cluster), self.hardware)

    def scaling(self) -> pd.DataFrame:
        """Throughput per GPU as replicas are added, against that of the fewest that fit."""
        own, lines = self.training, {}
        per_replica = math.ceil(own.global_batch / own.dp)
        for doublings in range(20):
            dp = own.ep // math.gcd(own.ep, own.cp) * 2**doublings
            weak = replace(own, dp=dp, global_batch=dp * per_replica)
            if weak.gpus > max(_PLOTTED_GPUS, 2 * own.gpus):
                break
            layouts = {"The same work on each GPU": weak}
            if own.global_batch % dp == 0:
                micro = math.gcd(own.micro_batch, own.global_batch // dp)
                layouts["The same global batch"] = replace(own, dp=dp, micro_batch=micro)
            if not training.memory_problem(weak, self.hardware):
                lines[weak.gpus] = {
                    name: one.global_batch / one.gpus / self.step(one).time_s
                    for name, one in layouts.items()
                }
        rates = pd.DataFrame.from_dict(lines, orient="index")
        return rates / rates.iloc[0]


Predictor = Callable[[Case, Mapping[str, Any], list[str]], float]


def collective_us(row: Case, cluster: Mapping[str, Any], warnings: list[str]) -> float:
    if "bytes" not in row:
        raise InputError("bytes has no value.")
    case = CollectiveCase.of(row, _cluster_for(row, cluster, warnings))
    forced = (case.algorithm, case.protocol)
    used = nearest_available(case.name, case.spread, case.hardware, *forced)
    if used != forced:
        warnings.append(
            "algorithm={} protocol={} cannot run here, so {} and {} are predicted.".format(
                *forced, *used
            )
        )
    return case.by(*used).cost(size_in_bytes(row["bytes"])).time_us


def step_s(row: Case, cluster: Mapping[str, Any], warnings: list[str]) -> float:
    case = StepCase.of(row, _cluster_for(row, cluster, warnings))
    warnings += case.warnings()
    if problem := training.memory_problem(case.training, case.hardware):
        warnings.append(f"It seems not to fit in memory. {problem}")
    return case.step().time_s


def predict_table(
    path: Path,
    known: tuple[str, ...],
    predict: Predictor,
    defaults: Case,
    cluster: Mapping[str, Any],
) -> tuple[pd.DataFrame, list[float], list[str]]:
    """The file's cells as they were, a prediction for each row, and warnings."""
    table = from_bytes(read_bytes(path), str(path), set(map(plain, known)))
    columns = {name: cells for name in known if (cells := table.column(name)) is not None}
    if table.cells.empty or not columns:
        raise InputError(f"{path} has no rows under any of the columns {', '.join(known)}.")
    decimal = parse.find_decimal(
        table, [cells for name, cells in columns.items() if name not in _NAMES]
    )
    for name, cells in columns.items():
        blank = parse.is_blank(cells) & ~(
            (cells.str.lower() == "none") & (name in ("recompute", "sharding"))
        )
        numbers = parse.numbers(cells, decimal)
        is_text = numbers.isna() | (name in _NAMES)
        columns[name] = pd.Series(
            np.where(blank, None, np.where(is_text, cells, numbers)), cells.index
        )
    predictions = []
    warnings: dict[str, list[int]] = {}
    unread = [
        f"{path}: the column {key} is not read. Give it as a key, for all rows."
        for key in cluster
        if key not in (*known, "file", "nodes", "measured") and table.column(key) is not None
    ]
    for line, row in pd.DataFrame(columns).to_dict("index").items():
        case = {
            **defaults,
            **{name: _tidy(value) for name, value in row.items() if not pd.isna(value)},
        }
        found: list[str] = []
        try:
            predictions.append(predict(case, cluster, found))
        except InputError as error:
            table.stop(line, str(error))
        for warning in found:
            warnings.setdefault(warning, []).append(line)
    return (
        table.cells,
        predictions,
        unread + [_located(path, lines, text) for text, lines in warnings.items()],
    )


def _tidy(value: object) -> object:
    return (
        int(value)
        if isinstance(value, float) and math.isfinite(value) and value % 1 == 0
        else value
    )


def _located(path: Path, lines: list[int], text: str) -> str:
    more = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
    return f"{path}, line {lines[0]}{more}: {text}"
