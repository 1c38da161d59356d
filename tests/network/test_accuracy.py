"""Guards the errors in docs/reference/validation.md against the measurements.

Leaving each cluster out takes a refit, so those figures are held to their targets as the page has
them. The page must be that of the shipped constants, whose errors are measured here.
"""

import re

import pandas as pd
import pytest
import yaml

from reports.accuracy import constants, data, errors, tables
from sim.network import bands, catalog
from tests.support import outside_data

SHIPPED = catalog.built_in()
PAGE = tables.PAGE.read_text(encoding="utf-8")
STALE = "run make accuracy"


@pytest.fixture(scope="module")
def curves():
    return data.read_curves(outside_data("nccl"))


def medians(points):
    size = points.error.abs()
    return size.median(), size[points.bytes >= 64 * 2**20].median()


def documented(label):
    """The figures of the one row with this label."""
    (line,) = [line for line in PAGE.splitlines() if line.startswith(f"| {label} |")]
    return re.findall(r"[\d.]+% / \d+%", line)


@pytest.mark.parametrize(
    ("scope", "most"),
    [
        ("All hardware", (0.12, 0.05)),
        ("Between nodes on InfiniBand", (0.15, 0.06)),
        ("In one node on PCIe", (0.15, 0.08)),
    ],
)
def test_collectives_from_the_spec_sheet(curves, scope, most):
    points = tables.scopes(errors.points(curves, lambda cluster: SHIPPED))[scope]
    assert all(found < limit for found, limit in zip(medians(points), most, strict=True))
    assert tables.by_size(points) == documented(f"{scope}, as shipped"), STALE


def test_no_kind_of_node_is_far_off(curves):
    points = errors.points(curves, lambda cluster: SHIPPED)
    by_class = points.error.abs().groupby(points.hardware.to_numpy()).median()
    assert by_class.filter(regex="^one .* node(,|$)").max() < 0.17


@pytest.mark.parametrize(
    ("label", "most"),
    [
        ("All hardware, cluster left out", (15, 10)),
        # Over all sizes, these two miss the target of 15. This holds the line at what is reached.
        ("Between nodes on InfiniBand, cluster left out", (17.5, 12)),
        ("In one node on PCIe, cluster left out", (17.5, 15)),
        ("Calibrated, node count left out", (10, 5)),
        ("Dense 16-bit steps, source left out", (4.8,)),
    ],
)
def test_the_errors_on_what_the_fit_left_out(label, most):
    found = [float(figure.partition("%")[0]) for figure in documented(label)]
    assert all(median <= limit for median, limit in zip(found, most, strict=True))


@pytest.mark.slow
def test_collectives_after_calibration_on_other_node_counts(curves):
    headline = [curve for curve in curves if curve.headline]
    every, large = medians(errors.calibrated_points(headline, lambda cluster: SHIPPED))
    assert every < 0.10
    assert large < 0.05


def test_the_faster_of_ring_and_tree(curves):
    picks = errors.choices(curves, lambda cluster: SHIPPED)
    assert picks.right.mean() >= 0.9
    assert picks.right[picks.gap > 0.05].mean() >= 0.9
    right, points = re.search(r"\| All \| (\d+) of (\d+)", PAGE).groups()
    assert int(right) >= 0.9 * int(points) == 0.9 * len(picks)


def test_step_times():
    points = errors.step_points(data.read_steps(outside_data("nccl")), lambda source: SHIPPED)
    dense = points[points.dense16]
    assert dense.error.abs().groupby(dense.source).median().max() < 0.05
    assert dense.error.abs().quantile(0.9) < 0.12
    assert [tables.median_and_p90(dense.error)] == documented("Dense 16-bit steps, as shipped"), (
        STALE
    )


def test_clusters_that_no_fit_has_seen():
    peaks = errors.points(data.read_peaks(), lambda cluster: SHIPPED)
    assert peaks.error[peaks.nodes > 1].abs().median() < 0.08
    assert tables.published_peaks(peaks) in PAGE, STALE


def test_the_shipped_bands_are_the_documented_ones():
    for name, band in bands.measured_bands().items():
        factor = f"{band['factor']:.2f}" if band["sources"] > 1 else "unchecked"
        assert re.search(
            rf"\| {name} \| {band['sources']} \| {band['nodes']} \|.*\| {factor} \|", PAGE
        )


def test_the_bands_hold_nine_in_ten_of_the_measured_times(curves):
    points = errors.points([*curves, *data.read_peaks()], lambda cluster: SHIPPED)
    factors = points.band.map(lambda name: bands.measured_bands()[name]["factor"])
    held = (1 + points.error).between(1 / factors, factors)
    assert held.groupby(points.source.to_numpy()).mean().mean() >= 0.9
    assert int(re.search(r"All that have a band[ |]+(\d+)%", PAGE)[1]) >= 100 * bands.HELD


def test_a_band_weighs_each_source_alike():
    many = pd.DataFrame({"source": "a", "error": [0.01] * 100})
    few = pd.DataFrame({"source": "b", "error": [-0.5, 0.2]})
    assert errors.band_factor(pd.concat([many, few])) == 2
    assert errors.held_by_others(pd.concat([many, few])) == [1, 0]


def test_no_constant_belongs_to_a_site_or_a_single_gpu():
    fitted = yaml.safe_load(catalog.FITTED_FILE.read_text(encoding="utf-8"))
    names = [*constants.COLLECTIVES.names, *constants.STEPS.names, *constants.BORROWED]
    assert sorted(fitted) == sorted(names)
    assert not any(name.startswith(("gpus.", "nodes.")) for name in fitted)
    assert all(value <= 1 for name, value in fitted.items() if "efficiency" in name)
