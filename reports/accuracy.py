"""Fits the network model's constants, and measures its errors on clusters that the fit left out.

Usage: python reports/accuracy.py DATA    (or `make accuracy`)

DATA holds collectives.csv, b200_busbw.csv and step_times.csv. This rewrites
sim/network/fitted.yaml and the tables in docs/accuracy.md.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from sim.network import catalog, fitting
from sim.network.algorithms import ring_copies
from sim.network.cases import StepCase, hardware_for
from sim.network.fitting import LARGE_BYTES, Measurement
from sim.network.step import step_time

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
GENERATIONS = ("volta", "ampere", "hopper", "blackwell")
NETWORKS = ("infiniband", "roce", "slingshot", "efa", "tcpx")
LINK_PULL, STEP_PULL, MEMBER_PULL, SHARE_PULL = 0.9, 0.4, 1.5, 2
"""How firmly constants are held near their starting values. The last two are factors."""
SHARES = "efficiency|across|through|speedup|tuned|share"
"""Constants that are shares of a known rate, and so start nearer the truth than latencies."""


def paths(table, fields, entries=None):
    """Return the catalog's dotted paths of these fields, in the table itself or in its entries."""
    owners = [f"{table}.{entry}" for entry in entries] if entries else [table]
    return [f"{owner}.{field}" for owner in owners for field in fields.split()]


COLLECTIVE_CONSTANTS = [
    *paths("generations", "launch_us efficiency hop_us ramp_us", GENERATIONS),
    *paths("generations", "switch_efficiency switch_ramp", GENERATIONS[2:]),
    *paths("pcie", "efficiency across_switches across_sockets through_host"),
    *paths("pcie", "hop_us host_hop_us ramp_us"),
    *paths("networks", "efficiency hop_us ramp_us", NETWORKS),
    *paths("protocols", "extra_us hop network_hop chunk_kib", ["ll128", "simple"]),
    *paths("protocols", "ll128.ramp ll.ramp ll.chunk_kib"),
    *paths("algorithms", "end_steps tree_efficiency switch_us domain_nodes"),
    *paths("algorithms", "switch_tree_efficiency switch_domain_efficiency sharp_efficiency"),
    *paths("algorithms", "all_to_all_us all_to_all_efficiency"),
]
STEP_CONSTANTS = [
    *paths("generations", "matmul_efficiency attention_efficiency", GENERATIONS[1:3]),
    *paths("generations.hopper", "fp8_speedup tuned_attention"),
    *paths("training", "half_width tuned_traffic activation_bytes vocabulary_bytes score_bytes"),
    *paths("training", "kernel_share tensor_exposed"),
]


class Curve:
    """A collective's measured times at several sizes. `source` is the cluster."""

    def __init__(self, name, rows):
        first = rows.iloc[0].dropna()
        self.name, self.source, self.hardware = name, first.cluster, hardware_for(first, {})
        self.headline = first.headline  # the B200 table's few large sizes would flatter the totals
        shape = (first.collective, int(first.nodes), int(first.gpus_per_node))
        points = (rows.bytes.to_numpy(float), rows.time_us.to_numpy(float))
        self.measurement = Measurement(*shape, *points, first.algorithm, first.protocol)

    def errors(self, tables):
        return self.measurement.errors(self.hardware.replace(catalog=tables))


class PublishedStep(StepCase):
    """A training step's measured time. `source` is the publication and its GPU."""

    def __init__(self, row):
        super().__init__(row, {}, in_table=True)
        self.row, self.source = row, f"{row['group'].split('-table')[0]}, {row['gpu']}"

    def errors(self, tables):
        step = step_time(self.training, self.footprint, self.hardware.replace(catalog=tables))
        return np.array([step.time_s / self.row["step_time_s"] - 1])


def value_at(tables, path):
    return reduce(getitem, path.split("."), tables)


def read_curves(data):
    main = pd.read_csv(data / "collectives.csv").query("healthy").assign(headline=True)
    b200 = pd.read_csv(data / "b200_busbw.csv")
    forced = {"Ring": "ring", "Tree": "tree", "NVLSTree": "nvls_tree", "auto (NVLS on)": "auto"}
    b200["algorithm"] = b200.setting.map(forced).fillna("sharp")
    b200 = b200.query("algorithm != 'sharp' or (collective == 'all_reduce' and nodes > 2)")
    copies = [ring_copies(row.collective, 8 * row.nodes) for row in b200.itertuples()]
    b200 = b200.assign(
        curve_id=[f"b200-a-{r.nodes}x8-{r.collective}-{r.algorithm}" for r in b200.itertuples()],
        time_us=b200.bytes * copies / b200.busbw_GBps / 1e3,
        gpu="b200",
        protocol="auto",
        headline=False,
    )
    return [Curve(name, rows) for name, rows in pd.concat([main, b200]).groupby("curve_id")]


def read_steps(data):
    rows = pd.read_csv(data / "step_times.csv").iterrows()
    return [PublishedStep(row.dropna().to_dict()) for _, row in rows]


def fit_constants(names, measured, base, strength, usual_points, without):
    """Fit the named constants of the catalog `base`, leaving out the source `without`.

    Each constant is its starting value times a factor of its own and one of its family.
    A family is the same constant over all generations, or all networks. Its factor moves freely,
    and a member's only against a strong pull, so one odd site cannot set a member by itself.
    A point weighs 1 if its source has `usual_points` points, and less by the root if it has more.
    """
    items = [item for item in measured if item.source != without]
    sources = pd.Series([item.source for item in items for _ in item.errors(base)])
    weights = np.sqrt(usual_points / sources.map(sources.value_counts())).to_numpy()
    family = {name: re.sub(r"^(generations|networks)\.\w+", r"\1.*", name) for name in names}
    pull = {f: strength * (SHARE_PULL if re.search(SHARES, f) else 1) for f in family.values()}
    pull |= {name: MEMBER_PULL * pull[group] for name, group in family.items() if name != group}
    relevant = [[name for name in names if affects(name, item.hardware)] for item in items]
    known = [{} for _ in items]

    def constants(factors):
        scale = {n: factors[f] * (factors[n] if n != f else 1) for n, f in family.items()}
        return {name: value_at(catalog.unfitted(), name) * scale[name] for name in names}

    def errors(factors):
        """Predict an item again only if a constant that affects it has changed."""
        values = constants(factors)
        tables, found = catalog.with_values(base, values), []
        for item, own, cache in zip(items, relevant, known, strict=True):
            key = tuple(values[name] for name in own)
            if key not in cache:
                cache[key] = item.errors(tables)
            found.append(cache[key])
        return np.concatenate(found)

    fitted = constants(fitting.fit(dict.fromkeys(pull, 1.0), errors, weights, pull))
    return {name: float(f"{value:.3g}") for name, value in fitted.items()}


def affects(name, hardware):
    table, entry, *_ = name.split(".")
    own = {"generations": hardware.spec["generation"], "networks": hardware.network}
    return entry == own[table] if table in own else table != "pcie" or "pcie" in hardware.intra_link


def fit_folds(names, measured, base, strength, usual_points):
    """Return the fitted constants by the source that was left out. Under None, none was."""
    sources = [None, *dict.fromkeys(item.source for item in measured)]
    with ProcessPoolExecutor() as pool:
        fits = pool.map(
            partial(fit_constants, names, measured, base, strength, usual_points), sources
        )
        return dict(zip(sources, fits, strict=True))


def points(curves, tables_for):
    """Return a row for each measured size, with its error under `tables_for(cluster)`."""
    return pd.concat(points_of(curve, curve.errors(tables_for(curve.source))) for curve in curves)


def points_of(curve, errors):
    measured, hardware = curve.measurement, curve.hardware
    link = "PCIe" if "pcie" in hardware.intra_link else f"NVLink, {hardware.spec['generation']}"
    crosses = measured.nodes > hardware.nvlink_nodes
    kind = f"Between nodes: {hardware.network}" if crosses else f"One node or domain: {link}"
    table = pd.DataFrame({"bytes": measured.sizes, "error": errors, "headline": curve.headline})
    table = table.assign(curve=curve.name, cluster=curve.source, hardware=kind)
    return table.assign(collective=measured.collective, algorithm=measured.algorithm)


def calibrated_points(curves, tables_for):
    """Predict each node count of a cluster from a calibration on its other node counts."""
    found = []
    for cluster, nodes in dict.fromkeys((c.source, c.measurement.nodes) for c in curves):
        own = [curve for curve in curves if curve.source == cluster]
        if seen := [curve.measurement for curve in own if curve.measurement.nodes != nodes]:
            largest = max(own, key=lambda curve: curve.measurement.nodes)
            fitted = fitting.fit_links(seen, largest.hardware.replace(catalog=tables_for(cluster)))
            held = (curve for curve in own if curve.measurement.nodes == nodes)
            found += [points_of(curve, curve.measurement.errors(fitted)) for curve in held]
    return pd.concat(found)


def choices(curves, tables_for):
    """Where ring and tree were both measured: whether the model picks the faster. A tie is ring."""
    rows = []
    for curve in curves:
        m = curve.measurement
        if m.algorithm in ("ring", "tree") and m.collective == "all_reduce":
            predicted = m.predict(curve.hardware.replace(catalog=tables_for(curve.source)))
            for size, *times in zip(m.sizes, m.times_us, predicted, strict=True):
                rows.append((curve.source, m.nodes, m.gpus_per_node, size, m.algorithm, *times))
    where = ["cluster", "nodes", "gpus", "bytes"]
    table = pd.DataFrame(rows, columns=[*where, "algorithm", "measured", "predicted"])
    both = table.pivot_table(["measured", "predicted"], where, "algorithm").dropna()
    ratio = both.measured.ring / both.measured.tree
    right = (ratio < 1) == (both.predicted.ring <= both.predicted.tree)
    return pd.DataFrame({"right": right, "gap": np.maximum(ratio, 1 / ratio) - 1}).reset_index()


def step_points(steps, tables_for):
    return pd.DataFrame(
        step.row
        | {"source": step.source, "error": step.errors(tables_for(step.source))[0]}
        | {"dense16": step.training.experts == 1 and step.training.precision != "fp8"}
        for step in steps
    )


def median_and_p90(errors):
    size = errors.abs()
    return f"{size.median():.1%} / {size.quantile(0.9):.0%}" if len(size) else "none"


def by_size(table):
    return [median_and_p90(table.error), median_and_p90(table.error[table.bytes >= LARGE_BYTES])]


def markdown(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def breakdown(table, column):
    rows = [[by, own.curve.nunique(), len(own), *by_size(own)] for by, own in table.groupby(column)]
    return markdown([column.capitalize(), "Curves", "Points", "All sizes", "64 MiB and more"], rows)


def summary(shipped, left_out, calibrated, steps):
    def of_curves(table):
        return [table.headline.sum(), *by_size(table[table.headline])]

    def of_steps(errors):
        return [steps.dense16.sum(), median_and_p90(errors[steps.dense16]), ""]

    rows = [
        ["From the spec sheet, on a cluster left out of the fit", *of_curves(left_out), "20%; 10%"],
        ["The same, with the shipped constants", *of_curves(shipped), ""],
        ["Calibrated, on a node count left out", *of_curves(calibrated), "10%; 5%"],
        ["Dense 16-bit step times, from a source left out", *of_steps(steps.error), "10%"],
        ["The same, with the shipped constants", *of_steps(steps.shipped), ""],
    ]
    header = ["Case", "Points", "All sizes", "64 MiB and more", "Target for the median"]
    return markdown(header, rows)


def worst_curves(table):
    errors = table.groupby("curve").error.agg(size=lambda e: e.abs().median(), bias="median")
    worst = errors.nlargest(8, "size").itertuples()
    rows = [[name, f"{size:.0%}", f"{bias:+.0%}"] for name, size, bias in worst]
    return markdown(["Curve", "Median error", "Median signed error"], rows)


def right_choices(picks, shipped):
    groups = {"All": picks, "Where they differ by over 5%": picks[picks.gap > 0.05]}
    groups |= dict(list(picks.groupby("cluster"))) | {"All, with the shipped constants": shipped}
    rows = [[by, f"{p.right.sum()} of {len(p)} ({p.right.mean():.0%})"] for by, p in groups.items()]
    return markdown(["Points", "Right"], rows)


def steps_by_source(steps):
    others, rows = ("FP8 or mixture of experts", steps[~steps.dense16]), []
    for name, own in [*steps[steps.dense16].groupby("source"), others]:
        bias = f"{own.error.median():+.0%}"
        rows.append([name, len(own), median_and_p90(own.error), bias, median_and_p90(own.shipped)])
    header = ["Source", "Rows", "Left out", "Median signed error", "Shipped constants"]
    return markdown(header, rows)


def worst_steps(steps):
    rows = [
        [f"{r.model} ({r.source})", r.gpus, r.seq_len, f"{r.micro_batch:.0f}", f"{r.error:+.0%}"]
        for r in steps.loc[steps.error.abs().nlargest(5).index].itertuples()
    ]
    return markdown(["Model", "GPUs", "Sequence", "Micro-batch", "Error"], rows)


def main(data):
    curves, published = read_curves(data), read_steps(data)
    link_fits = fit_folds(COLLECTIVE_CONSTANTS, curves, catalog.unfitted(), LINK_PULL, 100)
    links = {out: catalog.with_values(catalog.unfitted(), fit) for out, fit in link_fits.items()}
    step_fits = fit_folds(STEP_CONSTANTS, published, links[None], STEP_PULL, 400)
    whole = {out: catalog.with_values(links[None], fit) for out, fit in step_fits.items()}
    note = "# Written by reports/accuracy.py. These replace the starting values in hardware.yaml.\n"
    catalog.FITTED_FILE.write_text(note + yaml.safe_dump(link_fits[None] | step_fits[None]))

    left_out, calibrated = points(curves, links.get), calibrated_points(curves, links.get)
    steps = step_points(published, whole.get)
    steps["shipped"] = step_points(published, lambda _: whole[None]).error
    tables = {
        "summary": summary(points(curves, lambda _: links[None]), left_out, calibrated, steps),
        "classes": breakdown(left_out[left_out.headline], "hardware"),
        "collectives": breakdown(left_out[left_out.headline], "collective"),
        "b200": breakdown(left_out[~left_out.headline], "algorithm"),
        "worst": worst_curves(left_out[left_out.headline]),
        "calibrated": breakdown(calibrated, "cluster"),
        "choice": right_choices(choices(curves, links.get), choices(curves, lambda _: links[None])),
        "steps": steps_by_source(steps),
        "worst steps": worst_steps(steps[steps.dense16]),
    }
    page = PAGE.read_text(encoding="utf-8")
    for name, table in tables.items():
        page = re.sub(rf"(?s)(<!-- {name} -->\n).*?(?=<!-- end -->)", rf"\g<1>{table}\n", page)
    PAGE.write_text(page, encoding="utf-8")
    print(tables["summary"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
