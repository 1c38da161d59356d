"""Fits the network model's constants, and measures its errors on clusters that the fit left out.

Usage: python reports/accuracy.py DATA    (or `make accuracy`)

DATA holds collectives.csv, b200_busbw.csv and step_times.csv. This rewrites
sim/network/fitted.yaml and the tables in docs/accuracy.md.
"""

import math
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from sim.network import catalog, fitting, training
from sim.network.algorithms import ring_copies
from sim.network.fitting import LARGE_BYTES, Measurement
from sim.network.hardware import Hardware, Spread, hardware_from
from sim.network.step import step_time

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
HARDWARE = ["gpu", "intra_link", "nvlink_nodes", "network", "nics_per_node", "nic_gbps"]
GENERATIONS = ("volta", "ampere", "hopper", "blackwell")
NETWORKS = ("infiniband", "roce", "slingshot", "efa", "tcpx")
LINK_PULL, STEP_PULL, MEMBER_PULL, SHARE_PULL = 0.9, 0.4, 1.5, 2
SHARES = "efficiency|across|through|speedup|tuned|share"
"""Constants that are shares of a known rate, and so start nearer the truth than latencies."""


def paths(table, names, fields):
    return [
        f"{table}.{name}.{field}".replace("..", ".") for name in names for field in fields.split()
    ]


COLLECTIVE_CONSTANTS = [
    *paths("generations", GENERATIONS, "launch_us efficiency hop_us ramp_us"),
    *paths("generations", GENERATIONS[2:], "switch_efficiency switch_ramp"),
    *paths(
        "pcie",
        [""],
        "efficiency across_switches across_sockets through_host hop_us host_hop_us ramp_us",
    ),
    *paths("networks", NETWORKS, "efficiency hop_us ramp_us"),
    *paths("protocols", ["ll128", "simple"], "extra_us hop network_hop chunk_kib"),
    *paths("protocols", ["ll128"], "ramp"),
    *paths("protocols", ["ll"], "ramp chunk_kib"),
    *paths(
        "algorithms",
        [""],
        "end_steps tree_efficiency switch_us domain_nodes switch_tree_efficiency",
    ),
    *paths(
        "algorithms",
        [""],
        "switch_domain_efficiency sharp_efficiency all_to_all_us all_to_all_efficiency",
    ),
]
STEP_CONSTANTS = [
    *paths("generations", GENERATIONS[1:3], "matmul_efficiency attention_efficiency"),
    *paths("generations", ["hopper"], "fp8_speedup tuned_attention"),
    *paths(
        "training",
        [""],
        "half_width tuned_traffic activation_bytes vocabulary_bytes score_bytes kernel_share "
        "tensor_exposed",
    ),
]


class Curve(NamedTuple):
    name: str
    cluster: str
    hardware: Hardware
    measurement: Measurement
    headline: bool
    """False for the B200 table, whose few large sizes would flatter the totals."""


class Case(NamedTuple):
    row: dict
    hardware: Hardware
    training: training.Training


def hardware_of(row):
    given = {name: row[name] for name in HARDWARE if pd.notna(row.get(name))}
    return hardware_from(given)


def read_curves(data):
    main = pd.read_csv(data / "collectives.csv").query("healthy").assign(headline=True)
    b200 = pd.read_csv(data / "b200_busbw.csv")
    forced = {"Ring": "ring", "Tree": "tree", "NVLSTree": "nvls_tree", "auto (NVLS on)": "auto"}
    b200["algorithm"] = b200.setting.map(forced).fillna("sharp")
    b200 = b200[
        (b200.algorithm != "sharp") | ((b200.collective == "all_reduce") & (b200.nodes > 2))
    ]
    copies = [ring_copies(row.collective, 8 * row.nodes) for row in b200.itertuples()]
    b200 = b200.assign(
        curve_id=[f"b200-a-{r.nodes}x8-{r.collective}-{r.algorithm}" for r in b200.itertuples()],
        time_us=b200.bytes * copies / b200.busbw_GBps / 1e3,
        gpu="b200",
        protocol="auto",
        headline=False,
    )
    curves = []
    for name, rows in pd.concat([main, b200]).groupby("curve_id"):
        first = rows.iloc[0]
        points = (rows.bytes.to_numpy(float), rows.time_us.to_numpy(float))
        shape = (first.collective, int(first.nodes), int(first.gpus_per_node))
        measurement = Measurement(*shape, *points, first.algorithm, first.protocol)
        curves.append(Curve(name, first.cluster, hardware_of(first), measurement, first.headline))
    return curves


def read_cases(data):
    cases = []
    for row in pd.read_csv(data / "step_times.csv").to_dict("records"):
        given = {name: row[name] for name in training.FIELDS if pd.notna(row.get(name))}
        hardware = hardware_of(row)
        cases.append(Case(row, hardware, training.plan(training.checked(given), hardware)))
    return cases


def curve_errors(curve, tables):
    return curve.measurement.errors(curve.hardware.replace(catalog=tables))


def case_errors(case, tables):
    hardware, gpus = case.hardware.replace(catalog=tables), case.training.gpus
    spread = Spread.compact([min(gpus, 8)] * max(1, gpus // 8), hardware)
    return np.array(
        [step_time(case.training, spread, hardware).time_s / case.row["step_time_s"] - 1]
    )


def fit_constants(names, items, errors_of, weights, base, strength):
    """Each constant is its starting value times a factor of its own and one of its family.

    A family is the same constant over all generations, or all networks. Its factor moves freely,
    and a member's only against a strong pull, so one odd site cannot set a member by itself.
    """
    family = {name: re.sub(r"^(generations|networks)\.\w+", r"\1.*", name) for name in names}
    pull = {
        group: strength * (SHARE_PULL if re.search(SHARES, group) else 1)
        for group in family.values()
    }
    pull |= {name: MEMBER_PULL * pull[group] for name, group in family.items() if name != group}
    relevant = [[name for name in names if bears_on(name, item.hardware)] for item in items]
    known = [{} for _ in items]

    def constants(factors):
        return {
            name: catalog.value_at(catalog.unfitted(), name)
            * math.prod(factors[one] for one in {name, group})
            for name, group in family.items()
        }

    def errors(factors):
        """An item is worked out again only when a constant that bears on it has changed."""
        values = constants(factors)
        tables, found = catalog.with_values(base, values), []
        for item, own, cache in zip(items, relevant, known, strict=True):
            key = tuple(values[name] for name in own)
            if key not in cache:
                cache[key] = errors_of(item, tables)
            found.append(cache[key])
        return np.concatenate(found)

    fitted = constants(fitting.fit(dict.fromkeys(pull, 1.0), errors, weights, pull))
    return {name: float(f"{value:.3g}") for name, value in fitted.items()}


def bears_on(name, hardware):
    table, entry, *_ = name.split(".")
    own = {"generations": hardware.spec["generation"], "networks": hardware.network}
    return entry == own[table] if table in own else table != "pcie" or "pcie" in hardware.intra_link


def fit_collectives(curves, without=None):
    """A cluster's say grows as the root of its number of points."""
    curves = [curve for curve in curves if curve.cluster != without]
    clusters = pd.Series([curve.cluster for curve in curves for _ in curve.measurement.sizes])
    weights = np.sqrt(100 / clusters.map(clusters.value_counts())).to_numpy()
    return fit_constants(
        COLLECTIVE_CONSTANTS, curves, curve_errors, weights, catalog.unfitted(), LINK_PULL
    )


def fit_steps(cases, base, without=None):
    cases = [case for case in cases if source_of(case) != without]
    sources = pd.Series(map(source_of, cases))
    weights = np.sqrt(400 / sources.map(sources.value_counts())).to_numpy()
    return fit_constants(STEP_CONSTANTS, cases, case_errors, weights, base, STEP_PULL)


def source_of(case):
    return f"{case.row['group'].split('-table')[0]}, {case.row['gpu']}"


def class_of(curve):
    hardware = curve.hardware
    if curve.measurement.nodes > hardware.nvlink_nodes:
        return f"Between nodes: {hardware.network}"
    kind = "PCIe" if "pcie" in hardware.intra_link else f"NVLink, {hardware.spec['generation']}"
    return f"One node or domain: {kind}"


def points(curves, errors_of):
    return pd.concat(
        pd.DataFrame(
            {
                "curve": curve.name,
                "cluster": curve.cluster,
                "kind": class_of(curve),
                "headline": curve.headline,
            }
            | {"collective": curve.measurement.collective, "bytes": curve.measurement.sizes}
            | {"error": errors_of(curve)}
        )
        for curve in curves
    )


def calibrated_points(curves, tables_for):
    """Each node count of a cluster, predicted from a calibration on its other node counts."""
    found = []
    for cluster in dict.fromkeys(curve.cluster for curve in curves):
        own = [curve for curve in curves if curve.cluster == cluster]
        for nodes in sorted({curve.measurement.nodes for curve in own}):
            held = [curve for curve in own if curve.measurement.nodes == nodes]
            if seen := [curve.measurement for curve in own if curve.measurement.nodes != nodes]:
                largest = max(own, key=lambda curve: curve.measurement.nodes)
                hardware = largest.hardware.replace(catalog=tables_for(cluster))
                fitted = fitting.calibrate(seen, hardware)
                found.append(
                    points(held, lambda curve, fitted=fitted: curve.measurement.errors(fitted))
                )
    return pd.concat(found)


def choices(curves, tables_for):
    """Where ring and tree were both measured: whether the model picks the faster. A tie is ring."""
    rows = []
    for curve in curves:
        m = curve.measurement
        if m.algorithm in ("ring", "tree") and m.collective == "all_reduce":
            predicted = m.predict(curve.hardware.replace(catalog=tables_for(curve.cluster)))
            for size, *times in zip(m.sizes, m.times_us, predicted, strict=True):
                rows.append((curve.cluster, m.nodes, m.gpus_per_node, size, m.algorithm, *times))
    where = ["cluster", "nodes", "gpus", "bytes"]
    table = pd.DataFrame(rows, columns=[*where, "algorithm", "measured", "predicted"])
    both = table.pivot_table(["measured", "predicted"], where, "algorithm").dropna()
    right = (both.measured.ring < both.measured.tree) == (
        both.predicted.ring <= both.predicted.tree
    )
    gap = (both.measured.ring / both.measured.tree).map(lambda ratio: max(ratio, 1 / ratio) - 1)
    return pd.DataFrame({"right": right, "gap": gap}).reset_index()


def step_points(cases, tables_for):
    return pd.DataFrame(
        case.row
        | {"source": source_of(case), "error": case_errors(case, tables_for(source_of(case)))[0]}
        | {"dense16": case.training.experts == 1 and case.training.precision != "fp8"}
        for case in cases
    )


def spread_of(errors):
    size = errors.abs()
    return f"{size.median():.1%} / {size.quantile(0.9):.0%}" if len(size) else "none"


def markdown(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def by_size(table):
    return [spread_of(table.error), spread_of(table.error[table.bytes >= LARGE_BYTES])]


def breakdown(table, column, title):
    rows = [
        [name, own.curve.nunique(), len(own), *by_size(own)] for name, own in table.groupby(column)
    ]
    return markdown([title, "Curves", "Points", "All sizes", "64 MiB and more"], rows)


def sections(seen, unseen, tuned, picks, shipped_picks, steps_seen, steps_unseen):
    main, dense = unseen[unseen.headline], steps_unseen[steps_unseen.dense16]
    worst = (
        main.groupby("curve")
        .error.agg(size=lambda e: e.abs().median(), bias="median")
        .nlargest(8, "size")
    )
    worst_steps = dense.loc[dense.error.abs().nlargest(5).index]
    clear = picks[picks.gap > 0.05]
    return {
        "summary": markdown(
            ["Case", "Points", "All sizes", "64 MiB and more", "Target for the median"],
            [
                [
                    "From the spec sheet, on a cluster left out of the fit",
                    len(main),
                    *by_size(main),
                    "20%; 10%",
                ],
                [
                    "The same, with the shipped constants",
                    len(main),
                    *by_size(seen[seen.headline]),
                    "",
                ],
                [
                    "Calibrated, on a node count left out",
                    tuned.headline.sum(),
                    *by_size(tuned[tuned.headline]),
                    "10%; 5%",
                ],
                [
                    "Dense 16-bit step times, from a source left out",
                    len(dense),
                    spread_of(dense.error),
                    "",
                    "10%",
                ],
                [
                    "The same, with the shipped constants",
                    len(dense),
                    spread_of(steps_seen.error[steps_seen.dense16]),
                    "",
                    "",
                ],
            ],
        ),
        "classes": breakdown(main, "kind", "Hardware"),
        "collectives": breakdown(main, "collective", "Collective"),
        "b200": breakdown(
            unseen[~unseen.headline].assign(algorithm=lambda t: t.curve.str.split("-").str[-1]),
            "algorithm",
            "Algorithm",
        ),
        "worst": markdown(
            ["Curve", "Median error", "Median signed error"],
            [[name, f"{row['size']:.0%}", f"{row.bias:+.0%}"] for name, row in worst.iterrows()],
        ),
        "calibrated": breakdown(tuned, "cluster", "Cluster"),
        "choice": markdown(
            ["Points", "Right"],
            [
                [name, f"{own.right.sum()} of {len(own)} ({own.right.mean():.0%})"]
                for name, own in [
                    ("All", picks),
                    ("Where they differ by over 5%", clear),
                    *picks.groupby("cluster"),
                    ("All, with the shipped constants", shipped_picks),
                ]
            ],
        ),
        "steps": markdown(
            ["Source", "Rows", "Left out", "Median signed error", "Shipped constants"],
            [
                [
                    name,
                    len(own),
                    spread_of(own.error),
                    f"{own.error.median():+.0%}",
                    spread_of(steps_seen.error[own.index]),
                ]
                for name, own in [
                    *dense.groupby("source"),
                    ("FP8 or mixture of experts", steps_unseen[~steps_unseen.dense16]),
                ]
            ],
        ),
        "worst steps": markdown(
            ["Model", "GPUs", "Sequence", "Micro-batch", "Error"],
            [
                [
                    f"{r.model} ({r.source})",
                    r.gpus,
                    r.seq_len,
                    f"{r.micro_batch:.0f}",
                    f"{r.error:+.0%}",
                ]
                for r in worst_steps.itertuples()
            ],
        ),
    }


def main(data):
    curves, cases = read_curves(data), read_cases(data)
    clusters = [None, *dict.fromkeys(curve.cluster for curve in curves)]
    sources = [None, *dict.fromkeys(map(source_of, cases))]
    with ProcessPoolExecutor() as pool:
        links = dict(
            zip(clusters, pool.map(partial(fit_collectives, curves), clusters), strict=True)
        )
        base = catalog.with_values(catalog.unfitted(), links[None])
        steps = dict(zip(sources, pool.map(partial(fit_steps, cases, base), sources), strict=True))
    header = (
        "# Written by reports/accuracy.py. These replace the starting values in hardware.yaml.\n"
    )
    catalog.FITTED_FILE.write_text(header + yaml.safe_dump(links[None] | steps[None]))

    def without_cluster(cluster):
        return catalog.with_values(catalog.unfitted(), links[cluster])

    def without_source(source):
        return catalog.with_values(base, steps[source])

    found = sections(
        points(curves, lambda curve: curve_errors(curve, base)),
        points(curves, lambda curve: curve_errors(curve, without_cluster(curve.cluster))),
        calibrated_points(curves, without_cluster),
        choices(curves, without_cluster),
        choices(curves, lambda _: base),
        step_points(cases, lambda _: without_source(None)),
        step_points(cases, without_source),
    )
    page = PAGE.read_text(encoding="utf-8")
    for name, table in found.items():
        before, _, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{before}<!-- {name} -->\n{table}\n<!-- end -->{rest.partition('<!-- end -->')[2]}"
    PAGE.write_text(page, encoding="utf-8")
    print(found["summary"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
