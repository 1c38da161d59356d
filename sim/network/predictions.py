"""`collective` and `steptime`: one case, or a table of cases, against a cluster's keys."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.io import cells as parse
from sim.io.files import read_bytes
from sim.io.table import from_bytes, plain
from sim.model import keys
from sim.model.cluster import MAX_NODES
from sim.model.errors import InputError, suggest
from sim.model.job import Shape
from sim.model.schema import WORD, Group, Kind, declared, defaults, key, one_of, whole
from sim.network import profiles, training
from sim.network.algorithms import ALGORITHMS, COLLECTIVES, PROTOCOLS
from sim.network.collectives import AUTO, Collective, Unavailable, nearest_available
from sim.network.hardware import Hardware, Spread, hardware_from
from sim.network.step import Step, step_time
from sim.network.training import Training

Case = Mapping[str, Any]
"""Keys, or the cells of a row. What is unknown is absent."""

HARDWARE_KEYS = ("gpu", "intra_link", "nvlink_nodes", "network", "nics_per_node", "nic_gbps")
_NAMES = (
    *("gpu", "intra_link", "network", "collective", "algorithm", "protocol"),
    *("model", "precision", "recompute", "sharding", "kernels"),
)
"""The columns of a table that hold words, not numbers."""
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


def _name_among(*names: str) -> Kind:
    """A choice in which `AllReduce` and `all_reduce` are one name."""
    spelled = {plain(name): name for name in names}
    spelled |= {alias: name for alias, name in _ALIASES.items() if name in names}
    return one_of(*names, spelling=lambda value: spelled.get(plain(value), value))


def _size_in_bytes(name: str, value: object) -> float:
    found = re.fullmatch(r"(.*?[\d.])\s*([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in _BYTE_UNITS:
        raise InputError(f"{name}={value} is not a size. Write it like 1048576, 64MiB or 14GB.")
    return keys.number(name, found[1], 0, 1e15) * _BYTE_UNITS[found[2]]


ALGORITHM, PROTOCOL = _name_among(AUTO, *ALGORITHMS), _name_among(AUTO, *PROTOCOLS)


class CollectiveKeys(Group):
    collective: str = key("all_reduce", _name_among(*COLLECTIVES), "The operation.")
    bytes: float = key(
        "1GiB", Kind(_size_in_bytes, "bytes, like 64MiB"), "Its size, as nccl-tests counts it."
    )
    nodes: int = key(1, whole(1, MAX_NODES), "Nodes used. A cluster's `nodes` is the default.")
    gpus_per_node: int | None = key(None, whole(1, 1024), "GPUs used on each node. Null: all.")
    algorithm: str = key(AUTO, ALGORITHM, "auto takes the fastest that NCCL would consider.")
    protocol: str = key(AUTO, PROTOCOL, "NCCL's protocol.")


class StepKeys(training.TrainingKeys):
    model: str | None = key(None, WORD, f"In place of params_b: {', '.join(profiles.BUILT_IN)}.")


COLLECTIVE_KEYS = (*HARDWARE_KEYS, *declared(CollectiveKeys))
STEP_KEYS = (*HARDWARE_KEYS, "gpus_per_node", *declared(StepKeys))


def hardware_for(case: Case, cluster: Mapping[str, Any], node_size: object = None) -> Hardware:
    """Parse the cluster's hardware, with the case's own keys laid over it."""
    own = {name: case[name] for name in HARDWARE_KEYS if name in case}
    own |= {name: str(own[name]).lower() for name in _NAMES if name in own}
    if node_size is not None:
        own["gpus_per_node"] = node_size
    return hardware_from({**cluster, **own}, name="")


def _cluster_for(row: Case, cluster: Mapping[str, Any], warnings: list[str]) -> Mapping[str, Any]:
    """A calibration holds for rows with its generation of GPU, whatever they say of the links."""
    if not cluster["measured"]:
        return cluster
    plain_cluster = defaults(Hardware) | {"catalog": cluster["catalog"]}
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


def _spread(parts: tuple[int, ...], hardware: Hardware) -> Spread:
    shares = (share for node, share in hardware.degraded_links.items() if node < len(parts))
    return Spread.compact(parts, hardware)._replace(degraded=min(shares, default=1.0))


@dataclass(frozen=True)
class CollectiveCase:
    name: str
    algorithm: str
    protocol: str
    size: float
    """In bytes."""
    spread: Spread
    hardware: Hardware

    @classmethod
    def of(cls, case: Case, cluster: Mapping[str, Any]) -> "CollectiveCase":
        own = {name: case[name] for name in declared(CollectiveKeys) if name in case}
        asked = CollectiveKeys.parse("", {"nodes": cluster.get("nodes") or 1} | own)
        hardware, used = hardware_for(case, cluster), asked.gpus_per_node
        if used and used > hardware.gpus_per_node:
            hardware = hardware_for(case, cluster, used)
        spread = _spread((used or hardware.gpus_per_node,) * asked.nodes, hardware)
        return cls(asked.collective, asked.algorithm, asked.protocol, asked.bytes, spread, hardware)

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

    @classmethod
    def of(cls, case: Case, cluster: Mapping[str, Any]) -> "StepCase":
        """A `model` names a profile, unless `params_b` is given: then it is only a label."""
        hardware = hardware_for(case, cluster, case.get("gpus_per_node"))
        given = {name: case[name] for name in training.FIELDS if name in case}
        if "model" in case and "params_b" not in case:
            known = profiles.parse_profiles("model", profiles.BUILT_IN)
            if not (profile := profiles.find(known, str(case["model"]))):
                hint = suggest(case["model"], profiles.BUILT_IN)
                raise InputError(
                    f"model={case['model']} has no profile, and there is no params_b. {hint}"
                )
            gpus = keys.optional_integer("gpus", given.get("gpus"), 1, 10**6)
            untouched = given.keys().isdisjoint(("tp", "pp", "cp", "ep", "dp"))
            given = {**(profile.cut_to(gpus) if gpus and untouched else profile.fields), **given}
        given = training.checked(given)
        return cls(given, training.plan(given, hardware), hardware)

    def warnings(self) -> list[str]:
        slow = self.training.precision == "fp8" and self.hardware.generation["fp8_speedup"] == 1
        return [f"No gain from fp8 is modelled on {self.hardware.gpu}."] * slow

    def step(self, layout: Training | None = None) -> Step:
        layout = layout or self.training
        parts = Shape.of(layout.gpus, self.hardware.gpus_per_node).parts
        return step_time(layout, _spread(parts, self.hardware), self.hardware)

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
                    name: layout.global_batch / layout.gpus / self.step(layout).time_s
                    for name, layout in layouts.items()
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
    return case.by(*used).cost(case.size).time_us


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
    for_all_rows: Case,
    cluster: Mapping[str, Any],
) -> tuple[pd.DataFrame, list[float], list[str]]:
    """Return the file's cells as they were, a prediction for each row, and warnings."""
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
            **for_all_rows,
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
