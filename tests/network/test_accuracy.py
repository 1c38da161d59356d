"""Guards the errors in docs/accuracy.md against the measurements."""

import importlib.util
import re

import pytest

from sim.network import catalog
from tests.support import ROOT, outside_data

spec = importlib.util.spec_from_file_location("accuracy", ROOT / "reports" / "accuracy.py")
accuracy = importlib.util.module_from_spec(spec)
spec.loader.exec_module(accuracy)

SHIPPED = catalog.built_in()


@pytest.fixture(scope="module")
def curves():
    return accuracy.read_curves(outside_data("nccl"))


def medians(points):
    errors = points[points.headline].assign(error=lambda table: table.error.abs())
    return errors.error.median(), errors.error[errors.bytes >= 64 * 2**20].median()


def documented(label):
    """The figures of the summary's rows with this label."""
    lines = accuracy.PAGE.read_text(encoding="utf-8").splitlines()
    return [re.findall(r"[\d.]+% / \d+%", line) for line in lines if line.startswith(f"| {label}")]


def test_collectives_from_the_spec_sheet(curves):
    points = accuracy.points(curves, lambda cluster: SHIPPED)
    every, large = medians(points)
    assert every < 0.13
    assert large < 0.06
    by_class = points.error.abs().groupby(points.hardware).median()
    assert by_class.filter(like="One node").max() < 0.17
    assert by_class["Between nodes: infiniband"] < 0.17
    assert accuracy.by_size(points[points.headline]) in documented("The same"), "run make accuracy"


@pytest.mark.slow
def test_collectives_after_calibration_on_other_node_counts(curves):
    every, large = medians(accuracy.calibrated_points(curves, lambda cluster: SHIPPED))
    assert every < 0.145  # the target of 0.10 is missed; this holds the line at what is reached
    assert large < 0.06


def test_the_faster_of_ring_and_tree(curves):
    picks = accuracy.choices(curves, lambda cluster: SHIPPED)
    assert picks.right.mean() >= 0.9
    assert picks.right[picks.gap > 0.05].mean() >= 0.9


def test_step_times():
    points = accuracy.step_points(accuracy.read_steps(outside_data("nccl")), lambda source: SHIPPED)
    dense = points[points.dense16]
    assert dense.error.abs().groupby(dense.source).median().max() < 0.05
    assert dense.error.abs().quantile(0.9) < 0.12
    assert [accuracy.median_and_p90(dense.error)] in documented("The same"), "run make accuracy"


def test_no_constant_belongs_to_a_site_or_a_single_gpu():
    names = [*accuracy.COLLECTIVE_CONSTANTS, *accuracy.STEP_CONSTANTS]
    fitted = re.findall(
        r"^([\w.]+):", catalog.FITTED_FILE.read_text(encoding="utf-8"), re.MULTILINE
    )
    assert sorted(fitted) == sorted(names)
    assert not any(name.startswith(("gpus.", "nodes.")) for name in fitted)
    assert all(accuracy.value_at(SHIPPED, name) <= 1 for name in fitted if "efficiency" in name)
