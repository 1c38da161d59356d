"""The tables of docs/reference/validation.md."""

from statistics import fmean

from reports import pages
from reports.accuracy.errors import bands_of, held_by_others
from sim.network.collectives import LARGE_BYTES

PAGE = pages.MANUAL / "validation.md"
SIZES = ["All sizes", "64 MiB and more"]


def markdown(header, rows, labels=1):
    return pages.markdown(header, (map(str, row) for row in rows), labels)


def median_and_p90(errors):
    size = errors.abs()
    return f"{size.median():.1%} / {size.quantile(0.9):.0%}" if len(size) else "none"


def by_size(table):
    return [median_and_p90(table.error), median_and_p90(table.error[table.bytes >= LARGE_BYTES])]


def signed_by_size(table):
    parts = (table[table.bytes < LARGE_BYTES], table[table.bytes >= LARGE_BYTES])
    return [f"{part.error.median():+.0%}" if len(part) else "none" for part in parts]


def scopes(table):
    """Return the points of the totals, and of the links on which placement matters."""
    table = table[table.headline]
    return {
        "All hardware": table,
        "Between nodes on InfiniBand": table[table.link == "infiniband"],
        "In one node on PCIe": table[table.link.str.startswith("pcie")],
    }


def breakdown(table, column, title):
    rows = [[by, own.curve.nunique(), len(own), *by_size(own)] for by, own in table.groupby(column)]
    return markdown([title, "Curves", "Points", *SIZES], rows)


def summary(found):
    def of_curves(table):
        return [len(table), *by_size(table)]

    def of_steps(errors):
        return [found.steps.dense16.sum(), median_and_p90(errors[found.steps.dense16]), ""]

    left_out = zip(scopes(found.left_out).items(), ["15%", "15%; 12%", "15%; 15%"], strict=True)
    calibrated = found.calibrated[found.calibrated.headline]
    rows = [
        *([f"{name}, cluster left out", *of_curves(own), aim] for (name, own), aim in left_out),
        *(
            [f"{name}, as shipped", *of_curves(own), ""]
            for name, own in scopes(found.shipped).items()
        ),
        ["Calibrated, node count left out", *of_curves(calibrated), "10%; 5%"],
        ["Dense 16-bit steps, source left out", *of_steps(found.steps.error), "10%"],
        ["Dense 16-bit steps, as shipped", *of_steps(found.steps.shipped), ""],
    ]
    return markdown(["Case", "Points", *SIZES, "Target for the median"], rows)


def error_bands(table):
    rows, shares = [], []
    for name, band in bands_of(table).items():
        own, shown = table[table.band == name], ["unchecked", ""]
        if band["sources"] > 1:
            held = held_by_others(own)
            shown, shares = [f"{band['factor']:.2f}", f"{fmean(held):.0%}"], shares + held
        error = f"{own.error.abs().median():.0%}"
        rows.append([name, band["sources"], band["nodes"], error, *shown])
    rows.append(["All that have a band", "", "", "", "", f"{fmean(shares):.0%}"])
    return markdown(["Class", "Sources", "Most nodes", "Median error", "Factor", "Held"], rows)


def residuals(table):
    """The median signed error of each cluster's node counts between nodes, and widths on PCIe."""
    own = table[table.hardware.str.contains("between|PCIe")]
    rows = [
        [source, link, f"{nodes} × {gpus}", nics if nodes > 1 else "", *signed_by_size(group)]
        for (link, source, nodes, gpus, nics), group in own.groupby(
            ["link", "source", "nodes", "gpus", "nics"]
        )
    ]
    header = ["Cluster", "Link", "Nodes × GPUs", "NICs", "Under 64 MiB", "64 MiB and more"]
    return markdown(header, rows, labels=2)


def published_peaks(peaks):
    where = peaks.hardware.str.extract("(between|PCIe|NVLink)")[0]
    names = {"between": "Between nodes", "PCIe": "In one PCIe node", "NVLink": "In one NVLink node"}
    rows = [
        [name, len(own), f"{own.abs().median():.0%}", f"{own.min():+.0%} to {own.max():+.0%}"]
        for name, own in peaks.error.groupby(where.map(names).to_numpy())
    ]
    return markdown(["Hardware", "Times", "Median error", "Signed errors"], rows)


def right_choices(picks, shipped):
    groups = {"All": picks, "Where they differ by over 5%": picks[picks.gap > 0.05]}
    groups |= dict(list(picks.groupby("cluster"))) | {"All, as shipped": shipped}
    rows = [[by, f"{p.right.sum()} of {len(p)} ({p.right.mean():.0%})"] for by, p in groups.items()]
    return markdown(["Points", "Right"], rows)


def steps_by_source(steps):
    others, rows = ("FP8 or mixture of experts", steps[~steps.dense16]), []
    for name, own in [*steps[steps.dense16].groupby("source"), others]:
        bias = f"{own.error.median():+.0%}"
        rows.append([name, len(own), median_and_p90(own.error), bias, median_and_p90(own.shipped)])
    header = ["Source", "Rows", "Left out", "Median signed error", "As shipped"]
    return markdown(header, rows)


def worst_steps(steps):
    rows = [
        [f"{r.model} ({r.source})", r.gpus, r.seq_len, f"{r.micro_batch:.0f}", f"{r.error:+.0%}"]
        for r in steps.loc[steps.error.abs().nlargest(5).index].itertuples()
    ]
    return markdown(["Model", "GPUs", "Sequence", "Micro-batch", "Error"], rows)


def all_of(found):
    headline, steps = found.left_out[found.left_out.headline], found.steps
    return {
        "summary": summary(found),
        "bands": error_bands(found.for_bands),
        "residuals": residuals(found.left_out),
        "collectives": breakdown(headline, "collective", "Collective"),
        "b200": breakdown(found.left_out[~found.left_out.headline], "algorithm", "Algorithm"),
        "peaks": published_peaks(found.peaks),
        "calibrated": breakdown(found.calibrated, "source", "Cluster"),
        "choice": right_choices(found.picks, found.shipped_picks),
        "steps": steps_by_source(steps),
        "worst steps": worst_steps(steps[steps.dense16]),
    }
